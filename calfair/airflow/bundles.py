"""Keeping a store out of the folders that are replaced when DAGs change."""

from pathlib import Path

from airflow.dag_processing.bundles.base import get_bundle_storage_root_path
from airflow.sdk import Context

from calfair.config import Monitor
from calfair.errors import ConfigError

_GIT_SYNC = ".worktrees"
"""Where the Helm chart's git-sync keeps each commit, behind a link."""


def refuse_store_in_bundle(monitor: Monitor, context: Context) -> None:
    if "://" in monitor.store_path:
        return
    store = Path(monitor.store_path).resolve()
    replaced = [get_bundle_storage_root_path()]
    bundle = getattr(context["ti"], "bundle_instance", None)
    if bundle and bundle.supports_versioning:
        replaced.append(Path(bundle.path))
    if _GIT_SYNC in store.parts or any(store.is_relative_to(each.resolve()) for each in replaced):
        raise ConfigError(
            f"The store of {monitor.name} would be in {store}, inside a DAG bundle that the next "
            "version replaces. Set `store.path` to an absolute path or a URL outside the bundle."
        )
