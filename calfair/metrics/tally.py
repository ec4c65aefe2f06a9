"""Scored rows to a count table, whose cells add and subtract across batches."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np
import pandas as pd

from calfair import schema
from calfair.metrics import influence, quality
from calfair.metrics.count_table import CountTable, cells_of, coded

PENDING, UNRESOLVED = -1, -2
"""Labels, beside 1 and 0."""
UNDECIDED = -1
"""In `selected`, beside 1 and 0."""
STAGES = ("raw", "probability")
SIDES = ("below", "above")
"""Calibration is summed apart on each side of the cut: outcomes below it may prove unobserved."""
QUALITY_COLUMNS = {
    (stage, side): [f"{stage}:{side}:{name}" for name in quality.SUMS]
    for stage in STAGES
    for side in SIDES
}

Rows: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]
_Columns = Iterator[tuple[str, np.ndarray]]

# A row's state is its decision (-1, 0, 1) and its label (-2, -1, 0, 1).
_DECISION, _LABEL = np.repeat([-1, 0, 1], 4), np.tile([-2, -1, 0, 1], 3)
_STATES = {
    "n": np.ones(12, bool),
    "decided": _DECISION >= 0,
    "selected": _DECISION == 1,
    "tp": (_DECISION == 1) & (_LABEL == 1),
    "fp": (_DECISION == 1) & (_LABEL == 0),
    "fn": (_DECISION == 0) & (_LABEL == 1),
    "tn": (_DECISION == 0) & (_LABEL == 0),
    "pending": _LABEL == PENDING,
    "pending_selected": (_DECISION == 1) & (_LABEL == PENDING),
    "unresolved": (_LABEL == UNRESOLVED) | ((_DECISION == -1) & (_LABEL >= 0)),
}
_BUNCH_STATES = {
    "bunch_decided": _STATES["decided"],
    "bunch_selected": _STATES["tp"] | _STATES["fp"],
    "bunch_chosen": _STATES["selected"],
    **{f"bunch_{cell}": _STATES[cell] for cell in ("tp", "fn", "tn")},
}
_OF_MATURE = {
    *("tp", "fp", "fn", "tn", "unresolved", "blank", "late_wins"),
    *("bunch_selected", "bunch_tp", "bunch_fn", "bunch_tn"),
}
_OF_CALIBRATION = tuple(f"{stage}:" for stage in STAGES)
_OF_MATURE_FAMILIES = ("fp_", "fn_", *_OF_CALIBRATION)


def tally(rows: pd.DataFrame, *, by: Sequence[str] = ("group",)) -> pd.DataFrame:
    """One row for each combination of `by` that occurs. An absent column counts as 0."""
    schema.LABELLED.check(rows)
    cell, keys = cells_of({name: coded(rows[name]) for name in by})
    table = Counter(rows, cell, len(keys[by[0]])).table(keys)
    sums = pd.DataFrame(table.values.T, columns=list(table.names))
    return pd.concat([pd.DataFrame(table.keys), sums], axis=1)


def as_pending(counts: CountTable, held: np.ndarray) -> CountTable:
    """The count table as it would be if the leads of the `held` cells had not matured yet."""
    if not held.any():
        return counts
    of_mature = {n for n in counts.names if n in _OF_MATURE or n.startswith(_OF_MATURE_FAMILIES)}
    counts = counts.zeroed(of_mature, held)
    for pending, all_of_them in (("pending", "n"), ("pending_selected", "selected")):
        counts[pending][held] = counts[all_of_them][held]
    return counts


def without_calibration(counts: CountTable) -> CountTable:
    """Calibration takes three columns in four, and only a run's own table reads them."""
    return counts.only([name for name in counts.names if not name.startswith(_OF_CALIBRATION)])


