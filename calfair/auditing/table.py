"""What is audited: the usable rows of a table, and each model's decisions on them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from calfair.auditing.columns import AuditColumns, ScoreColumn
from calfair.auditing.groupings import Grouping, views
from calfair.auditing.options import Options
from calfair.errors import ConfigError, DataError
from calfair.results.run import Rows
from calfair.sources.parsing.cells import to_text

if TYPE_CHECKING:
    from calfair.auditing.model import AuditedModel


class Decider(NamedTuple):
    """One way of deciding: a score with its threshold, or the logged decisions."""

    name: str
    selected: np.ndarray
    score: ScoreColumn | None
    threshold: float | None


class AuditedTable:
    """A row that one model cannot use is set aside for all, so that they are compared alike."""

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        self.options, self.model = options, _load_model(options)
        cells = AuditColumns(table, options)
        scores = self._scores(cells)
        logged = cells.decisions(options.decision) if options.decision else None
        outcomes = cells.outcomes()
        keep = _usable(cells)
        self.table = table[keep].reset_index(drop=True) if cells.set_aside else table
        self.scores = [score._replace(values=score.values[keep]) for score in scores]
        self.outcomes = {name: column[keep] for name, column in outcomes.items()}
        self.candidates = self._candidates(None if logged is None else logged[keep])
        self.views = views(self.table, options)
        self.set_aside, self.notes = cells.set_aside, [*cells.notes, *_one_sided(self.candidates)]
        used = len(self.table)
        self.rows = Rows(read=len(table), used=used, set_aside=len(table) - used)

    def scored_rows(self, view: Grouping, candidate: Decider) -> pd.DataFrame:
        columns = {"group": view.groups, "selected": candidate.selected, **self.outcomes}
        if candidate.score and (probability := candidate.score.probability) is not None:
            columns["raw"] = probability
        if self.options.bunch:
            columns["bunch"] = _bunch_sizes(self.table[self.options.bunch], view)
        return pd.DataFrame(columns, copy=False)

    def _scores(self, cells: AuditColumns) -> list[ScoreColumn]:
        """The model's come first."""
        names, model = self.options.score, self.model
        size = len(names) + (model is not None)
        cuts: list[float | None] = [*(self.options.threshold * size)[:size]] or [None] * size
        scores = []
        if model:
            own = cuts.pop(0)
            given = pd.Series(model.scores(cells.table))
            scores.append(cells.score(model.name, self._own_cut() if own is None else own, given))
            cells.notes += model.unseen(cells.table)
        return scores + [cells.score(name, cut) for name, cut in zip(names, cuts, strict=True)]

    def _own_cut(self) -> float | None:
        if self.options.decision:
            return None
        if self.model and self.model.saved and self.model.saved.cut is not None:
            return self.model.saved.cut
        raise ConfigError("The model has no cut of its own. Give --threshold.")

    def _candidates(self, logged: np.ndarray | None) -> list[Decider]:
        """The log comes first, since it is what really happened."""
        cut = [
            Decider(score.name, score.selected, score, score.threshold)
            for score in self.scores
            if score.threshold is not None
        ]
        if logged is None:
            return cut
        first = self.scores[0] if self.scores else None
        return [Decider(self.options.decision or "", logged, first, None), *cut]


def _load_model(options: Options) -> "AuditedModel | None":
    if options.model is None:
        return None
    from calfair.auditing.model import AuditedModel

    return AuditedModel(options)


def _bunch_sizes(ids: pd.Series, view: Grouping) -> np.ndarray:
    """How many rows of its group share each row's id. A row without one is alone."""
    return ids.groupby([view.groups, to_text(ids)]).transform("size").fillna(1).to_numpy(float)


def _one_sided(candidates: list[Decider]) -> Iterator[str]:
    for name, selected, score, cut in candidates:
        if score and cut is not None and len(selected) and selected.min() == selected.max():
            yield (
                f"{name} runs from {score.values.min():g} to {score.values.max():g}, so a "
                f"threshold of {cut:g} selects {'every' if selected[0] else 'no'} row."
            )


def _usable(cells: AuditColumns) -> np.ndarray | slice:
    if not cells.set_aside:
        return slice(None)
    if cells.bad.all():
        reasons = "; ".join(f"{reason} ({rows:,})" for reason, rows in cells.set_aside.items())
        raise DataError(f"No row can be used: {reasons}.")
    return ~cells.bad
