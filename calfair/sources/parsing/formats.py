"""Read Parquet and JSON as blocks of cells."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from calfair.errors import DataError
from calfair.sources.parsing.blocks import (
    BLOCK_ROWS,
    Block,
    Reading,
    record_blocks,
)
from calfair.sources.parsing.limits import MAX_LINE_BYTES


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
