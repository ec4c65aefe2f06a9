"""Which groups are compared, and how."""

from datetime import timedelta

from pydantic import Field

from calfair.config.base import Duration, Section


class Fairness(Section):
    reference: str | None = None
    band: float = Field(0.8, gt=0, lt=1)
    window: Duration = timedelta(days=90)
    also: list[str | list[str]] = []
    """More columns to compare by. A list of columns is their intersection."""
    regions: dict[str, list[str]] = {}
    """Groups to merge under one name."""
