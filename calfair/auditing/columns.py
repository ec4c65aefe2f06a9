"""An audited table's columns as arrays, with the rows that cannot be used and why."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from calfair.auditing.options import Options
from calfair.errors import ConfigError, DataError
from calfair.metrics.tally import PENDING, UNRESOLVED
from calfair.sources.parsing.blocks import Reading
from calfair.sources.parsing.cells import to_flags, to_numbers, unreadable
from calfair.sources.parsing.files import read_table
from calfair.words import plural

MAX_BAD_SHARE = 0.1
_A_FEW = 5


class ScoreColumn(NamedTuple):
    name: str
    values: np.ndarray
    threshold: float | None
    scale: tuple[float, float] | None
    """The scores that mean probability 0 and 1, if they are probabilities at all."""

    @property
    def selected(self) -> np.ndarray:
        return reaches(self.values, self.threshold or 0.0).view(np.int8)

    @property
    def probability(self) -> np.ndarray | None:
        if self.scale is None or self.scale == (0, 1):
            return self.scale and self.values
        return (self.values - self.scale[0]) / (self.scale[1] - self.scale[0])


def reaches(scores: np.ndarray, threshold: float) -> np.ndarray:
    """At or above. A float32 0.7 that was widened to 0.699999988079071 is still at 0.7."""
    with np.errstate(over="ignore"):
        return (scores >= threshold) | (scores == float(np.float32(threshold)))


def load(source: pd.DataFrame | str | Path, options: Options) -> pd.DataFrame:
    """The columns under the names that were asked for, and a fresh index."""
    named = list(dict.fromkeys([*options.roles, *options.features]))
    if not isinstance(source, pd.DataFrame):
        columns = None if options.needs_features else named
        source = read_table(
            source, columns=columns, optional=named, encoding=options.encoding, sheet=options.sheet
        )
    found = Reading("The table", named).positions([str(name) for name in source.columns])
    table = source.reset_index(drop=True)
    renamed = {name: table.iloc[:, at] for name, at in found.items() if name not in table}
    return table.assign(**renamed) if renamed else table


class AuditColumns:
    """Converts columns, and collects what it finds wrong with rows along the way."""

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        self.table, self.options = table, options
        self.bad = np.zeros(len(table), bool)
        self.set_aside: dict[str, int] = {}
        self.notes: list[str] = list(table.attrs.get("notes", ()))
        if table[options.group[0]].hasnans:
            empty = table.isna().all(axis=1).to_numpy()
            self._reject(empty, "the row is empty or cannot be split into cells")

    def score(
        self, name: str, threshold: float | None, given: pd.Series | None = None
    ) -> ScoreColumn:
        """From the column `name`, or from the scores that a model has `given`."""
        column = self.table[name] if given is None else given
        scale = self.options.score_range
        highest = scale[1] if scale else self._highest(threshold)
        numbers = to_numbers(column, decimal=self.options.decimal, highest=highest)
        values, absent = numbers.to_numpy(), numbers.isna().to_numpy()
        if len(absent) and absent.all():
            raise DataError(f"Column {name!r} holds no numbers. For yes/no, use --decision.")
        if absent.any():
            self._reject(unreadable(column, numbers), f"{name} is not a finite number")
            self._reject(absent & (threshold is not None), f"{name} is blank")
        scale = scale or self._natural_scale(name, values, threshold)
        if scale:
            outside = (values < scale[0]) | (values > scale[1])
            self._reject(outside, f"{name} is outside {scale[0]:g} to {scale[1]:g}")
        return ScoreColumn(name, values, threshold, scale)

    def decisions(self, name: str) -> np.ndarray:
        """1, 0, or -1 where blank."""
        return self._flags(name, self.options.selected, "--selected", "means selected")

    def outcomes(self) -> dict[str, np.ndarray]:
        """`label` and `blank`, as scored rows hold them."""
        name, means = self.options.outcome, self.options.blank_means
        if name is None:
            return {"label": np.full(len(self.table), UNRESOLVED, np.int8)}
        label = self._flags(name, self.options.positive, "--positive", "is the positive outcome")
        blank = label == PENDING
        if not blank.any():
            return {"label": label}
        if means is None and (label == 1).any() and not (label == 0).any():
            means = "lost"
            self.notes.append(
                f"{name} holds only wins and blanks, so blanks count as losses. "
                "If they are still open, pass --blank-means unknown."
            )
        return {"label": np.maximum(label, 0) if means == "lost" else label, "blank": blank}

    def _flags(self, name: str, positive: str | None, option: str, meaning: str) -> np.ndarray:
        column = self.table[name]
        if positive is None and _is_binary(column):
            return column.to_numpy(np.int8)
        flags = to_flags(column, positive=positive)
        unread = unreadable(column, flags)
        # Setting aside every row of one class would leave a table that looks perfect.
        if unread.any() and (
            flags.nunique() < 2 or unread.sum() > _tolerated(unread, MAX_BAD_SHARE)
        ):
            raise DataError(
                f"Column {name!r} holds values such as {_examples(column[unread])}. "
                f"Say which value {meaning} with {option}."
            )
        if positive is not None and not (flags == 1).any():
            self._never_positive(name, positive, column[flags == 0])
        self._reject(unread, f"{name} is neither yes nor no")
        return flags.fillna(-1).to_numpy(np.int8)

    def _never_positive(self, name: str, positive: str, others: pd.Series) -> None:
        if others.nunique() > 1:
            raise ConfigError(f"Column {name!r} has no {positive!r}, only {_examples(others)}.")
        self.notes.append(f"No row has {positive!r} in {name}.")

    @staticmethod
    def _highest(threshold: float | None) -> float | None:
        """What the threshold suggests, which settles how `0,125`, `1,000` and `45%` are read."""
        return None if threshold is None or threshold > 100 else 1 if threshold <= 1 else 100

    def _natural_scale(
        self, name: str, values: np.ndarray, threshold: float | None
    ) -> tuple[float, float] | None:
        """A few scores outside 0 to 1 are errors among probabilities; more are another scale."""
        outside = (values < 0) | (values > 1)
        stray = int(np.count_nonzero(outside))
        cut_fits = threshold is None or 0 < threshold < 1
        if not stray or (cut_fits and stray <= min(_tolerated(outside, 0.01), len(values) / 4)):
            return 0.0, 1.0
        if self.options.outcome:
            self.notes.append(
                f"{name} is not a probability ({plural(stray, 'score')} outside 0 to 1), so its "
                "calibration is not measured. --score-range would scale it to one."
            )
        return None

    def _reject(self, rows: np.ndarray, reason: str) -> None:
        if newly := np.count_nonzero(rows & ~self.bad):
            self.set_aside[reason] = int(newly)
            self.bad |= rows


def _tolerated(rows: np.ndarray, share: float) -> float:
    return max(_A_FEW, share * len(rows))


def _is_binary(column: pd.Series) -> bool:
    """Such a column needs no conversion, which is most of an audit's time on a large frame."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"):
        return False
    return bool(column.to_numpy().view(f"u{column.dtype.itemsize}").max(initial=0) <= 1)


def _examples(cells: pd.Series) -> str:
    common = cells.astype("str").value_counts().index[:_A_FEW]
    return ", ".join("an email address" if "@" in text else repr(text[:40]) for text in common)
