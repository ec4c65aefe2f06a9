"""Test for a fall in PPV on wins as they arrive, comparing leads at equal age.

Given the wins of a band of age, a group's part of them is binomial, at odds that its baseline
sets. If PPV is multiplied by ρ, and a share B of leads has usually won before that age, those
odds are multiplied by ρ (1 − B) / (1 − ρ B). A slower cycle lowers them only at young ages.

What makes a group's selected leads win less often usually does so to its other leads too. Their
wins can bear a fall out sooner, but never speak against one.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from calfair.drift.ages import AgedWins
from calfair.drift.campaigns import BEYOND, MOVED, reach, surge
from calfair.drift.dispersion import dispersion
from calfair.drift.evidence import CHOSEN_WINDOW, Contrast, RatePair
from calfair.drift.scan import SLACK, WARM_UP_WEEKS, Rule
from calfair.drift.weeks import YEAR, Floats, Weekly, between, over, share
from calfair.drift.windows import SPACED

_NOT_SLOWER = 2.8
"""The z by which a fall must fit better than a slower cycle."""
_NOT_SLOWER_WHILE_YOUNG = 3.6
"""In leads that have had few of their wins the two look alike, and each week is a new chance."""
_SECOND_TRY = 0.3
"""What that z must gain where unselected leads count too, which gives chance another try."""
_FEWEST_WEEKS = 3
"""In fewer, wins that are entered some days after their date would look missing."""
_PSEUDO_WINS = 5
_FEWEST_WINS = 20
_RATIOS = np.r_[1e-6, np.geomspace(0.01, 2, 300)]


@dataclass
class Likelihood:
    """The likelihood of a factor on PPV. Its fields are bands × windows × groups."""

    wins: Floats
    other_wins: Floats
    odds: Floats
    won_before: Floats
    slowed: Floats
    inflation: Floats
    """The factor on the variance, which is the same in every band."""

    @classmethod
    def of(
        cls, now: RatePair, ratio: Floats | float, aged: AgedWins, *, level: Floats | float = 1
    ) -> Self:
        """`now` and its usual `ratio` are windows × bands × groups. `level` scales usual PPV."""
        odds = np.maximum(ratio * share(now.own_size, now.other_size), 1e-12)
        won_before = np.minimum(aged.won_before * level, 0.9)
        counts = (now.own * now.own_size, now.other * now.other_size)
        fields = np.broadcast_arrays(*counts, odds, won_before, aged.slowed, np.ones(1))
        return cls(*(each.swapaxes(0, 1) for each in fields))

    def __getitem__(self, index: Any) -> "Likelihood":
        """Choose among windows and groups."""
        fields = (self.wins, self.other_wins, self.odds, self.won_before, self.slowed)
        return Likelihood(
            *(each[(slice(None), *np.index_exp[index])] for each in (*fields, self.inflation))
        )

    def inflated(self, factor: Floats) -> "Likelihood":
        """The same likelihood with a larger variance, and what is already known of its peak."""
        wider = copy(self)
        wider.inflation = self.inflation * factor
        return wider

    def joined(self, other: "Likelihood") -> "Likelihood":
        """The likelihood of one factor on the leads of both."""
        parts = [
            (x.wins / x.inflation, x.other_wins / x.inflation, x.odds, x.won_before, x.slowed)
            for x in (self, other)
        ]
        fields = [np.concatenate(pair) for pair in zip(*parts, strict=True)]
        return Likelihood(*fields, inflation=np.ones_like(fields[0]))  # type: ignore[misc]

    @cached_property
    def ratio(self) -> Floats:
        """The likeliest factor, by Newton's method on its logarithm."""
        ratio = np.full(self.wins.shape[1:], 0.7)
        for _ in range(5):
            slope = 1 / np.maximum(1 - ratio * self.won_before, 0.05)
            expected, variance = self.moments(self._effect(ratio))
            seen, due = ((slope * each).sum(0) + 0.01 for each in (self.wins, expected))
            step = np.log(seen / due) * due / ((slope**2 * variance).sum(0) + 0.01)
            ratio = np.clip(ratio * np.exp(np.clip(step, -1, 0.5)), _RATIOS[1], _RATIOS[-1])
        return ratio

    def moments(self, effect: Floats | float = 1) -> tuple[Floats, Floats]:
        """The mean and variance of the group's wins in each band."""
        part = self.odds * effect / (1 + self.odds * effect)
        expected = (self.wins + self.other_wins) * part
        return expected, expected * (1 - part)

    def z(self, null: Floats | float) -> Floats:
        """The signed root of the likelihood ratio against a factor, positive above it."""
        return np.copysign(self._root(self._effect(null)), self.ratio - null)

    @property
    def z_not_slower(self) -> Floats:
        return self._root(self.slowed)

    def interval(self, below: float, above: float) -> tuple[float, float]:
        """Of one window and group: the factors within these many standard errors."""
        z = self[..., None].z(_RATIOS)
        inside = np.r_[_RATIOS[(z <= below) & (z >= -above)], self.ratio]
        return float(inside.min()), float(inside.max())

    def _effect(self, ratio: Floats | float) -> Floats:
        return ratio * (1 - self.won_before) / np.maximum(1 - ratio * self.won_before, 0.05)

    def _root(self, effect: Floats) -> Floats:
        gain = self._best - self._log_likelihood(effect)
        return np.sqrt(2 * np.maximum(gain, 0) / self.inflation[0])

    @cached_property
    def _best(self) -> Floats:
        return self._log_likelihood(self._effect(self.ratio))

    def _log_likelihood(self, effect: Floats) -> Floats:
        total = self.wins + self.other_wins
        return (self.wins * np.log(effect) - total * np.log1p(self.odds * effect)).sum(0)


