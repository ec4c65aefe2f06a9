"""Hold the cells of any kind of source in blocks, under the names that were asked for."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calfair.dtypes import from_arrow
from calfair.errors import DataError
from calfair.sources.parsing.limits import MAX_CELL_BYTES, check_columns
from calfair.sources.parsing.text import EMAIL, matches, text_array

BLOCK_ROWS = 250_000
RECORD_ROWS = 50_000
"""Fewer where each cell is first a Python object."""

# What cp1252 makes of the two or three bytes of a letter in UTF-8, such as `Ã¼` for `ü`.
_LATER_BYTE = "[\u00a0-¿€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_GARBLED = f"[Â-ÅÈÎ-Ñ×-Ù]{_LATER_BYTE}|[à-ï]{_LATER_BYTE}{{2}}"

T = TypeVar("T")


class UnfinishedError(DataError):
    """A file stops short, as it does while it is being written."""


class NoColumnError(DataError):
    """A table lacks a column. `brief` says so without listing what its first row holds."""

    def __init__(self, brief: str, listing: str = "") -> None:
        super().__init__(f"{brief} {listing}".strip())
        self.brief = brief


@dataclass
class Block:
    cells: pa.Table
    lines: np.ndarray
    """Each row's number, as a spreadsheet would show it."""
    broken: np.ndarray
    """Lines that could not be split into cells. Their cells are null."""

    @classmethod
    def of(cls, cells: pa.Table, first_line: int) -> "Block":
        return cls(cells, first_line + np.arange(len(cells)), np.zeros(len(cells), bool))

    def where(self, keep: np.ndarray) -> "Block":
        if keep.all():
            return self
        return Block(self.cells.filter(keep), self.lines[keep], self.broken[keep])

    def slices(self) -> Iterator["Block"]:
        for start in range(0, len(self.lines), BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            yield Block(self.cells[part], self.lines[part], self.broken[part])


@dataclass
class Reading:
    """How to read one file or table, and what reading it turned up."""

    name: str
    columns: Sequence[str] | None = None
    """None for all of them."""
    optional: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None
    holds_back: Callable[[bool], bool] = lambda broken: False
    """Asked about a last line that has no line end."""
    notes: list[str] = field(default_factory=list)
    lists_columns: bool = True
    """Not where errors are stored or sent: with no header, the first row is somebody's data."""
    separator: str | None = None
    ends_with_line_end: bool | None = None
    may_be_garbled: bool = False
    """Whether it is read as cp1252 only because it is not valid UTF-8."""

    def matched(self, header: Iterable[str]) -> int:
        """How many of the wanted columns a row names."""
        wanted = [*(self.columns or ()), *self.optional, *self.rename]
        return len(set(map(header_key, wanted)) & set(map(header_key, header)) - {""})

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        check_columns(len(header), self.name)
        self._check_letters(text_array(header))
        names = self._renamed(header)
        wanted = [*(self.columns or ()), *self.optional]
        found = {name: at for name in wanted if (at := self._position(name, names)) is not None}
        if missing := [name for name in self.columns or () if name not in found]:
            raise self._missing(missing, names, len(found))
        return found if self.columns is not None else _every_column(names, found)

    def frame(self, cells: pa.Table) -> pd.DataFrame:
        columns = {name: self._plain(name, cells[name]) for name in cells.column_names}
        frame = from_arrow(pa.table(columns))
        frame.attrs["separator"] = self.separator
        return frame

    def _renamed(self, header: Sequence[str]) -> list[str]:
        """A column that already had the new name gives way, like a deal's `id` to its lead's."""
        new = {header_key(old): name for old, name in self.rename.items()}
        keys = [header_key(cell) for cell in header]
        names = dict.fromkeys((header_key(new[key]) for key in keys if key in new), "") | new
        return [names.get(key, cell.strip()) for key, cell in zip(keys, header, strict=True)]

    def _position(self, name: str, names: list[str]) -> int | None:
        found = [at for at, cell in enumerate(names) if cell == name] or [
            at for at, cell in enumerate(names) if cell and header_key(cell) == header_key(name)
        ]
        if len(found) > 1:
            raise DataError(f"{self.name} has {len(found)} columns named {name!r}. Rename one.")
        return found[0] if found else None

    def _missing(self, missing: list[str], names: list[str], found: int) -> NoColumnError:
        shown = [re.sub(EMAIL, "…", name)[:60] for name in names if name]
        nearest = get_close_matches(missing[0], shown, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else ""
        listed = ", ".join(map(repr, shown[:30])) + (" and more" if len(shown) > 30 else "")
        brief = f"{self.name} has no column {' or '.join(map(repr, missing))}."
        # A lead's cell can equal one column's name, as `won` does, but not most of them.
        if found > len(missing):
            brief, hint = f"{brief} {hint}".strip(), ""
        elif not self.lists_columns:
            brief += " Check that it has a header row."
        listing = f"{hint} Its columns are: {listed}.".strip()
        return NoColumnError(brief, listing if self.lists_columns else "")

    def _plain(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        """In a type that pandas holds without loss."""
        kind = column.type
        if pa.types.is_dictionary(kind):
            # Polars holds text as views, which Arrow cannot take from a dictionary.
            values = pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
            coded = column.cast(pa.dictionary(kind.index_type, values))
            return self._plain(name, coded.cast(values))
        if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
            return text_array(column.to_pylist())
        if kind in (pa.string(), pa.large_string()):
            self._check_size(name, column)
            self._check_letters(column)
        exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        if (exact and column.null_count) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
            return column.cast(pa.large_string())
        return column

    def _check_letters(self, text: pa.Array | pa.ChunkedArray) -> None:
        """Refuse a garbled letter, which would make `Türkiye` another group."""
        if self.may_be_garbled and matches(text, _GARBLED).any():
            raise DataError(
                f"{self.name} is UTF-8 with stray bytes of another encoding. Set "
                "`source.encoding` (or --encoding) to utf-8, which lets them pass in columns that "
                "are not read, or export it again."
            )

    def _check_size(self, name: str, column: pa.ChunkedArray) -> None:
        if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_BYTES:
            raise DataError(
                f"Column {name!r} of {self.name} has a cell over the limit of "
                f"{MAX_CELL_BYTES:,} bytes."
            )


def header_key(name: str) -> str:
    """The same for `Lead ID`, `lead_id` and `leadId`."""
    return re.sub(r'[\s_."\-\ufeff]', "", unicodedata.normalize("NFKC", name).casefold())


def pick(table: pa.Table, positions: dict[str, int]) -> pa.Table:
    return table.select(list(positions.values())).rename_columns(list(positions))


def record_blocks(records: Iterable[Any], reading: Reading) -> Iterator[Block]:
    """From one mapping per row; anything else is a broken row. An absent key is a blank cell."""
    header: dict[str, None] = {}
    line = 1
    for batch in batches(records, RECORD_ROWS):
        rows = [record if isinstance(record, Mapping) else {} for record in batch]
        header |= dict.fromkeys(key for keys in {tuple(row): 0 for row in rows} for key in keys)
        keys = list(header)
        cells = {
            name: text_array([row.get(keys[at]) for row in rows])
            for name, at in reading.positions([str(key) for key in keys]).items()
        }
        broken = np.array([not row for row in rows])
        block = Block(pa.table(cells), line + np.arange(len(rows)), broken)
        yield block.where(np.array([record is not None for record in batch]))
        line += len(rows)


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def _every_column(names: list[str], found: dict[str, int]) -> dict[str, int]:
    asked = {at: name for name, at in found.items()}
    positions: dict[str, int] = {}
    for at, name in enumerate(names):
        if name:
            positions[asked.get(at) or (f"{name} ({at + 1})" if name in positions else name)] = at
    return positions
