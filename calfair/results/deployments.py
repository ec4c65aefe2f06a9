"""A model, calibrator or cut that went live, and the calibrators on record."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from calfair.results.base import Result
from calfair.results.calibration import Refit
from calfair.results.serving import Basis, DecidedBy


class ApprovalRequest(Result):
    """A calibrator whose selection waits for approval. Both shares are of the same leads."""

    version: int
    share_before: float
    share_after: float


class ShareLimit(Result):
    """How far calibrators may move the share that a cut on the calibrated probability selects."""

    cut: float
    """On the calibrated probability, as it was stated."""
    anchor: int
    """The calibrator whose share the others must stay within the band of."""
    held: int | None = None
    """The calibrator whose selection is kept, while the live one is outside that band."""
    request: ApprovalRequest | None = None
    rejected: list[int] = []
    """Nobody is asked again about a share within the band of one of these calibrators'."""


class Deployment(Result):
    """A model, calibrator or cut that serves the leads after `live_from` (None: all of them)."""

    what: Literal["model", "calibrator", "cut"]
    model: str
    live_from: datetime | None
    calibrator: int = 0
    cut: float | None = None
    applies_to: Basis = "score"
    decided_by: DecidedBy = "nothing"
    trained_through: datetime | None = None
    in_place_of: str | None = None
    """Of a model that was rolled back to: the version at `model.path`, which is no release."""
    limit: ShareLimit | None = None
    """Set by the first refit after the cut. `cut` and `applies_to` are always those in force."""

    @property
    def is_held(self) -> bool:
        return self.limit is not None and self.limit.held is not None

    @property
    def follows_calibrator(self) -> bool:
        """Whether a new calibrator could change how many leads this cut selects."""
        fixed = self.cut is not None and self.decided_by != "top"
        return fixed and self.as_stated().applies_to == "calibrated"

    def as_stated(self) -> Self:
        """This cut without its limit, and so without any hold on the selection."""
        if self.limit is None:
            return self
        stated = {"cut": self.limit.cut, "applies_to": "calibrated", "limit": None}
        return self.model_copy(update=stated)


@dataclass(frozen=True)
class StoredCalibrator:
    version: int
    model: str
    state: Literal["promoted", "waiting", "rejected"]
    evidence: Refit
    body: dict[str, Any]
