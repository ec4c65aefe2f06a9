"""How a monitor's DAG is built."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from calfair.config.base import Duration, Section


class AirflowSettings(Section):
    retries: int = Field(2, ge=0)
    retry_delay: Duration = timedelta(minutes=1)
    timeout: Duration = Field(timedelta(hours=2), gt=timedelta(0))
    """How long one task may take."""
    owner: str | None = None
    queue: str | None = None
    pool: str | None = None
    tags: list[str] = []
    assets: list[str] = []
    """Names or URIs. The DAG runs when these Assets are updated, instead of on the clock."""
    wait_for: Literal["all", "any"] = "all"
