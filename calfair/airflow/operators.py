"""Operators for your own DAGs."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, get_args

from airflow.providers.common.compat.sdk import AirflowFailException
from airflow.sdk import BaseOperator, Context

from calfair.airflow import tasks
from calfair.airflow.connections import from_airflow
from calfair.airflow.links import ReportLink
from calfair.config import Monitor
from calfair.connections import options_for
from calfair.errors import ConfigError
from calfair.results.audit import AuditGate
from calfair.results.comparison import ComparisonGate

if TYPE_CHECKING:
    from calfair.auditing.audit import NotebookAudit
    from calfair.store.files import Files


class RunMonitorOperator(tasks.MonitorTask):
    """A whole run of a monitor in one task, as of the DAG run. It returns the run in brief.

    With `outlets=[monitor_asset(monitor)]` the monitor is listed on the Fairness page. A manual
    DAG run with `{"accept_changes": true}` takes the export as the truth.

    :param monitor: the monitor file (templated)
    :param fail_on_alert: also fail when an incident is open, after it was delivered
    """

    operator_extra_links = (ReportLink(),)

    def __init__(self, *, monitor: str | Path, fail_on_alert: bool = False, **kwargs: Any) -> None:
        super().__init__(monitor=monitor, **kwargs)
        self.fail_on_alert = fail_on_alert

    def work(self, monitor: Monitor, context: Context) -> dict[str, Any]:
        from calfair.monitor.run import run
        from calfair.report.verdict import headline

        tasks.rebuild_if_asked(monitor, context)
        accepted_by = tasks.accepted_by(context)
        result = run(
            monitor,
            as_of=tasks.as_of(context),
            connect=from_airflow,
            send=tasks.sends(context),
            accept_changes=accepted_by is not None,
            by=accepted_by,
            last_try=tasks.is_last_try(context),
        )
        if result.stopped or (self.fail_on_alert and result.status == "alert"):
            raise AirflowFailException(result.stopped or headline(result))
        return tasks.update_asset(context, result)


class AuditGateOperator(BaseOperator):
    """Audits a table of scores or decisions, and fails, without a retry, on a finding.

    :param table: the path or URL of the data file (templated)
    :param options: the keyword arguments of `calfair.audit`, such as `group` (templated)
    :param fail_on: `breach`, `outside` or `inconclusive`. No data and invalid data always fail.
    :param report: the path or URL to write the audit's page to, pass or fail (templated)
    :param storage_conn_id: the connection for whichever of `table` and `report` is a URL
    """

    template_fields: Sequence[str] = ("table", "options", "report")

    def __init__(
        self,
        *,
        table: str | Path,
        options: Mapping[str, Any],
        fail_on: AuditGate = "breach",
        report: str | Path | None = None,
        storage_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _check_gate(fail_on, get_args(AuditGate))
        self.table = str(table)
        self.options = options
        self.fail_on = fail_on
        self.report = report and str(report)  # Airflow 3.1 would read a Path as a template
        self.storage_conn_id = storage_conn_id

    def execute(self, context: Context) -> dict[str, Any]:
        from calfair.report.verdict import audit_verdict
        from calfair.sources.parsing.blocks import NoColumnError

        try:
            result = self._audit()
        except NoColumnError as error:
            raise AirflowFailException(error.brief) from None
        except tasks.LASTING as error:
            raise AirflowFailException(str(error)) from None
        if self.report:
            _write_page(self.report, result.html(), self.storage_conn_id)
        verdict = audit_verdict(result)
        finding = f"{verdict.label}. {verdict.sentence}"
        if result.fails(self.fail_on):
            raise AirflowFailException(f"The audit stops this release. {finding}")
        return {"status": result.status, "finding": finding}

    def _audit(self) -> "NotebookAudit":
        from calfair.auditing.audit import audit

        if "://" not in self.table:
            return audit(self.table, **self.options)
        folder, name = _locate(self.table, self.storage_conn_id)
        with TemporaryDirectory() as scratch:
            copy = Path(scratch, name)
            copy.write_bytes(folder.read(name))
            return audit(copy, **self.options)


class CompareGateOperator(tasks.MonitorTask):
    """Tries a candidate model on a monitor's leads, and fails, without a retry, on a finding.

    :param monitor: the monitor file (templated)
    :param model: the candidate's folder or file (templated)
    :param fail_on: one or more of `worse`, `incident` and `breach`, as in `calfair compare`
    :param trained_through: the day of its last training lead, if it does not say (templated)
    :param report: the path or URL to write the comparison's page to, pass or fail (templated)
    :param storage_conn_id: the connection for `report`, if that is a URL
    """

    template_fields: Sequence[str] = ("monitor", "model", "trained_through", "report")

    def __init__(
        self,
        *,
        monitor: str | Path,
        model: str | Path,
        fail_on: ComparisonGate | Sequence[ComparisonGate] = "worse",
        trained_through: str | None = None,
        report: str | Path | None = None,
        storage_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(monitor=monitor, **kwargs)
        self.fail_on = [fail_on] if isinstance(fail_on, str) else list(fail_on)
        for gate in self.fail_on:
            _check_gate(gate, get_args(ComparisonGate))
        self.model = str(model)
        self.trained_through = trained_through
        self.report = report and str(report)
        self.storage_conn_id = storage_conn_id

    def work(self, monitor: Monitor, context: Context) -> dict[str, Any]:
        from calfair.monitor.operations.compare import compare
        from calfair.report.compare import render_comparison, verdict

        through = self.trained_through
        result = compare(monitor, self.model, trained_through=through, connect=from_airflow)
        if self.report:
            _write_page(self.report, render_comparison(result), self.storage_conn_id)
        summary = verdict(result)
        finding = f"{summary.label}. {summary.sentence} {summary.detail}"
        if result.fails(self.fail_on):
            raise AirflowFailException(f"The comparison stops this release. {finding}")
        return {"model": result.candidate.model, "cut": result.cut, "finding": finding}


def _check_gate(gate: str, known: Sequence[str]) -> None:
    if gate not in known:
        raise ConfigError(f"`fail_on` is {gate!r}, not one of {', '.join(known)}.")


def _write_page(location: str | Path, page: str, storage_conn_id: str | None) -> None:
    folder, name = _locate(location, storage_conn_id)
    folder.write(name, page.encode())


def _locate(location: str | Path, storage_conn_id: str | None) -> tuple["Files", str]:
    from calfair.store.files import Files

    folder, name = posixpath.split(location)
    conn_id = storage_conn_id if "://" in folder else None
    return Files(folder or ".", options_for(folder, conn_id, from_airflow)), name
