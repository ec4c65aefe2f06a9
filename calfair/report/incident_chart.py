"""What an incident claims, laid out over the dates of the leads themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from calfair.report.plots import Plot, history_axis, time_axis
from calfair.results.incidents import Incident
from calfair.results.run import Run

_EPOCH = date(1970, 1, 1)
_LEAST_BEFORE, _LONGEST_WINDOW = timedelta(weeks=8), timedelta(weeks=52)


class Period(NamedTuple):
    """An incident's ratio, with its 95% interval, in the leads of some whole weeks."""

    start: datetime
    end: datetime
    ratio: float
    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.start.timestamp() + self.end.timestamp()) / 2


Series = Mapping[str, Sequence[Period]]
"""By the incident's key, oldest first."""


class Level(NamedTuple):
    """A ratio that holds between two Unix times."""

    start: float
    end: float
    ratio: float


@dataclass(frozen=True)
class IncidentChart:
    incident: Incident
    band: float
    start: datetime
    end: datetime
    change: float | None
    """When a drift began, in Unix time."""
    before: Level | None
    now: Level
    periods: Sequence[Period]
    """Empty when the page is rendered from the ledger alone."""

    @property
    def weeks(self) -> int:
        """How many weeks of leads a period holds."""
        return max(round((each.end - each.start) / timedelta(weeks=1)) for each in self.periods)

    def plot(self, **size: int) -> Plot:
        levels = [level.ratio for level in (self.before, self.now) if level]
        return Plot(time_axis(self.start, self.end), history_axis(self.band, levels), **size)


def incident_chart(run: Run, incident: Incident, series: Series) -> IncidentChart | None:
    """The chart of a drift or breach, or None if it has no ratio or no start to draw."""
    since, periods = incident.since, series.get(incident.key, ())
    if incident.kind not in ("drift", "breach") or since is None or incident.ratio is None:
        return None
    has_past = incident.kind == "drift" and incident.baseline is not None
    start = since - max(run.as_of - since, _LEAST_BEFORE) * has_past
    start = periods[0].start if periods else start
    # The ratio covers at most a year, and after an escalation only the leads that showed that.
    measured = since
    if incident.marks:
        first_day = _EPOCH + timedelta(days=incident.marks.first_day)
        measured = datetime.combine(first_day, time.min, run.as_of.tzinfo)
    measured = max(measured, (periods[-1].end if periods else run.as_of) - _LONGEST_WINDOW)
    before = Level(start.timestamp(), since.timestamp(), incident.baseline or 0)
    return IncidentChart(
        incident,
        run.band,
        start.astimezone(run.as_of.tzinfo),
        run.as_of,
        change=since.timestamp() if incident.kind == "drift" else None,
        before=before if has_past else None,
        now=Level(measured.timestamp(), run.as_of.timestamp(), incident.ratio),
        periods=periods,
    )
