"""A message in plain words, which each channel then lays out."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from calfair.config import Monitor
from calfair.notify.message import Change, Message, Notice
from calfair.report.incidents import (
    advice,
    certainty,
    fixed_by,
    incident_title,
    plain_summary,
    reasons,
    spelled_out,
)
from calfair.results.incidents import Alert, Kind
from calfair.words import day, plural, printable, upper_first

_CHANGES: dict[Change, str] = {
    "opened": "New",
    "escalated": "Worse",
    "reminder": "Still open",
    "ongoing": "Open",
    "held": "On hold",
    "resolved": "Resolved",
}
_KINDS = {
    "model": "model influence",
    "performance": "fall in PPV for everyone",
    "data": "data problem",
    "failure": "failed run",
}
_IN_SUBJECT = 3
_MOST_IN_FULL = 6
"""With more notices, those that a digest leaves out are told briefly, and fully in the report."""
_NEED_A_SHELL = ("data", "approval", "failure", "test")
"""Whoever hears of one of these has to act on it, so every reader gets its command."""


def line(text: str, limit: int = 600) -> str:
    """One line of at most `limit` bytes, without control characters."""
    flat = printable(text).encode()
    return flat.decode() if len(flat) <= limit else flat[: limit - 3].decode(errors="ignore") + "…"


def is_web(location: str | None) -> bool:
    return (location or "").startswith(("https://", "http://"))


@dataclass(frozen=True)
class Entry:
    """One notice, in words."""

    notice: Notice
    title: str
    facts: list[str]
    command: str | None
    runbook: str | None
    """An address, or None if there is no report and no runbook of the team's own."""

    @property
    def lines(self) -> list[str]:
        steps = {"Next": self.command, "Runbook": self.command and self.runbook}
        return [*self.facts, *(f"{name}: {step}" for name, step in steps.items() if step)]


