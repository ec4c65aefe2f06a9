"""Whether a gap in selection is more than a gap in base rates.

Base rates explain a gap if both groups have as many leads selected for each lead that wins.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from calfair.drift.weeks import YEAR, Floats, Weekly, opposite, share

_PROVEN = 3.0


@dataclass(frozen=True)
class SelectedPerWin:
    """Each group's selected leads per win over its comparator's, in a year of mature leads."""

    log_ratio: Floats
    log_variance: Floats

    @classmethod
    def of(cls, ppv: Weekly, tpr: Weekly, reference: int | None, pool: NDArray[np.bool_]) -> Self:
        counts = (ppv.hits, ppv.trials, tpr.trials, ppv.bunched + tpr.bunched)
        own = np.array([each[:YEAR].sum(0) for each in counts])
        mine, theirs = _per_win(*own), _per_win(*opposite(own, reference, pool))
        return cls(mine[0] - theirs[0], mine[1] + theirs[1])

    def unexplained(self, band: float) -> NDArray[np.bool_]:
        """Whether each group is proven to be selected too seldom, and whether too often."""
        needed = np.maximum(-np.log(band), _PROVEN * np.sqrt(self.log_variance))
        return np.array([self.log_ratio < -needed, self.log_ratio > needed])

    def explains(self, group: int, side: int, band: float) -> bool:
        """Whether outcomes show a gap on this side to be the base rates', give or take the band."""
        farthest = side * self.log_ratio[group] + np.sqrt(self.log_variance[group])
        return bool(farthest < -np.log(band))


def _per_win(tp: Floats, selected: Floats, wins: Floats, bunched: Floats) -> tuple[Floats, Floats]:
    """The log of selected leads per win, and its variance. True positives count in both."""
    bunching = np.maximum(share(bunched, selected + wins), 1)
    variance = (selected + wins - 2 * tp + 1) / ((selected + 0.5) * (wins + 0.5))
    return np.log((selected + 0.5) / (wins + 0.5)), variance * bunching
