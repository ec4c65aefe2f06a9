"""Join many groups' breaches of selection rate into one ticket, since they share their cause.

Each group is still tested and followed alone: a run splits the tickets first, and joins them last.
"""

from collections import defaultdict
from datetime import datetime

from calfair import words
from calfair.config import Monitor
from calfair.drift.watched import SELECTION
from calfair.results.incidents import Incident

_FEWEST_GROUPS = 3


def split(monitor: Monitor, tickets: list[Incident]) -> list[Incident]:
    """One incident for each group, under the waivers of the ticket that holds it."""
    incidents = []
    for ticket in tickets:
        own = ticket.summary.removesuffix(_sentence(monitor, ticket))
        waivers = {"accepted": ticket.accepted, "silenced": ticket.silenced}
        incidents.append(ticket.model_copy(update={"joined": [], "summary": own}))
        incidents += [each.model_copy(update=waivers) for each in ticket.joined]
    return incidents


def join(
    monitor: Monitor, as_of: datetime, incidents: list[Incident], before: list[Incident]
) -> list[Incident]:
    """Join `incidents`, the largest group's first. `before` is the last run's tickets.

    A ticket that was announced stays one. No group joins one that has been accepted or silenced,
    as nobody has seen its gap.
    """
    holder = {each.key: ticket.key for ticket in before for each in (ticket, *ticket.joined)}
    alike: dict[tuple, list[Incident]] = defaultdict(list)
    others = []
    for each in incidents:
        is_shared = (each.kind, each.metric, each.state) == ("breach", SELECTION.name, "open")
        if is_shared and each.marks:
            alike[each.view, each.compared_with, each.marks.side].append(each)
        elif each.state == "open" or holder.get(each.key, each.key) == each.key:
            others.append(each)
    tickets = (members for same in alike.values() for members in _tickets(same, holder))
    return others + [_as_one(monitor, as_of, members, holder) for members in tickets]


def _tickets(alike: list[Incident], holder: dict[str, str]) -> list[list[Incident]]:
    tickets: dict[str, list[Incident]] = defaultdict(list)
    for each in sorted(alike, key=lambda each: each.key not in holder):
        key = holder.get(each.key, each.key)
        if each.key not in holder and len(alike) >= _FEWEST_GROUPS:
            unanswered = (
                name for name, (one, *_) in tickets.items() if not (one.accepted or one.silenced)
            )
            key = next(unanswered, key)
        tickets[key].append(each)
    return [
        sorted(members, key=lambda each: (each.key != key, alike.index(each)))
        for key, members in tickets.items()
    ]


def _as_one(
    monitor: Monitor, as_of: datetime, members: list[Incident], holder: dict[str, str]
) -> Incident:
    first, *rest = members
    ticket = first.model_copy(update={"joined": rest})
    # Once the group that named a ticket has recovered, the next one opens it anew.
    opened_at = first.opened_at if holder.get(first.key) == first.key else as_of
    summary = first.summary + _sentence(monitor, ticket)
    return ticket.model_copy(update={"opened_at": opened_at, "summary": summary})


def _sentence(monitor: Monitor, ticket: Incident) -> str:
    if not ticket.joined:
        return ""
    return (
        f" This ticket also covers such gaps for {words.listing(ticket.groups[1:])}. Look for one "
        f"cause, such as the model's use of {ticket.view or monitor.columns.group}."
    )
