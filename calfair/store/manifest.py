"""The ledger's record of each Parquet file that belongs to the store."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

ListKind = Literal["waiting", "aside", "refused"]
"""The kinds of which a store has at most one file."""
FileKind = Literal["leads", "outcomes", ListKind, "counts", "leads_index", "outcomes_index"]
DERIVED: tuple[FileKind, ...] = ("counts", "leads_index", "outcomes_index")
"""What `calfair rebuild` makes again from the other files, which hold facts."""


@dataclass(frozen=True)
class StoredFile:
    """A file with its checksum, and the bounds that let a reader skip it."""

    kind: FileKind
    name: str
    size: int = 0
    checksum: int = 0
    """The CRC-32 of the whole file."""
    rows: int = 0
    first_time: datetime | None = None
    last_time: datetime | None = None
    last_outcome_time: datetime | None = None
    sequence: int | None = None
    """For rows and their indexes: the number of the last append that it holds."""
    block: int | None = None
    """For counts: which run of days it holds."""


Swap = tuple[StoredFile | None, StoredFile | None]
"""A file that leaves the store and the one that takes its place. Either may be missing."""
