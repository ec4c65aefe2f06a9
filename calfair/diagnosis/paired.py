"""Compare two sets of decisions on the same leads. Leads on which they agree add no noise."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from calfair.diagnosis.leads import hits_and_trials
from calfair.drift.evidence import RatePair
from calfair.metrics.intervals import Z
from calfair.results.assessment import Estimate

# A lead's state is the live decision, the candidate's, and its label: unknown, lost or won.
_LIVE, _CANDIDATE, _LABEL = np.mgrid[0:2, 0:2, -1:2].reshape(3, -1)
_PRIOR = 0.5 * (_LIVE != _CANDIDATE) * (_LABEL >= 0)
"""Keeps a rate with no hits, and two models that happen to agree, from looking certain."""


class Decisions(NamedTuple):
    """Arrays with one entry a lead. A negative label is an outcome that is not known."""

    live: np.ndarray
    candidate: np.ndarray
    label: np.ndarray
    bunch: np.ndarray

    def by_group(self, codes: np.ndarray, groups: int) -> list["Cells"]:
        state = 12 * codes.astype(int) + 6 * self.live + 3 * self.candidate
        state += np.maximum(self.label, -1) + 1
        sums = (
            np.bincount(state, each, 12 * groups).reshape(-1, 12) for each in (None, self.bunch)
        )
        return [Cells(*pair) for pair in zip(*sums, strict=True)]

    def of(self, where: np.ndarray) -> "Cells":
        return self.by_group(where, 2)[1]


@dataclass(frozen=True)
class Cells:
    """The leads in each state, and the sum of their bunch sizes."""

    leads: np.ndarray
    bunched: np.ndarray

    def __sub__(self, other: Self) -> "Cells":
        return Cells(self.leads - other.leads, self.bunched - other.bunched)

    @property
    def gained(self) -> int:
        return int(self.leads @ (_CANDIDATE > _LIVE))

    @property
    def lost(self) -> int:
        return int(self.leads @ (_CANDIDATE < _LIVE))

    def selection_change(self) -> Estimate:
        return self._difference(_CANDIDATE - _LIVE, max(self.leads.sum(), 1))

    def wins_change(self) -> Estimate:
        return self._difference((_CANDIDATE - _LIVE) * (_LABEL == 1), 1)

    def rate(self, metric: str, *, candidate: bool) -> tuple[float, float]:
        """One model's rate, and the number of independent leads behind it."""
        hit, tried = hits_and_trials(metric, _CANDIDATE if candidate else _LIVE, _LABEL)
        trials = self.leads @ tried
        return self.leads @ hit / max(trials, 1), trials**2 / max(self.bunched @ tried, 1)

    def log_change(self, metric: str) -> tuple[float, float]:
        """The log of the candidate's rate over the live one, and its variance (delta method)."""
        leads, change, influence = self.leads + _PRIOR, 0.0, np.zeros(12)
        for sign, selected in ((-1, _LIVE), (1, _CANDIDATE)):
            hit, tried = hits_and_trials(metric, selected, _LABEL)
            change += sign * np.log((leads @ hit) / (leads @ tried))
            influence += sign * (hit / (leads @ hit) - tried / (leads @ tried))
        return float(change), float((self.bunched + _PRIOR) @ influence**2)

    def _difference(self, step: np.ndarray, scale: float) -> Estimate:
        """The sum of each lead's `step`, with Agresti and Min's half a lead each way."""
        total = float(self.leads @ step)
        variance = self.bunched @ step**2 + 1 - total**2 / (self.leads.sum() + 2)
        half = Z * np.sqrt(variance)
        return Estimate(
            value=total / scale, low=(total - half) / scale, high=(total + half) / scale
        )


class Contrast(NamedTuple):
    """A group and its comparator in one metric, under both models."""

    own: Cells
    other: Cells
    metric: str

    def rates(self, *, candidate: bool) -> RatePair:
        sides = [each.rate(self.metric, candidate=candidate) for each in (self.own, self.other)]
        return RatePair(*np.ravel(sides))

    def ratio(self, *, candidate: bool) -> float | None:
        return ratio_of(self.rates(candidate=candidate))

    def log_change(self) -> tuple[float, float]:
        """The log of the candidate's ratio over the live one, and its standard error."""
        own, other = (each.log_change(self.metric) for each in (self.own, self.other))
        return own[0] - other[0], float(np.sqrt(own[1] + other[1]))

    def change(self) -> Estimate:
        live, candidate = self.ratio(candidate=False), self.ratio(candidate=True)
        if not live or candidate is None:
            return Estimate()
        centre, error = self.log_change()
        value, (low, high) = candidate / live, np.exp([centre - Z * error, centre + Z * error])
        return Estimate(value=value, low=min(low, value), high=max(high, value))


def ratio_of(rates: RatePair) -> float | None:
    return float(rates.own / rates.other) if rates.own_size and rates.other else None


def select_as_many(score: np.ndarray, selected: np.ndarray, tiebreak: np.ndarray) -> np.ndarray:
    """Mark the best leads by `score`, exactly as many as `selected` marks. NaN comes last."""
    chosen, count = np.zeros(len(score), np.int8), int(selected.sum())
    if count:
        near = np.flatnonzero(~(score < -np.partition(-score, count - 1)[count - 1]))
        chosen[near[np.lexsort([tiebreak[near], -score[near]])[:count]]] = 1
    return chosen
