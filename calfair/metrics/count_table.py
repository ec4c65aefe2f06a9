"""The count table: sums by view, day, group and model, which add and subtract."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from calfair.dtypes import TEXT
from calfair.schema import COUNT_KEYS, COUNTS, DATED_OUTCOMES


@dataclass(frozen=True)
class CountTable:
    """A count table as keys and one matrix, since pandas is slow with hundreds of columns."""

    keys: pd.DataFrame
    names: pd.Index
    values: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, *, sign: int = 1, **constant: str) -> Self:
        keys = table[[name for name in COUNT_KEYS if name not in constant]].assign(**constant)[
            COUNT_KEYS
        ]
        sums = table.drop(columns=COUNT_KEYS, errors="ignore")
        COUNTS.check(sums)
        keys = keys.astype({"group": TEXT, "model": TEXT})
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
        codes = self.keys.groupby(COUNT_KEYS).ngroup().to_numpy()
        rows = np.arange(len(codes))
        # Rounding removes what is left of a float that was added and taken away again.
        values = (csr_array((np.ones(len(codes)), (codes, rows))) @ self.values).round(9)
        keys = self.keys.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        occupied = (values[:, self.names.isin(["n", *DATED_OUTCOMES])] > 0).any(axis=1)
        return type(self)(keys, self.names, values).where(occupied)

    def frame(self) -> pd.DataFrame:
        sums = pd.DataFrame(self.values, columns=self.names, copy=False)
        return pd.concat([self.keys, sums], axis=1)
