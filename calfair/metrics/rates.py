"""Every rate of a confusion table, with the number of independent leads behind it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calfair.metrics.intervals import divide

CELLS = ("tp", "fp", "fn", "tn", "selected", "unselected")
"""The last two count every decided lead, whether or not its outcome is known."""

# Each rate is hits / (hits + misses), where both are weighted sums of cells.
_DEFINITIONS: dict[str, tuple[dict[str, int], dict[str, int]]] = {
    "selection_rate": ({"selected": 1}, {"unselected": 1}),
    "ppv": ({"tp": 1}, {"fp": 1}),
    "npv": ({"tn": 1}, {"fn": 1}),
    "tpr": ({"tp": 1}, {"fn": 1}),
    "tnr": ({"tn": 1}, {"fp": 1}),
    "fpr": ({"fp": 1}, {"tn": 1}),
    "fnr": ({"fn": 1}, {"tp": 1}),
    "fdr": ({"fp": 1}, {"tp": 1}),
    "for": ({"fn": 1}, {"tn": 1}),
    "accuracy": ({"tp": 1, "tn": 1}, {"fp": 1, "fn": 1}),
    "f1": ({"tp": 2}, {"fp": 1, "fn": 1}),
    "f2": ({"tp": 5}, {"fp": 1, "fn": 4}),
    "threat_score": ({"tp": 1}, {"fp": 1, "fn": 1}),
}
RATES = tuple(_DEFINITIONS)
_HITS, _MISSES = (
    np.array([[each[side].get(cell, 0.0) for each in _DEFINITIONS.values()] for cell in CELLS])
    for side in (0, 1)
)


class Rates(NamedTuple):
    """Arrays whose last axis runs over `RATES`."""

    hits: np.ndarray
    total: np.ndarray
    effective: np.ndarray
    """How many independent leads would give the same variance. For a plain rate, `total`."""

    @property
    def value(self) -> np.ndarray:
        return divide(self.hits, self.total)


def confusion(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike) -> np.ndarray:
    """The `CELLS` of tables in which every lead has an outcome."""
    return np.stack([tp, fp, fn, tn, np.add(tp, fp), np.add(fn, tn)], axis=-1)


def rates(cells: np.ndarray, bunches: np.ndarray | None = None) -> Rates:
    """The rates of tables whose last axis runs over `CELLS`.

    `bunches` is each cell's sum of squared bunch sizes (Kish). Without it, leads are independent.
    """
    cells = np.asarray(cells, float)
    hits, misses = cells @ _HITS, cells @ _MISSES
    total, effective = hits + misses, _effective(hits, misses, cells)
    if bunches is not None and (bunches > cells).any():
        squares = np.maximum(bunches, cells)
        # Kish's correction holds if bunches are alike in every cell. Cell by cell it holds even
        # if they are not, but is too hopeful when they are few. So take the more cautious.
        kish = effective * divide(total, squares @ (_HITS + _MISSES))
        effective = np.minimum(kish, _effective(hits, misses, squares))
    return Rates(hits, total, np.fmax(effective, 0))


def rates_using(*cells: str) -> list[str]:
    """The rates that cannot be known without these cells."""
    return [name for name, sides in _DEFINITIONS.items() if set(cells) & {*sides[0], *sides[1]}]


def _effective(hits: np.ndarray, misses: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The delta method gives each rate a variance of value × (1 − value) / this."""
    hit_size, miss_size = (
        np.where(side > 0, divide(squares @ weights**2, side), weights.max(axis=0))
        for side, weights in ((hits, _HITS), (misses, _MISSES))
    )
    return divide((hits + misses) ** 2, hit_size * misses + miss_size * hits)
