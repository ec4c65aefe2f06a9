"""The Fairness page's HTML: every monitor at a glance, one monitor's history, and its reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from calfair.airflow import names
from calfair.airflow.frame import frame_context
from calfair.config import Monitor, load_monitor
from calfair.config.notify import Channel
from calfair.connections import Connect
from calfair.errors import CalfairError
from calfair.monitor.current import current_run
from calfair.monitor.operations.waive import can_be_accepted
from calfair.monitor.overdue import overdue
from calfair.monitor.reports import report_context
from calfair.notify.sender import connection_of, probe
from calfair.report.clock import local
from calfair.report.page import run_context
from calfair.report.rendering import render
from calfair.report.verdict import SIGNS, STATUSES, Summary, run_verdict, superseded
from calfair.results.run import Run
from calfair.schedule import now
from calfair.store.ledger import Ledger
from calfair.store.outbox import Outbox
from calfair.words import plural, sentence

_TONES = ["bad", "warn", "unsure", "good"]
_NEVER_RAN = Summary("unsure", "Not run yet", "This monitor has no result.")


@dataclass(frozen=True)
class Failure:
    """A failed DAG run that no later one has made up for."""

    run_id: str
    task_id: str | None
    cause: str | None
    """None if the task left none, as when its worker was lost."""


@dataclass(frozen=True)
class Listed:
    """A monitor as Airflow knows it."""

    name: str
    dag_id: str
    file: str
    paused: bool = False
    failure: Failure | None = None

    @property
    def log_path(self) -> str | None:
        """Where Airflow's site shows the failed task's log."""
        if not self.failure:
            return None
        run = f"/dags/{self.dag_id}/runs/{quote(self.failure.run_id, safe='')}"
        return f"{run}/tasks/{self.failure.task_id}" if self.failure.task_id else run


class Concern(NamedTuple):
    """Something besides the last result that needs a person."""

    label: str
    finding: str
    cause: str = ""


@dataclass(frozen=True)
class Standing:
    listed: Listed
    verdict: Summary
    run: Run | None = None
    concerns: list[Concern] = field(default_factory=list)
    """Those that the verdict does not lead with."""
    approval_path: str | None = None
    """Where Airflow's site asks about a calibrator, if one waits."""
    is_readable: bool = True


def index_html(monitors: Iterable[Listed], broken: list[str], connect: Connect, page: str) -> str:
    """`broken` says what is wrong with each file that cannot be loaded, beginning with its path."""
    # Airflow keeps a broken file's old DAG for a while, which would list the file twice.
    standings = [
        standing
        for standing in (_standing(listed, connect) for listed in monitors)
        if standing.is_readable or not any(standing.listed.file in each for each in broken)
    ]
    standings.sort(key=lambda standing: _TONES.index(standing.verdict.tone))
    return render("airflow_index.html", standings=standings, broken=broken, **frame_context(page))


def monitor_html(listed: Listed, connect: Connect, page: str, token: str | None = None) -> str:
    """With a `token` for its forms, the page offers to accept and silence incidents."""
    standing = _standing(listed, connect)
    context: dict[str, Any] = {"run": None}
    if standing.run:
        monitor = load_monitor(listed.file)
        with Ledger.open(monitor, connect) as ledger:
            context = run_context(standing.run, ledger.history())
        context |= {
            "today": now().astimezone(monitor.zone).date(),
            "can_be_accepted": can_be_accepted,
        }
    context |= {"monitor": standing, "statuses": STATUSES, "signs": SIGNS, "token": token}
    return render("airflow_monitor.html", **context, **frame_context(page))


def framed_report(
    monitor: Monitor, as_of: datetime | None, status: str | None, connect: Connect, page: str
) -> str:
    """A report with the way back to the Fairness page, in Airflow's light or dark colours."""
    context = report_context(monitor, as_of, connect, status)
    context |= frame_context(page)
    return render("airflow_report.html", templates=monitor.report.templates, **context)


def latest_run(monitor: Monitor, connect: Connect) -> Run | None:
    with Ledger.open(monitor, connect) as ledger:
        return current_run(ledger) if ledger.latest() else None


def _standing(listed: Listed, connect: Connect) -> Standing:
    """An all-clear never leads while anything casts doubt on it."""
    try:
        monitor = load_monitor(listed.file)
        run, waits = latest_run(monitor, connect), _waiting_calibrators(monitor, connect)
        concerns = [*_about_runs(listed, monitor, run), *_about_channels(monitor, connect), *waits]
    except CalfairError as error:
        verdict = Summary("bad", "Unreadable", "Its results cannot be read.", str(error))
        return Standing(listed, verdict, is_readable=False)
    run = run and local(run, run)
    verdict = run_verdict(run) if run else _NEVER_RAN
    # A run that fails because of its own finding adds nothing to that finding.
    cause = listed.failure and listed.failure.cause
    is_explained = run and (run.stopped == cause if cause else verdict.tone == "bad")
    if listed.failure and not is_explained:
        verdict = _led_by(concerns.pop(0), verdict, run)._replace(tone="bad")
    elif concerns and verdict.tone in ("good", "unsure"):
        verdict = _led_by(concerns.pop(0), verdict, run)
    asked = f"/dags/{names.approval_dag_id(monitor.name)}/required_actions" if waits else None
    return Standing(listed, verdict, run, concerns, asked)


def _led_by(concern: Concern, verdict: Summary, run: Run | None) -> Summary:
    return superseded(verdict, "warn", *concern) if run else Summary("warn", *concern)


def _about_runs(listed: Listed, monitor: Monitor, run: Run | None) -> Iterator[Concern]:
    if failure := listed.failure:
        is_told = failure.cause is None or (run and run.stopped == failure.cause)
        cause = "" if is_told else sentence(failure.cause or "")
        yield Concern("Failed", "Its last DAG run failed.", cause)
    if listed.paused:
        yield Concern("Paused", "Its DAG is paused.")
    if run and (late := overdue(monitor, run)):
        yield Concern("Overdue", late)


def _about_channels(monitor: Monitor, connect: Connect) -> Iterator[Concern]:
    """A channel is used only when there is news, so a fault could otherwise wait for an alert."""
    with Ledger.open(monitor, connect) as ledger:
        outbox = Outbox(ledger.engine, monitor.name)
        pending = {channel.id: outbox.pending(channel.id) for channel in monitor.notify}
    for channel in monitor.notify:
        errors = [row.error for row in pending[channel.id] if row.error]
        if fault := _connection_fault(channel, connect) or next(iter(errors), None):
            unsent = plural(len(pending[channel.id]), "unsent message")
            waits = f" It holds {unsent}." if errors else ""
            finding = f"Alerts cannot reach the channel {channel.label}."
            yield Concern("Not delivering", finding, sentence(fault) + waits)


def _connection_fault(channel: Channel, connect: Connect) -> str | None:
    try:
        if channel.type == "email":  # Its probe would call the mail server on every view.
            connection_of(channel, connect)
        else:
            probe(channel, connect)
    except CalfairError as error:
        return str(error)
    return None


def _waiting_calibrators(monitor: Monitor, connect: Connect) -> list[Concern]:
    if not monitor.calibration.approval:
        return []
    from calfair.monitor.operations.deploy import waiting

    return [
        Concern("Needs approval", f"Calibrator {version} waits for approval.")
        for version, _ in waiting(monitor, connect)[-1:]
    ]
