"""Render a stored run's report, and keep it in the store."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError
from calfair.monitor.current import current_run
from calfair.monitor.overdue import overdue
from calfair.report.page import run_context
from calfair.report.reading import validated_by
from calfair.report.rendering import render
from calfair.report.verdict import superseded
from calfair.results.run import Run
from calfair.store.files import Files
from calfair.store.ledger import Ledger
from calfair.store.published import thin_reports


def report_name(as_of: datetime, status: str | None = None) -> str:
    """A run that can be retried has its status in the name, and so keeps its own report."""
    return f"reports/{_stamp(as_of)}{f'-{status}' if status else ''}.html"


def _stamp(as_of: datetime) -> str:
    return f"{as_of:%Y-%m-%dT%H%M%S}".removesuffix("00")


def report_context(
    monitor: Monitor,
    as_of: datetime | None = None,
    connect: Connect = from_environment,
    status: str | None = None,
) -> dict[str, Any]:
    """The variables of the report in force at `as_of`, or else of the latest as it stands now.

    `status` picks among the runs of exactly that time: one may have failed before another passed.
    """
    with Ledger.open(monitor, connect) as ledger:
        run = _run_at(monitor, ledger, as_of, status) if as_of else current_run(ledger)
        context = _context(monitor, ledger, partial(Files.open, monitor, connect), run)
    if not as_of and (late := overdue(monitor, run)):
        context["verdict"] = superseded(context["verdict"], "warn", "Overdue", late)
    return context


def render_report(monitor: Monitor, context: dict[str, Any]) -> str:
    return render("run.html", templates=monitor.report.templates, **context)


def write_report(monitor: Monitor, ledger: Ledger, files: Files, run: Run) -> None:
    """Write a finished run's report once. The latest is also kept under a fixed name."""
    if not run.report:
        return
    name = f"reports/{run.report.rpartition('/')[2]}"
    if name == report_name(run.as_of) and files.exists(name):
        return
    page = render_report(monitor, _context(monitor, ledger, lambda: files, run)).encode()
    if run.as_of >= (ledger.state().head or run.as_of):
        files.write("reports/latest.html", page)
    files.write(name, page)
    linked = [run.as_of, *(each.opened_at for each in ledger.open_incidents())]
    thin_reports(files, linked=map(_stamp, linked))


def _run_at(monitor: Monitor, ledger: Ledger, as_of: datetime, status: str | None) -> Run:
    for attempt in ledger.attempts(as_of) if status else ():
        if attempt.status == status:
            return attempt
    run = ledger.stored_run(as_of)
    if run.as_of > as_of:
        asked, first = (f"{each.astimezone(monitor.zone):%Y-%m-%d}" for each in (as_of, run.as_of))
        raise ConfigError(f"{monitor.name} has no run up to {asked}. Its first is of {first}.")
    return run


def _context(
    monitor: Monitor, ledger: Ledger, open_files: Callable[[], Files], run: Run
) -> dict[str, Any]:
    from calfair.report.series import incident_series
    from calfair.store.readable_counts import counts_if_readable

    series = incident_series(monitor, run, partial(counts_if_readable, ledger, open_files))
    history = ledger.history(run.as_of)
    validated = validated_by(run, history, ledger.run_at)
    return run_context(run, history, series=series, validated=validated)
