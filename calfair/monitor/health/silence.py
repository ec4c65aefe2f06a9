"""How unlikely it is that no outcome has come since the last one.

Outcomes follow leads after an unknown delay of up to the time to maturity. For a delay of none,
half and all of that time, the outcomes per lead before the silence give the number E to expect
during it. The rate is the lower of the last half year's and the last few weeks', so that wins which
dwindle are a fall in the rate, and only wins which break off are a silence. With k outcomes behind
the rate, the chance of none is (1 + E / k)^−k, and the surprise is minus its logarithm.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import pdtr

from calfair.drift.weeks import Floats

HISTORY_DAYS = 182
_RECENT_DAYS = 14
_RECENT_OUTCOMES = 4
_BULK = 3
_FLOW_DAYS, _STRAY, _STRAY_BY_CHANCE, _BACK = 28, 0.1, 0.02, 0.25


class Surprise(NamedTuple):
    least: float
    """At the delay that explains the silence best."""
    median: float
    per_day: float
    usual_gap: int
    """The second-longest wait between outcomes in half a year: the longest may be a fault."""


def surprise(outcomes: Floats, leads: Floats, *, longest_delay: int, bunching: float) -> Surprise:
    """Both arrays are by day, oldest first. `leads` may be weighted by their chance to win."""
    days = np.flatnonzero(outcomes)
    days = days[days >= days[-1] - HISTORY_DAYS]
    if len(days) < 2:
        return Surprise(0, 0, 0, 0)
    # One bulk entry, such as a group booking, is no flow that could stop.
    outcomes = np.minimum(outcomes, _BULK * np.sort(outcomes[days])[-2])
    last, end = days[-1], len(outcomes) - 1
    later = outcomes[days].sum() - outcomes[days].cumsum()
    recent = np.count_nonzero((days <= last - _RECENT_DAYS) & (later >= _RECENT_OUTCOMES))
    starts = [0, max(recent - 1, 0)]

    delays = np.array([0, longest_delay // 2, longest_delay])[:, None]
    through = np.concatenate([[0], leads.cumsum()])
    totals = through[(np.array([*days[starts], last, end]) + 1 - delays).clip(0)]
    before, during = totals[:, 2:3] - totals[:, :2], totals[:, 3] - totals[:, 2]
    possible = before.min(1) > 0
    if not possible.any():
        return Surprise(0, 0, 0, 0)
    expected = np.sort((later[starts] / before[possible]).min(1) * during[possible])
    surprises = later[0] * np.log1p(expected / later[0]) / bunching
    middle, gaps = (len(expected) - 1) // 2, np.sort(np.diff(days))
    return Surprise(
        float(surprises.min()),
        float(surprises[middle]),
        float(expected[middle] / max(end - last, 1)),
        int(gaps[-2:][0]),
    )


def without_strays(outcomes: Floats) -> Floats:
    """The outcomes by day, less a last few that are clearly under a tenth of the flow before them.

    One win entered by hand does not show that a feed is back. A week or a month at a quarter of
    the old flow does.
    """
    days = np.flatnonzero(outcomes[-HISTORY_DAYS:]) + len(outcomes) - HISTORY_DAYS
    through = outcomes.cumsum()
    rates = (through[days] - through[days - _FLOW_DAYS]) / _FLOW_DAYS
    later = through[-1] - through[days]
    chance = pdtr(later, _STRAY * rates * (len(outcomes) - 1 - days))
    if not len(days) or chance.min() > _STRAY_BY_CHANCE:
        return outcomes
    last, rate = days[chance.argmin()], rates[chance.argmin()]
    since = outcomes[last + 1 :]
    if any(since[-span:].sum() >= max(2, _BACK * rate * span) for span in (7, _FLOW_DAYS)):
        return outcomes
    return np.where(np.arange(len(outcomes)) <= last, outcomes, 0)
