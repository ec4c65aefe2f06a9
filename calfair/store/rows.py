"""Keep every version of each lead or outcome, and read the current ones.

Each append has a number, its `sequence`, and a key's highest counts. If a lead's time or key
changed, a row with `live` false is left behind, so that a read of the old place does not find it.
The newest files are merged as they are written, until one is large enough to be indexed.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from calfair import schema
from calfair.cores import in_threads
from calfair.metrics.labels import instant, moment_of
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.key_index import KeyIndex, ranges
from calfair.store.manifest import FileKind, StoredFile, Swap

ColumnNames = Sequence[str] | None
FULL_FILE = 32_768
"""A file with this many rows is indexed, and not merged again."""

_INDEXES: dict[str, FileKind] = {"leads": "leads_index", "outcomes": "outcomes_index"}


def keys_of(ids: pd.Series) -> np.ndarray:
    """A 64-bit hash of each id. It is stored, so it is part of the store's format."""
    return pd.util.hash_array(ids.fillna("").to_numpy(object), categorize=False).view(np.int64)


class RowLog:
    def __init__(
        self, files: Files, kind: Literal["leads", "outcomes"], stored: Sequence[StoredFile]
    ) -> None:
        self.files, self.kind = files, kind
        self.index = KeyIndex(files, _INDEXES[kind], stored)
        self.stored = sorted((file for file in stored if file.kind == kind), key=_sequence)
        """With a stand-in for each append that has not been saved."""
        self._unsaved: dict[str, pa.Table] = {}
        self._cached: dict[str, tuple[pa.Table, ColumnNames]] = {}
        """With the columns that were asked for, of which a file may lack some."""
        self._used: set[str] = set()

    @property
    def sequence(self) -> int:
        """The number of the last append."""
        return max([self.index.through, *map(_sequence, self.stored[-1:])])

    def append(self, rows: pd.DataFrame | pa.Table) -> None:
        """Add rows, which this object reads at once and `save` writes."""
        table = parquet.to_table(rows) if isinstance(rows, pd.DataFrame) else rows
        schema.STORED.check(table.schema.names)
        sequence = self.sequence + 1
        table = parquet.by_time(parquet.with_columns(table, sequence=np.full(len(table), sequence)))
        name = f"unsaved-{sequence}"
        self.stored.append(StoredFile(self.kind, name, rows=len(rows), **_bounds(table, sequence)))
        self._unsaved[name] = table

    @property
    def unsaved_rows(self) -> int:
        return sum(map(len, self._unsaved.values()))

    def save(self, revision: int) -> list[Swap]:
        """Write what was appended, and return the changes for the ledger."""
        runs: list[list[StoredFile]] = []
        for file in [self.stored.pop() for _ in self._unsaved][::-1]:
            if not runs or _size(runs[-1]) >= FULL_FILE:
                runs.append([])
            runs[-1].append(file)
        if not runs:
            return []
        merged = self._take_small_files(_size(runs[0]))
        runs[0][:0] = merged
        files = in_threads(
            partial(self._write, [self.table(file) for file in run], _sequence(run[-1]), revision)
            for run in runs
        )
        self.stored += files
        self._unsaved.clear()
        swaps: list[Swap] = [*((old, None) for old in merged), *((None, new) for new in files)]
        return swaps + self._index([file for file in files if file.rows >= FULL_FILE], revision)

    def rewrite(self, file: StoredFile, rows: pd.DataFrame, revision: int) -> Swap:
        """Put other rows, or none, in a saved file's place. Their keys must be among its own."""
        new = (
            [self._write([parquet.to_table(rows)], _sequence(file), revision)] if len(rows) else []
        )
        at = self.stored.index(file)
        self.stored[at : at + 1] = new
        self._cached.clear()
        return file, next(iter(new), None)

    def reindex(self, revision: int) -> list[Swap]:
        """Make the index again from the rows."""
        through = self.index.through
        swaps: list[Swap] = [(file, None) for file in self.index.stored]
        self.index = KeyIndex(self.files, _INDEXES[self.kind], [])
        indexed = [file for file in self.stored if _sequence(file) <= through]
        return swaps + self._index(indexed, revision)

    def between(
        self, after: datetime, through: datetime, columns: ColumnNames = None
    ) -> pd.DataFrame:
        """The current rows whose time is after `after` and up to `through`."""
        return _as_frame(self.during([instant(after)], [instant(through)], columns))

    def during(self, after: ArrayLike, through: ArrayLike, columns: ColumnNames = None) -> pa.Table:
        """The current rows whose time is in any of some spans, which may overlap."""
        spans, columns = _apart(after, through), columns and [*columns, "time"]
        tables = []
        for file in self.overlapping(*map(moment_of, (spans[0, 0], spans[1, -1]))):
            assert file.first_time and file.last_time
            reached = (spans[0] < instant(file.last_time)) & (spans[1] >= instant(file.first_time))
            if reached.any():
                table = self.table(file, columns)
                starts, stops = np.searchsorted(
                    table["time"].to_numpy(), spans[:, reached], "right"
                )
                tables.append(_stretches(table, starts, stops))
        return _current(tables)

    def find(self, keys: np.ndarray, columns: ColumnNames = None) -> pd.DataFrame:
        """The current rows with these keys."""
        return _as_frame(_current(self._matches(keys, columns)))

    def keys_after(self, sequence: int) -> np.ndarray:
        """The keys of the appends after that one."""
        tables = [self.table(file, ["key"]) for file in self.stored if _sequence(file) > sequence]
        keys = [
            table["key"].to_numpy()[table["sequence"].to_numpy() > sequence] for table in tables
        ]
        return np.concatenate([np.empty(0, np.int64), *keys])

    def by_file(self) -> Iterator[tuple[StoredFile, pd.DataFrame, np.ndarray]]:
        """Yield each file with all its rows, and which of them are current."""
        files = list(self.stored)
        keys = [self.table(file, ["key"]) for file in files]
        current = np.zeros(sum(map(len, keys)), bool)
        current[current_positions(parquet.concat(keys)) if files else []] = True
        ends = np.cumsum([len(table) for table in keys], dtype=int)
        for file, own in zip(files, np.split(current, ends), strict=False):
            self._cached.clear()
            yield file, parquet.to_frame([self.table(file)]), own

    def overlapping(self, start: datetime, end: datetime) -> list[StoredFile]:
        return [
            file
            for file in self.stored
            if file.first_time and file.last_time
            if file.first_time <= end and file.last_time >= start
        ]

    def may_hold(self, keys: np.ndarray) -> list[StoredFile]:
        if not len(keys):
            return []
        indexed, through = self.index.sequences(keys), self.index.through
        return [
            file for file in self.stored if _sequence(file) > through or file.sequence in indexed
        ]

    def table(
        self, file: StoredFile, columns: ColumnNames = None, *, keep: bool = True
    ) -> pa.Table:
        """A file's rows, with `key`, `sequence` and `live` whatever `columns` names."""
        wanted = columns and list(dict.fromkeys(["key", "sequence", "live", *columns]))
        table = self._unsaved[file.name] if file.name in self._unsaved else self._load(file, wanted)
        if not keep:
            self._cached.pop(file.name, None)
        names = table.schema.names
        return table.select([name for name in wanted if name in names]) if wanted else table

    def release(self) -> None:
        """Free the files that have not been read since the last call."""
        self._cached = {name: kept for name, kept in self._cached.items() if name in self._used}
        self._used = set()

    def _load(self, file: StoredFile, wanted: ColumnNames) -> pa.Table:
        schema.STORED.check(wanted or ())
        table, asked = self._cached.get(file.name, (None, []))
        if asked is not None and not (wanted and set(wanted) <= set(asked)):
            asked = list(dict.fromkeys([*asked, *wanted])) if wanted else None
            table = parquet.load(self.files, file, asked)
            self._cached[file.name] = table, asked
        self._used.add(file.name)
        return table

    def _matches(self, keys: np.ndarray, columns: ColumnNames) -> list[pa.Table]:
        wanted = pd.Index(keys).unique()
        tables = []
        for file in self.may_hold(keys):
            found = wanted.get_indexer(self.table(file, ["key"])["key"].to_numpy()) >= 0
            if found.any():
                tables.append(self.table(file, columns).filter(found))
        return tables

    def _take_small_files(self, size: int) -> list[StoredFile]:
        """Remove the newest saved files that are not much larger than the rows that join them."""
        taken: list[StoredFile] = []
        while (
            self.stored
            and _sequence(self.stored[-1]) > self.index.through
            and (self.stored[-1].rows <= 2 * size or size >= FULL_FILE)
        ):
            taken.insert(0, self.stored.pop())
            size += taken[0].rows
        return taken

    def _write(self, tables: list[pa.Table], sequence: int, revision: int) -> StoredFile:
        table = parquet.by_time(parquet.concat(tables))
        file = parquet.save(self.files, self.kind, revision, table, **_bounds(table, sequence))
        self._cached[file.name] = table, None
        self._used.add(file.name)
        return file

    def _index(self, files: list[StoredFile], revision: int) -> list[Swap]:
        keys = {_sequence(file): self.table(file, ["key"])["key"].to_numpy() for file in files}
        return self.index.add(keys, revision, list(map(_sequence, self.stored))) if keys else []


