"""Accept or silence an open incident, on the record."""

import logging
from datetime import datetime
from typing import Literal

from calfair import words
from calfair.config import Monitor
from calfair.config.base import parse_duration
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError, DeliveryError
from calfair.notify.deliver import deliver
from calfair.notify.plan import announce_waiver
from calfair.results.incidents import Incident, Waiver
from calfair.results.run import Event
from calfair.schedule import now, to_moment
from calfair.store.ledger import Ledger
from calfair.store.outbox import enqueue

Action = Literal["accept", "silence"]

_FIELDS = {"accept": "accepted", "silence": "silenced"}


def waive(
    monitor: Monitor,
    action: Action,
    name: str,
    *,
    by: str,
    reason: str,
    until: datetime | None = None,
    undo: bool = False,
    connect: Connect = from_environment,
) -> Event:
    """Record the waiver, tell the pagers at once, and update the exported tables.

    `name` is the incident's key, or its group if that has only one open incident.
    """
    waiver = Waiver(by=by, reason=reason.strip(), at=now(), until=until)
    with Ledger.open(monitor, connect) as ledger:
        state = ledger.state()
        incident = _find(ledger.open_incidents(), name)
        if not undo:
            _check(incident, action, waiver, state.head or waiver.at)
        elif getattr(incident, _FIELDS[action]) is None:
            raise ConfigError(f"{words.printable(incident.key)} is not {_FIELDS[action]}.")
        event = _event(monitor, incident, action, waiver, undo)
        incident = incident.model_copy(update={_FIELDS[action]: None if undo else waiver})
        # As of the last run, like the check above: the next run finds what has ended since.
        envelopes, told = announce_waiver(monitor, incident, state.head or waiver.at, state.told)
        with ledger.change(state) as change:
            change.put_incidents([incident])
            change.record(event)
            change.set_state(told=told)
            enqueue(change.connection, monitor.name, envelopes)
    try:
        if envelopes:
            deliver(monitor, connect=connect, only={envelope.channel for envelope in envelopes})
    except DeliveryError as error:
        logging.getLogger(__name__).warning("%s\nIt is recorded; the next run tries again.", error)
    if monitor.export:
        from calfair.monitor.operations.export import refresh

        refresh(monitor, connect)
    return event


def can_be_accepted(incident: Incident) -> bool:
    """One group may leave or stop winning, and volume may stay low. Other faults need a repair."""
    if incident.kind == "data":
        return incident.group is not None or incident.cause in ("volume", "selection", "losses")
    return incident.kind != "approval"


def end_of(monitor: Monitor, until: str) -> datetime:
    """A span from now, or the end of a date."""
    try:
        if until[-1].isalpha() and "-" not in until:
            return now() + parse_duration(until)
        return to_moment(monitor, until, end_of_day=True)
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"--until: {error}") from None


def _find(incidents: list[Incident], name: str) -> Incident:
    found = [incident for incident in incidents if incident.key == name] or [
        incident for incident in incidents if (incident.group or "").casefold() == name.casefold()
    ]
    if name and len(found) == 1:
        return found[0]
    if not incidents:
        raise ConfigError("No incident is open.")
    problem = "fits more than one open incident" if name and found else "is not an open incident"
    keys = "".join(f"\n  {words.printable(each.key)}" for each in found or incidents)
    raise ConfigError(f"{name!r} {problem}. Give one of these keys:{keys}")


def _check(incident: Incident, action: Action, waiver: Waiver, last_run: datetime) -> None:
    if not waiver.reason:
        raise ConfigError("Say why with --reason. It goes on the record.")
    if action == "accept" and incident.kind == "approval":
        raise ConfigError("This waits for an answer, not an acceptance: use `calfair approve`.")
    if action == "accept" and incident.kind == "data":
        _check_new_normal(incident, waiver)
    if action == "silence" and waiver.until is None:
        raise ConfigError("A silence must end: give --until, such as 2w or a date.")
    if not waiver.holds_at(last_run):
        raise ConfigError(f"--until must be after the last run, {words.minute(last_run)}.")


def _check_new_normal(incident: Incident, waiver: Waiver) -> None:
    if not can_be_accepted(incident):
        raise ConfigError(
            "This data incident cannot be accepted, as nothing can be judged while it lasts. "
            "Fix the source, or use `calfair silence`."
        )
    if waiver.until:
        raise ConfigError(
            "Accepting a data incident ends it at the next run, so leave out --until. "
            "For a pause, use `calfair silence`."
        )


def _event(
    monitor: Monitor, incident: Incident, action: Action, waiver: Waiver, undo: bool
) -> Event:
    if undo:
        what = f"{incident.key} is no longer {_FIELDS[action]}"
    else:
        end = waiver.until and words.minute(waiver.until.astimezone(monitor.zone))
        names = incident.groups
        covers = f" for {words.listing(names, len(names))}" if incident.joined else ""
        until = end or "it gets worse or resolves"
        what = f"{incident.key} is {_FIELDS[action]}{covers} until {until}"
    return Event(
        at=waiver.at,
        kind=action,
        summary=f"{what}: {waiver.reason}" if waiver.reason else f"{what}.",
        by=waiver.by,
        detail={"key": incident.key, "undo": undo, "ratio": incident.ratio}
        | waiver.model_dump(mode="json", include={"reason", "until"}),
    )
