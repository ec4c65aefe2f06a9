"""The Asset that each run updates, and the Assets that start a run."""

from pathlib import Path

from airflow.sdk import Asset, AssetAll, AssetAny

from calfair.airflow import names
from calfair.config import Monitor, load_monitor
from calfair.config.airflow import AirflowSettings


def monitor_asset(monitor: Monitor | str | Path) -> Asset:
    """Schedule a DAG on this to follow a monitor."""
    monitor = monitor if isinstance(monitor, Monitor) else load_monitor(monitor)
    return Asset(names.asset_name(monitor.name), group=names.TAG)


def awaited_assets(settings: AirflowSettings) -> AssetAll | AssetAny:
    """References, since a second definition of someone else's Asset could clash with theirs."""
    assets = [
        Asset.ref(uri=asset) if "://" in asset else Asset.ref(name=asset)
        for asset in settings.assets
    ]
    return AssetAll(*assets) if settings.wait_for == "all" else AssetAny(*assets)
