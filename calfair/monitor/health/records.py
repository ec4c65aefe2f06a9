"""What the health checks are told, what they find, and what they remember between runs.

Days count from 1970 in the monitor's time zone. A group of None stands for everyone.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from calfair.results.base import Result

Recorded = Literal["wins", "losses"]
CAUSES: dict[Recorded, str] = {"wins": "outcomes", "losses": "losses"}
OF_THE_COUNTS = ("absent", "volume", *CAUSES.values())
"""The causes that the count table shows, as opposed to a source that is stale or unreadable."""


class Subject(NamedTuple):
    """What a fault is about. It makes the end of the incident's key."""

    cause: str
    group: str | None = None


@dataclass(frozen=True)
class Terms:
    """The settings and circumstances of one check."""

    matures_after: int = 30
    watched: tuple[Recorded, ...] = ("wins",)
    """The outcomes whose absence would bias the rates."""
    stale_after: float | None = None
    read_on: int | None = None
    """The day of the export, if this run is an earlier period that is being caught up."""
    reported: dict[Subject, int] = field(default_factory=dict)
    """For each fault that an earlier export opened an incident on, its first day."""
    accepted: frozenset[Subject] = frozenset()


class Silence(Result):
    """A stretch with no outcomes that chance hardly explains."""

    recorded: Recorded
    group: str | None
    after: int
    """The last day on which one happened or, if they carry no time, reached us."""
    through: int
    complete_through: int
    per_day: float = 0
    """How many were to be expected."""
    overdue: bool = False
    """Whether it is beyond both chance and the usual wait for an upload."""
    accepted: bool = False
    ended: int | None = None
    """The day by which outcomes had resumed, without those of the silence."""


class Rhythm(Result):
    """How many days outcomes were lately waited for."""

    recorded: Recorded
    group: str | None
    days: int
    seen: int


class Arrivals(Result):
    """When one group's outcomes without a time reached us."""

    total: int = 0
    """How many its recent leads had at the last run."""
    by_day: dict[int, int] = {}


class Shortfall(Result):
    """Far fewer leads than usual: everyone's per day, or a group's per lead of the others."""

    group: str | None
    since: int
    usual: float
    seen: int
    expected: float
    accepted: bool = False


class Memory(Result):
    last_day: int | None = None
    silences: list[Silence] = []
    rhythms: list[Rhythm] = []
    arrivals: dict[Recorded, dict[str, Arrivals]] = {}
    caught_up: tuple[int, int] = (0, 0)
    """The days, after one and through another, whose arrivals a catch-up could not tell."""
    shortfalls: list[Shortfall] = []


class Hold(NamedTuple):
    """The leads of these days are pending, since their outcomes are not all in."""

    group: str | None
    first_day: int
    last_day: int | None
    """None if every later lead is held too."""
    complete_through: int
