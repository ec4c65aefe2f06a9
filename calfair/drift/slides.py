"""Find slow slides, which a baseline that moves along cannot show, against the first year."""

from dataclasses import replace

import numpy as np

from calfair.drift.scan import Rule
from calfair.drift.weeks import WEEKS, YEAR, Floats, between
from calfair.drift.windows import Windows

_SHORTEST = 20
"""A shorter move shows against the moving baseline."""


def first_year(windows: Windows, weeks_seen: int) -> tuple[Floats, Floats]:
    """Each group's ratio in the oldest year of the counts, and the variance of its log."""
    oldest = np.array([min(weeks_seen, WEEKS)])
    rates = windows.pair.rates(between(oldest - YEAR, oldest))[0].discounted(windows.dispersion[-1])
    own, other = rates.smoothed()
    return own / other, rates.log_variance(own, other)


def slide(windows: Windows, rule: Rule, ratio: Floats, log_variance: Floats) -> Floats:
    """The z of each window and group for a move from that ratio to outside the band."""
    # Over so many weeks campaigns cancel, so as little is tolerated as for any other rate.
    now, rule = windows.now, replace(rule, rate=replace(rule.rate, follows_base_rate=False))
    z = np.minimum(rule.evidence(now, ratio, log_variance), rule.evidence(now, 1.0))
    z[windows.lengths < _SHORTEST] = 0
    return z * ((now.ratio < 1) == (now.ratio < ratio))
