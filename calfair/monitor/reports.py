"""Rendering a stored run's report, and keeping it in the store."""

from datetime import datetime

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.monitor.overdue import overdue
from calfair.report.page import render_run, run_context
from calfair.report.rendering import render
from calfair.report.verdict import Summary
from calfair.results.run import Run
from calfair.store.files import Files
from calfair.store.ledger import Ledger


def report_name(as_of: datetime, status: str | None = None) -> str:
    """A run that can be retried has its status in the name, and so keeps its own report."""
    stamp = f"{as_of:%Y-%m-%dT%H%M%S}".removesuffix("00")
    return f"reports/{stamp}{f'-{status}' if status else ''}.html"


def report_html(
    monitor: Monitor, as_of: datetime | None = None, connect: Connect = from_environment
) -> str:
    """The report in force at `as_of`, or else the latest, which says so if a run is overdue."""
    with Ledger.open(monitor, connect) as ledger:
        run = ledger.stored_run(as_of)
        if as_of or not (late := overdue(monitor, run)):
            return _render(monitor, ledger, run)
        context = run_context(run, ledger.history(run.as_of))
    then = context["verdict"]
    detail = f"The last result was: {then.label}. {then.sentence}"
    context["verdict"] = Summary("bad" if then.tone == "bad" else "warn", "Overdue", late, detail)
    return render("run.html", templates=monitor.report.templates, **context)


def write_report(monitor: Monitor, ledger: Ledger, files: Files, run: Run) -> None:
    """A finished run's report is written once. The latest is also kept under a fixed name."""
    if not run.report:
        return
    name = f"reports/{run.report.rpartition('/')[2]}"
    if name == report_name(run.as_of) and files.exists(name):
        return
    page = _render(monitor, ledger, run).encode()
    if run.as_of >= (ledger.state().head or run.as_of):
        files.write("reports/latest.html", page)
    files.write(name, page)


def _render(monitor: Monitor, ledger: Ledger, run: Run) -> str:
    return render_run(run, ledger.history(run.as_of), templates=monitor.report.templates)
