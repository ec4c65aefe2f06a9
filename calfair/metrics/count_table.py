"""The count table: sums by view, day, group and model, which add and subtract."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from calfair.dtypes import TEXT
from calfair.schema import COUNT_KEYS, COUNTS, DATED_OUTCOMES

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class CountTable:
    """A count table as plain arrays, since pandas is slow with many columns and small tables."""

    keys: Columns
    names: tuple[str, ...]
    values: np.ndarray
    """Names × cells."""

    @classmethod
    def of(cls, table: pd.DataFrame, **constant: str) -> Self:
        """From a frame of keys and sums. `constant` gives the keys that it lacks."""
        keys = {name: table[name].to_numpy() for name in COUNT_KEYS if name not in constant}
        sums = table.drop(columns=COUNT_KEYS, errors="ignore")
        return cls.of_sums(keys, sums.columns.tolist(), sums.to_numpy(float).T, **constant)

    @classmethod
    def of_sums(
        cls, keys: Columns, names: Sequence[str], values: np.ndarray, **constant: str
    ) -> Self:
        COUNTS.check(names)
        same = {name: np.full(values.shape[1], text, object) for name, text in constant.items()}
        return cls({**keys, **same}, tuple(names), values)

    @classmethod
    def stack(cls, tables: Sequence[Self]) -> Self:
        """A column that a table lacks is 0 there."""
        names = tuple(sorted(set().union(*{table.names for table in tables})))
        values = np.zeros((len(names), sum(table.size for table in tables)))
        start = 0
        for table in tables:
            values[_rows_of(table.names, names), start : start + table.size] = table.values
            start += table.size
        keys = {name: np.concatenate([table.keys[name] for table in tables]) for name in COUNT_KEYS}
        return cls(keys, names, values)

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, name: str) -> np.ndarray:
        """One column of sums. A declared one that no lead has added to is 0."""
        COUNTS.check([name])
        return self.values[self.names.index(name)] if name in self.names else np.zeros(self.size)

    def __neg__(self) -> Self:
        return type(self)(self.keys, self.names, -self.values)

    def where(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        keys = {name: key[kept] for name, key in self.keys.items()}
        return type(self)(keys, self.names, self.values.compress(kept, axis=1))

    def only(self, names: Sequence[str]) -> Self:
        """With these of its columns of sums."""
        return type(self)(self.keys, tuple(names), self.values[_rows_of(tuple(names), self.names)])

    def zeroed(self, names: Collection[str], cells: np.ndarray) -> Self:
        """With these columns at 0 in the cells that are marked."""
        rows = np.array([name in names for name in self.names])
        return type(self)(self.keys, self.names, np.where(np.outer(rows, cells), 0.0, self.values))

    def added_up(self) -> Self:
        """One cell for each key that still has a lead or an outcome, in the order of the keys."""
        cell, keys = cells_of({name: coded(self.keys[name]) for name in COUNT_KEYS})
        # Rounding removes what is left of a float that was added and taken away again.
        added = type(self)(
            keys, self.names, add_by(cell, len(keys["day"]), self.values.T).T.round(9)
        )
        return added.where(np.any([added[name] > 0 for name in ("n", *DATED_OUTCOMES)], axis=0))

    def frame(self, keys: Sequence[str] = COUNT_KEYS) -> pd.DataFrame:
        """With these of the key columns."""
        table = pd.DataFrame(self.values.T, columns=pd.Index(self.names, object), copy=False)
        for at, name in enumerate(keys):
            key = self.keys[name]
            table.insert(at, name, key if name == "day" else pd.array(key, TEXT))
        return table


@lru_cache(256)
def _rows_of(names: tuple[str, ...], among: tuple[str, ...]) -> np.ndarray:
    row_of = {name: row for row, name in enumerate(among)}
    return np.array([row_of[name] for name in names], np.intp)


def cells_of(
    coded: Mapping[str, tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Number the combinations of some keys, each given as codes and the values that they stand for.

    Gives each row's cell and each cell's keys, in the order of the codes. Every value of a single
    key has a cell, whether it occurs or not.
    """
    codes, levels = zip(*coded.values(), strict=True)
    if len(coded) == 1:
        return codes[0], dict(zip(coded, levels, strict=True))
    shape = [max(len(level), 1) for level in levels]
    cell, occurring = pd.factorize(np.ravel_multi_index(codes, shape), sort=True)
    found = zip(coded, levels, np.unravel_index(occurring, shape), strict=True)
    return cell, {name: level[code] for name, level, code in found}


def add_by(cell: np.ndarray, cells: int, rows: np.ndarray) -> np.ndarray:
    """Sum a matrix's rows by cell."""
    from scipy.sparse import csc_array  # A tenth of a second, which an audit need not pay.

    size = len(cell)
    return csc_array((np.ones(size), cell, np.arange(size + 1)), (cells, size)) @ rows


def coded(column: pd.Series | ExtensionArray | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A key column as `cells_of` takes it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = pd.Categorical(column)
        return values.codes.astype(np.intp), values.categories.to_numpy()
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    order = np.argsort(levels := np.asarray(levels))
    return np.argsort(order)[codes], levels[order]
