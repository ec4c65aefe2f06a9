"""The alerts that no incident lies behind: a failed run, and a test."""

import shlex
from datetime import datetime

from calfair.config import Monitor
from calfair.connections.network import with_hosts_only
from calfair.notify.message import Notice
from calfair.results.incidents import Alert

_LONGEST = 2000


def failed(monitor: Monitor, error: str, at: datetime) -> Notice:
    """Any library's error may quote a URL, of which only the host is safe to repeat."""
    cause = with_hosts_only(error)[:_LONGEST]
    alert = _alert(monitor, "failure", f"A run of {monitor.name} failed: {cause}", at, "run")
    return Notice(change="opened", alert=alert)


def recovered(monitor: Monitor, at: datetime) -> Notice:
    alert = _alert(monitor, "failure", f"{monitor.name} runs again.", at, "status")
    ended = alert.model_copy(update={"state": "resolved", "resolved_at": at})
    return Notice(change="resolved", alert=ended)


def trial(monitor: Monitor, at: datetime) -> Notice:
    summary = "This is a test from calfair notify-test. Nothing is wrong."
    return Notice(change="opened", alert=_alert(monitor, "test", summary, at, "status"))


def _alert(monitor: Monitor, kind: str, summary: str, at: datetime, command: str) -> Alert:
    return Alert(
        key=f"{monitor.name}/{kind}",
        kind=kind,
        opened_at=at,
        summary=summary,
        next_step=shlex.join(["calfair", command, str(monitor.file)]),
    )
