"""Tell a move that a marketing campaign could cause from one that is too large or too long.

A campaign shifts one group's log-odds for about four weeks, or brings it many more leads of
another quality. What a campaign could explain is a ticket, and the rest is a page.
"""

import numpy as np
from numpy.typing import NDArray

from calfair.drift.evidence import Contrast
from calfair.drift.watched import WatchedRate
from calfair.drift.weeks import YEAR, Floats, Weekly, between, opposite, over, share
from calfair.drift.windows import SPACED, Windows

BEYOND = 1.645
"""The z past a campaign's reach that makes a page."""
MOVED = 3.0
"""The z past the surge alone that the same window needs, since a ticket has many runs to try."""

_WEEKS = 4
_SHOCK = 0.25
"""The standard deviation of a campaign's effect on log-odds."""
_DEVIATIONS = 4.25
_CLEAR_SURGE = 2.5
_LATELY = 8


def beyond_campaign(
    weekly: Weekly,
    leads: Floats,
    rate: WatchedRate,
    pool: NDArray[np.bool_],
    parts: Floats,
    side: int,
    longest: int = YEAR,
) -> NDArray:
    """Whether each group's fall (`side` −1) or rise against the rest is more than a campaign's.

    `leads` has the volume of the same weeks. Only windows of up to `longest` weeks count.
    """
    pair = Contrast.of(weekly, weekly.comparators(None, pool))
    windows = Windows(SPACED, pair, np.ones(1))
    own, other = windows.before.smoothed()
    log_reach = reach(other, SPACED, windows.baseline_weeks, parts * pool)
    # A rate that follows others is moved by the campaigns in each of them.
    log_reach *= np.sqrt(max(len(rate.follows), 1))
    diluted = own / other * np.exp(side * surge(weekly.trials, leads, pool, SPACED, side))
    doubt, passed = windows.before.log_variance(own, other), windows.has_baseline
    for edge, needed in ((diluted, MOVED), (diluted * np.exp(side * log_reach), BEYOND)):
        passed &= side * windows.now.z(edge, doubt) > needed
    return np.asarray(passed[longest >= SPACED].any(0))


def reach(rate: Floats, weeks: NDArray, baseline_weeks: Floats, parts: Floats) -> Floats:
    """How far campaigns can move each group's log ratio to the rest, over windows of `weeks`."""
    herfindahl = share((parts**2).sum() - parts**2, (parts.sum() - parts) ** 2)
    weeks = weeks.reshape(-1, *[1] * (baseline_weeks.ndim - 1))
    spells = np.minimum(1, _WEEKS / weeks) + _WEEKS / np.maximum(baseline_weeks, _WEEKS)
    return _DEVIATIONS * _SHOCK * (1 - rate) * np.sqrt((1 + herfindahl) * spells)


def surge(
    trials: Floats, leads: Floats, pool: NDArray[np.bool_], weeks: NDArray, side: int
) -> Floats:
    """How far a clear, recent change in each group's volume can move its log rate to this side.

    If its volume doubled, a rate can halve although the usual leads do as well as ever. Where few
    leads are `trials`, that shows only in all its `leads`.
    """
    now = between(0, weeks)

    def since(volume: Floats, newest: NDArray) -> Floats:
        spans = now, between(newest, newest + _LATELY)
        sides = volume, opposite(volume, None, pool)
        counts = np.array([over(span, each) for span in spans for each in sides]) + 0.5
        change = -side * np.log(counts[0] / counts[1] / counts[2] * counts[3])
        return change * (change > _CLEAR_SURGE * np.sqrt((1 / counts).sum(0)))

    # A window may begin in the midst of the change.
    earlier = (weeks, weeks + _LATELY)
    found = np.max([since(each, newest) for each in (trials, leads) for newest in earlier], axis=0)
    # The shortest windows can hold too few leads to show it, so each borrows from the next.
    found[:-1] = np.maximum(found[:-1], found[1:])
    return found
