"""What the checks of the data's health remember.

Days count from 1970 in the monitor's time zone. A group of None stands for everyone.
"""

from typing import Literal

from calfair.results.base import Result

Recorded = Literal["wins", "losses"]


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
    of: Literal["leads", "selections"] = "leads"
    """Selections are everyone's, per lead."""
    since: int
    usual: float
    seen: int
    expected: float
    accepted: bool = False


class Late(Result):
    """A group's leads, or everyone's decisions, that were missed and then came after all."""

    cause: str
    group: str | None
    days: int
    times: int
    seen: int


class HealthMemory(Result):
    last_day: int | None = None
    silences: list[Silence] = []
    rhythms: list[Rhythm] = []
    arrivals: dict[Recorded, dict[str, Arrivals]] = {}
    caught_up: tuple[int, int] = (0, 0)
    """The days, after one and through another, whose arrivals a catch-up could not tell."""
    shortfalls: list[Shortfall] = []
    late: list[Late] = []
