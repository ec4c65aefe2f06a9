"""When an incident opens."""

from datetime import timedelta

from pydantic import Field

from calfair.config.base import Duration, Section


class Alerts(Section):
    budget: float = Field(0.05, gt=0, lt=1)
    """The chance of any false breach or drift incident in a year."""
    remind_every: Duration = timedelta(days=28)
    runbook: str | None = None
    """The address of your team's runbook, linked from each alert."""
