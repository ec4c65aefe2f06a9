"""Send to PagerDuty and Alertmanager, which hold one alert open for each incident."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import islice
from typing import Any

import httpx

from calfair.config import Monitor
from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.errors import ConfigError
from calfair.notify.channels.endpoints import client_options, endpoint
from calfair.notify.channels.transport import Endpoint
from calfair.notify.message import Notice
from calfair.notify.wording import Entry, MessageContext, is_web, line
from calfair.results.incidents import Alert
from calfair.schedule import runs_after

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_KEY_LENGTH = 32
"""Of a routing key. A REST token has 20 characters."""
_ALERTS_PATH = "/api/v2/alerts"
_PERIODS_AHEAD = 3
_TEST_LASTS = timedelta(minutes=5)
"""Resolved at once, a test would end inside Alertmanager's `group_wait` and tell nobody."""


def pagerduty(context: MessageContext, channel: Channel, connection: Connection) -> None:
    key = routing_key(connection)
    url = channel.url.get_secret_value() if channel.url else _PAGERDUTY
    service = Endpoint(
        url,
        options=client_options(url, connection),
        explain=lambda reply: _pagerduty_reason(reply).replace(key, "***"),
    )
    for entry in context.entries:
        for event in _events(context, entry):
            service.post({"routing_key": key, **event})


def routing_key(connection: Connection) -> str:
    """The Events key. The password of a `pagerduty` connection is a REST token: never send it."""
    if key := connection.filled.get("routing_key"):
        return str(key)
    password = connection.password
    if not password or (connection.conn_type == "pagerduty" and len(password) != _KEY_LENGTH):
        raise ConfigError(
            "its connection needs the routing key: as the password of a `pagerduty_events` "
            "connection, or as the extra `routing_key`"
        )
    return password


def _pagerduty_reason(reply: httpx.Response) -> str:
    try:
        body = reply.json()
        return "; ".join(filter(None, [body.get("message"), *body.get("errors", [])]))
    except (ValueError, AttributeError, TypeError):
        return "Invalid routing key" if "Invalid routing key" in reply.text else ""


def _events(context: MessageContext, entry: Entry) -> Iterator[dict[str, Any]]:
    notice = entry.notice
    if not notice.closes:
        yield _trigger(context, entry)
    ended = notice.alert if notice.alert.kind == "test" else _ended(notice, _dedup_key)
    if ended:
        yield {"event_action": "resolve", "dedup_key": _dedup_key(ended)}


def _trigger(context: MessageContext, entry: Entry) -> dict[str, Any]:
    alert = entry.notice.alert
    links = {"Report": context.report, "Runbook": entry.runbook}
    return {
        "event_action": "trigger",
        "dedup_key": _dedup_key(alert),
        "client": "calfair",
        "links": [{"text": text, "href": url} for text, url in links.items() if is_web(url)],
        "payload": {
            "summary": line(f"[{context.message.monitor}] {alert.summary}", 1024),
            "source": f"calfair/{context.message.monitor}",
            "severity": "critical" if alert.severity == "page" else "warning",
            "class": alert.kind,
            "custom_details": _details(context, entry),
        },
    }


def _dedup_key(alert: Alert) -> str:
    """An acknowledged incident stays silent under its old key, so a worse one gets a new key."""
    key = f"{alert.key}#{alert.escalations}" if alert.escalations else alert.key
    fits = line(key, 255) == key
    return key if fits else f"{line(key, 190)}/{sha256(key.encode()).hexdigest()}"


def alertmanager(context: MessageContext, channel: Channel, connection: Connection) -> None:
    service = endpoint(channel, connection)
    url = httpx.URL(service.url)
    url = url.copy_with(path=url.path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH)
    alerts = [alert for entry in context.entries for alert in _alerts(context, entry)]
    replace(service, url=str(url)).post(alerts)


def _alerts(context: MessageContext, entry: Entry) -> Iterator[dict[str, Any]]:
    notice, now = entry.notice, datetime.now(UTC)
    past = now - timedelta(seconds=1)

    def posted(alert: Alert, ends: datetime) -> dict[str, Any]:
        return {
            "labels": {"monitor": context.message.monitor, **_labels(alert)},
            "annotations": {"summary": line(alert.summary), **_details(context, entry)},
            "startsAt": min(alert.opened_at, past).isoformat(),
            "endsAt": ends.isoformat(),
        } | ({"generatorURL": context.report} if is_web(context.report) else {})

    if not notice.closes:
        is_test = notice.alert.kind == "test"
        yield posted(notice.alert, now + _TEST_LASTS if is_test else _expiry(context.monitor, now))
    if ended := _ended(notice, _labels):
        yield posted(ended, past)


def _labels(alert: Alert) -> dict[str, str]:
    """The labels are an alert's identity, so they hold no figure that changes from run to run."""
    labels = {
        "alertname": f"Calfair{alert.kind.title()}",
        "incident": alert.key,
        "kind": alert.kind,
        "severity": alert.severity,
        "group": alert.group,
        "metric": alert.metric,
        "escalation": alert.escalations,
    }
    return {name: str(value) for name, value in labels.items() if value}


def _expiry(monitor: Monitor, now: datetime) -> datetime:
    """Each run posts an open alert again. This is when it lapses if the runs stop."""
    return max(islice(runs_after(monitor, now), _PERIODS_AHEAD))


def _ended(notice: Notice, identity: Callable[[Alert], object]) -> Alert | None:
    """The alert to close, under the identity that the service knows it by."""
    known = notice.previous or notice.alert
    return known if notice.closes or identity(known) != identity(notice.alert) else None


def _details(context: MessageContext, entry: Entry) -> dict[str, str]:
    details = {
        "description": "\n".join(entry.facts),
        "next_step": entry.command,
        "runbook_url" if is_web(entry.runbook) else "runbook": entry.runbook,
        "report": context.report,
        "note": context.message.note,
    }
    return {name: text for name, text in details.items() if text}