def against_baseline(
    aged: AgedWins, banded: Weekly, reference: int | None, pool: NDArray[np.bool_], weeks: NDArray
) -> Likelihood:
    """Each group against its comparator in the last `weeks`, given the year before."""
    pair = Contrast.of(banded, banded.comparators(reference, pool))
    earlier = between(weeks, weeks + YEAR)
    own, other = over(earlier, pair.own), over(earlier, pair.other)
    overall = (own.sum(1, keepdims=True) + 0.5) / (other.sum(1, keepdims=True) + 0.5)
    ratio = (own + _PSEUDO_WINS * overall) / (other + _PSEUDO_WINS)
    found = Likelihood.of(pair.rates(between(0, weeks)), ratio, aged, level=overall)
    # The baseline has an error of its own.
    variance, known = found.moments()[1], own.swapaxes(0, 1) / aged.bunching + 1
    return found.inflated(1 + share((variance**2 / known).sum(0), variance.sum(0)))


def windows_for(aged: AgedWins) -> NDArray:
    """Longer windows hold little but mature leads, which the other scan judges."""
    return SPACED[aged.ends[-1] / 7 + 2 * WARM_UP_WEEKS >= SPACED]


def margin_over_slower(found: Likelihood, aged: AgedWins, weeks: NDArray) -> Floats:
    """By how much a fall fits better than it must, next to wins that only come later."""
    needed = np.where(7 * weeks < aged.days_to_most, _NOT_SLOWER_WHILE_YOUNG, _NOT_SLOWER)
    return (found.z_not_slower.T - np.where(weeks < _FEWEST_WEEKS, np.inf, needed)).T


