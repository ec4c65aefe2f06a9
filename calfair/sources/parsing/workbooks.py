"""Read a workbook's sheet as blocks of cells, as a spreadsheet shows them."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, islice, pairwise
from typing import IO, Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineWorkbook, MergedCellsNotSupported

from calfair.errors import DataError
from calfair.sources.parsing.blocks import (
    RECORD_ROWS,
    Block,
    Reading,
    batches,
    header_key,
)
from calfair.sources.parsing.layout import (
    FOOT_ROWS,
    HEAD_ROWS,
    footer_rows,
    header_row,
    table_of,
    without_footer,
)
from calfair.sources.parsing.limits import MAX_WORKBOOK_BYTES, check_unpacked
from calfair.sources.parsing.text import cell_text, text_array

_UNCALCULATED = "#UNCALCULATED!"
_EMPTY_RESULT = rb"(?:</f>|<f [^>]*/>)(?:<v ?/>|<v></v>)?</c>"
_NO_RESULT = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>(?:<f[^>]*>[^<]*)??' + _EMPTY_RESULT
)
_SCAN_BYTES = 8_000_000


def workbook_blocks(file: IO[bytes], reading: Reading) -> Iterator[Block]:
    packed = io.BytesIO(file.read())
    sheet = _sheet(_workbook(packed, reading), reading)
    head = _head(sheet)
    if not head:
        return
    at = header_row(head, reading)
    width, rows = len(head[at]), islice(_shown_rows(sheet, packed, at), at + 1, None)
    blocks = _sheet_blocks(rows, width, at + 2, reading)
    yield from table_of(chain(blocks, [_row_block([], width, 1)]), head[at], reading)


def _workbook(packed: io.BytesIO, reading: Reading) -> Any:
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
    sheets = [_loaded(workbook, name) for name in names]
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


def _loaded(workbook: Any, name: str) -> Any:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # In an .ods file.
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(sheet: Any) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """An error such as `#REF!` stays one, and is not a blank."""
    return sheet.iter_rows(preserve_errors=True)


def _shown_rows(sheet: Any, packed: io.BytesIO, header: int) -> Iterator[list[Any]]:
    """The rows, without the blanks that merged cells and formulas with no saved result leave."""
    errors: dict[int, list[int]] = defaultdict(list)
    for line, column in _uncalculated(packed, sheet.name):
        errors[line].append(column)
    merged: dict[int, list[int]] = defaultdict(list)
    for (top, left), (bottom, right) in _merged_ranges(sheet):
        if top > header and left == right:
            for line in range(top + 1, min(bottom, sheet.end[0]) + 1):
                merged[line].append(left)
    # `iter_rows` starts at the sheet's first row, but at its first column that is in use.
    first = sheet.start[1]
    above: list[Any] = []
    for line, row in enumerate(_rows(sheet)):
        for column in (*errors.get(line, ()), *merged.get(line, ())):
            if 0 <= (at := column - first) < len(row):
                row[at] = above[at] if column in merged.get(line, ()) else _UNCALCULATED
        yield (above := row)


def _uncalculated(packed: io.BytesIO, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that a program wrote and no spreadsheet has calculated.

    calamine gives such a cell as a blank, so the sheet's own XML is searched.
    """
    archive = zipfile.ZipFile(packed) if zipfile.is_zipfile(packed) else None
    if not (archive and (part := _part_of(archive, sheet))):
        return
    with archive.open(part) as xml:
        rest = b""
        while piece := xml.read(_SCAN_BYTES):
            whole, _, rest = (rest + piece).rpartition(b"</row>")
            for letters, line in _NO_RESULT.findall(whole) if b"</f>" in whole else ():
                column = reduce(lambda so_far, letter: 26 * so_far + letter - 64, letters, 0)
                yield int(line) - 1, column - 1


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The name of a sheet's XML in an xlsx file."""
    indexes = ["xl/workbook.xml", "xl/_rels/workbook.xml.rels"]
    if not set(indexes) <= set(archive.namelist()):
        return None
    book, links = (ElementTree.fromstring(archive.read(name)) for name in indexes)
    own = [each for each in book.iterfind("{*}sheets/*") if each.get("name") == sheet]
    ids = [value for each in own for key, value in each.items() if key.endswith("}id")]
    targets = tuple(link.attrib["Target"].lstrip("/") for link in links if link.get("Id") in ids)
    return next((name for name in archive.namelist() if name.endswith(targets)), None)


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
