"""The sequential test: every group, over windows of the last 1 to 52 weeks, under one budget."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from calfair.drift.evidence import RatePair
from calfair.drift.watched import WatchedRate
from calfair.drift.weeks import Floats
from calfair.drift.windows import Windows
from calfair.metrics.intervals import Z

WARM_UP_WEEKS = 8
HARDLY_EVER = 0.1
"""A selection-rate ratio below this is a breach at any base rates, if proven below `SELDOM`."""
SELDOM = 0.25
LIKELY = 2.5
"""Once an incident will open anyway, this z is enough to choose its kind or its group."""

SLACK = 0.7
"""By this much the z against a tolerated gap may fall short of the limit."""

# These were fitted on simulated fair years, so that the budget holds at the worst volume.
_CHANCES = 460
_STEEPNESS = 1.2
_FITTED_BUDGET = 0.05
"""A larger budget is spent in proportion, and only a smaller one more steeply."""
_FREQUENT_LOOKS = 0.85
_FOR_ADVANTAGE = 0.15


@dataclass(frozen=True)
class Rule:
    """What it takes to open an incident on one rate in one run."""

    rate: WatchedRate
    band: float
    budget: float
    days_since_look: int = 7
    favourable: bool = True
    """Whether being selected is good for a lead."""
    beside_early: bool = False
    """Whether wins are also tested as they arrive, to which this test leaves half of its chance."""

    @property
    def tolerance(self) -> float:
        """Gaps milder than this ratio are nobody's emergency, however many leads prove them."""
        return self.band if self.rate.follows_base_rate else self.band**0.5

    def limits(self, part: Floats, weeks: NDArray, ratio: Floats) -> Floats:
        """The z to pass, for groups with `part` of the leads and windows of so many `weeks`.

        The budget goes where it buys most: to large groups, to disadvantage, and for outcomes to
        long windows, which overlap and so give chance few tries. Runs that follow each other
        closely give it more tries, but far from one more each.
        """
        looks = (7 / min(max(self.days_since_look, 1), 7)) ** _FREQUENT_LOOKS
        weeks = weeks.reshape(-1, *[1] * (ratio.ndim - 1))
        weight = self.rate.weight * (np.sqrt(weeks) if self.rate.needs_outcomes else 1)
        budget = self.budget * min(self.budget, _FITTED_BUDGET) ** (_STEEPNESS - 1)
        chance = budget * np.maximum(part, 1e-6) * weight / (_CHANCES * looks)
        chance = chance / (1 + self.beside_early)
        disadvantaged = (ratio < 1) == (self.favourable or not self.rate.leans)
        return np.where(disadvantaged, -ndtri(chance), -ndtri(chance * _FOR_ADVANTAGE))

    def evidence(
        self, rates: RatePair, null: Floats | float, log_variance: Floats | None = None
    ) -> Floats:
        """The z against `null`, capped by that for being past the tolerance too.

        It is 0 unless the estimate is more than a band away. `log_variance` is the null's.
        """
        distance = np.log(rates.ratio / null)
        side = np.sign(distance)
        nulls = null * self.tolerance ** np.array([0 * side, -side])
        z, past_tolerance = side * rates.z(nulls, log_variance)
        return np.minimum(z, past_tolerance + SLACK) * (np.abs(distance) > 1e-9 - np.log(self.band))


@dataclass(frozen=True)
class Scan:
    """Each z is windows × groups, and 0 where the estimate is not large enough to matter."""

    windows: Windows
    rule: Rule
    limits: Floats
    gap: Floats
    """For any gap from parity."""
    breach: Floats

    @cached_property
    def change(self) -> Floats:
        """For any move since the baseline."""
        return self.rule.evidence(self.windows.now, *self._baseline) * self.windows.has_baseline

    @cached_property
    def drift(self) -> Floats:
        """For a move that has led away from parity, and outside the band."""
        ratio = self.windows.now.ratio
        return np.minimum(self.gap, self.change) * ((ratio < 1) == (ratio < self._baseline[0]))

    @property
    def is_quiet(self) -> bool:
        """Whether no gap passes its limit, as in most runs. No drift can pass it then."""
        return bool((np.maximum(self.gap, self.breach) <= self.limits).all())

    def margins(self, reference: int | None) -> tuple[Floats, Floats]:
        """By how much each group passes its limit for a drift, and for a breach."""
        breach = self.breach - self.limits
        if reference is not None and not self.rule.rate.follows_base_rate:
            # A gap between the reference and the rest is their breach, as in the report's table.
            breach[..., reference] = -np.inf
        baseline, log_variance = self._baseline
        doubt = np.maximum(Z * np.sqrt(log_variance), -np.log(self.rule.tolerance))
        # A breach that plainly began after a level baseline is a drift, and does not wait to page.
        began = np.where(
            (np.abs(np.log(baseline)) < doubt) & (self.drift > LIKELY), breach, -np.inf
        )
        return np.maximum(self.drift - self.limits, began).max(0), breach.max(0)

    @cached_property
    def _baseline(self) -> tuple[Floats, Floats]:
        """The ratio before each window, and the variance of its log."""
        own, other = self.windows.before.smoothed()
        return own / other, self.windows.before.log_variance(own, other)


def scan(
    windows: Windows, rule: Rule, part: Floats, unexplained: NDArray[np.bool_] | None = None
) -> Scan:
    """Test every window. `part` is each group's share of the leads.

    For a rate that follows base rates, `unexplained` says for which groups they do not explain a
    low ratio, and for which a high one.
    """
    now, ratio = windows.now, windows.now.ratio
    breach = gap = rule.evidence(now, 1.0)
    if rule.rate.follows_base_rate:
        breach = np.where(ratio < HARDLY_EVER, -now.z(SELDOM), 0)
        if unexplained is not None:
            breach = np.maximum(breach, gap * np.where(ratio < 1, *unexplained))
    return Scan(windows, rule, rule.limits(part, windows.lengths, ratio), gap, breach)
