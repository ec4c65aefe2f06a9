"""Say how each group's recent leads are winning, before they are mature."""

import math

from calfair import words
from calfair.results.run import WinsByAge

_FEWEST_DUE = 5
_CLEAR_Z = 3


def pace(group: WinsByAge, favourable: bool = True) -> str:
    """Describe the wins so far, and leave judging them to the incidents."""
    win = words.win(favourable)
    basis = "its own year before" if group.against == "baseline" else "the other groups"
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
    # A square root makes a count's error the same at any size.
    z = 2 * (math.sqrt(group.wins) - math.sqrt(group.expected))
    if abs(z) < _CLEAR_Z or group.against == "others":
        return counts
    return f"{counts} {win.capitalize()}s are {'late or missing' if z < 0 else 'early or more'}."
