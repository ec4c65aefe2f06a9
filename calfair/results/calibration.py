"""What became of a refit."""

from typing import Literal

from calfair.results.base import Result


class Refit(Result):
    decision: Literal["promoted", "refused", "skipped", "waiting"]
    reason: str
    version: int | None = None
    leads: int = 0
    wins: int = 0
    log_loss_live: float | None = None
    log_loss_candidate: float | None = None
    """Both on rows that the candidate was not fitted on."""
    group_aware_gain: float | None = None
    """How much a group-aware layer would lower log loss on unseen rows, as a share of it."""
