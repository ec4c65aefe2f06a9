"""Remedies that adjust a finished model's output. Each needs the group for every decision."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from calfair.calibration.calibrator import scale_odds
from calfair.calibration.fitting import fit_calibrator
from calfair.errors import ConfigError, DataError
from calfair.metrics.ratios import Reference, choose_reference
from calfair.remedies.base import Remedy, binary, both_classes, group_codes, log_odds
from calfair.remedies.gaps import group_cells, midway_cut, steady_losses

_STEPS = np.linspace(-1.5, 1.5, 61)
"""The shifts that a sweep tries, in standard deviations of the log-odds."""
_PRICE_OF_MOVING = 0.02
_PASSES = 2


class PostProcessor(Remedy):
    """Learns from the out-of-fold probabilities of `estimator`, unless that is `prefit`.

    With no estimator, `X` is the probabilities. After `fit`, `cutoffs_` gives each group's cut on
    the unadjusted probability, which makes the same decisions as `predict`.
    """

    estimator: Any
    prefit: bool
    cutoffs_: dict[Any, float]

    def fit(self, X: Any, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        labels = binary(y)
        codes, names = group_codes(sensitive_features, len(labels))
        if self.estimator is None or self.prefit:
            self.estimator_ = self.estimator
            probability = self._unadjusted(X)
        else:
            folds = StratifiedKFold(5, shuffle=True, random_state=0)
            both = cross_val_predict(self.estimator, X, labels, cv=folds, method="predict_proba")
            self.estimator_, probability = clone(self.estimator).fit(X, labels), both[:, 1]
        cutoffs = self._learn(probability, labels, codes, names)
        self.cutoffs_ = dict(zip(names, cutoffs.tolist(), strict=True))
        return self

    def predict_proba(self, X: Any, *, sensitive_features: ArrayLike) -> np.ndarray:
        probability = self._unadjusted(X)
        codes, names = group_codes(sensitive_features, len(probability))
        return both_classes(self._adjust(probability, np.array(names, dtype=object)[codes]))

    def _unadjusted(self, X: Any) -> np.ndarray:
        if self.estimator_ is not None:
            return self.estimator_.predict_proba(X)[:, 1].astype(float)
        probability = np.ravel(X).astype(float)
        if len(probability) != len(X) or not ((probability >= 0) & (probability <= 1)).all():
            raise DataError("Without an estimator, `X` must be one probability for each row.")
        return probability

    def _cutoff_of(self, groups: np.ndarray) -> np.ndarray:
        return pd.Series(groups).map(self.cutoffs_).fillna(self.cut).to_numpy(float)

    def _learn(
        self, probability: np.ndarray, labels: np.ndarray, codes: np.ndarray, names: list[Any]
    ) -> np.ndarray:
        raise NotImplementedError

    def _adjust(self, probability: np.ndarray, groups: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class GroupCutoffs(PostProcessor):
    """The cutoffs of least total loss that select as many rows in all as `cut` does.

    Groups are swept one at a time. `sweep_` has each one's last sweep: the total loss and the
    accuracy at each of its cutoffs, while the other groups' move together to keep the volume.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cut: float = 0.5,
        reference: Any = None,
        prefit: bool = False,
    ) -> None:
        self.estimator = estimator
        self.cut = cut
        self.reference = reference
        self.prefit = prefit

    def _learn(
        self, probability: np.ndarray, labels: np.ndarray, codes: np.ndarray, names: list[Any]
    ) -> np.ndarray:
        _, reference = choose_reference(names, np.bincount(codes), self.reference)
        if reference is None:
            raise ConfigError(f"The reference, {self.reference!r}, is not one of the groups.")
        margins, share = log_odds(probability), float(np.mean(probability >= self.cut))
        search = _Sweep(margins, labels, codes, share, reference)
        # Moving every group together changes nothing, so one stays where it is.
        still = reference if isinstance(reference, int) else np.bincount(codes).argmax()
        moving = [code for code in range(len(names)) if code != still]
        last = {code: search.settle(code) for code in moving * min(_PASSES, len(moving))}
        rows = [(names[code], *point) for code, points in last.items() for point in points]
        self.sweep_ = pd.DataFrame(rows, columns=["group", "cutoff", "total_loss", "accuracy"])
        return search.cutoffs()

    def _adjust(self, probability: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return scale_odds(probability, np.exp(logit(self.cut) - logit(self._cutoff_of(groups))))


class _Sweep:
    def __init__(
        self,
        margins: np.ndarray,
        labels: np.ndarray,
        codes: np.ndarray,
        share: float,
        reference: Reference,
    ) -> None:
        self.margins, self.labels, self.codes = margins, labels, codes
        self.share, self.reference = share, reference
        self.shifts = np.zeros(codes.max() + 1)

    def cutoffs(self) -> np.ndarray:
        common = midway_cut(self.margins + self.shifts[self.codes], self.share)
        return expit(common - self.shifts)

    def settle(self, group: int) -> list[tuple[float, float, float]]:
        """Leave the group at its best shift, and give (cutoff, loss, accuracy) at each one."""
        shifts = _STEPS * self.margins.std()
        points = [self._try(group, shift) for shift in shifts]
        losses = np.array([loss for _, loss, _ in points])
        self.shifts[group] = shifts[np.argmin(losses + _PRICE_OF_MOVING * np.abs(_STEPS))]
        return points

    def _try(self, group: int, shift: float) -> tuple[float, float, float]:
        self.shifts[group] = shift
        cutoffs = self.cutoffs()
        selected = self.margins >= logit(cutoffs)[self.codes]
        cells = group_cells(selected, self.labels, self.codes)
        (loss,) = steady_losses(cells[None], self.reference)
        return float(cutoffs[group]), loss, float(np.mean(selected == self.labels))


class RejectOptionPivot(PostProcessor):
    """Reflects probabilities within `theta` of `cut` across it (Kamiran, Karim and Zhang, 2012).

    `privileged` groups lose such close calls and the others win them. By default the privileged
    are the groups that are selected more often than the average row.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        theta: float = 0.05,
        privileged: Any = None,
        cut: float = 0.5,
        prefit: bool = False,
    ) -> None:
        self.estimator = estimator
        self.theta = theta
        self.privileged = privileged
        self.cut = cut
        self.prefit = prefit

    def _learn(
        self, probability: np.ndarray, labels: np.ndarray, codes: np.ndarray, names: list[Any]
    ) -> np.ndarray:
        if not 0 <= self.theta < min(self.cut, 1 - self.cut):
            raise ConfigError(f"`theta` of {self.theta} around {self.cut} reaches beyond 0 to 1.")
        selected = probability >= self.cut
        ahead = np.bincount(codes, selected) / np.bincount(codes) > selected.mean()
        if self.privileged is not None:
            ahead = pd.Index(names).isin(np.ravel(self.privileged))
            if not ahead.any():
                raise ConfigError(f"`privileged`, {self.privileged!r}, is not one of the groups.")
        return np.where(ahead, self.cut + self.theta, self.cut - self.theta)

    def _adjust(self, probability: np.ndarray, groups: np.ndarray) -> np.ndarray:
        wanted = probability >= self._cutoff_of(groups)
        # A probability exactly on the cut is its own reflection, so it goes just under.
        reflected = np.nextafter(2 * self.cut - probability, 0)
        return np.where(wanted == (probability >= self.cut), probability, reflected)


class GroupCalibrated(PostProcessor):
    """A monitor's group-aware calibrator: one curve, then a shrunken factor on each group's odds.

    It makes a probability mean the same in every group, which can widen a gap in selection.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "isotonic",
        cut: float = 0.5,
        prefit: bool = False,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cut = cut
        self.prefit = prefit

    def _learn(
        self, probability: np.ndarray, labels: np.ndarray, codes: np.ndarray, names: list[Any]
    ) -> np.ndarray:
        groups = np.array(names, dtype=object)[codes]
        fitted = self.calibrator_ = fit_calibrator(self.method, probability, labels, groups)
        factors = np.array([fitted.group_odds.get(name, 1.0) for name in names])
        needed = scale_odds(np.full(len(names), self.cut), 1 / factors)
        return np.interp(needed, fitted.values, fitted.knots)

    def _adjust(self, probability: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self.calibrator_.apply(probability, groups)
