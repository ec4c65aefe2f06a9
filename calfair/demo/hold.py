"""Hold the demo's DAG run at its first task until the replay is over. This runs inside Airflow."""

import os
import sys
from functools import cache
from importlib import import_module

_SLOW_IMPORTS = ["calfair.monitor.steps", "great_expectations", "xgboost"]


def hold(context: object) -> None:
    """Serve as every task's `pre_execute`."""
    _wait_for_demo()


@cache
def _wait_for_demo() -> None:
    for name in _SLOW_IMPORTS:
        import_module(name)
    if not sys.stdin.read():
        # The demo has failed or was stopped. An exception would make the DAG announce a failure.
        os._exit(1)
