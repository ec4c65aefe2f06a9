"""What a channel is told, before any service's format."""

from datetime import datetime
from typing import Literal

from calfair.results.base import Result
from calfair.results.incidents import Alert

Change = Literal["opened", "escalated", "reminder", "ongoing", "held", "resolved"]
"""`held` is accepted, silenced or no longer routed here. `ongoing` is no news."""


class Notice(Result):
    change: Change
    alert: Alert
    previous: Alert | None = None
    """As the channel last heard of it."""

    @property
    def closes(self) -> bool:
        return self.change in ("held", "resolved")


class Message(Result):
    """All that one run has to say to one channel."""

    key: str
    """The same each time that this message is sent."""
    monitor: str
    as_of: datetime
    notices: list[Notice] = []
    digest: bool = False
    last_digest: datetime | None = None
    report: str | None = None
    """Where the store keeps the run's report."""
    note: str | None = None
    skip: list[str] = []
    """Email addresses to leave out, since they have this message or were refused for good."""
