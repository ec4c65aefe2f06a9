"""The steps of a run as Airflow tasks. Each passes on ids only, and imports its step as it runs."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.sdk import AirflowFailException
from airflow.sdk import BaseOperator, Context

from calfair.airflow import names
from calfair.airflow.bundles import refuse_store_in_bundle
from calfair.airflow.connections import from_airflow
from calfair.airflow.links import ReportLink, report_url
from calfair.config import Monitor, load_monitor
from calfair.errors import (
    CalfairError,
    ConfigError,
    DamagedStoreError,
    DataError,
    ModelError,
    UnreachableSourceError,
)

if TYPE_CHECKING:
    from calfair.results.run import Run

LASTING = (ConfigError, DamagedStoreError, DataError, ModelError)
"""Errors that another try cannot mend."""
MAX_SCORE_TASKS = 64
"""Parts beyond this many share tasks, since Airflow fails a run that maps over more than 1,024."""


def as_of(context: Context) -> datetime:
    """The tick of the clock, else the logical date a person chose, else when it was triggered."""
    run = context["dag_run"]
    on_the_clock = run.run_type in ("scheduled", "backfill")
    moment = run.run_after if on_the_clock else run.logical_date or run.run_after
    return datetime.fromtimestamp(int(moment.timestamp()), UTC)


def sends(context: Context) -> bool:
    return context["dag_run"].run_type != "backfill"


def asked_by(context: Context, parameter: str) -> str | None:
    """Who triggered this manual run with that parameter set. A default value asks nothing."""
    run = context["dag_run"]
    if run.run_type != "manual" or (run.conf or {}).get(parameter) is not True:
        return None
    return run.triggering_user_name or f"the DAG run {run.run_id}"


def accepted_by(context: Context) -> str | None:
    return asked_by(context, names.ACCEPT_CHANGES)


def rebuild_if_asked(monitor: Monitor, context: Context) -> None:
    if by := asked_by(context, names.REBUILD):
        from calfair.monitor.operations.rebuild import rebuild

        for note in rebuild(monitor, by=by, connect=from_airflow).notes:
            logging.getLogger(__name__).warning("%s", note)


def is_last_try(context: Context) -> bool:
    return context["ti"].try_number > context["ti"].max_tries


def update_asset(context: Context, run: "Run") -> dict[str, Any]:
    """Describe the run on the monitor's Asset, for the DAGs that follow it."""
    summary: dict[str, Any] = {
        "as_of": run.as_of.isoformat(),
        "status": run.status,
        "incidents": [incident.key for incident in run.incidents if incident.state == "open"],
        "calibrator": run.serving.calibrator,
        "backfill": not sends(context),
    }
    for outlet in context["outlets"]:
        if getattr(outlet, "name", None) == names.asset_name(run.monitor):
            context["outlet_events"][outlet].extra = summary
    return summary


