"""What became of a refit."""

from datetime import datetime
from typing import Literal

from calfair.results.base import Result


class Refit(Result):
    decision: Literal["promoted", "refused", "skipped", "waiting"]
    reason: str
    version: int | None = None
    leads: int = 0
    wins: int = 0
    through: datetime | None = None
    """The time of the hold-out's newest lead."""
    live: int | None = None
    """The calibrator that was live when this one was fitted."""
    log_loss_live: float | None = None
    log_loss_served: float | None = None
    log_loss_candidate: float | None = None
    """On the newest leads: by calibrator `live`, as each was served, and by fits without them."""
    share_before: float | None = None
    share_after: float | None = None
    """Where the cut follows the calibrator: the share of the same leads that each one selects."""
    held: bool = False
    """Whether only its probabilities went live, because it would move that share too far."""
    group_aware_gain: float | None = None
    """How much a group-aware layer would lower log loss on unseen rows, as a share of it."""
