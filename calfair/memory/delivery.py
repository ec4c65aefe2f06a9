"""What each channel has been told."""

from datetime import datetime

from calfair.results.base import Result
from calfair.results.incidents import Alert


class Told(Result):
    alert: Alert
    at: datetime
    held: bool = False


class Heard(Result):
    incidents: dict[str, Told] = {}
    digest_at: datetime | None = None


class DeliveryMemory(Result):
    messages: int = 0
    channels: dict[str, Heard] = {}
