"""What the health checks are told, and what they find.

Days count from 1970 in the monitor's time zone. A group of None stands for everyone.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from calfair.memory.health import Recorded

CAUSES: dict[Recorded, str] = {"wins": "outcomes", "losses": "losses"}
OF_THE_COUNTS = ("absent", "volume", "selection", *CAUSES.values())
"""The causes that the count table shows, as opposed to a source that is stale or unreadable."""


class Subject(NamedTuple):
    """What a fault is about. It makes the end of the incident's key."""

    cause: str
    group: str | None = None


@dataclass(frozen=True)
class Terms:
    """The settings and circumstances of one check."""

    matures_after: int = 30
    settles_after: int = 0
    watched: tuple[Recorded, ...] = ("wins",)
    """The outcomes whose absence would bias the rates."""
    stale_after: float | None = None
    read_on: int | None = None
    """The day of the export, if this run is an earlier period that is being caught up."""
    reported: dict[Subject, int] = field(default_factory=dict)
    """For each fault that an earlier export opened an incident on, its first day."""
    accepted: frozenset[Subject] = frozenset()
    cut_changed_on: int = 0
    """What was selected before a person changed the cut is no measure of what is now."""


class Hold(NamedTuple):
    """The leads of these days are pending, since their outcomes are not all in."""

    group: str | None
    first_day: int
    last_day: int | None
    """None if every later lead is held too."""
    complete_through: int
