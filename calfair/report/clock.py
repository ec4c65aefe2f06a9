"""Show a result's times, which are stored in UTC, in the monitor's own time zone."""

from datetime import datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from calfair.results.base import Result
from calfair.results.run import Run

T = TypeVar("T")


def local(value: T, run: Run) -> T:
    """A copy of `value` with every time in the zone of `run`'s monitor."""
    zone = run.settings.get("timezone", "UTC")
    return value if zone == "UTC" else _moved(value, ZoneInfo(zone))


def _moved(value: Any, zone: ZoneInfo) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(zone)
    if isinstance(value, list):
        return [_moved(item, zone) for item in value]
    if isinstance(value, Result):
        return value.model_copy(update={name: _moved(field, zone) for name, field in value})
    return value
