"""The sequential test: every group, over windows of the last 1 to 52 weeks, under one budget."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from calfair.drift.evidence import Rates
from calfair.drift.weeks import Floats, share
from calfair.drift.windows import Windows

Rate = Literal["ppv", "selection_rate"]

WARM_UP_WEEKS = 8
HARDLY_EVER = 0.1
"""A selection-rate ratio below this is a breach, given evidence that it is below `SELDOM`."""
SELDOM = 0.25
LIKELY = 2.5
"""Once an incident will open anyway, this z is enough to choose its kind or its group."""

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

    def evidence(self, rates: Rates, null: Floats | float, doubt: Floats | None = None) -> Floats:
        """The z against `null`, capped by that for being past the tolerance too.

        It is 0 unless the estimate is more than a band away. `doubt` is the log null's variance.
        """
        distance = np.log(rates.ratio / null)
        side = np.sign(distance)
        tolerated = null * self.tolerance**-side
        z = np.minimum(side * rates.z(null, doubt), side * rates.z(tolerated, doubt) + _SLACK)
        return z * (np.abs(distance) > 1e-9 - np.log(self.band))


@dataclass(frozen=True)
class Scan:
    """Each z is windows × groups, and 0 where the estimate is not large enough to matter."""

    rate: Rate
    breach: Floats
    change: Floats
    """For any move since the baseline."""
    drift: Floats
    """For a move that has led away from parity, and outside the band."""

    def margins(self, limits: Floats, reference: int | None) -> tuple[Floats, Floats]:
        """By how much each group passes its limit for a drift, and for a breach."""
        breach = self.breach - limits
        if reference is not None and self.rate == "ppv":
            # A gap between the reference and the rest is their breach, as in the report's table.
            breach[..., reference] = -np.inf
        # A breach that plainly began after a calm baseline is a drift, and does not wait to page.
        began = np.where(self.drift > LIKELY, breach, -np.inf)
        return np.maximum(self.drift - limits, began).max(0), breach.max(0)


def scan(windows: Windows, rule: Rule) -> Scan:
    now, before = windows.now, windows.before.smoothed()
    ratio, baseline = now.ratio, np.divide(*before)
    gap = rule.evidence(now, 1.0)
    change = rule.evidence(now, baseline, windows.before.log_variance(*before))
    change *= windows.has_baseline
    drift = np.minimum(gap, change) * ((ratio < 1) == (ratio < baseline))
    breach = gap if rule.rate == "ppv" else np.where(ratio < HARDLY_EVER, -now.z(SELDOM), 0)
    return Scan(rule.rate, breach, change, drift)
