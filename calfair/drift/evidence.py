"""How strongly some weeks of counts speak against a ratio of two rates.

A group meets its comparator only within a week, and weeks are joined with Mantel–Haenszel
weights n·m / (n + m). A swing that lifts everyone then cancels, whoever is in season. The
weighted rates are treated as binomial at the sample size that has the same variance.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from calfair.drift.weeks import Floats, Weekly, over, share
from calfair.metrics.intervals import Z, ratio_interval

CHOSEN_WINDOW = 3.5
"""The standard errors to an interval's mild end, in a window that was chosen for its evidence.

An incident opens about this far from the tolerated gap, so any true gap beyond that is held.
"""

_TINY = 1e-12


@dataclass(frozen=True)
class RatePair:
    """A group's rate and its comparator's, each with its effective sample size."""

    own: Floats
    own_size: Floats
    other: Floats
    other_size: Floats

    def __getitem__(self, index: Any) -> "RatePair":
        return RatePair(*(values[index] for values in vars(self).values()))

    def discounted(self, factor: Floats | float) -> "RatePair":
        return RatePair(self.own, self.own_size / factor, self.other, self.other_size / factor)

    @property
    def ratio(self) -> Floats:
        """Finite even at zero counts, and 1 when both rates are 0."""
        return (self.own + _TINY) / (self.other + _TINY)

    def interval(self) -> tuple[Floats, Floats]:
        return ratio_interval(
            self.own * self.own_size, self.own_size, self.other * self.other_size, self.other_size
        )

    def chosen_interval(self, side: int, chosen: float = 1) -> tuple[Floats, Floats]:
        """The 95% interval of a window, of which a share was `chosen` for a gap on this side.

        The luck in those leads is a fixed sum, and the error of all grows with their square root.
        """
        mild = Z + (CHOSEN_WINDOW - Z) * np.sqrt(np.clip(chosen, 0, 1))
        wider = np.reshape([1, (mild / Z) ** 2][::-side], (2, *[1] * np.ndim(self.own)))
        low, high = self.discounted(wider).interval()
        return low[0], high[1]

    def smoothed(self) -> tuple[Floats, Floats]:
        """The two rates with half a hit added, so that neither is 0 or 1."""
        return (
            (self.own * self.own_size + 0.5) / (self.own_size + 1),
            (self.other * self.other_size + 0.5) / (self.other_size + 1),
        )

    def log_variance(self, own: Floats, other: Floats) -> Floats:
        """The variance of the log ratio, were these the true rates."""
        return (1 - own) / (own * self.own_size + _TINY) + (1 - other) / (
            other * self.other_size + _TINY
        )

    def z(self, null: Floats | float, null_variance: Floats | None = None) -> Floats:
        """The signed root of the likelihood ratio against `null`, positive above it.

        `null_variance` is that of the log of a null that was itself estimated.
        """
        own, other = self._fitted(null)
        deviance = self.own_size * _divergence(self.own, own)
        deviance = deviance + self.other_size * _divergence(self.other, other)
        if null_variance is not None:
            deviance /= 1 + null_variance / self.log_variance(own, other)
        return np.copysign(np.sqrt(2 * np.maximum(deviance, 0)), self.own - null * self.other)

    def _fitted(self, ratio: Floats | float) -> tuple[Floats, Floats]:
        """The likeliest rates with this ratio: the smaller root of Miettinen and Nurminen's."""
        own_hits, other_hits = self.own * self.own_size, self.other * self.other_size
        hits = own_hits + other_hits
        middle = ratio * (self.own_size + other_hits) + own_hits + self.other_size
        square = middle**2 - 4 * ratio * (self.own_size + self.other_size) * hits
        other = 2 * hits / (middle + np.sqrt(np.maximum(square, 0)) + _TINY)
        return np.clip(ratio * other, _TINY, 1 - _TINY), np.clip(other, _TINY, 1 - _TINY)


def _divergence(seen: Floats, expected: Floats) -> Floats:
    hit, miss = seen / expected, (1 - seen) / (1 - expected)
    return seen * np.log(hit + _TINY) + (1 - seen) * np.log(miss + _TINY)


@dataclass(frozen=True)
class Contrast:
    """Each week's terms of the weighted sums, for every group against its comparator."""

    weight: Floats
    own: Floats
    own_spread: Floats
    other: Floats
    other_spread: Floats
    """A spread is the variance of its term, divided by rate × (1 − rate)."""

    @classmethod
    def of(cls, own: Weekly, other: Weekly) -> Self:
        both = own.trials + other.trials
        mine, theirs = share(other.trials, both), share(own.trials, both)
        own_spread, other_spread = mine**2 * own.bunched, theirs**2 * other.bunched
        weight = mine * own.trials
        return cls(weight, mine * own.hits, own_spread, theirs * other.hits, other_spread)

    def rates(self, spans: NDArray[np.bool_]) -> RatePair:
        weight = over(spans, self.weight)
        return RatePair(
            np.minimum(share(over(spans, self.own), weight), 1),
            share(weight**2, over(spans, self.own_spread)),
            np.minimum(share(over(spans, self.other), weight), 1),
            share(weight**2, over(spans, self.other_spread)),
        )
