"""Test whether PPV has fallen for everyone, which no ratio between groups shows.

There is no comparator to cancel the seasons, so the fall must be steep and sudden, or steep
against the same season a year before.
"""

import numpy as np
from numpy.typing import NDArray

from calfair.drift.ages import AgedWins
from calfair.drift.early import Likelihood, margin_over_slower
from calfair.drift.evidence import RatePair
from calfair.drift.scan import WARM_UP_WEEKS, Rule
from calfair.drift.weeks import WEEKS, YEAR, Floats, between, over, share
from calfair.drift.windows import SHORTEST_BASELINE, SPACED

WINDOWS = SPACED[SPACED <= YEAR // 2]

_STEEP = 0.6
"""Seasons can take PPV down to this share within some months."""
_PROVEN, _SUDDEN = 3.5, 2.5
_SEASON = 13
"""Fewer weeks of last year may have been a promotion's."""
_FEWEST_EXPECTED = 5


def against_past(
    aged: AgedWins, pool: NDArray[np.bool_], now: NDArray[np.bool_], before: NDArray[np.bool_]
) -> Likelihood:
    """The groups of `pool` together, in each span of weeks `now` against that of `before`."""
    hits, trials, bunched = (each @ pool[:, None] for each in vars(aged.banded).values())
    sides = [
        (share(over(span, hits), size := over(span, trials)), share(size**2, over(span, bunched)))
        for span in np.broadcast_arrays(now, before)
    ]
    rates = RatePair(*sides[0], *sides[1])
    # The usual curve of wins holds the fall itself, so it is scaled to the baseline's level.
    level = share(over(before, hits.sum(1)), over(before, trials.sum(1)))
    level = level * share(trials.sum((0, 1)), hits.sum((0, 1)))
    return Likelihood.of(rates, 1.0, aged, level=level[:, None])[..., 0]


def fall(
    aged: AgedWins, pool: NDArray[np.bool_], parts: Floats, rule: Rule, oldest: int = WEEKS
) -> Floats:
    """For each of `WINDOWS`, the z of a fall for everyone, or 0 if it is not proven.

    No baseline reaches further back than `oldest` weeks.
    """
    now, kept = between(0, WINDOWS), between(0, np.array([oldest]))
    before = between(WINDOWS, WINDOWS + YEAR) & kept
    # Most runs end here: a steep fall takes many of the wins that were due.
    wins, trials = (each.sum(1) @ pool for each in (aged.banded.hits, aged.banded.trials))
    due = over(now, trials) * share(over(before, wins), over(before, trials))
    if not (over(now, wins) < np.sqrt(_STEEP) * due - np.sqrt(due)).any():
        return np.zeros(due.shape)
    year = against_past(aged, pool, now, before)
    is_down = year.z(rule.band) < -_SUDDEN
    is_down[oldest - WINDOWS < SHORTEST_BASELINE] = False
    if not is_down.any():
        return np.zeros(is_down.shape)
    lately = against_past(aged, pool, now, between(WINDOWS, WINDOWS + WARM_UP_WEEKS) & kept)
    sudden = (year.z(_STEEP) < -_PROVEN) & (lately.z(_STEEP) < -_SUDDEN)
    slid = against_past(aged, pool, now, between(YEAR, WINDOWS + YEAR)).z(_STEEP) < -_PROVEN
    slid[(WINDOWS < _SEASON) | (oldest < WINDOWS + YEAR)] = False
    proven = is_down & (sudden | slid)
    if len(aged.ends) > 1:
        proven &= margin_over_slower(year, aged, WINDOWS) > 0
    # The largest group's fall alone is its drift.
    smaller = pool & (np.arange(len(pool)) != (parts * pool).argmax())
    rest = against_past(aged, smaller, now, before)
    proven &= (rest.ratio < rule.band) | (rest.moments()[0].sum(0) < _FEWEST_EXPECTED)
    return -year.z(1) * proven
