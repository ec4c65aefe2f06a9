"""From labelled leads to a calibrator."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from calfair.calibration import curves
from calfair.calibration.calibrator import Calibrator
from calfair.calibration.groups import fit_shifts

BLOCKS = 24


@dataclass(frozen=True)
class Leads:
    """Labelled leads in time order, prepared once for several fits."""

    raw: np.ndarray
    labels: np.ndarray
    knot: np.ndarray
    group: np.ndarray
    names: list[str]
    block: np.ndarray
    """Which of `BLOCKS` equal stretches a lead is in. Bunches of like leads mostly share one."""
    floor: float | None = None
    """The raw probability below which no outcome is seen."""

    @classmethod
    def of(
        cls,
        raw: ArrayLike,
        labels: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        floor: float | None = None,
    ) -> Self:
        raw, labels = np.asarray(raw, dtype=float), np.asarray(labels, dtype=float)
        named = pd.Series("", range(len(raw))) if groups is None else pd.Series(groups)
        group, names = pd.factorize(named, use_na_sentinel=False)
        block = np.arange(len(raw)) * min(BLOCKS, len(raw)) // len(raw)
        return cls(raw, labels, curves.nearest_knot(raw), group, list(names), block, floor)

    def curve(self, method: str, weights: np.ndarray) -> np.ndarray:
        return curves.fit_curve(curves.Pooled.of(self.knot, self.labels, weights), method)

    def group_odds(self, curve: np.ndarray, weights: np.ndarray) -> np.ndarray:
        columns = self.knot, self.labels, weights, self.group, self.block
        return np.exp(fit_shifts(curve, *columns, len(self.names)))

    def along(self, curve: np.ndarray, method: str = "") -> Calibrator:
        knots, values = _above(self.floor, curve) if self.floor else (curves.KNOTS, curve)
        return Calibrator(method, _floats(knots), _floats(values))

    def calibrator(self, method: str, weights: np.ndarray, *, by_group: bool) -> Calibrator:
        curve = self.curve(method, weights)
        if not by_group:
            return self.along(curve, method)
        odds = zip(self.names, self.group_odds(curve, weights).tolist(), strict=True)
        return replace(self.along(curve, method), group_odds=dict(odds))


def fit_calibrator(
    method: str, raw: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None
) -> Calibrator:
    """The smoothed fit, every lead counting the same; with `groups`, the group-aware layer too."""
    leads = Leads.of(raw, labels, groups)
    return leads.calibrator(method, np.ones(len(leads.raw)), by_group=groups is not None)


def fit_plain(method: str, raw: ArrayLike, labels: ArrayLike) -> Calibrator:
    """The textbook fit, for comparison. Isotonic has flat steps and can give exactly 0 or 1."""
    leads = Leads.of(raw, labels)
    if method != "isotonic":
        pooled = curves.Pooled.of(leads.knot, leads.labels, np.ones(len(leads.raw)))
        return Calibrator(
            method, _floats(curves.KNOTS), _floats(curves.plain_logistic(pooled, method))
        )
    scores, position, counts = np.unique(leads.raw, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(position, leads.labels) / counts, weights=counts)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return Calibrator(method, _floats(scores[ends]), _floats(fit.x[ends]))


def _above(floor: float, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The identity below `floor`, and from there the curve, held at or above the floor.

    So ranking is kept, and no lead crosses a cut that stands at the floor.
    """
    knots = np.concatenate([[floor], curves.KNOTS[floor * (1 + 1e-7) < curves.KNOTS]])
    values = np.maximum(np.interp(knots, curves.KNOTS, curve), floor + 1e-3 * (knots - floor))
    least, just_below = min(1e-7, floor / 2), floor * (1 - 1e-9)
    return np.r_[0, least, just_below, knots], np.r_[least / 2, least, just_below, values]


def _floats(values: np.ndarray) -> tuple[float, ...]:
    return tuple(values.tolist())
