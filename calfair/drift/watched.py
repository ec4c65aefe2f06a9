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


PPV = WatchedRate("ppv", ("tp",), ("tp", "fp"), ("bunch_selected",), needs_outcomes=True)
SELECTION = WatchedRate(
    "selection_rate",
    ("selected",),
    ("decided",),
    ("bunch_decided",),
    needs_outcomes=False,
    follows_base_rate=True,
    leans=True,
)
WATCHED = {rate.name: rate for rate in (PPV, SELECTION)}