class MonitorTask(BaseOperator):
    """Loads the monitor file, and leaves the cause of a failure for `AlertOnFailure`."""

    # Airflow keeps template fields in its database, where the Fairness page looks for the file.
    template_fields: Sequence[str] = ("monitor",)
    needs_lasting_store = True

    def __init__(self, *, monitor: str | Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.monitor = str(monitor)

    def work(self, monitor: Monitor, context: Context) -> Any:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        try:
            monitor = load_monitor(self.monitor)
            if self.needs_lasting_store:
                refuse_store_in_bundle(monitor, context)
            return self.work(monitor, context)
        except UnreachableSourceError as error:  # Unlike other data errors, it is retried.
            self.failed(error, context)
            raise
        except LASTING as error:
            self.failed(error, context)
            raise AirflowFailException(str(error)) from None
        except Exception as error:
            self.failed(error, context)
            raise

    def failed(self, error: Exception, context: Context) -> None:
        """Only calfair's own messages are known to hold no secret and no lead."""
        from calfair.notify.channels.transport import PartlySentError

        text = str(error) if isinstance(error, CalfairError) else type(error).__name__
        announced = isinstance(self, Deliver) and isinstance(error, DataError)  # as an incident
        partly_sent = isinstance(error, PartlySentError)
        failure = {"text": text, "announced": announced, "partly_sent": partly_sent}
        context["ti"].xcom_push("failure", failure)


class PullTask(MonitorTask):
    custom_operator_name = "Read and validate"

    def work(self, monitor: Monitor, context: Context) -> list[list[int]]:
        from calfair.monitor import steps

        # Importing it logs 200 lines about its own docstrings.
        logging.getLogger("great_expectations").setLevel(logging.WARNING)
        rebuild_if_asked(monitor, context)
        pulled = steps.pull(
            monitor,
            as_of(context),
            from_airflow,
            accepted_by=accepted_by(context),
            last_try=is_last_try(context),
        )
        context["ti"].xcom_push("batch", pulled.batch)
        tasks = min(pulled.parts, MAX_SCORE_TASKS) if monitor.model else 0
        return [list(range(first, pulled.parts, tasks)) for first in range(tasks)]


class ScoreTask(MonitorTask):
    custom_operator_name = "Score"
    template_fields: Sequence[str] = ("monitor", "batch")

    def __init__(self, *, batch: Any, parts: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.batch, self.parts = batch, parts

    def work(self, monitor: Monitor, context: Context) -> None:
        from calfair.monitor import steps

        for part in self.parts:
            steps.score(monitor, self.batch, part, from_airflow)


class AdvanceTask(MonitorTask):
    custom_operator_name = "Recalibrate, measure, judge"
    template_fields: Sequence[str] = ("monitor", "batch")

    def __init__(self, *, batch: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.batch = batch

    def work(self, monitor: Monitor, context: Context) -> str:
        from calfair.monitor import steps
        from calfair.report.verdict import headline

        run = steps.advance(
            monitor, self.batch, from_airflow, send=sends(context), accepted_by=accepted_by(context)
        )
        self.log.info("%s", headline(run))
        return run.as_of.isoformat()


class _AfterCommit(MonitorTask):
    template_fields: Sequence[str] = ("monitor", "run_as_of")

    def __init__(self, *, run_as_of: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.run_as_of = run_as_of


class Publish(_AfterCommit):
    custom_operator_name = "Report"
    operator_extra_links = (ReportLink(),)

    def work(self, monitor: Monitor, context: Context) -> dict[str, Any]:
        from calfair.monitor import steps

        run = steps.publish(monitor, datetime.fromisoformat(self.run_as_of), from_airflow)
        return update_asset(context, run)


class Deliver(_AfterCommit):
    custom_operator_name = "Deliver"

    def work(self, monitor: Monitor, context: Context) -> None:
        from calfair.monitor import steps

        moment = datetime.fromisoformat(self.run_as_of)
        url = report_url(monitor.name, moment)
        link = url if "://" in url else None
        steps.finish(monitor, moment, from_airflow, send=sends(context), link=link)


class AlertOnFailure(MonitorTask):
    """A task and not a callback, so it is retried, and runs even if a worker died without a word.

    It always fails: as the DAG's only leaf, its success would turn a failed run green.
    """

    custom_operator_name = "Alert on failure"
    needs_lasting_store = False

    def work(self, monitor: Monitor, context: Context) -> None:
        from calfair.notify.deliver import announce_failure

        task_id, failure = self._first_failure(context)
        message = f"{task_id} failed: {failure['text']}" if failure else _DIED
        if sends(context) and not (failure and failure["announced"]):
            partly_sent = bool(failure and failure.get("partly_sent"))
            announce_failure(monitor, message, connect=from_airflow, partly_sent=partly_sent)
        raise AirflowFailException(message)

    def _first_failure(self, context: Context) -> tuple[str, dict[str, Any] | None]:
        for task_id in sorted(self.upstream_task_ids):
            found = context["ti"].xcom_pull(task_ids=task_id, key="failure")
            for failure in [found] if isinstance(found, dict) else found or []:
                if failure:
                    return task_id, failure
        return "", None


_DIED = "A task was stopped or lost its worker. Its log in Airflow says more."


class BrokenFile(BaseOperator):
    custom_operator_name = "Broken monitor file"

    def __init__(self, *, problem: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = problem

    def execute(self, context: Context) -> None:
        raise AirflowFailException(self.problem)
