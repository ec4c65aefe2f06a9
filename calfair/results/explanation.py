"""Why one lead was or was not selected."""

from datetime import datetime

from calfair.results.base import Result
from calfair.results.serving import Basis, DecidedBy


class Contribution(Result):
    feature: str
    value: float | str | None
    delta_p: float


class Explanation(Result):
    id: str
    time: datetime
    group: str
    selected: bool | None
    decided_by: DecidedBy
    compared: float | None
    """The score or probability that was compared with the cut."""
    applies_to: Basis
    cut: float | None
    held: bool = False
    """Whether `cut` stood in for a stated one, to keep the selection until someone approved."""
    model: str | None
    calibrator: int
    raw: float | None
    probability: float | None
    outcome: str
    contributions: list[Contribution]
