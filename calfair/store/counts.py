"""The stored count table, in blocks of days so that a run rewrites only the blocks it changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.records import StoredFile

KEYS = ["view", "day", "group", "model"]
DATED = ["dated_wins", "dated_losses"]
"""Outcomes by the day they happened. Every other column counts by the day of the lead."""
_BLOCK_DAYS = 32
"""Part of the store's format: the ledger knows each file by its block."""


@dataclass(frozen=True)
class CountTable:
    """A count table as keys and one matrix, since pandas is slow with hundreds of columns."""

    keys: pd.DataFrame
    names: pd.Index
    values: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, *, sign: int = 1, **constant: str) -> Self:
        keys = table[[name for name in KEYS if name not in constant]].assign(**constant)[KEYS]
        sums = table.drop(columns=KEYS, errors="ignore")
        keys = keys.astype({"group": "str", "model": "str"})
        return cls(keys, sums.columns, sums.to_numpy(float) * sign)

    @classmethod
    def stack(cls, tables: Sequence[Self]) -> Self:
        """A column that a table lacks is 0 there."""
        names = pd.Index(np.unique(np.concatenate([table.names for table in tables])))
        values = np.zeros((sum(len(table.keys) for table in tables), len(names)))
        start = 0
        for table in tables:
            stop = start + len(table.keys)
            values[start:stop, names.get_indexer(table.names)] = table.values
            start = stop
        return cls(pd.concat([table.keys for table in tables], ignore_index=True), names, values)

    def where(self, kept: np.ndarray | pd.Series) -> Self:
        kept = np.asarray(kept)
        if kept.all():
            return self
        return type(self)(self.keys[kept].reset_index(drop=True), self.names, self.values[kept])

    def added_up(self) -> Self:
        """One cell for each key that still has a lead or an outcome, in the order of the keys."""
        codes = self.keys.groupby(KEYS).ngroup().to_numpy()
        rows = np.arange(len(codes))
        # Rounding removes what is left of a float that was added and taken away again.
        values = (csr_array((np.ones(len(codes)), (codes, rows))) @ self.values).round(9)
        keys = self.keys.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        occupied = (values[:, self.names.isin(["n", *DATED])] > 0).any(axis=1)
        return type(self)(keys, self.names, values).where(occupied)

    def frame(self) -> pd.DataFrame:
        sums = pd.DataFrame(self.values, columns=self.names, copy=False)
        return pd.concat([self.keys, sums], axis=1)


class StoredCounts:
    def __init__(self, files: Files, stored: Iterable[StoredFile]) -> None:
        self._files = files
        self._stored = {file.block or 0: file for file in stored if file.kind == "counts"}
        self._blocks: dict[int, CountTable] = {}
        self._changed: set[int] = set()

    def add(self, delta: CountTable) -> None:
        """Add a table of signed counts."""
        blocks = delta.keys["day"].to_numpy() // _BLOCK_DAYS
        for block in np.unique(blocks).tolist():
            cells = CountTable.stack([*self._block(block), delta.where(blocks == block)])
            self._blocks[block] = cells.added_up()
            self._changed.add(block)

    def since(self, day: int) -> CountTable | None:
        blocks = sorted(
            each for each in {*self._stored, *self._blocks} if each >= day // _BLOCK_DAYS
        )
        tables = [cells for block in blocks for cells in self._block(block)]
        tables[:1] = [cells.where(cells.keys["day"] >= day) for cells in tables[:1]]
        return CountTable.stack(tables) if any(len(cells.keys) for cells in tables) else None

    def write(self, revision: int) -> list[tuple[StoredFile | None, StoredFile]]:
        """Write the changed blocks, and give each old file with the one that replaces it."""
        swaps = []
        for block in sorted(self._changed):
            file = StoredFile("counts", parquet.new_file(revision), block=block)
            cells = self._blocks[block]
            keys = parquet.to_table(cells.keys)
            columns = [*keys.columns, *np.ascontiguousarray(cells.values.T)]
            parquet.write(self._files, file.name, pa.table(columns, [*KEYS, *cells.names]))
            swaps.append((self._stored.get(block), file))
            self._stored[block] = file
        self._changed.clear()
        return swaps

    def _block(self, block: int) -> list[CountTable]:
        if block not in self._blocks and block in self._stored:
            self._blocks[block] = CountTable.of(
                parquet.read_frame(self._files, self._stored[block].name)
            )
        return [self._blocks[block]] if block in self._blocks else []