def _size(files: list[StoredFile]) -> int:
    return sum(file.rows for file in files)


def _sequence(file: StoredFile) -> int:
    return file.sequence or 0


def _bounds(table: pa.Table, sequence: int) -> dict[str, Any]:
    return {
        "sequence": sequence,
        "first_time": table["time"][0].as_py(),
        "last_time": table["time"][-1].as_py(),
        "last_outcome_time": pc.max(table["outcome_time"]).as_py(),
    }


def _apart(after: ArrayLike, through: ArrayLike) -> np.ndarray:
    """The starts and ends of the same spans, in order and cut so that none overlap."""
    spans = np.array([after, through])[:, np.argsort(after)]
    spans[1] = np.maximum.accumulate(spans[1])
    spans[0, 1:] = np.maximum(spans[0, 1:], spans[1, :-1])
    return spans


def _stretches(table: pa.Table, starts: np.ndarray, stops: np.ndarray) -> pa.Table:
    stops = np.maximum(starts, stops)
    if len(starts) == 1:
        return table.slice(starts[0], stops[0] - starts[0])
    return table.take(ranges(starts, stops))


def current_positions(table: pa.Table) -> np.ndarray:
    """The position of each key's last version, less those that have moved away."""
    live = table["live"].to_numpy()
    order = np.argsort(2 * table["sequence"].to_numpy() + live, kind="stable")
    keys = table["key"].to_numpy()
    if not np.diff(np.sort(keys)).all():
        order = order[~pd.Index(keys[order]).duplicated(keep="last")]
    return order[live[order]]


def _current(tables: list[pa.Table]) -> pa.Table:
    if not tables:
        return pa.table({})
    table = parquet.concat(tables)
    positions = current_positions(table)
    is_whole = len(positions) == len(table) and (np.diff(positions) > 0).all()
    return table if is_whole else table.take(positions)


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """An empty frame has no columns."""
    return parquet.to_frame([table]) if len(table) else pd.DataFrame()
