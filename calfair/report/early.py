"""Say how each group's recent leads are winning, before they are mature."""

import math

from calfair import words
from calfair.results.run import Run, WinsByAge

_FEWEST_DUE = 5
_CLEAR_Z = 3


def pace(group: WinsByAge, favourable: bool = True) -> str:
    """Describe the wins so far, and leave judging them to the incidents."""
    win = words.win(favourable)
    basis = "its own earlier leads" if group.against == "baseline" else "the other groups"
    counts = (
        f"{words.plural(group.wins, win)} so far from "
        f"{words.plural(group.selected, 'selected lead')}; by {basis}, about "
        f"{words.count(group.expected)} would have come at their age."
    )
    if group.slower > 1:
        slower = words.decimal(group.slower, 1)
        return f"{counts} Its {win}s take about {slower} times as long as the other groups'."
    if max(group.expected, group.wins) < _FEWEST_DUE:
        return f"{counts} That is too few to tell."
    z = _z(group)
    return counts + f" It has clearly {'fewer' if z < 0 else 'more'}." * (abs(z) >= _CLEAR_Z)


def behind(run: Run) -> str:
    """Name the group whose wins so far are most clearly too few, if any are."""
    group = min(run.wins_by_age, key=_z, default=None)
    if group is None or _z(group) > -_CLEAR_Z or group.wins >= run.band * group.expected:
        return ""
    return f"{group.group} is worth watching: {pace(group, run.favourable)}"


def _z(group: WinsByAge) -> float:
    """A square root makes a count's error the same at any size."""
    return 2 * (math.sqrt(group.wins) - math.sqrt(group.expected))
