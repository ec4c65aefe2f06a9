"""Decide what each channel should be told, given what it has been told already."""

from collections.abc import Iterator
from datetime import datetime

from calfair.config import Monitor
from calfair.config.notify import Channel
from calfair.memory.delivery import DeliveryMemory, Heard, Told
from calfair.notify.failure import recovered
from calfair.notify.message import Change, Message, Notice
from calfair.notify.routing import concerns, listeners, takes
from calfair.results.incidents import Alert, Incident
from calfair.results.run import Run
from calfair.store.outbox import Envelope


def announce(
    monitor: Monitor, run: Run, before: DeliveryMemory
) -> tuple[list[Envelope], DeliveryMemory]:
    """At most one message for each channel, and the memory to pass in after the next run.

    Comparing with what was last said, not with the last run, makes replays need no special case.
    """
    envelopes: list[Envelope] = []
    heard = {}
    for channel in listeners(monitor):
        key = _key(monitor, run.as_of, before.messages + len(envelopes) + 1)
        earlier = before.channels.get(channel.id, Heard())
        message, heard[channel.id] = _tell(monitor, channel, run, earlier, key)
        if message.notices or message.digest:
            envelopes.append(seal(channel, message))
    after = DeliveryMemory(messages=before.messages + len(envelopes), channels=heard)
    return envelopes, after


def announce_waiver(
    monitor: Monitor, incident: Incident, at: datetime, before: DeliveryMemory
) -> tuple[list[Envelope], DeliveryMemory]:
    """Close an incident on the pagers that hold it open, or open it again once no waiver holds."""
    envelopes: list[Envelope] = []
    heard, alert = dict(before.channels), Alert(**dict(incident))
    for channel in listeners(monitor):
        earlier = heard.get(channel.id, Heard())
        was = earlier.incidents.get(alert.key)
        is_held = not _is_audible(monitor, channel, alert, at)
        if not (channel.keeps_state and was) or was.held == is_held:
            continue
        notice = Notice(change="held" if is_held else "reminder", alert=alert, previous=was.alert)
        message = Message(
            key=_key(monitor, at, before.messages + len(envelopes) + 1),
            monitor=monitor.name,
            as_of=at,
            notices=[notice],
            note=monitor.report.note,
        )
        envelopes.append(seal(channel, message))
        told = _remember(earlier.incidents, [notice], at)
        heard[channel.id] = earlier.model_copy(update={"incidents": told})
    after = {"messages": before.messages + len(envelopes), "channels": heard}
    return envelopes, before.model_copy(update=after)


def _key(monitor: Monitor, at: datetime, number: int) -> str:
    return f"{monitor.name}/{at:%Y-%m-%dT%H%M}/{number}"


def seal(channel: Channel, message: Message) -> Envelope:
    return Envelope(channel.id, message.key, message.model_dump(mode="json"))


def _tell(
    monitor: Monitor, channel: Channel, run: Run, earlier: Heard, key: str
) -> tuple[Message, Heard]:
    notices = list(_notices(monitor, channel, run, earlier.incidents))
    told = _remember(earlier.incidents, notices, run.as_of)
    notices += _all_clear(monitor, channel, run)
    message = Message(
        key=key,
        monitor=monitor.name,
        as_of=run.as_of,
        notices=[notice for notice in notices if concerns(monitor, channel, notice)],
        digest=_digest_is_due(monitor, channel, run, earlier.digest_at),
        last_digest=earlier.digest_at,
        report=run.report,
        note=monitor.report.note,
    )
    digest_at = run.as_of if message.digest else earlier.digest_at
    return message, Heard(incidents=told, digest_at=digest_at)


def _notices(
    monitor: Monitor, channel: Channel, run: Run, told: dict[str, Told]
) -> Iterator[Notice]:
    alerts = [Alert(**dict(incident)) for incident in run.incidents]
    now = {each.key: each for each in sorted(alerts, key=lambda each: each.state == "open")}
    if not run.stopped:
        ended = {"state": "resolved", "resolved_at": run.as_of}
        now = {key: was.alert.model_copy(update=ended) for key, was in told.items()} | now
    # By the local clock, as the schedule is: four weeks can be an hour short of 28 days.
    stale = run.as_of.astimezone(monitor.zone) - monitor.alerts.remind_every
    for key, alert in now.items():
        was = told.get(key)
        audible = _is_audible(monitor, channel, alert, run.as_of)
        if change := _change(alert, was, audible, stale):
            yield Notice(change=change, alert=alert, previous=was.alert if was else None)


def _change(alert: Alert, was: Told | None, audible: bool, stale: datetime) -> Change | None:
    if alert.state == "resolved":
        return "resolved" if was else None
    if not audible:
        return "held" if was and not was.held else None
    if not was or alert.opened_at != was.alert.opened_at:
        return "opened"
    now_pages = (was.alert.severity, alert.severity) == ("ticket", "page")
    if now_pages or alert.escalations > was.alert.escalations:
        return "escalated"
    return "reminder" if was.held or was.at <= stale else "ongoing"


def _is_audible(monitor: Monitor, channel: Channel, alert: Alert, at: datetime) -> bool:
    """Whether the alert is routed to the channel, and neither accepted nor silenced."""
    waived = any(waiver.holds_at(at) for waiver in filter(None, [alert.accepted, alert.silenced]))
    return takes(monitor, channel, alert.kind, alert.severity) and not waived


def _remember(told: dict[str, Told], notices: list[Notice], now: datetime) -> dict[str, Told]:
    told = dict(told)
    for notice in notices:
        key = notice.alert.key
        if notice.change == "resolved":
            del told[key]
        elif notice.change == "held":
            told[key] = told[key].model_copy(update={"held": True})
        else:
            at = told[key].at if notice.change == "ongoing" else now
            told[key] = Told(alert=notice.alert, at=at)
    return told


def _all_clear(monitor: Monitor, channel: Channel, run: Run) -> list[Notice]:
    """A failure announced while the store was down left no record, so close it unasked."""
    could_be_open = channel.keeps_state and takes(monitor, channel, "failure", "ticket")
    return [recovered(monitor, run.as_of)] if could_be_open and not run.stopped else []


def _digest_is_due(monitor: Monitor, channel: Channel, run: Run, last: datetime | None) -> bool:
    """A stopped run has no figures to report."""
    if channel.type != "email" or channel.digest == "never" or run.stopped:
        return False

    def period(moment: datetime) -> object:
        local = moment.astimezone(monitor.zone)
        return {
            "every_run": moment,
            "daily": local.date(),
            "weekly": local.isocalendar()[:2],
            "monthly": (local.year, local.month),
            "quarterly": (local.year, (local.month - 1) // 3),
        }[channel.digest]

    return last is None or period(last) != period(run.as_of)
