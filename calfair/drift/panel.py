"""One rate of one set of groups, and who is compared with whom."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from calfair.drift.scan import WARM_UP_WEEKS, Rule, Scan, scan
from calfair.drift.weeks import YEAR, Floats, Weekly
from calfair.drift.windows import EVERY, SPACED, Windows
from calfair.metrics.intervals import wilson
from calfair.metrics.ratios import Highest, Reference

FindingKind = Literal["drift", "breach"]

_LULL = 10
"""With fewer recent trials in all groups, a reference that has none is not taken to have left."""


@dataclass
class Panel:
    weekly: Weekly
    rule: Rule
    parts: Floats
    """Each group's share of the leads, by which the budget is shared."""
    wanted: Reference
    spent: NDArray[np.bool_]
    """The weeks × groups behind resolved incidents, which must not open another."""
    steps: NDArray[np.bool_] | None = None
    """Those around the start and the end of a drift that paged."""
    opened: set[tuple[FindingKind, int]] = field(default_factory=set)
    missing: set[int] = field(default_factory=set)
    """The groups whose data is not arriving, and which so are nobody's comparator."""
    unexplained: NDArray[np.bool_] | None = None
    """The groups whose low selection, and those whose high one, base rates do not explain."""
    told: set[int] = field(default_factory=set)
    """The groups whose standing gap is told by an incident on another rate."""
    first_year: tuple[Floats, Floats] | None = None
    """Each group's ratio to the reference then, and its log's variance."""
    _windows: dict[tuple, Windows] = field(default_factory=dict)

    @property
    def named(self) -> int | None:
        """The group that `wanted` stands for, unless that is the rest or has no leads lately."""
        chosen = self.wanted
        if chosen == "highest" and len(self.parts):
            specific = chosen.among if isinstance(chosen, Highest) else True
            chosen = _surely_highest(self.weekly, self.without("drift") & specific)
        if not isinstance(chosen, int) or chosen in self.missing:
            return None
        trials = self.weekly.trials
        is_lull = trials[:WARM_UP_WEEKS].sum() < _LULL
        return chosen if trials[: None if is_lull else WARM_UP_WEEKS, chosen].any() else None

    @property
    def reference(self) -> int | None:
        """What drift is measured against: the named group, or the rest while it has drifted."""
        return None if ("drift", self.named) in self.opened else self.named

    @property
    def pool(self) -> NDArray[np.bool_]:
        """The groups that make up "the rest". One with an incident would implicate the others.

        The reference is only watched for change, to which a steady gap is no obstacle.
        """
        if self.reference is None:
            return self.without("drift", "breach")
        return self.without("drift")

    def windows(self) -> Windows:
        return self.against(self.reference, self.pool, every=False)

    def scan(self, windows: Windows) -> Scan:
        return scan(windows, self.rule, self.parts, self.unexplained)

    def against(self, reference: int | None, pool: NDArray[np.bool_], *, every: bool) -> Windows:
        key = (reference, every, pool.tobytes(), self.spent.tobytes())
        if key not in self._windows:
            lengths = EVERY if every else SPACED
            masks = self.spent, self.steps
            self._windows[key] = Windows.of(self.weekly, reference, pool, lengths, *masks)
        return self._windows[key]

    def without(self, *kinds: FindingKind) -> NDArray[np.bool_]:
        """The groups whose data arrives, and which have no incident of these kinds."""
        kept = np.ones(len(self.parts), bool)
        kept[[group for kind, group in self.opened if kind in kinds]] = False
        kept[list(self.missing)] = False
        return kept


def _surely_highest(weekly: Weekly, eligible: NDArray[np.bool_]) -> int:
    """The largest group, unless another tops it by four standard errors: luck must not choose."""
    hits, trials, bunched = (counts[:YEAR].sum(0) for counts in vars(weekly).values())
    worth = trials / np.maximum(bunched, 1) / 4
    low, _ = wilson(hits * worth, trials * worth)
    largest = np.where(eligible, trials, -1).argmax()
    low[largest] = hits[largest] / max(trials[largest], 1)
    return int(np.where(eligible, low, -1).argmax())
