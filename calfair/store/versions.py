"""Look up the stored versions of an export's rows, chunk after chunk.

Where ids are random, every chunk has rows in every file. So files are read once, and their keys
sorted together.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from calfair.store import parquet
from calfair.store.key_index import ranges
from calfair.store.manifest import StoredFile
from calfair.store.rows import RowLog, current_positions


class Versions:
    def __init__(self, log: RowLog, columns: Sequence[str]) -> None:
        """`columns` are given with `source`, `key`, `sequence` and `live`."""
        self.log, self._columns = log, columns
        self._sorted: dict[str, _SortedFiles] = {}

    def of(self, keys: np.ndarray) -> pd.DataFrame:
        """Every version of the current rows with these keys, oldest first."""
        keys = np.sort(pd.unique(keys))
        has_all = all(file.name in self._sorted for file in self.log.stored)
        files = self.log.stored if has_all else self.log.may_hold(keys)
        if unread := [file for file in files if file.name not in self._sorted]:
            read = _SortedFiles([self._read(file) for file in unread])
            self._sorted |= {file.name: read for file in unread}
        found = [each.take(keys) for each in dict.fromkeys(self._sorted[f.name] for f in files)]
        if not sum(map(len, found)):
            return pd.DataFrame()
        table = parquet.concat(found)
        versions = parquet.to_frame([table]).sort_values("sequence", kind="stable")
        if versions["live"].all():
            return versions
        current = table["key"].to_numpy()[current_positions(table)]
        return versions[versions["live"] & versions["key"].isin(current)]

    def _read(self, file: StoredFile) -> pa.Table:
        """The name of a source is kept once, and not with each of its rows."""
        table = self.log.table(file, ["source", *self._columns], keep=False)
        return parquet.with_columns(table, source=table["source"].dictionary_encode())


class _SortedFiles:
    def __init__(self, tables: list[pa.Table]) -> None:
        self._table = parquet.concat(tables).combine_chunks()
        tables.clear()  # They take as much memory again.
        keys = self._table["key"].to_numpy()
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def take(self, keys: np.ndarray) -> pa.Table:
        starts = np.searchsorted(self._keys, keys)
        stops = starts + (self._keys.take(starts, mode="clip") == keys)
        several = self._keys.take(stops, mode="clip") == keys
        stops[several] = np.searchsorted(self._keys, keys[several], "right")
        return self._table.take(np.sort(self._order[ranges(starts, stops)]))