@dataclass
class EarlyScan:
    """Each group's selected leads against the rest's. Its results are windows × groups."""

    aged: AgedWins
    unselected: Callable[[], AgedWins]
    """Read only when the selected leads leave a fall likely."""
    spent: NDArray[np.bool_]
    """The weeks × groups behind resolved incidents."""
    leads: Floats
    rule: Rule
    pool: NDArray[np.bool_]
    parts: Floats
    mature_dispersion: Floats
    """For the `SPACED` windows of mature leads."""

    def __post_init__(self) -> None:
        self.weeks = weeks = windows_for(self.aged)
        banded = self.aged.banded.without(self.spent[:, None])
        self._plain = against_baseline(self.aged, banded, None, self.pool, weeks)
        self._large = self._plain.ratio < self.rule.band

        wins, trials = banded.hits.sum(1), banded.trials.sum(1)
        now, earlier = between(0, weeks), between(weeks, weeks + YEAR)
        self._baseline_weeks, baseline_wins = over(earlier, np.sign(trials)), over(earlier, wins)
        self._has_baseline = self._baseline_weeks >= WARM_UP_WEEKS
        self._has_baseline &= baseline_wins >= _FEWEST_WINS
        # A rise of the others is no fall of this group, and waits for mature leads.
        usual = baseline_wins * over(now, trials)
        fell = over(now, wins) * over(earlier, trials) < self.rule.band * usual
        self._judged = self._has_baseline & fell & self._large

    @cached_property
    def margins(self) -> Floats:
        """By how much a fall passes every test, if this is positive."""
        limits = self.rule.limits(self.parts, self.weeks, self._plain.ratio)
        passed = self._z - limits
        if (passed > 0).any():
            passed = np.minimum(passed, self._over_slower(self._selected))
        if self._is_likely.any():
            z = self._z_of(self._all_leads) - limits
            both = np.minimum(z, self._over_slower(self._all_leads) - _SECOND_TRY)
            passed = np.where(self._is_likely, np.maximum(passed, both), passed)
        return np.where(self._judged, passed, -np.inf)

    @cached_property
    def beyond_campaign(self) -> NDArray[np.bool_]:
        plain, weeks = self._plain, self.weeks
        log_reach = reach(self.aged.won, weeks, self._baseline_weeks, self.parts * self.pool)
        diluted = np.exp(-surge(self.aged.at_risk[:, 0], self.leads, self.pool, weeks, -1))
        beyond = (-plain.z(diluted) > MOVED) & (-plain.z(diluted * np.exp(-log_reach)) > BEYOND)
        return beyond & self._judged & self._is_not_slower

    @cached_property
    def could_be_slower(self) -> NDArray[np.bool_]:
        """By group alone: it has a baseline, and in no window does a fall beat a slower cycle."""
        return np.asarray(self._has_baseline.any(0) & ~(self._large & self._is_not_slower).any(0))

    @cached_property
    def _selected(self) -> Likelihood:
        # The step under test is this much nearer to the newest mature leads.
        mature = np.searchsorted(SPACED, self.weeks - self.aged.ends[-1] // 7)
        return self._plain.inflated(self.mature_dispersion[mature])

    @cached_property
    def _all_leads(self) -> Likelihood:
        aged = self.unselected()
        banded = aged.banded.without(self.spent[:, None])
        weekly = Weekly(*(each.sum(1) for each in vars(banded).values()))
        factor = dispersion(Contrast.of(weekly, weekly.comparators(None, self.pool)), self.weeks)
        found = against_baseline(aged, banded, None, self.pool, self.weeks)
        return self._selected.joined(found.inflated(factor))

    @cached_property
    def _z(self) -> Floats:
        return self._z_of(self._selected)

    @cached_property
    def _is_likely(self) -> NDArray[np.bool_]:
        """Whether the selected leads alone give an interval that excludes no change."""
        return self._judged & (self._z > CHOSEN_WINDOW)

    @cached_property
    def _is_not_slower(self) -> NDArray[np.bool_]:
        passed = self._over_slower(self._selected) > 0
        if self._is_likely.any():
            passed |= self._is_likely & (self._over_slower(self._all_leads) > _SECOND_TRY)
        return passed

    def _z_of(self, found: Likelihood) -> Floats:
        return np.minimum(-found.z(1), SLACK - found.z(self.rule.tolerance))

    def _over_slower(self, found: Likelihood) -> Floats:
        return margin_over_slower(found, self.aged, self.weeks)
