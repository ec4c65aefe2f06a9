"""Refuse input of a size far above real use, before it costs time or memory."""

from calfair.errors import DataError

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 1_000_000
MAX_LINE_BYTES = 16_000_000
MAX_NAME_LENGTH = 200
MAX_WORKBOOK_BYTES = 2_000_000_000
MAX_PACKING = 200
PACKING_MATTERS_FROM = 100_000_000


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_unpacked(unpacked: int, packed: int, source: str) -> None:
    if unpacked > max(PACKING_MATTERS_FROM, packed * MAX_PACKING):
        raise DataError(
            f"{source} unpacks to more than {MAX_PACKING} times its size, which is the limit. "
            "If it is a real export, unpack it first."
        )
