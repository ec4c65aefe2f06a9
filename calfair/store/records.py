"""What the ledger keeps besides results."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from calfair.results.base import Result
from calfair.results.calibration import Refit
from calfair.results.serving import Basis, DecidedBy

FileKind = Literal["leads", "outcomes", "counts", "waiting", "aside", "refused"]


class State(Result):
    """Where a monitor stands. Every commit raises `revision` by one."""

    revision: int = 0
    head: datetime | None = None
    """The as-of of the last run that took its rows in."""
    newest: datetime | None = None
    """The time of the newest lead."""
    horizon: datetime | None = None
    """Leads up to here have been dropped by `store.retention`."""
    catching_up: str | None = None
    """The staging folder of a batch that has more periods to commit."""
    cursors: dict[str, dict[str, Any]] = {}
    settings: dict[str, Any] = {}
    references: dict[str, str] = {}
    logs_refusals: bool = False
    """Whether the decision column has ever held a no."""
    judged: dict[str, Any] = {}
    announced: dict[str, Any] = {}


@dataclass(frozen=True)
class StoredFile:
    """A Parquet file, with the bounds that let a reader skip it."""

    kind: FileKind
    name: str
    first_time: datetime | None = None
    last_time: datetime | None = None
    quiet_after: datetime | None = None
    """From here on, time alone changes nothing about its leads."""
    first_id: str | None = None
    last_id: str | None = None
    block: int | None = None
    """For counts: which run of days it holds."""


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
