"""Test whether a group's influence has moved within one model version.

Influence is a ratio of two sums over leads, so it moves with their mix. Its variance comes from
how much it differs between neighbouring weeks, which holds both sampling and the mix's own noise.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from calfair.drift.weeks import Floats, opposite, over, share

FEWEST_LEADS = 100
_FEWEST_WEEKS = 4
_LEAST_NOISE = 0.3
"""No lead's influence is taken to be known better than to this, in logs."""
_NORMAL_MEDIAN_SQUARE = 0.455


@dataclass(frozen=True)
class InfluenceWeeks:
    """Arrays of `WEEKS` × groups, newest week first, over the explained leads of one version."""

    leads: Floats
    served: Floats
    without: Floats
    """The sum of the probabilities with the attribute's ΔP taken away."""
    _comparators: dict[int | None, "InfluenceWeeks"] = field(default_factory=dict, init=False)

    def comparators(self, reference: int | None) -> "InfluenceWeeks":
        if reference not in self._comparators:
            pool = np.ones(self.leads.shape[1], bool)
            sums = (opposite(each, reference, pool) for each in self._arrays())
            self._comparators[reference] = InfluenceWeeks(*sums)
        return self._comparators[reference]

    def log_influence(self, spans: NDArray[np.bool_], fewest: int) -> tuple[Floats, Floats]:
        """Its estimate over each span of weeks, and the variance, which is infinite if unknown."""
        leads, served, without = (over(spans, each) for each in self._arrays())
        known = (leads >= fewest) & (served > 0) & (without > 0)
        value = np.log(np.where(known, share(served, without), 1))
        return value, np.where(known, share(self._noise, leads), np.inf)

    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.leads, self.served, self.without

    @cached_property
    def _noise(self) -> Floats:
        """The variance for one lead. A median leaves out the step that is being tested."""
        usable = (self.leads > 0) & (self.served > 0) & (self.without > 0)
        weekly = np.log(np.where(usable, share(self.served, self.without), 1))
        newer, older = self.leads[:-1], self.leads[1:]
        squares = np.diff(weekly, axis=0) ** 2 * share(newer * older, newer + older)
        compared = usable[:-1] & usable[1:]
        count, ordered = compared.sum(0), np.sort(np.where(compared, squares, np.inf), axis=0)
        median = np.take_along_axis(ordered, np.array([count - 1, count]) // 2, 0).mean(0)
        typical = np.where(count, median, 0) / _NORMAL_MEDIAN_SQUARE
        caution = 1 + 4 / np.sqrt(count + 1)
        return np.maximum(typical * caution, _LEAST_NOISE**2)


@dataclass(frozen=True)
class InfluenceRatio:
    """Groups' influence over their comparators', as spans × groups."""

    log_own: Floats
    log_ratio: Floats
    variance: Floats

    @classmethod
    def of(
        cls, weeks: InfluenceWeeks, reference: int | None, spans: NDArray[np.bool_], fewest: int
    ) -> Self:
        own, own_variance = weeks.log_influence(spans, fewest)
        other, other_variance = weeks.comparators(reference).log_influence(spans, fewest)
        return cls(own, own - other, own_variance + other_variance)

    def __getitem__(self, index: Any) -> "InfluenceRatio":
        return InfluenceRatio(*(values[index] for values in vars(self).values()))

    def z(self, null: Floats | float) -> Floats:
        return (self.log_ratio - np.log(null)) / np.sqrt(self.variance)


def drift(now: InfluenceRatio, before: InfluenceRatio, band: float) -> tuple[Floats, Floats]:
    """The z of a move to outside the band, and the z of its being past half the band.

    Both are 0 unless the estimate has moved by the band, and mostly on the group's own side.
    """
    move, own, width = now.log_ratio - before.log_ratio, now.log_own - before.log_own, -np.log(band)
    side, error = np.sign(move), np.sqrt(now.variance + before.variance)
    large = (side * move > width) & (side * now.log_ratio > width) & (side * own > side * move / 2)
    return large * np.abs(move) / error, large * (np.abs(move) - width / 2) / error


def has_baseline(weeks: InfluenceWeeks, spans: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return over(spans, np.sign(weeks.leads)) >= _FEWEST_WEEKS
