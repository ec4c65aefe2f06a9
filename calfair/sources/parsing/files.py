"""Read a data file as a table, whatever its format. Text stays text until a role converts it."""

import io
import json
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import fsspec
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from fsspec.compression import compr
from fsspec.utils import infer_compression
from python_calamine import CalamineError

from calfair.errors import DataError
from calfair.sources.failures import read_error
from calfair.sources.parsing.blocks import Block, Reading, UnfinishedError
from calfair.sources.parsing.cells import to_numbers, to_text, unreadable
from calfair.sources.parsing.delimited import delimited_blocks
from calfair.sources.parsing.formats import json_blocks, parquet_blocks
from calfair.sources.parsing.layout import wrong_encoding
from calfair.sources.parsing.limits import check_unpacked
from calfair.sources.parsing.workbooks import workbook_blocks

PIECE_BYTES = 16_000_000

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PART_OF_A_CHARACTER = bytes(range(0x80, 0x100))
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq", ".parq")
_PARQUET_START = b"PAR1\x15"
_JSON = (".jsonl", ".ndjson", ".json")
_CUT_SHORT = (
    EOFError,
    ValueError,
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def read_table(
    path: str | Path,
    *,
    columns: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    limit: int | None = None,
) -> pd.DataFrame:
    """The `columns` (default: all) and those of `optional` that exist, spelled as asked.

    A line that cannot be split into cells is a row of nulls. `attrs["notes"]` says what was
    skipped. With `limit`, reading stops soon after that many rows.
    """
    reading = Reading(Path(path).name, columns, optional, encoding=encoding, sheet=sheet)
    blocks, rows = [], 0
    fs, inner = fsspec.url_to_fs(str(path))
    for block in file_blocks(fs, inner, reading):
        blocks.append(block)
        rows += len(block.lines)
        if limit and rows >= limit:
            break
    if not blocks:
        raise DataError(f"{reading.name} is empty.")
    frame = reading.frame(pa.concat_tables([b.cells for b in blocks], promote_options="default"))
    if broken := [line for block in blocks for line in block.lines[block.broken]]:
        reading.notes.append(
            f"{len(broken):,} of the lines in {reading.name} cannot be split into its columns; "
            f"the first is line {broken[0]}."
        )
    frame.attrs["notes"] = reading.notes
    return frame


def typed(values: pd.Series, *, decimal: str | None = None) -> pd.Series:
    """Numbers if at most one filled cell, or 1%, is something else, and no code such as `007`."""
    if values.dtype.kind in "biuf":
        return to_numbers(values)
    text = to_text(values)
    sample = text.dropna().head(1000)
    if sample.str.match(r"0\d+$").any() or not sample.str.contains(r"\d").any():
        return text
    numbers = to_numbers(values, decimal=decimal)
    tolerated = max(0.01 * numbers.count(), numbers.count() >= 20)
    return numbers if unreadable(values, numbers).sum() <= tolerated else text


def file_blocks(fs: fsspec.AbstractFileSystem, path: str, reading: Reading) -> Iterator[Block]:
    """No block for an empty file; otherwise at least one, which may have no rows."""
    try:
        with fs.open(path, "rb") as file:
            if fs.size(path) != 0:
                yield from _blocks(file, path.lower(), reading)
    except json.JSONDecodeError as error:
        raise UnfinishedError(
            f"{reading.name} is cut short, or is not valid JSON at line {error.lineno}."
        ) from None
    except _CUT_SHORT:
        raise UnfinishedError(
            f"{reading.name} is cut short, damaged, or not in the format that its name says."
        ) from None
    except OSError as error:
        raise read_error(reading.name, error) from None


def _blocks(file: IO[bytes], path: str, reading: Reading) -> Iterator[Block]:
    suffixes = set(PurePosixPath(path).suffixes[-2:])
    start = file.read(len(_PARQUET_START))
    file.seek(0)
    if reading.sheet and not path.endswith(_WORKBOOKS):
        reading.notes.append(f"{reading.name} is no workbook, so it has no sheet to choose.")
    if suffixes.intersection(_PARQUET) or start == _PARQUET_START:
        return parquet_blocks(file, reading)
    if path.endswith(_WORKBOOKS):
        return workbook_blocks(file, reading)
    split = json_blocks if suffixes.intersection(_JSON) else delimited_blocks
    return split(_pieces(file, path, reading), reading)


def _pieces(file: IO[bytes], path: str, reading: Reading) -> Iterator[bytes]:
    """The file's text as UTF-8. Bytes that do not decode matter only in a column that is read."""
    unpacked, size = _unpacked(file, path, reading), 0
    try:
        encoding = reading.encoding or _encoding(unpacked, reading)
        with io.TextIOWrapper(unpacked, encoding, "backslashreplace", "") as text:
            while piece := text.read(PIECE_BYTES).removeprefix("\ufeff").encode():
                size += len(piece)
                check_unpacked(size, file.tell(), reading.name)
                yield piece
    except (UnicodeError, LookupError):
        raise wrong_encoding(reading) from None


def _unpacked(file: IO[bytes], path: str, reading: Reading) -> IO[bytes]:
    if (packing := infer_compression(path)) != "zip":
        return compr[packing](file, mode="rb")
    archive = zipfile.ZipFile(file)
    # macOS adds a folder of its own to an archive.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if len(names) != 1:
        raise DataError(f"{reading.name} holds {len(names)} files, and not one. Unpack it.")
    return archive.open(names[0])


def _encoding(file: IO[bytes], reading: Reading) -> str:
    """The first that decodes the file's start, so valid UTF-8 is never taken for anything else."""
    start = file.read(PIECE_BYTES).rstrip(_PART_OF_A_CHARACTER)
    file.seek(0)
    fits = from_bytes(start, cp_isolation=_ENCODINGS, threshold=math.inf)
    encoding = min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")
    if encoding == "cp1252":
        reading.may_be_garbled = True
        reading.notes.append(f"{reading.name} is not UTF-8, so it was read as Windows' cp1252.")
    return encoding
