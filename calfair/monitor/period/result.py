"""Put a period's findings together as the `Run` that is stored and reported."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from importlib.metadata import distributions

import pandas as pd

from calfair.memory.drift import DriftMemory
from calfair.metrics.notes import beside_incidents
from calfair.monitor import settings
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.period.measure import Measurement
from calfair.monitor.reports import report_name
from calfair.results.assessment import Assessment
from calfair.results.calibration import Refit
from calfair.results.incidents import Incident, Sensitivity
from calfair.results.run import Intake, Rows, Run, Status, WinsByAge
from calfair.results.serving import Serving
from calfair.scoring.scorer import Remarks, as_notes
from calfair.store.store import Store

_NOT_THERE = ("missing", "unreachable")
_PACKAGES = ("calfair", "great-expectations", "numpy", "pandas", "shap", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Conclusion:
    status: Status
    incidents: list[Incident]
    memory: DriftMemory
    refit: Refit | None = None
    sensitivity: list[Sensitivity] = field(default_factory=list)
    wins_by_age: list[WinsByAge] = field(default_factory=list)


@dataclass(frozen=True)
class Account:
    """What one period says of the rows that were read."""

    intake: Intake
    notes: list[str]
    is_last: bool


@dataclass(frozen=True)
class ReadSoFar:
    """What a batch's earlier periods took in."""

    rows: int = 0
    remarks: Remarks = field(default_factory=Remarks)

    def of_period(
        self, batch: Batch, arrived: pd.DataFrame, remarks: Remarks, as_of: datetime
    ) -> Account:
        """Account for a period's own rows or, in the last one, for the whole read."""
        updated = int(arrived["known"].sum()) if len(arrived) else 0
        taken = {"used": len(arrived) - updated, "updated": updated}
        if as_of < batch.as_of:
            return Account(Intake(rows=Rows(read=len(arrived), **taken)), as_notes(remarks), False)
        known = batch.intake.rows.already_known + self.rows
        rows = batch.intake.rows.model_copy(update=taken | {"already_known": known})
        intake = batch.intake.model_copy(update={"rows": rows, "caught_up": self.rows})
        return Account(intake, [*as_notes(self.remarks + remarks), *batch.notes], True)


def run_of(
    store: Store,
    measured: Measurement,
    tables: list[Assessment],
    concluded: Conclusion,
    account: Account,
    serving: Serving,
    *,
    repeatable: bool,
) -> Run:
    table, *breakdowns = (
        beside_incidents(each, concluded.incidents, each.attribute if number else None)
        for number, each in enumerate(tables)
    )
    as_of = measured.span.end
    report = report_name(as_of, concluded.status if repeatable else None)
    return Run(
        **dict(table.model_copy(update={"notes": [*table.notes, *account.notes]})),
        **dict(account.intake),
        monitor=store.monitor.name,
        as_of=as_of,
        status=concluded.status,
        span=measured.span,
        lags=measured.lags,
        serving=serving,
        refit=concluded.refit,
        breakdowns=breakdowns,
        incidents=concluded.incidents,
        sensitivity=concluded.sensitivity,
        wins_by_age=concluded.wins_by_age,
        settings=settings.describe(store.monitor),
        packages=_package_versions(),
        report=store.files.url(report) if account.is_last else None,
    )


def stopped_run(store: Store, batch: Batch, incidents: list[Incident]) -> Run:
    monitor = store.monitor
    status: Status = "no_data" if batch.cause in _NOT_THERE else "invalid_data"
    return Run(
        **dict(batch.intake),
        monitor=monitor.name,
        as_of=batch.as_of,
        attribute=monitor.columns.group,
        band=monitor.fairness.band,
        favourable=monitor.outcomes.favourable,
        status=status,
        stopped=batch.stopped,
        serving=store.timeline.serving(monitor, store.timeline.live("model").model),
        incidents=incidents,
        settings=settings.describe(monitor),
        packages=_package_versions(),
        report=store.files.url(report_name(batch.as_of, status)),
    )


@cache
def _package_versions() -> dict[str, str]:
    return {
        package.name: package.version for name in _PACKAGES for package in distributions(name=name)
    }
