"""Show a result's times, which are stored in UTC, in the monitor's own time zone."""

from datetime import datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from calfair.results.base import Result
from calfair.results.run import Run

T = TypeVar("T")
_TIMELESS = {str, int, float, bool, dict, type(None)}
"""Passed over at once, since a long history has tens of thousands of fields."""


def local(value: T, run: Run) -> T:
    """A copy of `value` with every time in the zone of `run`'s monitor."""
    zone = run.settings.get("timezone", "UTC")
    return value if zone == "UTC" else _moved(value, ZoneInfo(zone))


def _moved(value: Any, zone: ZoneInfo) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(zone)
    if isinstance(value, list):
        return [_moved(item, zone) for item in value]
    if not isinstance(value, Result):
        return value
    fields = vars(value).items()
    moved = {name: _moved(field, zone) for name, field in fields if type(field) not in _TIMELESS}
    return value.model_copy(update=moved) if moved else value
