"""One rate of one set of groups, and who is compared with whom."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from calfair.drift.scan import EVERY_WINDOW, WARM_UP_WEEKS, WINDOWS, Rule, Windows, measure
from calfair.drift.weeks import Floats, Weekly
from calfair.fairness.intervals import wilson
from calfair.fairness.ratios import Reference

Kind = Literal["drift", "breach"]


@dataclass
class Panel:
    weekly: Weekly
    rule: Rule
    leads: Floats
    """Each group's leads, by which the budget is shared."""
    wanted: Reference
    spent: NDArray[np.bool_]
    """The weeks × groups behind resolved incidents, which must not open another."""
    opened: set[tuple[Kind, int]] = field(default_factory=set)
    _measured: dict[tuple, Windows] = field(default_factory=dict)

    @property
    def limits(self) -> Floats:
        return self.rule.limits(self.leads)

    @property
    def pool(self) -> NDArray[np.bool_]:
        """The groups fit to be compared with. One that has drifted would implicate the others."""
        apart = [group for kind, group in self.opened if kind == "drift" or self.wanted == "rest"]
        return ~np.isin(np.arange(len(self.leads)), apart)

    @property
    def reference(self) -> int | None:
        """None when groups are compared with the rest, also for a drifted or silent reference."""
        chosen = self._highest() if self.wanted == "highest" else self.wanted
        usable = isinstance(chosen, int) and self.pool[chosen] and self.is_present(chosen)
        return chosen if isinstance(chosen, int) and usable else None

    def is_present(self, group: int, weeks: int = WARM_UP_WEEKS) -> bool:
        return bool(self.weekly.trials[:weeks, group].any())

    def windows(self, reference: int | None, *, every: bool = False) -> Windows:
        pool = self.pool
        key = (reference, every, pool.tobytes(), self.spent.tobytes())
        if key not in self._measured:
            lengths = EVERY_WINDOW if every else WINDOWS
            self._measured[key] = measure(
                self.weekly, reference, pool, lengths=lengths, spent=self.spent
            )
        return self._measured[key]

    def _highest(self) -> int:
        return int(np.argmax(np.where(self.pool, surely_at_least(self.weekly), -1)))


def surely_at_least(weekly: Weekly) -> Floats:
    """Each group's rate less four standard errors, so that luck makes no group the highest."""
    hits, trials, bunched = (counts[: WINDOWS[-1]].sum(0) for counts in vars(weekly).values())
    worth = trials / np.maximum(bunched, 1) / 4
    return wilson(hits * worth, trials * worth)[0]
