"""Recognise a stray quote in CSV, which makes one cell of all the rows down to the next quote."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NO_ACCIDENT = 3
"""A cell with this many lines that each look like a row is no remark."""


@dataclass(frozen=True)
class StrayQuotes:
    """In some text that starts with a row."""

    data: bytes
    separator: str
    width: int

    def is_left_open(self) -> bool:
        """Whether whole rows follow the last quote, so that waiting for its end will not help."""
        below = self.data[self.data.rfind(b'"') :].decode(errors="ignore").splitlines()[1:]
        return any(map(self._is_row, below))

    def first_pair(self, cells: pa.Table, ragged: Mapping[int, str]) -> int | None:
        """The first row in which one stray quote is closed by another.

        `cells` has a row for each, and `ragged` the text of those that could not be split.
        """
        line_end = b"\n" if b"\n" in self.data else b"\r"
        if b'"' not in self.data or self.data.count(line_end) <= len(cells):
            return None
        rows = [at for at, text in ragged.items() if self._runs_on(text)]
        rows += [at for column in range(self.width) for at in self._swallowing(cells, column)]
        return min(rows, default=None)

    def _runs_on(self, ragged: str) -> bool:
        return any(map(self._is_row, ragged.splitlines()[1:]))

    def _swallowing(self, cells: pa.Table, column: int) -> Iterator[int]:
        """The cells that hold the rest of their row, any whole rows, and the start of another."""
        separators = pc.count_substring(cells[column], self.separator).fill_null(0).to_numpy()
        for at in np.flatnonzero(separators >= max(self.width - 1, 1)).tolist():
            text = cells[column][at].as_py()
            first, *below = re.split(r"\r\n?|\n", text)
            ends = [line.count(self.separator) for line in (first, *below[-1:])]
            if ends == [self.width - 1 - column, column] and (
                sum(map(self._is_row, below[:-1])) >= _NO_ACCIDENT or not self._is_written(text)
            ):
                yield at

    def _is_written(self, cell: str) -> bool:
        """Whether the cell is quoted as a program would write it, with nothing after the quote."""
        return b'"%b"' % cell.replace('"', '""').encode() in self.data

    def _is_row(self, line: str) -> bool:
        return line.count(self.separator) == self.width - 1
