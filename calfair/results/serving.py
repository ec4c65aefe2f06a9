"""The model, calibrator and cut that are live."""

from typing import Literal

from calfair.results.base import Result

Basis = Literal["score", "calibrated"]
DecidedBy = Literal["log", "threshold", "top", "f2", "command", "nothing"]


class Serving(Result):
    """What is live after a run."""

    model: str | None = None
    calibrator: int = 0
    cut: float | None = None
    applies_to: Basis = "score"
    decided_by: DecidedBy = "nothing"
    held: bool = False
    """Whether `cut` stands in for a stated one, to keep the selection until someone approves."""
