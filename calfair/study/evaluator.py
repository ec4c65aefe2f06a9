"""A remedy's decisions beside the baseline's, on the same rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calfair.errors import DataError
from calfair.metrics.assess import assess
from calfair.metrics.groups import OTHER
from calfair.metrics.rates import RATES, confusion, rates
from calfair.metrics.ratios import LOSS_RATES, choose_reference, point_ratios, total_losses
from calfair.metrics.tally import tally
from calfair.remedies.gaps import steady_losses
from calfair.results.assessment import Assessment
from calfair.results.remedies import Choice
from calfair.study.bootstrap import percentiles, recounts
from calfair.study.table import Table

MOST_GROUPS = 8
_LEAST_ROWS = 10
_LEAST_CASES = 15
"""Of the rarer outcome, at the overall rate. Fewer leave about four among the held-out rows."""
_STANDARD_ERRORS = 2.5
"""A one-sided 5%, shared among the ten or so remedies that each get a try."""


@dataclass(frozen=True)
class Groups:
    """Total loss counts a tiny group as much as a large one, so tiny ones are pooled."""

    members: dict[str, str]
    compared: list[str]
    reference: str

    @classmethod
    def of(cls, table: Table, reference: str | None, regions: dict[str, str]) -> "Groups":
        sizes = table.groups.replace(regions).value_counts().sort_index()
        sizes = sizes.sort_values(ascending=False, kind="stable")
        least = _LEAST_CASES * len(table) / table.rarer
        large = max(2, min(MOST_GROUPS, (sizes >= least).sum()))
        kept = [name for at, name in enumerate(sizes.index) if at < large or name == reference]
        if len(kept) < 2 or sizes[kept].min() < _LEAST_ROWS:
            raise DataError(
                f"Remedies need two groups of {_LEAST_ROWS} or more rows, the reference included. "
                f"In {table.attribute}, {sizes[kept].idxmin()} has {sizes[kept].min():,}."
            )
        members = {value: regions.get(value, value) for value in table.groups.unique()}
        members = {value: group for value, group in sorted(members.items()) if group in kept}
        pooled = [OTHER] if sizes.drop(kept).sum() >= least and OTHER not in kept else []
        return cls(members, kept + pooled, reference or kept[0])

    def codes(self, table: Table) -> np.ndarray:
        """Positions in `compared`. Rows of a pool too small to compare come one past its end."""
        codes = pd.Index(self.compared).get_indexer(table.groups.map(self.members).fillna(OTHER))
        return np.where(codes < 0, len(self.compared), codes)


@dataclass(frozen=True)
class Evaluator:
    table: Table
    groups: Groups
    baseline: np.ndarray
    performance: str
    seed: int

    def loss(self, selected: np.ndarray) -> float:
        """The figure to choose by."""
        return float(self._steady(self._cells(selected))[1])

    def affordable(self, selected: np.ndarray, max_cost: float) -> bool:
        """Leaves a standard error of room, since the cheapest of many was partly lucky."""
        before, after = self._rate(self._drawn_cells(selected))
        return bool(self._cost(selected) + np.std(before - after) <= max_cost)

    def choice(self, selected: np.ndarray, max_cost: float) -> Choice:
        before, after = map(self._steady, self._drawn_cells(selected))
        change = self.loss(selected) - self.loss(self.baseline)
        return Choice(
            total_loss=self.loss(selected),
            cost=self._cost(selected),
            affordable=self.affordable(selected, max_cost),
            better=change + _STANDARD_ERRORS * np.std(after - before) < 0,
        )

    def figures(self, selected: np.ndarray) -> dict[str, Any]:
        """The held-out fields of a `Candidate`."""
        cells, drawn = self._cells(selected), self._drawn_cells(selected)
        old, new = self._total(cells)
        losses = [self._total(side) for side in drawn]
        loss, scores = percentiles(new, losses[1]), self._rate(drawn)
        return {
            "total_loss": loss.value,
            # Resampling adds noise to a sum of distances, which can lift every draw above it.
            "total_loss_low": loss.low and min(loss.low, new),
            "total_loss_high": loss.high,
            "undefined_ratios": self._undefined(cells[1]),
            "loss_change": percentiles(new - old, losses[1] - losses[0]),
            "performance": percentiles(float(self._rate(cells[1])), scores[1]),
            "cost": percentiles(self._cost(selected), scores[0] - scores[1]),
            **{name: self._rate(cells[1], name) for name in ("accuracy", "f2", "selection_rate")},
        }

    def assessment(self, selected: np.ndarray, **terms: Any) -> Assessment:
        names = np.array([*self.groups.compared, None])[self._codes]
        rows = pd.DataFrame({"group": names, "selected": selected, "label": self.table.labels})
        return assess(
            tally(rows.dropna()),
            attribute=self.table.attribute,
            reference=self.groups.reference,
            **terms,
        )

    @cached_property
    def _codes(self) -> np.ndarray:
        return self.groups.codes(self.table)

    @cached_property
    def _reference(self) -> Any:
        return choose_reference(self.groups.compared, [], self.groups.reference)[1]

    @property
    def _size(self) -> int:
        return 8 * (len(self.groups.compared) + 1)

    def _states(self, selected: np.ndarray) -> np.ndarray:
        return 8 * self._codes + 4 * self.baseline + 2 * selected + self.table.labels

    def _cells(self, selected: np.ndarray) -> np.ndarray:
        return _both_tables(np.bincount(self._states(selected), minlength=self._size))

    def _drawn_cells(self, selected: np.ndarray) -> np.ndarray:
        states = self._states(selected)
        return _both_tables(recounts(states, self.table.labels, self._size, self.seed))

    def _rate(self, cells: np.ndarray, name: str | None = None) -> np.ndarray:
        return rates(cells.sum(axis=-2)).value[..., RATES.index(name or self.performance)]

    def _cost(self, selected: np.ndarray) -> float:
        before, after = self._rate(self._cells(selected))
        return float(before - after)

    def _steady(self, stack: np.ndarray) -> np.ndarray:
        return steady_losses(stack[:, :-1], self._reference)

    def _total(self, stack: np.ndarray) -> np.ndarray:
        return total_losses(point_ratios(stack[:, :-1], self._reference))

    def _undefined(self, cells: np.ndarray) -> int:
        ratios = point_ratios(cells[:-1], self._reference)[:, [RATES.index(r) for r in LOSS_RATES]]
        return int(np.isnan(ratios).sum()) - len(LOSS_RATES) * (self._reference != "rest")


def _both_tables(counts: np.ndarray) -> np.ndarray:
    """From counts of states to the baseline's cells and the remedy's: 2 × ... × groups × cells."""
    by_state = counts.reshape(*counts.shape[:-1], -1, 2, 2, 2)
    both = np.stack([by_state.sum(axis=-2), by_state.sum(axis=-3)])
    return confusion(both[..., 1, 1], both[..., 1, 0], both[..., 0, 1], both[..., 0, 0])
