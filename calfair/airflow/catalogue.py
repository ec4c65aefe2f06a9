"""What Airflow's database knows of the monitors: their DAGs, files and runs."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from airflow.models import DagModel, DagRun
from airflow.models.asset import AssetEvent, AssetModel, TaskOutletAssetReference
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState
from sqlalchemy import ColumnElement, case, exists, func, select
from sqlalchemy.orm import Session, aliased

from calfair.airflow import names
from calfair.airflow.overview import Failure, Listed

_ASSETS = names.asset_name("")


def monitors(dag_ids: Collection[str], name: str | None = None) -> list[Listed]:
    """The monitors whose Asset one of these DAGs updates, by name."""
    outlet = TaskOutletAssetReference
    query = (
        select(AssetModel.name, DagModel, outlet.task_id)
        .join(outlet, outlet.asset_id == AssetModel.id)
        .join(DagModel, DagModel.dag_id == outlet.dag_id)
        .where(AssetModel.name.startswith(_ASSETS), ~DagModel.is_stale)
        .order_by(AssetModel.name, DagModel.is_paused, DagModel.dag_id)
    )
    if name is not None:
        query = query.where(AssetModel.name == names.asset_name(name))
    found: dict[str, Listed] = {}
    with create_session(scoped=False) as session:
        for asset, dag, task_id in session.execute(query).all():
            if dag.dag_id in dag_ids and (file := _file(session, dag.dag_id, task_id)):
                name, failure = asset.removeprefix(_ASSETS), _failure(session, dag.dag_id)
                found.setdefault(name, Listed(name, dag.dag_id, file, dag.is_paused, failure))
    return list(found.values())


def broken_files(dag_ids: Collection[str]) -> list[str]:
    """What is wrong with each monitor file that cannot be loaded."""
    query = select(DagModel.dag_id, DagModel.description).where(
        DagModel.dag_id.startswith(names.BROKEN, autoescape=True), ~DagModel.is_stale
    )
    with create_session(scoped=False) as session:
        return [str(problem) for dag_id, problem in session.execute(query) if dag_id in dag_ids]


def reported(dag_id: str, run_id: str, task_id: str | None) -> tuple[str, datetime, str] | None:
    """The monitor, the as-of and the status of the report that a DAG run published."""
    query = (
        select(AssetModel.name, AssetEvent.extra)
        .join(AssetEvent, AssetEvent.asset_id == AssetModel.id)
        .where(AssetEvent.source_dag_id == dag_id, AssetEvent.source_run_id == run_id)
        .where(AssetModel.name.startswith(_ASSETS))
        .order_by(AssetEvent.id.desc())
    )
    if task_id:
        query = query.where(AssetEvent.source_task_id == task_id)
    with create_session(scoped=False) as session:
        for asset, extra in session.execute(query):
            if "as_of" in extra:  # A task that was marked as a success leaves an empty event.
                as_of = datetime.fromisoformat(extra["as_of"])
                return asset.removeprefix(_ASSETS), as_of, extra["status"]
    return None


def _file(session: Session, dag_id: str, task_id: str) -> str | None:
    serialized = SerializedDagModel.get(dag_id, session=session)
    return getattr(serialized.dag.task_dict.get(task_id), "monitor", None) if serialized else None


def _failure(session: Session, dag_id: str) -> Failure | None:
    """The last failed run, unless one that reached as far has succeeded since.

    A run as of an earlier time does nothing, so its success proves nothing.
    """
    later = aliased(DagRun)
    made_up_for = exists().where(
        later.dag_id == dag_id,
        later.state == "success",
        later.end_date > DagRun.end_date,
        (_as_of(later) >= _as_of(DagRun)) | (_as_of(later) >= DagRun.end_date),
    )
    failed = select(DagRun).where(DagRun.dag_id == dag_id, DagRun.state == "failed", ~made_up_for)
    run = session.scalar(failed.order_by(DagRun.end_date.desc()).limit(1))
    if run is None:
        return None
    tasks = run.get_task_instances(state=[TaskInstanceState.FAILED], session=session)
    first = min(tasks, key=lambda task: task.end_date or run.run_after, default=None)
    if first is None:
        return Failure(run.run_id, None, None)
    return Failure(run.run_id, first.task_id, _cause(session, dag_id, run.run_id, first.task_id))


def _as_of(run: Any) -> ColumnElement[datetime]:
    """`tasks.as_of` in SQL."""
    chosen = func.coalesce(run.logical_date, run.run_after)
    return case((run.run_type.in_(["scheduled", "backfill"]), run.run_after), else_=chosen)


def _cause(session: Session, dag_id: str, run_id: str, task_id: str) -> str | None:
    """What the task left for `alert_on_failure`. An XCom backend may have stored it elsewhere."""
    query = XComModel.get_many(run_id=run_id, dag_ids=dag_id, task_ids=task_id, key="failure")
    left = session.scalars(query).first()
    failure = XComModel.deserialize_value(left) if left else None
    text = failure.get("text") if isinstance(failure, dict) else None
    # A task that was told to fail on a finding leaves only the name of that exception.
    return None if text == "AirflowFailException" else text
