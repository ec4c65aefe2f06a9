"""Find the table within a sheet: below any title, above any totals, without empty rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calfair.errors import DataError
from calfair.sources.parsing.blocks import Block, Reading, pick
from calfair.sources.parsing.text import mask, matches

HEAD_ROWS = 60
"""The header is looked for in this many rows."""

_TOTALS = re.compile(
    r"(?i)\s*(grand |sub)?(totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|ukupno)"
    r"\s*(:.*|\(.*|general)?"
)
_NOT_A_NAME = re.compile(r"[\W\d_]*|.*\d[:/-]\d.*|\S+@\S+")
_UNDECODED = r"\\x[89a-f][0-9a-f]"
_TAIL_ROWS = 3
FOOT_ROWS = 30
"""A footer is looked for in this many rows."""
_LONGEST_FOOTER = 12


def header_row(rows: Sequence[Sequence[str]], reading: Reading) -> int:
    """The first row that names the most wanted columns, else the first that is full of names."""
    matched = [reading.matched(row) for row in rows]
    if max(matched):
        return matched.index(max(matched))
    names = [len({cell for cell in row if not _NOT_A_NAME.fullmatch(cell)}) for row in rows]
    return next(at for at, count in enumerate(names) if count >= 0.75 * max(names))


def table_of(blocks: Iterator[Block], header: Sequence[str], reading: Reading) -> Iterator[Block]:
    """From blocks, at least one, that hold every column as text."""
    if re.search(_UNDECODED, " ".join(header)) and reading.matched(header) < len(
        reading.columns or header
    ):
        raise wrong_encoding(reading)
    positions = reading.positions(header)
    held = _without_empty_rows(next(blocks))
    for block in map(_without_empty_rows, blocks):
        if len(block.lines):
            yield _decoded(held, positions, reading)
            held = block
    yield _decoded(_without_totals(held, reading), positions, reading)


def footer_rows(tail: Sequence[Sequence[str]], width: int) -> int:
    """How many of a sheet's last rows are a report's footer: lines of prose in the first cell.

    It follows an empty row, or is several lines too short to be rows of the table.
    """
    lone = list(takewhile(lambda row: not any(map(str.strip, row[1:])), reversed(tail)))
    filled = [at for at, row in enumerate(lone) if any(map(str.strip, row))]
    if width < 2 or len(filled) > _LONGEST_FOOTER:
        return 0
    if not any(" " in lone[at][0].strip() for at in filled):
        return 0
    after_a_gap = filled[-1] < len(lone) - 1
    too_short = len(filled) > 1 and all(len(lone[at]) < width for at in filled)
    return filled[-1] + 1 if after_a_gap or too_short else 0


def without_footer(block: Block, rows: int, reading: Reading) -> Block:
    if not 0 < rows <= len(block.lines):
        return block
    first = block.lines[-rows]
    reading.notes.append(f"From line {first}, {reading.name} holds a footer: skipped.")
    return block.where(block.lines < first)


def is_totals(cell: str) -> bool:
    return bool(_TOTALS.fullmatch(cell.strip('" ')))


def _without_empty_rows(block: Block) -> Block:
    empty = np.flatnonzero(~block.broken)
    for column in block.cells.columns:
        cells = column if len(empty) == len(column) else column.take(empty)
        # Nearly every cell shows in its first byte that it is filled, which is far quicker.
        padded = mask(pc.less(cells.fill_null(""), "!"))
        empty = empty[padded][~matches(cells.filter(padded), r"[^\s\x1a]")]
        if not len(empty):
            return block
    keep = np.ones(len(block.lines), bool)
    keep[empty] = False
    return block.where(keep)


def _without_totals(block: Block, reading: Reading) -> Block:
    keep = np.ones(len(block.lines), bool)
    for at in range(max(len(keep) - _TAIL_ROWS, 0), len(keep)):
        if _is_totals_row(block.cells, at):
            keep[at] = False
            reading.notes.append(f"Line {block.lines[at]} of {reading.name} holds totals: skipped.")
    return block.where(keep)


def _is_totals_row(cells: pa.Table, at: int) -> bool:
    """Its label occurs nowhere else in the column, so a group that is called Total is safe."""
    return any(
        is_totals(column[at].as_py() or "") and pc.sum(pc.equal(column, column[at])).as_py() == 1
        for column in cells.columns[:3] + cells.columns[-1:]
    )


def _decoded(block: Block, positions: dict[str, int], reading: Reading) -> Block:
    cells = pick(block.cells, positions)
    if any(_is_undecoded(column) for column in cells.columns):
        raise wrong_encoding(reading)
    return Block(cells, block.lines, block.broken)


def _is_undecoded(column: pa.ChunkedArray) -> bool:
    """Searched in the column's whole buffer, which is far quicker than cell by cell."""
    buffers = (chunk.buffers()[2] or b"" for chunk in column.chunks)
    return any(re.search(_UNDECODED.encode(), buffer) for buffer in buffers)


def wrong_encoding(reading: Reading) -> DataError:
    return DataError(
        f"{reading.name} is not {reading.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or set "
        "`source.encoding` (or --encoding) to its encoding, such as cp1252 or shift_jis."
    )
