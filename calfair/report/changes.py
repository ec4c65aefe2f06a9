"""What is different from an earlier run."""

from datetime import datetime
from typing import NamedTuple

from calfair.report.incidents import fixed_by, in_trouble, incident_name, who
from calfair.report.ranking import rank
from calfair.results.incidents import Incident
from calfair.results.run import Event, History, Point, Run
from calfair.words import decimal, listing, metric_name, plural, sentence

_NOTABLE_MOVE = 0.1
_MOST = 6


class Changes(NamedTuple):
    since: datetime | None
    """None for a monitor's first run."""
    lines: list[str]


def changes(run: Run, history: History, since: datetime | None = None) -> Changes:
    """Compare with the last run at or before `since`; by default, with the one before `run`."""
    earlier = [p for p in history.points if p.as_of < run.as_of and p.as_of <= (since or p.as_of)]
    if not earlier:
        return Changes(None, [f"{plural(run.rows.used + run.caught_up, 'lead')} taken in."])
    last = earlier[-1]
    incidents = list(
        {i.key + str(i.opened_at): i for i in history.incidents + run.incidents}.values()
    )
    used = run.rows.used + sum(p.used for p in history.points if last.as_of < p.as_of < run.as_of)
    lines = [
        *_incident_lines(incidents, last.as_of, run.as_of),
        *_moves(run, last),
        *_event_lines([e for e in history.events if last.as_of < e.at <= run.as_of]),
        f"{plural(used, 'new lead') if used else 'No new lead'} taken in.",
    ]
    return Changes(last.as_of, lines)


def _incident_lines(incidents: list[Incident], after: datetime, until: datetime) -> list[str]:
    opened = [i for i in incidents if after < i.opened_at <= until]
    resolved = [i for i in incidents if i.resolved_at and after < i.resolved_at <= until]
    pages = (i for i in incidents if i.severity == "page")
    paged = [i for i in pages if i.paged_at and after < i.paged_at <= until]
    lasting = [
        i for i in incidents if i.opened_at <= after and i.state == "open" and i not in paged
    ]
    lists = {"Opened": opened, "Became a page": paged, "Resolved": resolved, "Still open": lasting}
    lines = [
        f"{verb}: {listing([incident_name(incident) for incident in found])}."
        for verb, found in lists.items()
        if found
    ]
    lines += [f"{who(each)}: {fix}" for each in resolved[:_MOST] for fix in fixed_by(each)]
    return lines or ["No incident opened or resolved."]


def _event_lines(events: list[Event]) -> list[str]:
    """A line for each event, but only for the newest calibrator: those may change every run."""
    calibrators = [event for event in events if event.kind == "calibrator"]
    told = [event for event in events if event.kind != "calibrator"] + calibrators[-1:]
    lines = [sentence(event.summary) for event in told[:_MOST]]
    return lines + [f"{plural(len(told) - _MOST, 'more change')}."] * (len(told) > _MOST)


def _moves(run: Run, last: Point) -> list[str]:
    """The largest moves among breaches. The rest is noise, and an incident has its own figure."""
    moves, shown = [], rank(run, run.incidents).shown
    for metric, before in last.ratios.items():
        told = in_trouble(run.incidents, metric)
        for group in (each for each in shown if each.group not in told):
            now, was = group.metrics.get(metric), before.get(group.group, (None,))[0]
            if now and now.verdict == "breach" and now.ratio is not None and was is not None:
                line = (
                    f"{group.group}: the {metric_name(metric)} ratio went "
                    f"from {decimal(was)} to {decimal(now.ratio)}."
                )
                moves.append((abs(now.ratio - was), line))
    return [line for size, line in sorted(moves, reverse=True)[:2] if size >= _NOTABLE_MOVE]
