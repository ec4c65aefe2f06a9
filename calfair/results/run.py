"""The result of one run, and the smaller records that make up a monitor's history."""

from datetime import date, datetime
from typing import Any, Literal

from calfair.results.assessment import Assessment
from calfair.results.base import Result
from calfair.results.calibration import Refit
from calfair.results.incidents import Incident, Sensitivity
from calfair.results.serving import Serving

Status = Literal["ok", "alert", "inconclusive", "warming_up", "no_data", "invalid_data"]


class Rows(Result):
    """`read` is the sum of the others."""

    read: int = 0
    used: int = 0
    updated: int = 0
    already_known: int = 0
    not_yet_due: int = 0
    in_training: int = 0
    set_aside: int = 0
    refused: int = 0
    """Not bad themselves, but in an export that was not taken in."""


class Check(Result):
    """One expectation of the suite, over the rows that were new."""

    name: str
    failed: int
    checked: int


class Span(Result):
    """The table covers leads from `start`; those after `mature_through` are pending."""

    start: datetime
    mature_through: datetime
    end: datetime


class Lag(Result):
    """Outcomes that are not all in, and the mature leads that count as pending for it."""

    group: str | None
    """None for every group."""
    complete_through: date
    """The last day, in the monitor's time zone, whose outcomes have reached the monitor."""
    resumed_by: date | None = None
    """Set if outcomes arrive again, but those in between never came."""
    leads: int


class WinsByAge(Result):
    """How a group's recent selected leads have won so far, beside what is usual at their age."""

    group: str
    weeks: int
    """How many of the newest weeks of leads count as recent."""
    selected: int
    wins: int
    expected: float
    against: Literal["baseline", "others"]
    """What is usual: the group's year before or, until that has enough wins, the other groups."""
    days: list[int]
    recent: list[float]
    """The share won within each of `days`."""
    usual: list[float]
    slower: float = 1
    """How many times longer its wins take than the other groups', if they surely do."""


class Intake(Result):
    """What became of the rows that were read."""

    rows: Rows = Rows()
    caught_up: int = 0
    """How many of `rows.already_known` this same read took in, for the periods before this one."""
    checks: list[Check] = []
    set_aside: dict[str, int] = {}
    """Rows by reason."""
    ignored: dict[str, int] = {}
    """Stored leads whose score, model version or features differed in this read, by what did."""
    unmatched_wins: int = 0
    """New wins in `outcomes.source` that match no lead."""


class Run(Intake, Assessment):
    format: int = 1
    monitor: str
    as_of: datetime
    status: Status
    stopped: str | None = None
    """Why bad data stopped this run. It took nothing in, and can be retried."""
    span: Span | None = None
    lags: list[Lag] = []
    """Empty when outcomes are complete for every mature lead of the table."""
    serving: Serving = Serving()
    refit: Refit | None = None
    breakdowns: list[Assessment] = []
    """The tables of `fairness.also`."""
    incidents: list[Incident] = []
    sensitivity: list[Sensitivity] = []
    wins_by_age: list[WinsByAge] = []
    """Of the groups with most selected leads. Empty unless wins carry a time."""
    settings: dict[str, Any] = {}
    """The monitor file, less its sources, channels and paths."""
    packages: dict[str, str] = {}
    report: str | None = None

    def point(self) -> "Point":
        ratios = {
            name: {
                group.group: (metric.ratio, metric.ratio_low, metric.ratio_high)
                for group in self.groups
                if (metric := group.metrics.get(name)) and metric.ratio is not None
            }
            for name in ("ppv", "selection_rate", "influence")
        }
        return Point(
            as_of=self.as_of,
            status=self.status,
            stopped=self.stopped is not None,
            used=self.rows.used,
            serving=self.serving,
            open_incidents=[each.key for each in self.incidents if each.state == "open"],
            ratios=ratios,
        )


class Point(Result):
    """A run in brief, for trends and lists."""

    as_of: datetime
    status: Status
    stopped: bool = False
    caught_up: bool = False
    """Made up later by a catch-up, replay or backfill, so nobody was told at the time."""
    used: int = 0
    serving: Serving = Serving()
    open_incidents: list[str] = []
    ratios: dict[str, dict[str, tuple[float | None, float | None, float | None]]] = {}
    """Metric (`ppv`, `selection_rate`, `influence`), then group, then ratio, low and high."""


class Event(Result):
    """A line of the journal: something that changed, and who changed it."""

    at: datetime
    kind: Literal[
        "model",
        "calibrator",
        "cut",
        "settings",
        "accept",
        "silence",
        "forget",
        "retention",
        "history",
        "rebuild",
    ]
    summary: str
    by: str = "calfair"
    detail: dict[str, Any] = {}


class History(Result):
    """Everything on record up to some run, oldest first."""

    points: list[Point] = []
    events: list[Event] = []
    incidents: list[Incident] = []
