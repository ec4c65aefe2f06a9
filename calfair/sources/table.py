"""Read one table with no monitor, for an audit or a study: a file or a frame of any library."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.errors import ConfigError, DataError
from calfair.metrics.tally import PENDING
from calfair.sources.convert import Converter, Problems, ReadingOptions
from calfair.sources.parsing.blocks import Reading
from calfair.sources.parsing.cells import has_error, to_flags, unreadable
from calfair.sources.parsing.files import read_table
from calfair.spelling import Spellings

MAX_BAD_SHARE = 0.1
A_FEW = 5


def load_table(
    source: Any, named: Sequence[str], *, only_named: bool = False, **reading: Any
) -> pd.DataFrame:
    """A path's, or a pandas, Polars or Arrow table's, cells with a fresh index.

    The `named` columns must exist, and can be found under those names. `reading` is `encoding`
    or `sheet`.
    """
    if isinstance(source, str | Path):
        columns = named if only_named else None
        source = read_table(source, columns=columns, optional=named, **reading)
    table = as_pandas(source)
    levels = [name for name in table.index.names if name in named and name not in table]
    table = table.reset_index(levels).reset_index(drop=True)
    found = Reading("The table", named).positions([str(name) for name in table.columns])
    renamed = {name: table.iloc[:, at] for name, at in found.items() if name not in table}
    return table.assign(**renamed) if renamed else table


def as_pandas(table: Any) -> pd.DataFrame:
    """Convert any table that speaks Arrow's stream protocol."""
    if isinstance(table, pd.DataFrame):
        return table
    if not hasattr(table, "__arrow_c_stream__"):
        raise ConfigError(
            f"The table is a {type(table).__name__}. Give a path, or a pandas, Polars or Arrow "
            "table; collect a lazy one first."
        )
    return Reading("The table").frame(pa.table(table))


class TableReader:
    """Converts a table's columns, and stops where setting rows aside would hide a wrong option."""

    def __init__(self, table: pd.DataFrame, group: str, options: ReadingOptions) -> None:
        self.table, self.converter = table, Converter(options)
        self.problems = Problems(table.index)
        self.notes: list[str] = list(table.attrs.get("notes", ()))
        if table[group].hasnans:
            empty = table.isna().all(axis=1).to_numpy()
            self.problems.add(empty, "the row is empty or cannot be split into cells")

    def groups(self, name: str) -> pd.Categorical:
        groups = self.converter.groups(self.table[name], self.problems)
        self.notes += Spellings(self.converter.cursor.spellings[name]).notes(name)
        return groups

    def features(self, features: Mapping[str, Feature]) -> pd.DataFrame:
        header = [str(name) for name in self.table]
        found = Reading("The table", list(features)).positions(header)
        convert, cells = self.converter.feature, self.table.iloc
        inputs = {n: convert(cells[:, at], features[n], self.problems) for n, at in found.items()}
        self.notes += [
            f"No row has {value!r} in {name}."
            for name, own in inputs.items()
            if (value := features[name].equals) and not own.any()
        ]
        return pd.DataFrame(inputs)

    def decisions(self, name: str, selected: Sequence[str]) -> np.ndarray:
        """1, 0, or -1 where blank."""
        column = self.table[name]
        if not selected and _is_binary(column):
            return column.to_numpy(np.int8)
        flags = self.converter.flags(column, self.problems, selected)
        return self._plausible(column, flags, selected, "means selected with --selected")

    def outcomes(self, name: str, blank_means: str | None) -> dict[str, np.ndarray]:
        """`label` and `blank`, as scored rows hold them."""
        column, positive = self.table[name], self.converter.options.positive
        if not positive and _is_binary(column):
            return {"label": column.to_numpy(np.int8)}
        flags = self.converter.outcomes(column, self.problems)
        label = self._plausible(column, flags, positive, "is the positive outcome with --positive")
        blank = label == PENDING
        if not blank.any():
            return {"label": label}
        if blank_means is None and (label == 1).any() and not (label == 0).any():
            blank_means = "lost"
            self.notes.append(
                f"{name} holds only wins and blanks, so blanks count as losses. "
                "If they are still open, pass --blank-means unknown."
            )
        return {"label": np.maximum(label, 0) if blank_means == "lost" else label, "blank": blank}

    def _plausible(
        self, column: pd.Series, flags: pd.Series, wanted: Sequence[str], advice: str
    ) -> np.ndarray:
        """Setting aside every row of one class would leave a table that looks perfect."""
        unread = unreadable(column, flags)
        tolerated = max(A_FEW, MAX_BAD_SHARE * len(column))
        if unread.any() and (flags.nunique() < 2 or unread.sum() > tolerated):
            is_damaged = wanted or has_error(column[unread]).all()
            fix = "Correct those cells." if is_damaged else f"Say which value {advice}."
            examples = _examples(column[unread])
            raise DataError(f"Column {column.name!r} holds values such as {examples}. {fix}")
        matched = column[flags == 1].drop_duplicates() if wanted else column
        for value in wanted:
            if not (to_flags(matched, positive=value) == 1).any():
                self._matches_nothing(value, column[flags.notna()])
        return flags.fillna(-1).to_numpy(np.int8)

    def _matches_nothing(self, value: str, cells: pd.Series) -> None:
        if cells.nunique() > 1:
            raise ConfigError(f"Column {cells.name!r} has no {value!r}, only {_examples(cells)}.")
        self.notes.append(f"No row has {value!r} in {cells.name}.")


def _is_binary(column: pd.Series) -> bool:
    """Such a column needs no conversion, which is most of an audit's time on a large frame."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"):
        return False
    return bool(column.to_numpy().view(f"u{column.dtype.itemsize}").max(initial=0) <= 1)


def _examples(cells: pd.Series) -> str:
    common = cells.astype(TEXT).value_counts().index[:A_FEW]
    return ", ".join("an email address" if "@" in text else repr(text[:40]) for text in common)
