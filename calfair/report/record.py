"""The record of a period that a compliance review asks for."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import groupby

from calfair.report.clock import local
from calfair.report.plots import time_axis
from calfair.report.rendering import render
from calfair.results.base import Result
from calfair.results.incidents import Incident
from calfair.results.run import Event, History, Point, Run

NextRun = Callable[[datetime], datetime]
"""The first scheduled run after a moment."""

JUDGED = "judged"
_AFTERWARDS = "Judged only afterwards, by a replay or a later run"
_LAPSES = {
    "invalid_data": "The data was invalid",
    "no_data": "There was no data",
    "warming_up": "Warming up: drift could not be judged yet",
}


class Stretch(Result):
    start: datetime
    end: datetime
    state: str

    @property
    def days(self) -> float:
        return (self.end.timestamp() - self.start.timestamp()) / 86_400


def render_record(
    run: Run,
    history: History,
    *,
    start: datetime,
    end: datetime,
    next_run: NextRun,
    run_at: Callable[[datetime], Run | None],
    templates: str | None = None,
) -> str:
    """Render the record from `history` as it stood at `end`, and the `run` then in force."""
    history, start, end = local(history, run), local(start, run), local(end, run)
    incidents = [i for i in history.incidents if not i.resolved_at or i.resolved_at >= start]
    run, points = local(run, run), [point for point in history.points if point.as_of >= start]
    gaps = {each.key for each in incidents if each.kind not in ("data", "approval")}
    quiet = [point for point in points if point.status in ("ok", "inconclusive")]
    known = [point for point in quiet if gaps.intersection(point.open_incidents)]
    return render(
        "record.html",
        templates=templates,
        run=run,
        note=run.settings.get("report", {}).get("note"),
        start=start,
        end=end,
        timeline=time_axis(start, end),
        stretches=local(coverage(history.points, start, end, next_run), run),
        points=points,
        known=known,
        thin=[point for point in quiet if point.status == "inconclusive" and point not in known],
        incidents=[
            (_at_the_end(each, run, history.events, end), _as_opened(each, run_at))
            for each in incidents
        ],
        waivers=_waivers(history.events, incidents, start),
        events=[event for event in history.events if event.at >= start],
    )


def _as_opened(incident: Incident, run_at: Callable[[datetime], Run | None]) -> Incident:
    """The incident as it was first found. The ledger keeps only its last wording."""
    return _version(incident, run_at(incident.opened_at))


def _at_the_end(incident: Incident, run: Run, events: list[Event], end: datetime) -> Incident:
    """The incident with the figures, acceptance and silence that it had when the period ended."""
    if incident.state == "resolved":
        return incident
    then, waivers = _version(incident, run), {}
    for kind, field in (("accept", "accepted"), ("silence", "silenced")):
        own = [e for e in events if (e.kind, e.detail.get("key")) == (kind, incident.key)]
        undone = own and own[-1].detail.get("undo")
        found = [] if undone else [getattr(each, field) for each in (incident, then)]
        waivers[field] = next((w for w in found if w and w.at <= end and w.holds_at(end)), None)
    return then.model_copy(update=waivers)


def _version(incident: Incident, run: Run | None) -> Incident:
    """The incident as `run` holds it, if it does."""
    versions = run.incidents if run else []
    same = (i for i in versions if (i.key, i.opened_at) == (incident.key, incident.opened_at))
    return next(same, incident)


def _waivers(events: list[Event], incidents: list[Incident], start: datetime) -> list[Event]:
    """The acceptances and silences of the period, and earlier ones on its incidents."""
    lasting = {each.key: each.opened_at for each in incidents if each.opened_at < start}
    return [
        event
        for event in events
        if event.kind in ("accept", "silence")
        and event.at >= lasting.get(event.detail.get("key", ""), start)
    ]


def coverage(
    points: list[Point], start: datetime, end: datetime, next_run: NextRun
) -> list[Stretch]:
    """From `start` to `end` without a hole: when the monitor was judging, and when and why not."""
    turns = list(_turns(points, start, end, next_run))
    ends = [moment for moment, _ in turns[1:]] + [end]
    clipped = [
        Stretch(start=max(moment, start), end=until, state=state)
        for (moment, state), until in zip(turns, ends, strict=True)
        if until > max(moment, start)
    ]
    runs = [list(alike) for _, alike in groupby(clipped, lambda stretch: stretch.state)]
    return [alike[0].model_copy(update={"end": alike[-1].end}) for alike in runs]


def _turns(
    points: list[Point], start: datetime, end: datetime, next_run: NextRun
) -> Iterator[tuple[datetime, str]]:
    """When each state began. A late run counts as missed once the next one is due as well."""
    yield start, "Monitoring had not begun"
    for point, following in zip(points, [*(p.as_of for p in points[1:]), end], strict=False):
        yield point.as_of, _LAPSES.get(point.status, _AFTERWARDS if point.caught_up else JUDGED)
        if following > start and next_run(due := next_run(point.as_of)) <= following:
            yield due, "No run was made"
