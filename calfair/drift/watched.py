"""The rates that the sequential test watches. A new one is a line here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Interval = tuple[float | None, float | None]
"""Of a ratio. An end that is None is unbounded."""


@dataclass(frozen=True)
class WatchedRate:
    """A rate as columns of the count table, and how gaps in it are weighed."""

    name: str
    hits: tuple[str, ...]
    trials: tuple[str, ...]
    bunched: tuple[str, ...]
    """The sums of bunch sizes over the trials."""
    needs_outcomes: bool
    follows_base_rate: bool = False
    """Whether it differs between groups whose leads differ in quality, under a fair model."""
    leans: bool = False
    """Whether it rises as more of a group is selected, so that `outcomes.favourable` applies."""
    weight: float = 1
    """The factor on its part of the budget."""
    follows: tuple[str, ...] = ()
    """The rates whose gaps cause one in this rate, which then need not be told again."""
    shares_bunching: bool = False
    """Whether each group counts as at least as bunched as everyone.

    Where hits come in bunches, a group that by chance got none has a low rate and looks precise.
    """


PPV = WatchedRate("ppv", ("tp",), ("tp", "fp"), ("bunch_selected",), needs_outcomes=True)
SELECTION = WatchedRate(
    "selection_rate",
    ("selected",),
    ("decided",),
    ("bunch_decided",),
    needs_outcomes=False,
    follows_base_rate=True,
    leans=True,
    weight=0.75,
)
TPR = WatchedRate(
    "tpr",
    ("tp",),
    ("tp", "fn"),
    ("bunch_tp", "bunch_fn"),
    needs_outcomes=True,
    leans=True,
    weight=0.3,
    follows=("ppv", "selection_rate"),
    shares_bunching=True,
)
WATCHED = {rate.name: rate for rate in (PPV, SELECTION, TPR)}


def accounts_for(gaps: Sequence[Interval], ratio: Interval, band: float) -> bool:
    """Whether a group's `gaps` in the rates that another follows could cause that one's `ratio`.

    TPR is selection rate times PPV, over the base rate. So a gap moves it to the same side and at
    most as far, give or take the band.
    """
    lowest = band * math.prod(min(low or 0, 1) for low, _ in gaps)
    highest = math.prod(math.inf if high is None else max(high, 1) for _, high in gaps) / band
    low, high = ratio
    return (low or 0) <= highest and (high is None or high >= lowest)