class Counter:
    """The columns of the count table, by family. `keys` gives each row's cell, of `size`."""

    def __init__(self, rows: Rows, keys: np.ndarray, size: int) -> None:
        self.rows, self.size = rows, size
        # The narrowest integers that hold every state of every cell, since they are the quickest.
        self.keys = keys.astype(np.min_scalar_type(-(size + 1) * len(_LABEL)), copy=False)
        self.selected = np.asarray(rows["selected"], np.int8)
        self.stages = [stage for stage in STAGES if stage in rows]
        absent = np.full(len(keys), UNRESOLVED, np.int8)
        self.label = np.asarray(rows["label"], np.int8) if "label" in rows else absent

    def table(self, keys: Mapping[str, np.ndarray], **constant: str) -> CountTable:
        """The cells that have a row. `keys` and `constant` say what each cell stands for."""
        sums = dict([*self.counts(), *self.sums()])
        values = np.array(list(sums.values()), float)
        return CountTable.of_sums(keys, list(sums), values, **constant).where(sums["n"] > 0)

    def sums(self) -> _Columns:
        return chain(self._calibration(), self._influence(), self._errors())

    def counts(self) -> _Columns:
        state = self.keys * 12 + (self.selected * 4 + self.label + 6)
        yield from self._by_state(state, None, _STATES)
        if "bunch" in self.rows:
            yield from self._by_state(state, self._column("bunch"), _BUNCH_STATES)
        for name, flag in (("blank", "blank"), ("late_wins", "late_win")):
            marked = np.asarray(self.rows[flag], bool) if flag in self.rows else slice(0)
            yield name, self._sum(marked)

    def _calibration(self) -> _Columns:
        for stage in self.stages:
            yield from self._quality(stage)
        if self.stages:
            served = self._column(self.stages[-1])
            waiting = np.flatnonzero((self.selected == 1) & (self.label == PENDING))
            waiting = waiting[~np.isnan(served[waiting])]
            yield "pending_scored", self._sum(waiting)
            yield "pending_expected", self._sum(waiting, served[waiting])

    def _influence(self) -> _Columns:
        if "weight" not in self.rows:
            return
        drawn = np.flatnonzero(self._column("weight") > 0)
        weight = self._column("weight")[drawn]
        yield "weight", self._sum(drawn, weight)
        for name in schema.DELTA_P.columns(self.rows):
            total = self._sum(drawn, weight * self._column(name)[drawn])
            yield schema.SAMPLED_DELTA_P(schema.DELTA_P.name(name)), total
        if "flips" in self.rows:
            flips = self._column("flips")[drawn]
            yield "flips", self._sum(drawn, weight * flips)
            yield "flips_weight", self._sum(drawn, weight * ~np.isnan(flips))
        if "dp" in self.rows:
            drawn = drawn[~np.isnan(self._column("dp")[drawn])]
            parts = (self._column(name)[drawn] for name in (self.stages[-1], "dp", "weight"))
            for name, terms in zip(influence.SUMS, influence.influence_terms(*parts), strict=True):
                yield schema.INFLUENCE(name), self._sum(drawn, terms)

    def _errors(self) -> _Columns:
        """The moments of each ΔP column over false positives and over false negatives."""
        names = [name for name in schema.EXPLANATION.columns(self.rows) if name != "flips"]
        for error, decision in (("fp", 1), ("fn", 0)) if names else ():
            wrong = np.flatnonzero((self.selected == decision) & (self.label == 1 - decision))
            for name in names if len(wrong) else ():
                change = self._column(name)[wrong]
                if not name.startswith("dp_raw"):
                    yield f"{error}_n:{name}", self._sum(wrong, ~np.isnan(change))
                yield f"{error}_sum:{name}", self._sum(wrong, change)
                yield f"{error}_squares:{name}", self._sum(wrong, change**2)

    def _quality(self, stage: str) -> _Columns:
        probability = self._column(stage)
        judged = (self.label >= 0) & (self.selected >= 0) & ~np.isnan(probability)
        take = slice(None) if judged.all() else judged
        keys = (self.keys * 2 + self.selected)[take]
        sums = quality.quality_sums(probability[take], self.label[take], keys, self.size * 2)
        for offset, side in enumerate(SIDES):
            columns = sums[offset::2].T
            # Most bins lie wholly on one side of the cut, so half of these are empty.
            for index in np.flatnonzero(columns.any(axis=1)):
                yield QUALITY_COLUMNS[stage, side][index], columns[index]

    def _by_state(
        self, state: np.ndarray, weights: np.ndarray | None, masks: dict[str, np.ndarray]
    ) -> _Columns:
        table = np.zeros(self.size * 12)
        for part in quality.in_blocks(len(state)):
            np.add.at(table, state[part].astype(np.intp), 1.0 if weights is None else weights[part])
        return zip(masks, np.array([*masks.values()], float) @ table.reshape(-1, 12).T, strict=True)

    def _sum(self, where: np.ndarray | slice, values: np.ndarray | None = None) -> np.ndarray:
        known = None if values is None else np.where(np.isnan(values), 0.0, values)
        return np.bincount(self.keys[where], known, self.size)

    def _column(self, name: str) -> np.ndarray:
        return np.asarray(self.rows[name], float)
