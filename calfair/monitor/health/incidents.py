"""The `data` incidents of a run: what they say, and when they end."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from calfair.config import Monitor
from calfair.monitor.health.records import Subject
from calfair.monitor.incidents.lifecycle import incident_key, next_step, resolved, with_live_waivers
from calfair.results.incidents import Incident


class Fault(NamedTuple):
    subject: Subject
    summary: str
    since: datetime | None = None


def subject(incident: Incident) -> Subject:
    return Subject(incident.cause, incident.group)


def data_incidents(
    monitor: Monitor,
    current: list[Incident],
    faults: list[Fault],
    as_of: datetime,
    *,
    is_over: Callable[[Incident], bool],
) -> list[Incident]:
    """An incident for each fault, after the other open ones, which end if `is_over` says so."""
    others = {subject(each): each for each in current}
    own = [_incident(monitor, fault, others.pop(fault.subject, None), as_of) for fault in faults]
    return [*(_ended(each, as_of) if is_over(each) else each for each in others.values()), *own]


def _incident(monitor: Monitor, fault: Fault, known: Incident | None, as_of: datetime) -> Incident:
    if known:
        return with_live_waivers(known, as_of).model_copy(update={"summary": fault.summary})
    return Incident(
        key=incident_key(monitor, "data", *filter(None, fault.subject)),
        kind="data",
        group=fault.subject.group,
        opened_at=as_of,
        since=fault.since or as_of,
        summary=fault.summary,
        next_step=next_step(monitor, "data", paged=False),
    )


def _ended(incident: Incident, as_of: datetime) -> Incident:
    if incident.accepted:
        return resolved(incident, as_of, f"{incident.summary} This was accepted as it stands.")
    return resolved(incident, as_of, f"This is over. What was reported: {incident.summary}")
