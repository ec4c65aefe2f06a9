"""The table within a sheet: below any title, above any totals, without empty rows."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calfair.errors import DataError
from calfair.intake.blocks import Block, Reading, pick
from calfair.intake.text import mask, matches

HEAD_ROWS = 60
"""The header is looked for in this many rows."""

_TOTALS = re.compile(
    r"(?i)\s*(grand |sub)?(totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|ukupno)"
    r"\s*(:.*|\(.*|general)?"
)
_NOT_A_NAME = re.compile(r"[\W\d_]*|.*\d[:/-]\d.*|\S+@\S+")
_UNDECODED = r"\\x[89a-f][0-9a-f]"
_TAIL_ROWS = 3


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
