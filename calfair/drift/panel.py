"""One rate of one set of groups, and who is compared with whom."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from calfair.drift.scan import WARM_UP_WEEKS, Rule
from calfair.drift.weeks import YEAR, Floats, Weekly
from calfair.drift.windows import EVERY, SPACED, Windows
from calfair.fairness.intervals import wilson
from calfair.fairness.ratios import Reference

Kind = Literal["drift", "breach"]


@dataclass
class Panel:
    weekly: Weekly
    rule: Rule
    parts: Floats
    """Each group's share of the leads, by which the budget is shared."""
    wanted: Reference
    spent: NDArray[np.bool_]
    """The weeks × groups behind resolved incidents, which must not open another."""
    opened: set[tuple[Kind, int]] = field(default_factory=set)
    _windows: dict[tuple, Windows] = field(default_factory=dict)

    @property
    def reference(self) -> int | None:
        """None when groups are compared with the rest, as for a drifted or silent reference."""
        steady = self._without("drift")
        chosen = self.wanted
        if chosen == "highest":
            chosen = int(np.argmax(np.where(steady, _surely_at_least(self.weekly), -1)))
        usable = isinstance(chosen, int) and steady[chosen] and self.is_present(chosen)
        return chosen if isinstance(chosen, int) and usable else None

    @property
    def pool(self) -> NDArray[np.bool_]:
        """The groups that make up "the rest". One with an incident would implicate the others.

        The reference is only watched for change, to which a steady gap is no obstacle.
        """
        if self.reference is None:
            return self._without("drift", "breach")
        return self._without("drift")

    def is_present(self, group: int, weeks: int = WARM_UP_WEEKS) -> bool:
        return bool(self.weekly.trials[:weeks, group].any())

    def windows(self, *, every: bool = False) -> Windows:
        return self.against(self.reference, self.pool, every=every)

    def against(self, reference: int | None, pool: NDArray[np.bool_], *, every: bool) -> Windows:
        key = (reference, every, pool.tobytes(), self.spent.tobytes())
        if key not in self._windows:
            lengths = EVERY if every else SPACED
            self._windows[key] = Windows.of(self.weekly, reference, pool, lengths, self.spent)
        return self._windows[key]

    def _without(self, *kinds: Kind) -> NDArray[np.bool_]:
        kept = np.ones(len(self.parts), bool)
        kept[[group for kind, group in self.opened if kind in kinds]] = False
        return kept


def _surely_at_least(weekly: Weekly) -> Floats:
    """Each group's rate less four standard errors, so that luck makes no group the highest."""
    hits, trials, bunched = (counts[:YEAR].sum(0) for counts in vars(weekly).values())
    worth = trials / np.maximum(bunched, 1) / 4
    return wilson(hits * worth, trials * worth)[0]
