"""Whether a release has fixed an incident."""

from datetime import datetime
from typing import Literal

from calfair.results.base import Result


class Verification(Result):
    model: str
    released_at: datetime
    verdict: Literal["fixed", "not_fixed", "too_early"]
    until: datetime | None = None
    """If it is too early: when a verdict can be expected."""
    before: float | None = None
    after: float | None = None
    """The incident's ratio in the leads before the release, and in those since."""
    summary: str