@dataclass(frozen=True)
class MessageContext:
    monitor: Monitor
    message: Message
    link: str | None = None
    """Where the front end that is delivering shows reports."""
    beside: str = ""
    """Text that goes out with this, and need not be repeated."""
    on_call: bool = True
    """Whether the reader runs the monitor, and so has a use for commands and paths."""
    attached: bool = False
    """Whether the report goes with this."""

    @property
    def report(self) -> str | None:
        """A URL if the report is served anywhere, else its place in the store."""
        stored, base = self.message.report, self.monitor.report.base_url
        if stored and base:
            return f"{base.rstrip('/')}/{stored.rpartition('/')[2]}"
        return stored and (self.link or stored)

    @property
    def where_to_look(self) -> str | None:
        """A line that leads this reader to the report."""
        if is_web(self.report) or (self.report and self.on_call and not self.attached):
            return f"Report: {self.report}"
        return "The full report is attached." if self.attached else None

    @property
    def untold(self) -> list[Entry]:
        """The entries that add something to `beside`."""
        return [entry for entry in self.entries if entry.lines]

    @property
    def entries(self) -> list[Entry]:
        """The notices in words, the most urgent first."""
        order = list(_CHANGES)
        notices = sorted(
            self.message.notices,
            key=lambda each: (each.closes, each.alert.severity, order.index(each.change)),
        )
        return [self._entry(notice) for notice in notices]

    @property
    def subject(self) -> str:
        titles = list(dict.fromkeys(entry.title for entry in self.entries))
        more = f"; and {len(titles) - _IN_SUBJECT} more" if len(titles) > _IN_SUBJECT else ""
        return line(f"[{self.message.monitor}] {'; '.join(titles[:_IN_SUBJECT])}{more}", 250)

    def footer(self, left_out: int = 0) -> list[str]:
        lines = [
            f"And {left_out} more, in the report." if left_out else None,
            self.message.note,
            None if self.beside else self.where_to_look,
        ]
        return [line(text) for text in lines if text and text not in self.beside]

    def text(self, limit: int | None = None) -> str:
        entries = self.untold
        paragraphs = [[entry.title, *entry.lines] for entry in entries[:limit]]
        paragraphs.append(self.footer(len(entries) - len(paragraphs)))
        return "\n\n".join("\n".join(lines) for lines in paragraphs).strip()

    def _entry(self, notice: Notice) -> Entry:
        alert = notice.alert
        where = f" in {alert.group}" if alert.group else ""
        where += f" and {plural(len(alert.joined), 'other group')}" * bool(alert.joined)
        what = f"{_KINDS.get(alert.kind, alert.kind)}{where}"
        is_from_a_replay = notice.change == "opened" and alert.opened_at < self.message.as_of
        change = _CHANGES["ongoing" if is_from_a_replay else notice.change]
        was = notice.previous
        if notice.change == "escalated" and was and was.escalations == alert.escalations:
            change = "Now a page"  # It may only have lasted.
        acts = not notice.closes and (self.on_call or alert.kind in _NEED_A_SHELL)
        runbook = self._runbook(alert)
        return Entry(
            notice,
            title=line(f"{change}: {what}", 140),
            facts=[line(fact, 2000) for fact in self._facts(notice)],
            command=line(alert.next_step, 2000) if acts else None,
            runbook=runbook and line(runbook, 2000),
        )

    def _facts(self, notice: Notice) -> list[str]:
        alert = notice.alert
        if notice.closes:
            unchanged = notice.previous and notice.previous.summary == alert.summary
            is_past = unchanged or alert.kind == "data"
            return [f"It was: {alert.summary}" if is_past else alert.summary, *fixed_by(alert)]
        if self.beside and _bare(self._summary(alert)) in _bare(self.beside):
            return []
        return list(filter(None, self._for_on_call(alert) if self.on_call else self._plain(alert)))

    def _summary(self, alert: Alert) -> str:
        if self.on_call:
            return alert.summary
        dated = alert.model_copy(
            update={"since": alert.since and alert.since.astimezone(self.monitor.zone)}
        )
        return plain_summary(dated, self.monitor.outcomes.favourable)

    def _for_on_call(self, alert: Alert) -> list[str | None]:
        opened = alert.opened_at.astimezone(self.monitor.zone)
        since = f", open since {day(opened)}" * (alert.opened_at < self.message.as_of)
        return [
            alert.summary,
            *_explanation(alert),
            advice(alert) and f"What to do: {advice(alert)}",
            f"{upper_first(alert.severity)} {alert.key}{since}" if alert.kind != "test" else None,
        ]

    def _plain(self, alert: Alert) -> list[str | None]:
        """The facts for a reader who does not know the field's terms, with one date."""
        if alert.kind not in get_args(Kind):
            return [alert.summary]
        has_report = self.attached or is_web(self.report)
        if self.beside and has_report and len(self.message.notices) > _MOST_IN_FULL:
            return [self._summary(alert)]
        explanation = [*filter(None, _explanation(alert))]
        return [
            f"{incident_title(alert, self.monitor.outcomes.favourable)}.",
            self._summary(alert),
            certainty(alert) and f"How sure: {certainty(alert)}.",
            *(spelled_out(alert, text) for text in explanation[:1]),
            *explanation[1:],
            f"What to do: {advice(alert)}",
        ]

    def _runbook(self, alert: Alert) -> str | None:
        if self.monitor.alerts.runbook:
            return self.monitor.alerts.runbook
        if not self.report or alert.kind not in get_args(Kind):
            return None
        report = self.report if "://" in self.report else Path(self.report).absolute().as_uri()
        return f"{report}#runbook-{alert.kind}"


def _explanation(alert: Alert) -> list[str | None]:
    why = " ".join(reasons(alert))
    return [why and f"Why: {why}", alert.verification.summary if alert.verification else None]


def _bare(text: str) -> str:
    """The text without spacing and backticks, in which its renderings differ."""
    return "".join(text.replace("`", "").split())
