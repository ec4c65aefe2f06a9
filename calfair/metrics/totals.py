"""A count table summed by group, and the readings taken straight from it."""

from functools import cached_property
from math import sqrt
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from calfair import schema
from calfair.metrics import influence, quality
from calfair.metrics.count_table import CountTable, add_by, coded
from calfair.metrics.tally import QUALITY_COLUMNS, SIDES, STAGES
from calfair.results.assessment import BeforeAfter, DeltaP, Estimate, MeanDeltaP

Counts: TypeAlias = pd.DataFrame | CountTable
ObservedFor = Literal["all", "selected"]


class Totals:
    """Columns by name, each with one value a group. The largest group comes first."""

    def __init__(self, counts: Counts, observed_for: ObservedFor = "all") -> None:
        self.observed_for = observed_for
        self.groups: list[str] = []
        self._row_of: dict[str, int] = {}
        self._sums = np.zeros((1, 0))
        """Columns × groups. The last row is 0, for the columns that no lead has added to."""
        if counts.size:
            self._add_up(counts if isinstance(counts, CountTable) else _as_table(counts))
        if observed_for == "selected":
            self._forget_outcomes_below_cut()

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._row_of:
            schema.COUNTS.check([name])
        return self._sums[self._row_of.get(name, -1)]

    def total(self, *names: str) -> int:
        return round(sum(self[name].sum() for name in names))

    @cached_property
    def cells(self) -> np.ndarray:
        """Groups × `rates.CELLS`."""
        known = [self[cell] for cell in ("tp", "fp", "fn", "tn", "selected")]
        return np.array([*known, self["decided"] - self["selected"]]).T

    @cached_property
    def bunches(self) -> np.ndarray:
        """The sums of squared bunch sizes that go with `cells`; 0 where none were counted."""
        tp, fn, tn, chosen = (self[f"bunch_{cell}"] for cell in ("tp", "fn", "tn", "chosen"))
        fp, passed_over = self["bunch_selected"] - tp, self["bunch_decided"] - chosen
        return np.array([tp, fp, fn, tn, chosen, passed_over]).T

    @property
    def influence_sums(self) -> np.ndarray:
        return np.column_stack([self[schema.INFLUENCE(name)] for name in influence.SUMS])

    @property
    def features(self) -> list[str]:
        """Those with ΔP on some false positive or false negative."""
        prefixes = ("fp_n:dp:", "fn_n:dp:")
        counted = (name for name in self._row_of if name.startswith(prefixes) and self.total(name))
        return list(dict.fromkeys(name.split(":", 2)[2] for name in counted))

    def quality_sums(self, stage: str, *sides: str) -> np.ndarray:
        """Groups × `quality.SUMS`, on the given sides of the cut."""
        rows = [[self._row_of.get(n, -1) for n in QUALITY_COLUMNS[stage, side]] for side in sides]
        return self._sums[rows].sum(axis=0).T

    def calibration(self) -> list[BeforeAfter | None]:
        """Each group's, and last that of all together."""
        sums = np.stack([self.quality_sums(stage, *SIDES) for stage in STAGES], axis=1)
        sums = np.concatenate([sums, sums.sum(axis=0, keepdims=True)])
        counted = quality.by_bin(sums)[:, :, 0].sum(axis=2) > 0.5
        if not counted.any():
            return [None] * len(sums)
        found = iter(quality.each_from_sums(sums[counted]))
        return [
            BeforeAfter(raw=next(found), calibrated=next(found) if stages > 1 else None)
            if stages
            else None
            for stages in counted.sum(axis=1).tolist()
        ]

    def delta_p(self, feature: str | None = None, group: int | None = None) -> DeltaP:
        """Of one feature or else the attribute, in one group or else all."""
        suffix = "" if feature is None else f":{feature}"
        where = slice(None) if group is None else slice(group, group + 1)
        return DeltaP(
            false_positives=self._mean_delta_p("fp", suffix, where),
            false_negatives=self._mean_delta_p("fn", suffix, where),
        )

    def _mean_delta_p(self, error: str, suffix: str, where: slice) -> MeanDeltaP:
        def add(moment: str, stage: str) -> float:
            return float(self[f"{error}_{moment}:{stage}{suffix}"][where].sum())

        n = round(add("n", "dp"))
        raw, calibrated = (
            _mean(n, add("sum", stage), add("squares", stage))
            if n and f"{error}_sum:{stage}{suffix}" in self._row_of
            else Estimate()
            for stage in ("dp_raw", "dp")
        )
        return MeanDeltaP(n=n, raw=raw, calibrated=calibrated)

    def _add_up(self, counts: CountTable) -> None:
        codes, groups = coded(counts.keys["group"])
        self._row_of = {name: row for row, name in enumerate(counts.names)}
        if (np.bincount(codes, minlength=len(groups)) == 1).all():
            # With one cell a group there is nothing to add, and an audit need not load SciPy.
            sums = counts.values[:, np.argsort(codes)]
        else:
            sums = add_by(codes, len(groups), counts.values.T).T
        names, sizes = [str(name) for name in groups], sums[self._row_of["n"]].tolist()
        occurring = (at for at, size in enumerate(sizes) if size > 0)
        order = sorted(occurring, key=lambda at: (-sizes[at], names[at]))
        self.groups = [names[at] for at in order]
        self._sums = np.vstack([sums[:, order], np.zeros(len(order))])

    def _forget_outcomes_below_cut(self) -> None:
        unresolved = self["unresolved"] + self["fn"] + self["tn"]
        below = ("fn_", "raw:below:", "probability:below:", "bunch_fn", "bunch_tn")
        self._row_of = {
            name: row + 1
            for name, row in self._row_of.items()
            if not (name in ("fn", "tn") or name.startswith(below))
        } | {"unresolved": 0}
        self._sums = np.vstack([unresolved, self._sums])


def _as_table(counts: pd.DataFrame) -> CountTable:
    header = counts.columns.tolist()
    summed = {name: at for at, name in enumerate(header) if name not in schema.COUNT_KEYS}
    values = counts.take(list(summed.values()), axis=1).to_numpy(float, na_value=0)
    return CountTable({"group": counts["group"]}, tuple(summed), values.T)


def _mean(n: int, total: float, squares: float) -> Estimate:
    mean = total / n
    if n == 1:
        return Estimate(value=mean)
    half = _student_t(n - 1) * sqrt(max(squares / n - mean**2, 0) / (n - 1))
    return Estimate(value=mean, low=max(mean - half, -1), high=min(mean + half, 1))


def _student_t(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))
