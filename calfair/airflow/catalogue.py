"""What Airflow's database knows of the monitors: their DAGs, files and runs."""

from collections.abc import Collection
from datetime import datetime

from airflow.models import DagModel, DagRun
from airflow.models.asset import AssetEvent, AssetModel, TaskOutletAssetReference
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.orm import Session

from calfair.airflow import names
from calfair.airflow.overview import Listed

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
                name, failed = asset.removeprefix(_ASSETS), _failed(session, dag.dag_id)
                found.setdefault(name, Listed(name, dag.dag_id, file, dag.is_paused, failed))
    return list(found.values())


def broken_files(dag_ids: Collection[str]) -> list[str]:
    """What is wrong with each monitor file that cannot be loaded."""
    query = select(DagModel.dag_id, DagModel.description).where(
        DagModel.dag_id.startswith(names.BROKEN, autoescape=True), ~DagModel.is_stale
    )
    with create_session(scoped=False) as session:
        return [str(problem) for dag_id, problem in session.execute(query) if dag_id in dag_ids]


def reported(dag_id: str, run_id: str, task_id: str | None) -> tuple[str, datetime] | None:
    """The monitor and the as-of of the report that a DAG run published."""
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
                return asset.removeprefix(_ASSETS), datetime.fromisoformat(extra["as_of"])
    return None


def _file(session: Session, dag_id: str, task_id: str) -> str | None:
    serialized = SerializedDagModel.get(dag_id, session=session)
    return getattr(serialized.dag.task_dict.get(task_id), "monitor", None) if serialized else None


def _failed(session: Session, dag_id: str) -> bool:
    finished = select(DagRun.state).where(DagRun.dag_id == dag_id, DagRun.end_date.is_not(None))
    return session.scalar(finished.order_by(DagRun.end_date.desc()).limit(1)) == "failed"
