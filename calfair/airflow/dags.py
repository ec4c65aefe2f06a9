"""Build one DAG per monitor file. Airflow imports this often, so it imports nothing heavy."""

import re
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any
from zlib import crc32

import pendulum
from airflow.sdk import DAG, Param, XComArg, get_parsing_context

from calfair.airflow import names, tasks
from calfair.airflow.assets import awaited_assets, monitor_asset
from calfair.config import Monitor, load_monitor
from calfair.errors import ConfigError

PATTERNS = ("*.yml", "*.yaml", "*/monitor.yml")
_STEPS = 6
_QUEUEING = timedelta(days=5)


def monitor_dags(
    folder: str | Path, patterns: Iterable[str] = PATTERNS, **task_args: Any
) -> dict[str, DAG]:
    """The DAGs of the monitor files in a folder, by id. `task_args` go to every task.

    A file that cannot be loaded gets a DAG that fails with the reason. An import error would
    stop every DAG of the importing file, and a log line would be read by nobody.
    """
    dags: list[DAG] = []
    taken: dict[str, Path] = {}
    for file in sorted({file for pattern in patterns for file in Path(folder).glob(pattern)}):
        try:
            monitor = load_monitor(file)
            if (first := taken.setdefault(monitor.name, file)) != file:
                raise ConfigError(f"{file}: the name {monitor.name!r} is taken by {first}.")
            dags += _dags_of(monitor, task_args)
        except Exception as error:  # Airflow refuses some values too, with errors of any class.
            problem = str(error) if isinstance(error, ConfigError) else f"{file}: {error}"
            dags.append(_broken_dag(file.relative_to(folder), problem))
    return {dag.dag_id: dag for dag in dags}


def _dags_of(monitor: Monitor, task_args: dict[str, Any]) -> list[DAG]:
    builders = {names.dag_id(monitor.name): monitor_dag}
    if monitor.calibration.approval:
        builders[names.approval_dag_id(monitor.name)] = approval_dag
    wanted = get_parsing_context().dag_id  # set in a task, which needs only its own DAG
    dags = [builders[name](monitor, **task_args) for name in builders if wanted in (None, name)]
    for dag in dags:
        dag.validate()
    return dags


def monitor_dag(monitor: Monitor, **task_args: Any) -> DAG:
    settings, file = monitor.airflow, str(monitor.file)
    dag = _dag(
        names.dag_id(monitor.name),
        monitor,
        task_args,
        schedule=awaited_assets(settings) if settings.assets else monitor.schedule,
        description=f"Fairness and calibration of {monitor.name}, by {monitor.columns.group}",
        # Airflow parks a run with a future logical date in a slot until that date. So there is a
        # spare slot, and a limit that no real run reaches. The store orders runs that overlap.
        max_active_runs=2,
        dagrun_timeout=_QUEUEING + _STEPS * (settings.retries + 1) * settings.timeout,
        params={
            names.ACCEPT_CHANGES: Param(
                False,
                type="boolean",
                description="Take this export as the truth, though it rewrites history. "
                "The journal records your name.",
            ),
            names.REBUILD: Param(
                False,
                type="boolean",
                description="First derive the counts again from the stored leads, under the "
                "monitor file as it is now.",
            ),
        },
    )
    with dag:
        pull = tasks.PullTask(task_id="read_and_validate", monitor=file)
        batch = XComArg(pull, "batch")
        score = tasks.ScoreTask.partial(task_id="score", monitor=file, batch=batch).expand(
            parts=pull.output
        )
        # With no model or no new rows there is nothing to map over, and Airflow skips `score`.
        advance = tasks.AdvanceTask(
            task_id="measure_and_judge", monitor=file, batch=batch, trigger_rule="none_failed"
        )
        publish = tasks.Publish(
            task_id="publish_report",
            monitor=file,
            run_as_of=advance.output,
            outlets=[monitor_asset(monitor)],
        )
        deliver = tasks.Deliver(task_id="deliver", monitor=file, run_as_of=advance.output)
        alert = tasks.AlertOnFailure(
            task_id="alert_on_failure", monitor=file, trigger_rule="one_failed"
        )
        score >> advance
        publish >> deliver
        [pull, score, advance, publish, deliver] >> alert
    return dag


def approval_dag(monitor: Monitor, **task_args: Any) -> DAG:
    """A DAG of its own, because a waiting run would hold up the monitor's next one."""
    from calfair.airflow import approval

    dag = _dag(
        names.approval_dag_id(monitor.name),
        monitor,
        task_args,
        schedule=[monitor_asset(monitor)],
        description=f"Asks a person before a new calibrator of {monitor.name} goes live",
        is_paused_upon_creation=False,
        max_active_runs=1,
    )
    with dag:
        approval.add_tasks(monitor)
    return dag


def _dag(dag_id: str, monitor: Monitor, task_args: dict[str, Any], **options: Any) -> DAG:
    settings = monitor.airflow
    return DAG(
        dag_id,
        # Early, so that unpausing runs the latest period and any past date can be backfilled.
        start_date=pendulum.datetime(1970, 1, 2, tz=monitor.timezone),
        catchup=False,  # one run goes through every missed period itself
        auto_register=False,  # or Airflow would pick up one that failed halfway
        tags={names.TAG, *settings.tags},
        default_args={
            **settings.model_dump(
                include={"retries", "retry_delay", "owner", "queue", "pool"}, exclude_none=True
            ),
            "execution_timeout": settings.timeout,
            **task_args,
        },
        **options,
    )


def _broken_dag(file: Path, problem: str) -> DAG:
    readable = re.sub(r"\W+", "_", str(file), flags=re.ASCII)[:100]
    with DAG(
        f"{names.BROKEN}{readable}_{crc32(bytes(file)):08x}",
        dag_display_name=f"Broken monitor file: {file}",
        description=problem,
        schedule="@daily",
        start_date=pendulum.datetime(1970, 1, 2),
        catchup=False,
        is_paused_upon_creation=False,
        tags={names.TAG},
    ) as dag:
        tasks.BrokenFile(task_id="load_monitor_file", problem=problem)
    return dag
