"""The Fairness page's HTML: every monitor at a glance, and one monitor's history."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from calfair.config import Monitor, load_monitor
from calfair.connections import Connect
from calfair.errors import CalfairError
from calfair.monitor.overdue import overdue
from calfair.report.clock import local
from calfair.report.page import run_context
from calfair.report.rendering import render
from calfair.report.verdict import SIGNS, STATUSES, Summary, run_verdict
from calfair.results.run import Run
from calfair.store.ledger import Ledger

_TONES = ["bad", "warn", "unsure", "good"]
_NEVER_RAN = Summary("unsure", "Not run yet", "This monitor has no result.")


@dataclass(frozen=True)
class Listed:
    """A monitor as Airflow knows it."""

    name: str
    dag_id: str
    file: str
    paused: bool
    failed: bool
    """Whether the DAG's latest finished run did."""


@dataclass(frozen=True)
class Standing:
    listed: Listed
    verdict: Summary
    run: Run | None = None
    warnings: list[str] = field(default_factory=list)
    """Why the verdict may be out of date."""

    @property
    def tone(self) -> str:
        """An old all-clear is not an all-clear."""
        return "warn" if self.warnings and self.verdict.tone != "bad" else self.verdict.tone


def index_html(monitors: Iterable[Listed], broken: list[str], connect: Connect, page: str) -> str:
    standings = [_standing(listed, connect) for listed in monitors]
    standings.sort(key=lambda standing: _TONES.index(standing.tone))
    return render("airflow_index.html", standings=standings, broken=broken, page=page)


def monitor_html(listed: Listed, connect: Connect, page: str) -> str:
    standing = _standing(listed, connect)
    context: dict[str, Any] = {"run": None}
    if standing.run:
        with Ledger.open(load_monitor(listed.file), connect) as ledger:
            context = run_context(standing.run, ledger.history())
    return render(
        "airflow_monitor.html",
        monitor=standing,
        statuses=STATUSES,
        signs=SIGNS,
        **context,
        page=page,
    )


def latest_run(monitor: Monitor, connect: Connect) -> Run | None:
    """With the incidents as they stand now, since someone may have accepted one after the run."""
    with Ledger.open(monitor, connect) as ledger:
        run = ledger.latest()
        return run and run.model_copy(update={"incidents": ledger.open_incidents()})


def _standing(listed: Listed, connect: Connect) -> Standing:
    warnings = ["Its DAG is paused."] * listed.paused + ["Its last DAG run failed."] * listed.failed
    try:
        monitor = load_monitor(listed.file)
        run = latest_run(monitor, connect)
    except CalfairError as error:
        verdict = Summary("bad", "Unreadable", "Its results cannot be read.", str(error))
        return Standing(listed, verdict, None, warnings)
    if run is None:
        return Standing(listed, _NEVER_RAN, None, warnings)
    if late := overdue(monitor, run):
        warnings.append(late)
    run = local(run, run)
    return Standing(listed, run_verdict(run), run, warnings)
