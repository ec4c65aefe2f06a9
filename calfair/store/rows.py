"""Append-only files of rows, read as the current version of each.

A changed lead is appended again, and its last version counts. If its time changed, a row with
`live` false is left at the old time, so that a read of the old span does not find it there.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.records import StoredFile

ColumnNames = Sequence[str] | None


def keys_of(ids: pd.Series) -> np.ndarray:
    """A 64-bit hash of each id. It is stored, so it is part of the store's format."""
    return pd.util.hash_array(ids.fillna("").to_numpy(object), categorize=False).view(np.int64)


def _id_bounds(ids: pd.Series) -> tuple[str, str]:
    """Padding puts 9 before 10, so counted ids give each file a range of its own."""
    bounds = pc.min_max(pc.utf8_lpad(pa.array(ids.fillna("")), 24, " "))
    return bounds["min"].as_py(), bounds["max"].as_py()


class RowLog:
    def __init__(
        self, files: Files, kind: Literal["leads", "outcomes"], stored: Iterable[StoredFile]
    ) -> None:
        self.files = files
        self.kind = kind
        self.stored = [file for file in stored if file.kind == kind]
        self._cached: dict[str, tuple[pa.Table, bool]] = {}
        self._used: set[str] = set()

    def write(self, rows: pd.DataFrame, revision: int, quiet_after: datetime | None) -> StoredFile:
        """Write a file, which counts for others only once the ledger names it."""
        rows = rows.sort_values("time", kind="stable")
        first_id, last_id = _id_bounds(rows["id"])
        file = StoredFile(
            self.kind,
            parquet.new_file(revision),
            first_time=rows["time"].iloc[0].to_pydatetime(),
            last_time=rows["time"].iloc[-1].to_pydatetime(),
            quiet_after=quiet_after,
            first_id=first_id,
            last_id=last_id,
        )
        table = parquet.to_table(rows)
        parquet.write(self.files, file.name, table)
        self._cached[file.name] = table, True
        return file

    def append(
        self, rows: pd.DataFrame, revision: int, quiet_after: datetime | None = None
    ) -> StoredFile:
        self.stored.append(self.write(rows, revision, quiet_after))
        return self.stored[-1]

    def between(
        self, after: datetime, through: datetime, columns: ColumnNames = None
    ) -> pd.DataFrame:
        """The current rows whose time is after `after` and up to `through`."""
        columns = columns and [*columns, "time"]
        bounds = [pd.Timestamp(moment).as_unit("us").to_datetime64() for moment in (after, through)]
        tables = []
        for file in self.overlapping(after, through):
            table = self.table(file, columns)
            start, stop = np.searchsorted(table["time"].to_numpy(), bounds, side="right")
            tables.append(table.slice(start, stop - start))
        return _current(tables)

    def find(
        self, keys: np.ndarray, among: Iterable[StoredFile], columns: ColumnNames = None
    ) -> pd.DataFrame:
        """The current rows with these keys."""
        return _current(self._matches(keys, among, columns))

    def versions(self, rows: pd.DataFrame, columns: ColumnNames) -> pd.DataFrame:
        """Every stored version of these rows' ids, oldest first."""
        tables = self._matches(rows["key"].to_numpy(), self.may_hold(rows["id"]), columns)
        if not tables:
            return pd.DataFrame()
        # A key whose last version is not live has been given up for another.
        versions = parquet.to_frame(tables)
        if versions["live"].all():
            return versions
        return versions[versions["live"] & versions["key"].isin(_current(tables).get("key", []))]

    def overlapping(self, start: datetime, end: datetime) -> list[StoredFile]:
        return [
            file
            for file in self.stored
            if file.first_time and file.last_time
            if file.first_time <= end and file.last_time >= start
        ]

    def may_hold(self, ids: pd.Series) -> list[StoredFile]:
        if ids.empty or not self.stored:
            return []
        first, last = _id_bounds(ids)
        return [
            file
            for file in self.stored
            if file.first_id and file.last_id and file.first_id <= last and file.last_id >= first
        ]

    def table(self, file: StoredFile, columns: ColumnNames = None) -> pa.Table:
        """A file's rows, with `key` and `live` whatever `columns` names."""
        wanted = columns and list(dict.fromkeys(["key", "live", *columns]))
        table, whole = self._cached.get(file.name, (pa.table({}), False))
        if not whole and not (wanted and set(wanted) <= set(table.column_names)):
            reading = wanted and list(dict.fromkeys([*table.column_names, *wanted]))
            table = parquet.read(self.files, file.name, reading)
            self._cached[file.name] = table, not wanted
        self._used.add(file.name)
        return (
            table.select([name for name in wanted if name in table.schema.names])
            if wanted
            else table
        )

    def release(self) -> None:
        """Free the files that have not been read since the last call."""
        self._cached = {name: self._cached[name] for name in self._used}
        self._used = set()

    def _matches(
        self, keys: np.ndarray, among: Iterable[StoredFile], columns: ColumnNames
    ) -> list[pa.Table]:
        wanted = pd.Index(keys).unique()
        tables = []
        for file in among:
            found = wanted.get_indexer(self.table(file, ["key"])["key"].to_numpy()) >= 0
            if found.any():
                tables.append(self.table(file, columns).filter(found))
        return tables


def _current(tables: list[pa.Table]) -> pd.DataFrame:
    """The last version of each key, less those that have moved away. Empty has no columns."""
    if not sum(map(len, tables)):
        return pd.DataFrame()
    table = pa.concat_tables(tables, promote_options="permissive")
    live = table["live"].to_numpy()
    age = 2 * np.repeat(np.arange(len(tables)), [len(each) for each in tables]) + live
    order = np.argsort(age, kind="stable")
    last = order[~pd.Index(table["key"].to_numpy()[order]).duplicated(keep="last")]
    return parquet.to_frame([table.take(last[live[last]])])
