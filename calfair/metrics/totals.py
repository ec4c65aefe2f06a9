"""A count table summed by group, and the readings taken straight from it."""

from math import sqrt
from typing import Literal

import numpy as np
import pandas as pd

from calfair import schema
from calfair.metrics import influence, quality
from calfair.metrics.count_table import add_by, coded
from calfair.metrics.tally import SIDES, STAGES
from calfair.results.assessment import BeforeAfter, DeltaP, Estimate, MeanDeltaP

ObservedFor = Literal["all", "selected"]


class Totals:
    """Columns by name, each with one value a group. The largest group comes first."""

    def __init__(self, counts: pd.DataFrame, observed_for: ObservedFor = "all") -> None:
        self.observed_for = observed_for
        self.groups: list[str] = []
        self._columns: dict[str, np.ndarray] = {}
        if len(counts):
            self._add_up(counts)
        self._zeros = np.zeros(len(self.groups))
        if observed_for == "selected":
            self._forget_outcomes_below_cut()

    def __getitem__(self, name: str) -> np.ndarray:
        """A declared column that no lead has added to is 0."""
        if name not in self._columns:
            schema.COUNTS.check([name])
        return self._columns.get(name, self._zeros)

    def total(self, *names: str) -> int:
        return round(sum(self[name].sum() for name in names))

    @property
    def cells(self) -> np.ndarray:
        """Groups × `rates.CELLS`."""
        known = [self[cell] for cell in ("tp", "fp", "fn", "tn", "selected")]
        return np.column_stack([*known, self["decided"] - self["selected"]])

    @property
    def bunches(self) -> np.ndarray:
        """The sums of squared bunch sizes that go with `cells`; 0 where none were counted."""
        tp, fn, tn, chosen = (self[f"bunch_{cell}"] for cell in ("tp", "fn", "tn", "chosen"))
        fp, passed_over = self["bunch_selected"] - tp, self["bunch_decided"] - chosen
        return np.column_stack([tp, fp, fn, tn, chosen, passed_over])

    @property
    def influence_sums(self) -> np.ndarray:
        return np.column_stack([self[schema.INFLUENCE(name)] for name in influence.SUMS])

    @property
    def features(self) -> list[str]:
        """Those with ΔP on some false positive or false negative."""
        prefixes = ("fp_n:dp:", "fn_n:dp:")
        counted = (name for name in self._columns if name.startswith(prefixes) and self.total(name))
        return list(dict.fromkeys(name.split(":", 2)[2] for name in counted))

    def quality_sums(self, stage: str, *sides: str) -> np.ndarray:
        """Groups × `quality.SUMS`, on the given sides of the cut."""
        parts = [[self[f"{stage}:{side}:{name}"] for name in quality.SUMS] for side in sides]
        return np.sum(parts, axis=0).T

    def calibration(self) -> list[BeforeAfter | None]:
        """Each group's, and last that of all together."""
        stages = [self.quality_sums(stage, *SIDES) for stage in STAGES]
        raw, calibrated = (np.vstack([sums, sums.sum(axis=0)]) for sums in stages)
        return [_before_and_after(*pair) for pair in zip(raw, calibrated, strict=True)]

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
            if n and f"{error}_sum:{stage}{suffix}" in self._columns
            else Estimate()
            for stage in ("dp_raw", "dp")
        )
        return MeanDeltaP(n=n, raw=raw, calibrated=calibrated)

    def _add_up(self, counts: pd.DataFrame) -> None:
        codes, groups = coded(counts["group"])
        columns = [name for name in counts.columns.tolist() if name not in schema.COUNT_KEYS]
        values = add_by(codes, len(groups), counts[columns].to_numpy(float, na_value=0))
        names, sizes = [str(name) for name in groups], values[:, columns.index("n")]
        order = sorted(np.flatnonzero(sizes > 0), key=lambda row: (-sizes[row], names[row]))
        self.groups = [names[row] for row in order]
        self._columns = dict(zip(columns, values[order].T, strict=True))

    def _forget_outcomes_below_cut(self) -> None:
        self._columns["unresolved"] = self["unresolved"] + self["fn"] + self["tn"]
        below = ("fn_", "raw:below:", "probability:below:", "bunch_fn", "bunch_tn")
        for name in list(self._columns):
            if name in ("fn", "tn") or name.startswith(below):
                del self._columns[name]


def _before_and_after(*stages: np.ndarray) -> BeforeAfter | None:
    known = [quality.from_sums(sums) for sums in stages if quality.by_bin(sums)[0].sum() > 0.5]
    if not known:
        return None
    return BeforeAfter(raw=known[0], calibrated=known[1] if len(known) > 1 else None)


def _mean(n: int, total: float, squares: float) -> Estimate:
    mean = total / n
    if n == 1:
        return Estimate(value=mean)
    half = _student_t(n - 1) * sqrt(max(squares / n - mean**2, 0) / (n - 1))
    return Estimate(value=mean, low=max(mean - half, -1), high=min(mean + half, 1))


def _student_t(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))
