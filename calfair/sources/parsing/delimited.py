"""Read CSV and its kin in pieces, with every cell left as it was written."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from calfair.errors import DataError
from calfair.sources.parsing.blocks import Block, Reading, UnfinishedError
from calfair.sources.parsing.layout import (
    FOOT_ROWS,
    HEAD_ROWS,
    footer_rows,
    header_row,
    is_totals,
    table_of,
    without_footer,
    wrong_encoding,
)
from calfair.sources.parsing.limits import MAX_LINE_BYTES, check_columns
from calfair.sources.parsing.quotes import StrayQuotes

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 130_000  # under the csv module's limit on a cell
_END = "calfair: end of piece"
_CUTS_TRIED = 6


@dataclass
class _Layout:
    separator: str
    header: list[str]
    header_line: int
    width: int
    fit: tuple[int, float, int]


def delimited_blocks(pieces: Iterator[bytes], reading: Reading) -> Iterator[Block]:
    first = next(pieces, b"")
    head = first[:_HEAD_BYTES].decode(errors="ignore")
    if not head.strip():
        return
    if head.count("\0") > len(head) / 4:
        raise wrong_encoding(reading)
    layout = max((_layout(head, sep, reading) for sep in _SEPARATORS), key=lambda found: found.fit)
    check_columns(layout.width, reading.name)
    reading.separator = layout.separator
    blocks = _blocks(chain([first], pieces), layout, reading)
    below = (block.where(block.lines > layout.header_line) for block in blocks)
    yield from table_of(below, layout.header, reading)


def _layout(head: str, separator: str, reading: Reading) -> _Layout:
    lines = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    rows = [[cell.strip(' "') for cell in row] for row in islice(lines, HEAD_ROWS)]
    at = header_row(rows, reading)
    header, below = rows[at], [row for row in rows[at + 1 :] if any(row)]
    width = _width(header, below)
    alike = sum(len(row) == width for row in [header, *below]) / (len(below) + 1)
    fit = (reading.matched(header), (width > 1) * (alike > 0.5), width)
    return _Layout(separator, header[:width], at + 1, width, fit)


def _width(header: list[str], below: list[list[str]]) -> int:
    """Some exports end each row with a separator, but not the header, or the other way round."""
    usual = Counter(map(len, below)).most_common(1)[0][0] if below else len(header)
    surplus = [header[usual:], *(row[len(header) :] for row in below if len(row) == usual)]
    trailing = abs(usual - len(header)) == 1 and not any(map(any, surplus))
    return usual if trailing and len(below) > 2 else max(len(header), 1)


def _blocks(pieces: Iterator[bytes], layout: _Layout, reading: Reading) -> Iterator[Block]:
    line, rest = 1, next(pieces)
    for piece in pieces:
        block, rest = _whole_rows(rest, line, layout, reading)
        line, rest = line + len(block.lines), rest + piece
        yield block
    yield _last_block(rest, line, layout, reading)


def _whole_rows(data: bytes, line: int, layout: _Layout, reading: Reading) -> tuple[Block, bytes]:
    """The rows before the last line end that is not within quotes, and the bytes after it."""
    for cut in _cuts(data):
        block, closed = _parse(data[:cut], line, layout, reading)
        if closed and len(data) - cut <= MAX_LINE_BYTES:
            return block, data[cut:]
    raise DataError(
        f"{reading.name} has a row over the limit of {MAX_LINE_BYTES:,} bytes, or a quote that is "
        f"never closed, at line {line + len(block.lines)} or just before."
    )


def _cuts(data: bytes) -> Iterator[int]:
    """Line starts from the end backwards, each on the other side of a quote from the last."""
    cut = _line_start(data, len(data) - 1)
    for _ in range(_CUTS_TRIED):
        yield cut
        quotes = 0
        while cut and quotes % 2 == 0:
            start = _line_start(data, max(data.rfind(b'"', 0, cut), 0))
            quotes, cut = quotes + data.count(b'"', start, cut), start


def _line_start(data: bytes, before: int) -> int:
    after_lf = data.rfind(b"\n", 0, before) + 1
    after_cr = data.rfind(b"\r", after_lf, before) + 1
    return after_cr if after_cr and data[after_cr : after_cr + 1] != b"\n" else after_lf


def _last_block(data: bytes, line: int, layout: _Layout, reading: Reading) -> Block:
    reading.ends_with_line_end = ended = data.endswith((b"\n", b"\r"))
    block, closed = _parse(data if ended else data + b"\n", line, layout, reading)
    last = int(block.lines[-1])
    if not closed:
        is_stray = StrayQuotes(data, layout.separator, layout.width).is_left_open()
        error = DataError if is_stray else UnfinishedError
        raise error(f"A quote on line {last} of {reading.name} is never closed.")
    if footer := footer_rows(_tail(data, layout), layout.width):
        return without_footer(block, footer, reading)
    if not ended and reading.holds_back(bool(block.broken[-1])):
        return block.where(block.lines < last)
    return block


def _tail(data: bytes, layout: _Layout) -> list[list[str]]:
    """The cells of the last lines, back to one that is part of a cell or has another separator."""
    rows: list[list[str]] = []
    for raw in reversed(data[-_HEAD_BYTES:].splitlines()[-FOOT_ROWS:]):
        line = raw.decode(errors="ignore")
        others = _SEPARATORS.replace(layout.separator, "")
        if line.count('"') % 2 or max(map(line.count, others)) >= max(layout.width - 1, 2):
            break
        rows.insert(0, next(csv.reader([line], delimiter=layout.separator)))
    return rows


def _parse(data: bytes, line: int, layout: _Layout, reading: Reading) -> tuple[Block, bool]:
    """Also whether every quote was closed: an open one swallows the row added at the end."""
    end = _END + layout.separator * layout.width
    ragged: dict[int, str] = {}
    names = [str(at) for at in range(layout.width)]

    def keep_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    cells = arrow_csv.read_csv(
        pa.BufferReader(data + f"{end}\n".encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 10_000),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=keep_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
        ),
    )
    closed = ragged.get(len(cells) + len(ragged) - 1) == end
    if closed:
        ragged.popitem()
    block = _with_ragged(cells, ragged, line, layout.separator)
    quotes = StrayQuotes(data, layout.separator, layout.width)
    if closed and (row := quotes.first_pair(block.cells, ragged)) is not None:
        raise DataError(
            f"A quote on line {line + row} of {reading.name} is closed only in a later row, so the "
            "rows between would be lost. Remove it."
        )
    return block, closed


def _with_ragged(cells: pa.Table, ragged: dict[int, str], line: int, separator: str) -> Block:
    """Put each ragged line back in its place, as a row of nulls."""
    if not ragged:
        return Block.of(cells, line)
    gap = np.zeros(len(cells) + len(ragged), bool)
    gap[list(ragged)] = True
    block = Block.of(cells.take(pa.array(np.cumsum(~gap) - 1, mask=gap)), line)
    block.broken[[at for at, text in ragged.items() if not _is_filler(text, separator)]] = True
    return block


def _is_filler(line: str, separator: str) -> bool:
    """Empty, a code fence or a short totals line. It stays as an empty row, to be dropped."""
    return bool(re.fullmatch(r'[\s,;|"\x1a]*|```\w*', line)) or is_totals(
        line.partition(separator)[0]
    )
