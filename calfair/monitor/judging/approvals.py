"""The ticket that stays open while a change of who is selected waits for approval."""

from datetime import datetime

from calfair.monitor.workspace import Workspace
from calfair.results.incidents import Incident


def approval_incidents(work: Workspace, current: list[Incident], as_of: datetime) -> list[Incident]:
    """Open, carry on or resolve the `approval` incidents, after this run's refits."""
    return current
