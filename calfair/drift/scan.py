"""The sequential test: every group, over windows of the last 1 to 52 weeks, under one budget."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from calfair.drift.dispersion import dispersion
from calfair.drift.evidence import Comparison, Rates
from calfair.drift.weeks import Floats, Weekly, between, over, share

Rate = Literal["ppv", "selection_rate"]

WINDOWS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 33, 42, 52])
"""Windows of nearly the same length hold nearly the same leads, so the long ones are spaced out."""
EVERY_WINDOW = np.arange(1, WINDOWS[-1] + 1)
WARM_UP_WEEKS = 8
HARDLY_EVER = 0.1
"""A selection-rate ratio below this is a breach, given evidence that it is below `SELDOM`."""
SELDOM = 0.25
LIKELY = 2.5
"""Once an incident will open anyway, this z is enough to choose its kind or its group."""

_SHORTEST_BASELINE = 4
_SLACK = 0.7
_WEEKLY_CHANCES = 120
_FREQUENT_LOOKS = 0.6


@dataclass(frozen=True)
class Rule:
    """What it takes to open an incident on one rate in one run."""

    rate: Rate
    band: float
    budget: float
    days_since_look: int = 7

    @property
    def tolerance(self) -> float:
        """Gaps milder than this ratio are nobody's emergency, however many leads prove them."""
        return self.band**0.5 if self.rate == "ppv" else self.band

    def limits(self, leads: Floats) -> Floats:
        """The z that each group must pass. Its part of the budget is its share of the leads.

        A year of overlapping windows gives chance so many tries, as found by simulation. Runs that
        follow each other closely give it more, but far from one more each.
        """
        days = min(max(self.days_since_look, 1), 7)
        chances = _WEEKLY_CHANCES * (7 / days) ** _FREQUENT_LOOKS
        part = np.maximum(share(leads, leads.sum(-1, keepdims=True)), 1e-6)
        return -ndtri(self.budget * part / chances)

    def evidence(
        self, rates: Rates, null: Floats | float, side: Floats | int, variance: Floats | None = None
    ) -> Floats:
        """The z for lying on `side` of `null`, capped by that for being past the tolerance too."""
        tolerated = null * self.tolerance ** (-1.0 * side)
        return np.minimum(
            side * rates.z(null, variance), side * rates.z(tolerated, variance) + _SLACK
        )

    def beyond(self, ratio: Floats, level: Floats | float, side: Floats | int) -> NDArray[np.bool_]:
        """Whether `ratio` is on `side` of `level` by more than the band."""
        return side * np.log(ratio / level) > -np.log(self.band) + 1e-9


@dataclass(frozen=True)
class Windows:
    """Arrays of windows × groups: the rates in each window, and in the year before it."""

    now: Rates
    before: Rates
    has_baseline: NDArray[np.bool_]


def measure(
    weekly: Weekly,
    reference: int | None,
    pool: NDArray[np.bool_],
    *,
    lengths: NDArray = WINDOWS,
    spent: NDArray[np.bool_] | None = None,
) -> Windows:
    """`spent` marks the weeks × groups of resolved incidents, which still show how ratios wobble."""
    pair = Comparison.of(weekly, weekly.comparators(reference, pool))
    factor = dispersion(pair, lengths)
    if spent is not None and spent.any():
        unspent = weekly.without(spent)
        pair = Comparison.of(unspent, unspent.comparators(reference, pool))
    earlier = between(lengths, lengths + WINDOWS[-1])
    return Windows(
        pair.rates(between(0, lengths)).discounted(factor),
        pair.rates(earlier).discounted(factor),
        over(earlier, np.sign(pair.weight)) >= _SHORTEST_BASELINE,
    )


@dataclass(frozen=True)
class Scan:
    """Arrays of windows × groups. A z is 0 where the estimate is not large enough to matter."""

    breach: Floats
    """The z for a disparity that is a breach."""
    drift: Floats
    """The z for a disparity that has also grown since the baseline."""

    def passing(self, limits: Floats, reference: int | None, rate: Rate) -> "Scan":
        """By how much each z passes its limit."""
        breach = self.breach - limits
        # A breach that plainly began after a calm baseline is a drift, and does not wait to page.
        began = np.where(self.drift > LIKELY, breach, -np.inf)
        if reference is not None and rate == "ppv":
            # A steady gap is the other groups' breach, as in the report's table.
            breach[..., reference] = -np.inf
        return Scan(breach, np.maximum(self.drift - limits, began))


def scan(windows: Windows, rule: Rule) -> Scan:
    now, ratio = windows.now, windows.now.ratio
    side = np.where(ratio < 1, -1.0, 1.0)
    gap = np.where(rule.beyond(ratio, 1.0, side), rule.evidence(now, 1.0, side), 0)

    before = windows.before.smoothed()
    baseline = np.divide(*before)
    change = rule.evidence(now, baseline, side, windows.before.log_variance(*before))
    change = np.where(windows.has_baseline & rule.beyond(ratio, baseline, side), change, 0)

    breach = gap if rule.rate == "ppv" else np.where(ratio < HARDLY_EVER, -now.z(SELDOM), 0)
    return Scan(breach, np.minimum(gap, change))
