"""The leads behind a gap in a rate, in the form that each search for a cause reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from calfair import words

_SAMPLE = 10_000
_CHANCE = 2.0


@dataclass(frozen=True)
class Trials:
    """Arrays with one entry a lead."""

    weight: np.ndarray
    """1 in the rate's denominator and 0 outside. A young lead has the share of its follow-up."""
    hit: np.ndarray
    bunch: np.ndarray

    def rate(self, where: np.ndarray) -> float:
        total = self.weight[where].sum()
        return float(min(self.hit[where].sum() / total, 1)) if total else np.nan

    def size(self, where: np.ndarray) -> float:
        """The number of independent leads that these trials are worth (Kish)."""
        weight = self.weight[where]
        return float(weight.sum() ** 2 / max(weight @ self.bunch[where], 1e-9))


@dataclass(frozen=True)
class Gap:
    """`own` and `other` mark the two sides, and `recent` the leads since the gap began.

    A change is measured against the group's earlier leads, moved as the comparator has moved. A
    standing gap has no earlier leads, and is measured against the comparator.
    """

    metric: str
    who: str
    rival: str
    is_change: bool
    own: np.ndarray
    other: np.ndarray
    recent: np.ndarray
    time: np.ndarray
    score: np.ndarray
    trials: Trials
    columns: dict[str, pd.Series] = field(default_factory=dict)
    features: frozenset[str] = frozenset()
    """Those of `columns` that the model reads."""
    is_early: bool = False
    """Whether leads that are not mature yet count, at equal age."""
    wins: Trials | None = None
    """Every lead's outcome, selected or not, if that is known and there is a release to judge."""
    mislogged: np.ndarray | None = None
    """1 where the logged score is not the model's, 0 where it is, and NaN where it cannot show."""

    @cached_property
    def now(self) -> np.ndarray:
        return np.flatnonzero(self.own & self.recent)

    @cached_property
    def base(self) -> np.ndarray:
        return np.flatnonzero(self.own & ~self.recent if self.is_change else self.other)

    @cached_property
    def controls(self) -> tuple[np.ndarray, np.ndarray]:
        """The comparator's earlier and recent leads, which show what changed for everyone."""
        other = self.other & self.is_change
        return np.flatnonzero(other & ~self.recent), np.flatnonzero(other & self.recent)

    @cached_property
    def trend(self) -> float:
        """The factor by which the comparator's rate has moved, less what chance could make.

        A page is likeliest when luck has lifted the comparator, which would look like an even fall.
        """
        rates = np.array([self.trials.rate(each) for each in self.controls])
        if not (rates > 0).all():
            return 1.0
        noise = ((1 - rates) / rates / [self.trials.size(each) for each in self.controls]).sum()
        move = np.log(rates[1] / rates[0])
        return float(np.exp(move * max(1 - _CHANCE**2 * noise / max(move**2, 1e-12), 0)))

    @cached_property
    def expected(self) -> float:
        """The group's rate, had there been no gap."""
        return float(np.minimum(self.trials.rate(self.base) * self.trend, 1))

    @cached_property
    def size(self) -> float:
        return self.trials.rate(self.now) - self.expected

    @cached_property
    def z(self) -> float:
        """The size in standard errors, or 0 if a side has no trials."""
        if np.isnan(self.size):
            return 0.0
        sizes = np.array([self.trials.size(self.now), self.trials.size(self.base)])
        pooled = np.average([self.expected + self.size, self.expected], weights=sizes)
        return float(self.size / np.sqrt(max(pooled * (1 - pooled), 1e-9) * (1 / sizes).sum()))

    @property
    def rate_name(self) -> str:
        return words.metric_name(self.metric)

    @property
    def leads(self) -> str:
        return f"leads for {self.who}" if self.other.any() else "leads"

    def earlier_starts(self) -> list["Gap"]:
        """The same gap, had it begun in the later half of its base."""
        start, first = self.time[self.now].min(), self.time[self.base].min()
        moments = [start - (start - first) * part for part in (1 / 8, 1 / 4, 1 / 2)]
        return [replace(self, recent=self.time >= moment) for moment in moments]

    def tried(self, where: np.ndarray) -> np.ndarray:
        return where[self.trials.weight[where] > 0]

    def share_in(self, where: np.ndarray) -> float:
        """The share of the gap that lies in these of the group's recent leads."""
        trials = self.trials
        surplus = trials.hit[where].sum() - self.expected * trials.weight[where].sum()
        return as_share(surplus / (self.size * trials.weight[self.now].sum()))

    def figures(self, before: str, after: str) -> str:
        if self.is_change:
            return f"went from {before} to {after}"
        return f"is {after}, against {before} for {self.rival}"


def as_share(part: float) -> float:
    """Hold a part within 0 to 1, and round it so that the whole is exactly 1."""
    return round(float(np.clip(part, 0, 1)), 6)


def thinned(where: np.ndarray) -> np.ndarray:
    """Evenly spaced positions among these, enough to know a distribution by."""
    return where[:: 1 + len(where) // _SAMPLE]


def follow_up(age: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """The share of its wins that a lead of each age has shown, going by earlier wins' delays."""
    return np.searchsorted(np.sort(delays), age, side="right") / max(len(delays), 1)


def visibility(delays: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """How often a win with each delay would show in leads of these ages, over the average win.

    Earlier wins that are weighted so expect less of a slow segment's young leads.
    """
    seen = len(ages) - np.searchsorted(np.sort(ages), delays, side="left")
    return seen / seen.mean() if seen.any() else np.ones(len(delays))
