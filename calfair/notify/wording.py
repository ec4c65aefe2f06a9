"""A message in plain words, which each channel then lays out."""

from dataclasses import dataclass
from typing import get_args

from calfair.config import Monitor
from calfair.notify.message import Change, Message, Notice
from calfair.results.incidents import Alert, Kind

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
    "performance": "decline of the model",
    "data": "data problem",
    "failure": "failed run",
}
_IN_SUBJECT = 3


def line(text: str, limit: int = 600) -> str:
    """One line of at most `limit` bytes, without control characters."""
    flat = "".join(char if char.isprintable() else " " for char in text).encode()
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
    runbook: str

    @property
    def lines(self) -> list[str]:
        steps = [f"Next: {self.command}", f"Runbook: {self.runbook}"] if self.command else []
        return [*self.facts, *steps]


@dataclass(frozen=True)
class MessageContext:
    monitor: Monitor
    message: Message
    link: str | None = None
    """Where the front end that is delivering shows reports."""
    beside: str = ""
    """Text that goes out with this, and need not be repeated."""

    @property
    def report(self) -> str | None:
        """A URL if the report is served anywhere, else its place in the store."""
        stored, base = self.message.report, self.monitor.report.base_url
        if stored and base:
            return f"{base.rstrip('/')}/{stored.rpartition('/')[2]}"
        return stored and (self.link or stored)

    @property
    def entries(self) -> list[Entry]:
        """The most urgent first."""
        order = list(_CHANGES)
        notices = sorted(
            self.message.notices,
            key=lambda each: (each.closes, each.alert.severity, order.index(each.change)),
        )
        return [self._entry(notice) for notice in notices]

    @property
    def subject(self) -> str:
        titles = [entry.title for entry in self.entries]
        more = f"; and {len(titles) - _IN_SUBJECT} more" if len(titles) > _IN_SUBJECT else ""
        return line(f"[{self.message.monitor}] {'; '.join(titles[:_IN_SUBJECT])}{more}", 250)

    def footer(self, left_out: int = 0) -> list[str]:
        lines = [
            f"And {left_out} more, in the report." if left_out else None,
            self.message.note,
            self.report and f"Report: {self.report}",
        ]
        return [line(text) for text in lines if text and text not in self.beside]

    def text(self, limit: int | None = None) -> str:
        entries = self.entries
        paragraphs = [[entry.title, *entry.lines] for entry in entries[:limit]]
        paragraphs.append(self.footer(len(entries) - len(paragraphs)))
        return "\n\n".join("\n".join(lines) for lines in paragraphs).strip()

    def _entry(self, notice: Notice) -> Entry:
        alert = notice.alert
        where = f" in {alert.group}" if alert.group else ""
        what = f"{_KINDS.get(alert.kind, alert.kind)}{where}"
        is_from_a_replay = notice.change == "opened" and alert.opened_at < self.message.as_of
        change = _CHANGES["ongoing" if is_from_a_replay else notice.change]
        return Entry(
            notice,
            title=line(f"{change}: {what}", 140),
            facts=[line(fact, 2000) for fact in self._facts(notice)],
            command=None if notice.closes else line(alert.next_step, 2000),
            runbook=line(self._runbook(alert), 2000),
        )

    def _facts(self, notice: Notice) -> list[str]:
        alert, zone = notice.alert, self.monitor.zone
        if notice.closes:
            unchanged = notice.previous and notice.previous.summary == alert.summary
            return [
                f"It was: {alert.summary}" if unchanged or alert.kind == "data" else alert.summary
            ]
        if alert.summary in self.beside:
            return []
        facts = [alert.summary]
        if alert.moved_with:
            facts.append(f"What moved with it: {' '.join(alert.moved_with)}")
        if alert.opened_at < self.message.as_of:
            facts.append(f"Open since {alert.opened_at.astimezone(zone):%d %b %Y}.")
        if alert.verifiable_from:
            day = alert.verifiable_from.astimezone(zone)
            facts.append(f"The fix can be verified from {day:%d %b %Y}.")
        return facts

    def _runbook(self, alert: Alert) -> str:
        if self.monitor.alerts.runbook:
            return self.monitor.alerts.runbook
        if not self.report or alert.kind not in get_args(Kind):
            return "docs/runbook.md"
        section = f"{self.report}#runbook-{alert.kind}"
        return section if is_web(section) else f"{section}, or docs/runbook.md"
