"""A person decides, in Airflow, whether a new calibrator or its selection goes live."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import Context, XComArg

from calfair.airflow.connections import from_airflow
from calfair.airflow.links import page_url
from calfair.airflow.tasks import MonitorTask
from calfair.config import Monitor, load_monitor
from calfair.errors import ConfigError

if TYPE_CHECKING:
    from calfair.results.calibration import Refit

RECHECK_EVERY = timedelta(minutes=15)
"""How soon a request is withdrawn once it was decided elsewhere. Each look starts a task."""


def add_tasks(monitor: Monitor) -> None:
    waiting = FindWaiting(task_id="find_waiting_calibrator", monitor=monitor.file)
    Decide(
        task_id="approve_or_reject",
        monitor=str(monitor.file),
        version=XComArg(waiting, "version"),
        subject=XComArg(waiting, "subject"),
        body=XComArg(waiting, "body"),
        execution_timeout=None,  # Airflow would take it for the time a person has to answer
        response_timeout=RECHECK_EVERY,
    )


class FindWaiting(MonitorTask):
    custom_operator_name = "Find the waiting calibrator"

    def work(self, monitor: Monitor, context: Context) -> None:
        from calfair.monitor.operations.deploy import waiting

        found = waiting(monitor, from_airflow)
        if not found:
            raise AirflowSkipException("No calibrator is waiting.")
        version, refit = found[-1]
        context["ti"].xcom_push("version", version)
        what = f"calibrator {version} of {monitor.name}"
        subject = f"Let {what} change who is selected?" if refit.held else f"Put {what} live?"
        context["ti"].xcom_push("subject", subject)
        context["ti"].xcom_push("body", evidence(monitor, refit))


class Decide(ApprovalOperator):
    """Ask until someone answers, and record the answer, since a rejection skips later tasks.

    Airflow cannot be told of `calfair approve`, so the request times out to look for itself.
    """

    custom_operator_name = "Approve or reject"
    template_fields: Sequence[str] = (*ApprovalOperator.template_fields, "version")

    def __init__(self, *, monitor: str, version: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.monitor, self.version = monitor, version

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        from calfair.monitor.operations.deploy import approve, waiting

        if event.get("error_type") == "timeout":
            if self.version not in dict(waiting(load_monitor(self.monitor), from_airflow)):
                raise AirflowSkipException(f"Calibrator {self.version} no longer waits.")
            return self.execute(context)
        answer = super().execute_complete(context, event)
        try:
            approve(
                load_monitor(self.monitor),
                self.version,
                by=answer["responded_by_user"]["name"],
                approved=answer["chosen_options"] == [self.APPROVE],
                connect=from_airflow,
            )
        except ConfigError as error:  # It no longer waits, and a retry would only ask again.
            raise AirflowFailException(str(error)) from None
        return answer


def evidence(monitor: Monitor, refit: "Refit") -> str:
    """The case for the calibrator in Markdown, which Airflow shows above the two buttons."""
    from calfair.report.serving import share_line
    from calfair.words import count, decimal, win

    effect = (
        "Its probabilities are live already. If you approve, the cut applies to them."
        if refit.held
        else "If you approve, it goes live and is published for scoring services."
    )
    wins = f"{win(monitor.outcomes.favourable).capitalize()}s"
    rival = "as served" if refit.live is None else f"of calibrator {refit.live}, live at the refit"
    return "\n".join(
        [
            re.sub(r"([\\`*_\[\]<>|!#~&])", r"\\\1", refit.reason),
            "",
            "| Evidence | |",
            "|---|--:|",
            f"| Mature leads in the hold-out | {count(refit.leads)} |",
            f"| {wins} among them | {count(refit.wins)} |",
            f"| Log loss {rival} | {decimal(refit.log_loss_live, 5)} |",
            f"| Log loss of the new one | {decimal(refit.log_loss_candidate, 5)} |",
            "",
            "Lower is better. Both are measured on leads that the new one was not fitted on.",
            "",
            f"{effect} {share_line(refit)}".strip(),
            "",
            f"[The latest report]({page_url(f'/monitors/{monitor.name}/report#calibration')})",
        ]
    )
