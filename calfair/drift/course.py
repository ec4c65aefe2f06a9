"""Whether an open incident has ended, lasted or deepened."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from calfair.drift.scan import Rule, scan
from calfair.drift.weeks import Floats
from calfair.drift.windows import Windows

_CLEAR = 3.0
_INSIDE = 1.645
_FEWEST_WEEKS = 2
LASTING_WEEKS = 13
"""A move that is still there over this many further weeks was no campaign."""


class Tested(Protocol):
    def z(self, null: float) -> Floats:
        """For each window, the evidence against a ratio, positive above it."""


def is_back(found: Tested, *, side: int, edge: float, mildest: float) -> NDArray[np.bool_]:
    """Whether each window is clearly better than `mildest`, and inside `edge`."""
    return _is_back(-side * found.z(mildest), -side * found.z(edge))


def _is_back(better: Floats, inside: Floats) -> NDArray[np.bool_]:
    return (better >= _CLEAR) & (inside >= _INSIDE)


def recovered_for(recent: Tested, *, side: int, edge: float, mildest: float) -> int | None:
    """For how many weeks the ratio has been back inside `edge`, if it has.

    `recent` holds the windows of 1, 2, ... weeks since the incident began. Opening took strong
    evidence of a gap, and closing takes strong evidence against even its mildest reading, so a
    ratio that hovers at the edge does neither.
    """
    better = -side * recent.z(mildest)
    if better.max() < _CLEAR:
        return None
    inside = -side * recent.z(edge)
    proven = _is_back(better, inside)
    proven[: _FEWEST_WEEKS - 1] = False
    # A good spell that has already ended does not count.
    proven &= np.minimum.accumulate(inside) > -_INSIDE
    return int(np.where(proven, better, 0).argmax()) + 1 if proven.any() else None


def has_lasted(recent: Tested, *, weeks_open: int, side: int, edge: float) -> bool:
    """Whether the newest `LASTING_WEEKS`, all since the incident opened, are outside `edge`."""
    z = side * recent.z(edge)
    return min(weeks_open, len(z)) >= LASTING_WEEKS and z[LASTING_WEEKS - 1] >= _CLEAR


def worse_for(windows: Windows, rule: Rule, *, side: int, part: Floats) -> int | None:
    """For how many weeks the ratio has been drifting on from the incident's own earlier weeks."""
    found = scan(windows, rule, part)
    z = found.drift * (side * (windows.now.ratio - 1) > 0)
    return int(z.argmax()) + 1 if (z > found.limits).any() else None
