"""Every group against its comparator, over windows of the last so many weeks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from calfair.drift.dispersion import dispersion
from calfair.drift.evidence import Contrast, RatePair
from calfair.drift.weeks import WEEKS, YEAR, Floats, Weekly, between, over

SPACED = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 33, 42, YEAR])
"""Windows of nearly the same length hold nearly the same leads, so the scan skips most."""
EVERY = np.arange(1, YEAR + 1)

SHORTEST_BASELINE = 4


@dataclass(frozen=True)
class Windows:
    """Its arrays are windows × groups."""

    lengths: NDArray
    pair: Contrast
    dispersion: Floats
    oldest: int = WEEKS
    """No baseline reaches further back than this many weeks."""

    @classmethod
    def of(
        cls,
        weekly: Weekly,
        reference: int | None,
        pool: NDArray[np.bool_],
        lengths: NDArray = SPACED,
        spent: NDArray[np.bool_] | None = None,
        steps: NDArray[np.bool_] | None = None,
    ) -> Self:
        """The `spent` weeks × groups are no evidence, but still show how much ratios wobble.

        Those around known `steps` are evidence, but no wobble: they would hide the next step.
        """

        def contrast(counts: Weekly) -> Contrast:
            return Contrast.of(counts, counts.comparators(reference, pool))

        whole = contrast(weekly)
        pair, steady = (
            contrast(weekly.without(cells)) if cells is not None and cells.any() else whole
            for cells in (spent, steps)
        )
        return cls(lengths, pair, dispersion(steady, lengths))

    def only(self, group: int, weeks: int = WEEKS) -> "Windows":
        """One group's windows and baselines that lie within the last `weeks`."""
        kept = self.lengths <= weeks
        pair = Contrast(*(terms[:, group] for terms in vars(self.pair).values()))
        return Windows(self.lengths[kept], pair, self.dispersion[kept, group], weeks)

    @cached_property
    def now(self) -> RatePair:
        return self.pair.rates(between(0, self.lengths)).discounted(self.dispersion)

    @cached_property
    def before(self) -> RatePair:
        """Over up to a year before each window."""
        return self.pair.rates(self._earlier).discounted(self.dispersion)

    @property
    def baseline_weeks(self) -> Floats:
        return over(self._earlier, np.sign(self.pair.weight))

    @property
    def has_baseline(self) -> NDArray[np.bool_]:
        return self.baseline_weeks >= SHORTEST_BASELINE

    @property
    def _earlier(self) -> NDArray[np.bool_]:
        return between(self.lengths, np.minimum(self.lengths + YEAR, self.oldest))
