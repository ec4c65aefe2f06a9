"""Read workbooks, Parquet and JSON as blocks of cells."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import IO, Any

import pyarrow as pa

from calfair.errors import DataError
from calfair.sources.parsing.blocks import (
    BLOCK_ROWS,
    RECORD_ROWS,
    Block,
    Reading,
    batches,
    header_key,
    record_blocks,
)
from calfair.sources.parsing.layout import (
    FOOT_ROWS,
    HEAD_ROWS,
    footer_rows,
    header_row,
    table_of,
    without_footer,
)
from calfair.sources.parsing.limits import MAX_LINE_BYTES, MAX_WORKBOOK_BYTES, check_unpacked
from calfair.sources.parsing.text import cell_text, text_array


def parquet_blocks(file: IO[bytes], reading: Reading) -> Iterator[Block]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")
    in_utc = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    header = parquet.schema_arrow.names
    positions = reading.positions(header)
    stored = [header[at] for at in positions.values()]
    empty = parquet.schema_arrow.empty_table()
    parts = parquet.iter_batches(BLOCK_ROWS, columns=list(set(stored)), use_threads=False)
    line = 1
    for part in map(pa.table, parts) if parquet.metadata.num_rows else [empty]:
        # Spark, Hive and Impala write INT96 times in UTC, and the type cannot say so.
        columns = [
            part[name].cast(pa.timestamp("us", "UTC")) if name in in_utc else part[name]
            for name in stored
        ]
        yield Block.of(pa.table(columns, list(positions)), line)
        line += len(part)


def workbook_blocks(file: IO[bytes], reading: Reading) -> Iterator[Block]:
    sheet = _sheet(_workbook(file, reading), reading)
    head = _head(sheet)
    if not head:
        return
    at = header_row(head, reading)
    width, rows = len(head[at]), islice(_rows(sheet), at + 1, None)
    # `iter_rows` starts at the sheet's first row, but at its first column that is in use.
    blocks = _sheet_blocks(rows, width, at + 2, reading)
    yield from table_of(chain(blocks, [_row_block([], width, 1)]), head[at], reading)


def json_blocks(pieces: Iterator[bytes], reading: Reading) -> Iterator[Block]:
    """JSON Lines, or one array of objects."""
    first = next(pieces, b"")
    if first.lstrip().startswith(b"["):
        records = json.loads(b"".join([first, *pieces]))
    else:
        records = _json_lines(chain([first], pieces), reading)
    return record_blocks(records, reading)


def _json_lines(pieces: Iterator[bytes], reading: Reading) -> Iterator[Any]:
    rest = b""
    for piece in pieces:
        *lines, rest = re.split(rb"\r\n?|\n", rest + piece)
        if len(rest) > MAX_LINE_BYTES:
            raise DataError(
                f"{reading.name} has a line over the limit of {MAX_LINE_BYTES:,} bytes."
            )
        yield from map(_record, lines)
    # Unlike a line of CSV, an object that was cut short never parses.
    if rest.strip() and ((last := _record(rest)) or not reading.holds_back(True)):
        yield last


def _record(line: bytes) -> Any:
    """None for an empty line, and an empty record for a broken one."""
    try:
        return json.loads(line) if line.strip() else None
    except (ValueError, RecursionError):
        return {}


def _workbook(file: IO[bytes], reading: Reading) -> Any:
    from python_calamine import CalamineWorkbook

    packed = io.BytesIO(file.read())
    if zipfile.is_zipfile(packed):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(packed).infolist())
        check_unpacked(unpacked, len(packed.getbuffer()), reading.name)
        if unpacked > MAX_WORKBOOK_BYTES:
            raise DataError(
                f"{reading.name} unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. "
                "Save it as CSV."
            )
    packed.seek(0)
    return CalamineWorkbook.from_filelike(packed)


def _sheet(workbook: Any, reading: Reading) -> Any:
    """The named sheet, else the one with the wanted columns, else the one with the most rows."""
    names = workbook.sheet_names
    if reading.sheet is not None:
        names = [name for name in names if header_key(name) == header_key(reading.sheet)]
        if not names:
            known = ", ".join(map(repr, workbook.sheet_names))
            raise DataError(f"{reading.name} has no sheet {reading.sheet!r}. It has: {known}.")
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    fits = [max(map(reading.matched, _head(sheet)), default=0) for sheet in sheets]
    best = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
    if len(best) > 1 and reading.columns and max(fits) >= len(set(reading.columns)):
        raise DataError(
            f"Sheets {' and '.join(repr(sheet.name) for sheet in best)} of {reading.name} have the "
            "same columns. Set `source.sheet` (or --sheet) to one of them."
        )
    chosen = max(best, key=lambda sheet: sheet.height)
    if len(sheets) > 1:
        reading.notes.append(f"Read sheet {chosen.name!r} of {reading.name}.")
    return chosen


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """An error such as `#REF!` stays one, and is not a blank."""
    return sheet.iter_rows(preserve_errors=True)


def _head(sheet: Any) -> list[list[str]]:
    rows = islice(_rows(sheet), HEAD_ROWS) if sheet.height else ()
    return _as_text(rows)


def _as_text(rows: Iterable[list[Any]]) -> list[list[str]]:
    return [[cell_text(cell) or "" for cell in row] for row in rows]


def _sheet_blocks(
    rows: Iterator[list[Any]], width: int, line: int, reading: Reading
) -> Iterator[Block]:
    for batch, following in pairwise(chain(batches(rows, RECORD_ROWS), [[]])):
        tail = [] if following else _as_text(batch[-FOOT_ROWS:])
        yield without_footer(_row_block(batch, width, line), footer_rows(tail, width), reading)
        line += len(batch)


def _row_block(rows: list[list[Any]], width: int, line: int) -> Block:
    columns = {str(at): text_array([row[at] for row in rows]) for at in range(width)}
    return Block.of(pa.table(columns), line)
