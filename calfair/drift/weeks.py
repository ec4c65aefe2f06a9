"""One rate's counts by week and group, which is all that the tests read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

YEAR = 52
WEEKS = 2 * YEAR
"""The longest window, and a year of baseline before it."""


@dataclass(frozen=True)
class Weekly:
    """Arrays of `WEEKS` × groups, newest week first.

    Axes between those two are separate monitors, so that a simulation can judge thousands at once.
    """

    hits: Floats
    trials: Floats
    bunched: Floats
    """Σ size² over bunches of leads that rise and fall together; `trials` if there are none."""

    @classmethod
    def from_days(cls, age: NDArray, group: NDArray, groups: int, columns: list[NDArray]) -> Self:
        """Sum rows that are `age` days older than the last whole day, whatever day that is."""
        hits, trials, bunched = by_week(age, group, groups, columns)
        return cls(hits, trials, np.maximum(bunched, trials))

    def without(self, cells: NDArray[np.bool_]) -> "Weekly":
        return Weekly(*(counts * ~cells for counts in self._arrays()))

    def comparators(self, reference: int | None, pool: NDArray[np.bool_]) -> "Weekly":
        """What each group is compared with: the reference, or else the others in `pool`."""
        return Weekly(*(opposite(counts, reference, pool) for counts in self._arrays()))

    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.hits, self.trials, self.bunched


def by_week(age: NDArray, group: NDArray, groups: int, columns: list[NDArray]) -> list[Floats]:
    """Sum each column into `WEEKS` × groups, by the rows' `age` in days."""
    kept = (age >= 0) & (age < 7 * WEEKS)
    cell = age[kept] // 7 * groups + group[kept]
    return [
        np.bincount(cell, column[kept], WEEKS * groups).reshape(WEEKS, groups).astype(float)
        for column in columns
    ]


def opposite(counts: Floats, reference: int | None, pool: NDArray[np.bool_]) -> Floats:
    """For each group on the last axis, the reference's counts, or else the others' in `pool`."""
    if reference is None:
        return (counts @ pool.astype(float))[..., None] - counts * pool
    theirs = np.repeat(counts[..., reference, None], len(pool), axis=-1)
    theirs[..., reference] = counts @ (pool & (np.arange(len(pool)) != reference)).astype(float)
    return theirs


def weeks_since(day: int, last_day: int) -> int:
    """How many weeks, counted back from `last_day`, it takes to reach `day`."""
    return -((day - last_day - 1) // 7)


def reach_back(counted: NDArray) -> int:
    """How many of these weeks it takes to reach the oldest one with leads that count."""
    return int(np.flatnonzero(counted).max(initial=0)) + 1


def over(spans: NDArray, weekly: Floats) -> Floats:
    """Sums over weeks, one for each row of the true-or-false matrix `spans`."""
    sums = spans.astype(float) @ weekly.reshape(len(weekly), weekly[0].size)
    return sums.reshape(len(spans), *weekly.shape[1:])


def between(newest: NDArray | int, oldest: NDArray) -> NDArray[np.bool_]:
    """For each pair of ages in weeks, which weeks lie from the first to just before the second."""
    age = np.arange(WEEKS)
    return (age >= np.reshape(newest, (-1, 1))) & (age < np.reshape(oldest, (-1, 1)))


def share(part: Floats, whole: Floats) -> Floats:
    """A quotient that is 0 where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.inf)
