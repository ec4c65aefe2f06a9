"""A scheduled fairness and calibration monitor for scoring models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calfair.auditing.audit import audit
    from calfair.config import load_monitor
    from calfair.errors import CalfairError
    from calfair.monitor.run import replay, run

__all__ = ["CalfairError", "audit", "load_monitor", "replay", "run"]

_HOMES = {
    "CalfairError": "calfair.errors",
    "audit": "calfair.auditing.audit",
    "load_monitor": "calfair.config",
    "replay": "calfair.monitor.run",
    "run": "calfair.monitor.run",
}


def __getattr__(name: str) -> Any:
    # Airflow imports this package on every DAG parse, so pandas must not come with it.
    if name not in _HOMES:
        raise AttributeError(f"module 'calfair' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
