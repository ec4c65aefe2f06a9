"""Wins by the leads' week and age, so that they can be used before maturity."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from calfair.drift.weeks import WEEKS, YEAR, Floats, Weekly, share
from calfair.metrics.count_table import add_by

SLOWER = 1.5
"""A sales cycle that becomes this many times longer is not a fall in PPV."""

_BANDS = 6
_FEWEST_WINS = 30
_SLOWDOWNS = np.r_[1, np.arange(13, 41) / 10]
_SURELY_SLOWER = 6
"""The log of a likelihood ratio."""
_RARE = 1000
"""Trials for each expected win, at which binomial formulas are Poisson's."""


@dataclass(frozen=True)
class AgedWins:
    """Arrays of `WEEKS` × ages × groups, newest week first. Simulations add an axis before groups.

    An age counts for a lead only once the lead has lived through all of it.
    """

    wins: Floats
    at_risk: Floats
    """The leads that reached the age without a win."""
    ends: NDArray
    """The days of life by the end of each age."""
    bunching: Floats
    """Kish's factor for each group."""

    @classmethod
    def from_days(
        cls,
        *,
        days_old: NDArray,
        days_seen: NDArray,
        group: NDArray,
        leads: Floats,
        wins: Floats,
        ends: NDArray,
        bunching: Floats,
    ) -> Self:
        """Sum rows whose outcomes are known for `days_seen` days. `wins` is rows × ages."""
        groups = len(bunching)
        rows = np.flatnonzero((days_old >= 0) & (days_old < 7 * WEEKS) & (leads > 0))
        wins, lived = wins[rows], ends <= days_seen[rows, None]
        at_risk = np.maximum(leads[rows, None] - wins.cumsum(1) + wins, 0)
        cells = days_old[rows] // 7 * groups + group[rows]
        won, exposed = (
            add_by(cells, WEEKS * groups, each * lived).reshape(WEEKS, groups, -1).swapaxes(1, 2)
            for each in (wins, at_risk)
        )
        return cls(won, exposed, ends, bunching)

    @classmethod
    def at_maturity(cls, weekly: Weekly) -> Self:
        """With a single age, for wins that carry no time."""
        bunching = np.maximum(share(weekly.bunched.sum(0), weekly.trials.sum(0)), 1)
        return cls(weekly.hits[:, None], weekly.trials[:, None], np.ones(1), bunching)

    @cached_property
    def hazard(self) -> Floats:
        """At each age, the share of everyone's leads without a win that won."""
        return share(self._all_weeks.sum(-1), self.at_risk.sum(0).sum(-1))[..., None]

    @cached_property
    def banded(self) -> Weekly:
        """Weeks × bands of age × groups: wins, and trials in proportion to the wins expected."""
        weeks, ages, *rest = self.wins.shape
        wins, trials = (
            (self._bands @ each.reshape(weeks, ages, -1)).reshape(weeks, -1, *rest)
            for each in (self.wins, self.at_risk * (_RARE * self.hazard))
        )
        return Weekly(wins, trials, trials * self.bunching)

    @cached_property
    def won_before(self) -> Floats:
        """For each band, the share of everyone's leads that have won earlier in life."""
        earlier = 1 - np.cumprod(1 - self.hazard, 0) / np.maximum(1 - self.hazard, 1e-9)
        return self._per_hazard(self._bands, np.clip(earlier, 0, 1) * self.hazard)

    @property
    def won(self) -> Floats:
        """The share of everyone's leads that win by maturity."""
        return 1 - np.prod(1 - self.hazard, 0)

    @cached_property
    def slowed(self) -> Floats:
        """For each band, the factor on its hazard if the cycle were `SLOWER` times as long."""
        starts = np.r_[0, self.ends[:-1]]
        overlap = np.minimum(self.ends[:, None] / SLOWER, self.ends) - np.maximum(
            starts[:, None] / SLOWER, starts
        )
        borrowed = self._bands @ (np.maximum(overlap, 0) / (self.ends - starts))
        return np.clip(self._per_hazard(borrowed, self.hazard), 0.01, None)

    @property
    def days_to_most(self) -> int:
        """The age by which 70% of the wins have come."""
        wins = self._by_age.cumsum()
        return int(self.ends[np.searchsorted(wins, 0.7 * wins[-1])])

    def wins_and_due(self, group: int, weeks: int, spent: NDArray[np.bool_]) -> tuple[float, float]:
        """A group's wins in the newest `weeks`, and those that its year before promises by now.

        Its `spent` weeks are left out.
        """
        wins, at_risk = (each[..., group] * ~spent[:, None] for each in (self.wins, self.at_risk))
        usual = curve(*(each[weeks : weeks + YEAR].sum(0) for each in (wins, at_risk)))
        return float(wins[:weeks].sum()), float(
            due(wins[:weeks].sum(0), at_risk[:weeks].sum(0), usual).sum()
        )

    @cached_property
    def _bands(self) -> Floats:
        """Bands × ages: neighbouring ages, joined so that each band holds about as many wins."""
        wins = self._by_age
        middle = (wins.cumsum() - wins / 2) / max(wins.sum(), 1)
        band = np.minimum(middle * _BANDS, _BANDS - 1).astype(int)
        return (band == np.unique(band)[:, None]).astype(float)

    @cached_property
    def _by_age(self) -> Floats:
        return self._all_weeks.reshape(len(self.ends), -1).sum(1)

    @cached_property
    def _all_weeks(self) -> Floats:
        return self.wins.sum(0)

    def _per_hazard(self, weights: Floats, by_age: Floats) -> Floats:
        return share(np.tensordot(weights, by_age, 1), np.tensordot(self._bands, self.hazard, 1))


