"""What incidents of every kind share: keys, the next command, waivers that run out, an end."""

import shlex
from datetime import datetime

from calfair.config import Monitor
from calfair.results.incidents import Incident, Kind


def incident_key(monitor: Monitor, *parts: str) -> str:
    return "/".join((monitor.name, *parts))


def next_step(monitor: Monitor, kind: Kind, *, paged: bool) -> str:
    """Whoever is woken needs the facts. A ticket goes to the model's owner, who needs remedies."""
    remediable = monitor.model and monitor.has_outcomes and not paged
    name = "check" if kind == "data" else "mitigate" if remediable else "report"
    return shlex.join(["calfair", name, str(monitor.file)])


def resolved(incident: Incident, as_of: datetime, summary: str | None = None) -> Incident:
    ended = {"state": "resolved", "resolved_at": as_of, "next_step": "", "verifiable_from": None}
    told = {"summary": summary, "qualifier": None} if summary else {}
    return incident.model_copy(update=ended | told)


def escalated(incident: Incident) -> Incident:
    """Raise the incident to a page and clear its acceptance. Any silence is kept."""
    worse = {"escalations": incident.escalations + 1, "severity": "page", "accepted": None}
    return incident.model_copy(update=worse)


def paged(monitor: Monitor, incident: Incident) -> Incident:
    """Make a ticket a page, unless someone has accepted it."""
    if incident.accepted:
        return incident
    command = next_step(monitor, incident.kind, paged=True)
    return incident.model_copy(update={"severity": "page", "next_step": command})


def with_page_times(now: list[Incident], before: list[Incident], as_of: datetime) -> list[Incident]:
    """Record that a ticket has become a page in this run."""
    tickets = {(each.key, each.opened_at) for each in before if each.severity == "ticket"}
    return [
        each.model_copy(update={"paged_at": as_of})
        if each.severity == "page" and (each.key, each.opened_at) in tickets
        else each
        for each in now
    ]


def weeks_open(incident: Incident, as_of: datetime) -> int:
    return (as_of - incident.opened_at).days // 7


def with_live_waivers(incident: Incident, as_of: datetime) -> Incident:
    waivers = {"accepted": incident.accepted, "silenced": incident.silenced}
    ended = [name for name, waiver in waivers.items() if waiver and not waiver.holds_at(as_of)]
    return incident.model_copy(update=dict.fromkeys(ended)) if ended else incident
