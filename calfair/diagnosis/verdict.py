"""Judge from the leads since a release whether it has fixed a gap, or how long that will take."""

import math
from typing import Literal

import numpy as np

from calfair.drift.evidence import RatePair

Verdict = Literal["fixed", "not_fixed", "too_early"]

_SURELY = 2.6
"""Well above a one-sided 5%, since the question is asked again at every run."""
_TO_TELL = 2.0
"""How many standard errors inside the edge a mended ratio should be, for its incident to close."""
_PATIENCE = 2
"""With this many times the leads that could tell, a ratio that is still outside is not fixed."""


def verdict(after: RatePair, *, side: int, edge: float, progress: float) -> Verdict:
    """Judge an incident that is still open.

    The release dates the leads to judge, so this can tell before the monitor's own test, which has
    to search for the date. `progress` is the multiple of `days_to_tell` that has passed.
    """
    if not (after.own_size and after.other_size):
        return "too_early"
    outside = side * float(after.z(edge))
    if outside <= -_SURELY and progress >= 1:
        return "fixed"
    is_overdue = outside > 0 and progress >= _PATIENCE
    return "not_fixed" if outside >= _SURELY or is_overdue else "too_early"


def days_to_tell(before: RatePair, days: int, *, side: int, edge: float, band: float) -> int:
    """The days of leads in which a full fix would show, at the volume of those `days` before."""
    _, other = before.smoothed()
    mended = np.minimum(other * edge * band**side, 0.99)
    variance = float(before.log_variance(mended, other)) * days
    return min(max(math.ceil(variance * (_TO_TELL / math.log(band)) ** 2), 14), 364)