def curve(wins: Floats, at_risk: Floats) -> Floats:
    """The share of leads won by the end of each age, after Kaplan and Meier."""
    return 1 - np.cumprod(1 - share(wins, at_risk), axis=0)


def due(wins: Floats, at_risk: Floats, usual: Floats) -> Floats:
    """At each age, the wins that the `usual` curve promises for these leads."""
    # Leads that won earlier have reached the age too.
    won = curve(wins, at_risk)
    earlier = won - np.diff(won, axis=0, prepend=0)
    return share(at_risk, 1 - earlier) * np.diff(usual, axis=0, prepend=0)


class Slowdown(NamedTuple):
    """For each group. The first two are 1 unless it is surely slower."""

    factor: Floats
    """How many times longer its wins take than usual."""
    in_time: Floats
    """The share of its wins in time that this leaves it."""
    kept: Floats
    """Its wins so far, as a share of the usual ones at that pace."""


def slower_than_others(aged: AgedWins, groups: NDArray, weeks: int) -> Slowdown:
    """Each of these groups against all others, in the newest `weeks`."""
    sums = np.array([each[:weeks].sum(0) for each in (aged.wins, aged.at_risk)])
    own = sums[..., groups]
    return _slowdown(own, sums.sum(-1, keepdims=True) - own, aged.ends, aged.bunching[groups])


def slower_than_before(aged: AgedWins, pool: NDArray[np.bool_], weeks: int) -> Slowdown:
    """The groups of `pool` as one, in the newest `weeks` against the year before."""
    sums = np.array([each @ pool[:, None] for each in (aged.wins, aged.at_risk)])
    now, before = sums[:, :weeks].sum(1), sums[:, weeks : weeks + YEAR].sum(1)
    return _slowdown(now, before, aged.ends, aged.bunching[pool].mean(keepdims=True))


def _slowdown(recent: Floats, usual_counts: Floats, ends: NDArray, bunching: Floats) -> Slowdown:
    """Both hold wins and leads at risk, as ages × groups. Only the wins' ages choose the factor."""
    (own, exposed), others, groups = recent, usual_counts[0].sum(0), np.arange(len(bunching))
    usual = np.vstack([np.zeros(len(groups)), curve(*usual_counts)])
    # A lead lives through half of its own day, and the last age stops at maturity.
    days = np.r_[0, np.minimum(ends - 0.5, ends[-1] - 1)]
    # The usual curve between its ages, for slowdowns × ages × groups.
    place = np.interp(days / _SLOWDOWNS[:, None], days, np.arange(len(days)))
    age = np.minimum(place.astype(int), len(days) - 2)
    slowed = usual[age] + (place - age)[..., None] * np.diff(usual, axis=0)[age]
    expected = share(np.diff(slowed, axis=1), 1 - slowed[:, :-1]) * exposed
    wins, promised = own.sum(0), expected.sum(1)
    # An age at which none of the others has won yet is not one at which nobody can.
    expected += share(promised[:, None], 2 * others) + 1e-12
    fit = (np.log(expected / expected.sum(1, keepdims=True)) * own).sum(1) / bunching
    # The usual curve has an error of its own.
    fit *= share(others, others + wins)
    enough = np.minimum(wins, others) >= _FEWEST_WINS
    best = fit.argmax(0) * (enough & (fit.max(0) - fit[0] >= _SURELY_SLOWER))
    in_time = np.where(best, share(slowed[best, -1, groups], usual[-1]), 1)
    return Slowdown(_SLOWDOWNS[best], in_time, share(wins, promised[best, groups]))
