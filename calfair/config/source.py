"""Where leads come from, what their columns mean and how they are validated."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from calfair.config.base import Duration, Location, Section


class Source(Section):
    path: Location | None = None
    url: str | None = None
    conn_id: str | None = None
    table: str | None = None
    query: str | None = None
    rename: dict[str, str] = {}
    """Header in the source to the name used in this file, for when an export renames a column."""
    stale_after: Duration | None = None


class Columns(Section):
    id: str
    time: str
    group: str
    outcome: str | None = None
    outcome_time: str | None = None
    score: str | None = None
    score_range: tuple[float, float] = (0.0, 1.0)
    """The lowest and highest possible score. Scaled to 0..1, it is the raw probability."""
    decision: str | None = None
    model_version: str | None = None


class Outcomes(Section):
    matures_after: Duration = timedelta(days=30)
    observed_for: Literal["all", "selected"] = "all"
    blank_means: Literal["lost", "unknown"] = "lost"
    positive: str | None = None
    favourable: bool = True
    source: Source | None = None


class Validation(Section):
    suite: Location | None = None
    max_bad_share: float = Field(0.1, ge=0, le=1)
