"""Whether an open incident has ended or deepened."""

import numpy as np

from calfair.drift.evidence import RatePair
from calfair.drift.scan import Rule, scan
from calfair.drift.weeks import Floats
from calfair.drift.windows import Windows

_CLEARLY_BETTER = 3.0
_INSIDE = 1.645
_FEWEST_WEEKS = 2


def recovered_for(recent: RatePair, *, side: int, edge: float, mildest: float) -> int | None:
    """For how many weeks the ratio has been back inside `edge`, if it has.

    `recent` holds the windows of 1, 2, ... weeks since the incident began. Opening took strong
    evidence of a gap, and closing takes strong evidence against even its mildest reading, so a
    ratio that hovers at the edge does neither.
    """
    better, inside = -side * recent.z(mildest), -side * recent.z(edge)
    proven = (better >= _CLEARLY_BETTER) & (inside >= _INSIDE)
    proven[: _FEWEST_WEEKS - 1] = False
    # A good spell that has already ended does not count.
    proven &= np.minimum.accumulate(inside) > -_INSIDE
    return int(np.where(proven, better, 0).argmax()) + 1 if proven.any() else None


def worse_for(windows: Windows, rule: Rule, *, side: int, part: Floats) -> int | None:
    """For how many weeks the ratio has been drifting on from the incident's own earlier weeks."""
    found = scan(windows, rule, part)
    z = found.drift * (side * (windows.now.ratio - 1) > 0)
    return int(z.argmax()) + 1 if (z > found.limits).any() else None
