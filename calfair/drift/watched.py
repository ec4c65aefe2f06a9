"""The rates that the sequential test watches. A new one is a line here."""

from dataclasses import dataclass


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
