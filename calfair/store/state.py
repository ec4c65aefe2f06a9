"""Where a monitor stands: the one record that every commit rewrites."""

from datetime import datetime
from typing import Any

from calfair.memory.cursor import Cursor
from calfair.memory.delivery import DeliveryMemory
from calfair.memory.drift import DriftMemory
from calfair.memory.health import HealthMemory
from calfair.results.base import Result

FILES_FORMAT = 2


class State(Result):
    revision: int = 0
    """Every commit raises it by one."""
    files_format: int = FILES_FORMAT
    head: datetime | None = None
    """The as-of of the last run that took its rows in."""
    newest: datetime | None = None
    """The time of the newest lead."""
    horizon: datetime | None = None
    """Leads up to here have been dropped by `store.retention`."""
    catching_up: str | None = None
    """The staging folder of a batch that has more periods to commit."""
    cursors: dict[str, Cursor] = {}
    """Of `leads` and, if they have a table of their own, of `outcomes`."""
    outcomes_joined: int = 0
    """The last append of that table whose outcomes their stored leads have been given."""
    settings: dict[str, Any] = {}
    """The monitor file under which the counts were made, as results record it."""
    references: dict[str, str] = {}
    logs_refusals: bool = False
    """Whether the decision column has ever held a no."""
    drift: DriftMemory = DriftMemory()
    health: HealthMemory = HealthMemory()
    told: DeliveryMemory = DeliveryMemory()
