"""Find the usable rows of an audited table, and each model's decisions on them."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from calfair.auditing.columns import ScoreColumn, read_scores
from calfair.auditing.groupings import Grouping, views
from calfair.auditing.options import Options
from calfair.errors import ConfigError, DataError
from calfair.metrics.tally import UNRESOLVED
from calfair.results.run import Rows
from calfair.sources.convert import Problems, to_segment
from calfair.sources.parsing.cells import to_text
from calfair.sources.parsing.files import typed
from calfair.sources.table import TableReader

if TYPE_CHECKING:
    from calfair.auditing.model import AuditedModel

_NEARLY_ALL = 0.99
_SAME_DECISIONS = 0.95


class Decider(NamedTuple):
    """One way of deciding: a score with its threshold, or the logged decisions."""

    name: str
    selected: np.ndarray
    score: ScoreColumn | None
    threshold: float | None
    model: "AuditedModel | None" = None
    """The model that made these decisions, whose influence may stand beside them."""

    @property
    def selects_nearly_all(self) -> bool:
        """Any groups pass a cut that stops nobody, which is likely to be on another scale."""
        selected = int(np.count_nonzero(self.selected))
        return self.threshold is not None and selected > _NEARLY_ALL * len(self.selected)


class AuditedTable:
    """A row that one model cannot use is set aside for all, so that they are compared alike."""

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        self.options, self.models = options, _load_models(options, table)
        reader = options.reader(table)
        groups = {name: reader.groups(name) for name in options.group}
        scores = self._scores(reader)
        logged = reader.decisions(options.decision, options.selected) if options.decision else None
        outcomes = {"label": np.full(len(table), UNRESOLVED, np.int8)}
        if options.outcome:
            outcomes = reader.outcomes(options.outcome, options.blank_means)
        self.set_aside, self.notes = reader.problems.counts(), reader.notes
        keep = _usable(reader.problems)
        if self.set_aside:
            table = table[keep].reset_index(drop=True)
            groups = {name: own[keep].remove_unused_categories() for name, own in groups.items()}
        self.table = table
        self.scores = [score._replace(values=score.values[keep]) for score in scores]
        self.outcomes = {name: column[keep] for name, column in outcomes.items()}
        self.candidates = self._candidates(None if logged is None else logged[keep])
        self.views = views(groups, reader, options, self.candidates[0].selected)
        self.notes += filter(None, map(_one_sided, self.candidates))
        read = len(reader.table)
        self.rows = Rows(read=read, used=len(table), set_aside=read - len(table))

    def scored_rows(self, view: Grouping, candidate: Decider) -> pd.DataFrame:
        columns = {"group": view.groups, "selected": candidate.selected, **self.outcomes}
        if candidate.score and (probability := candidate.score.probability) is not None:
            columns["raw"] = probability
        if self.options.bunch:
            columns["bunch"] = _bunch_sizes(self.table[self.options.bunch], view)
        return pd.DataFrame(columns, copy=False)

    def segments(self) -> pd.DataFrame:
        """The columns that gaps are split by, as numbers or as text without addresses."""
        options = self.options
        columns = {n: typed(self.table[n], decimal=options.decimal) for n in options.segments}
        return pd.DataFrame(
            {n: own if own.dtype.kind == "f" else to_segment(own) for n, own in columns.items()}
        )

    def _scores(self, reader: TableReader) -> list[ScoreColumn]:
        """The models' come first."""
        options, scores = self.options, []
        size = len(self.models) + len(options.score)
        cuts: list[float | None] = [*(options.threshold * size)[:size]] or [None] * size
        for model in self.models:
            given, stated = pd.Series(model.scores(reader), name=model.name), cuts.pop(0)
            _usable(reader.problems)
            cut = self._own_cut(model) if stated is None else stated
            scores.append(read_scores(reader, given, cut, options))
        named = zip(options.score, cuts, strict=True)
        return scores + [read_scores(reader, reader.table[n], cut, options) for n, cut in named]

    def _own_cut(self, model: "AuditedModel") -> float | None:
        own = model.saved.cut if model.saved else None
        if self.options.decision and len(self.models) == 1:
            return None
        if own is None:
            raise ConfigError(f"{model.name} has no cut of its own. Give --threshold.")
        return own

    def _candidates(self, logged: np.ndarray | None) -> list[Decider]:
        """The log comes first, since it is what really happened."""
        models = [*self.models, *[None] * len(self.options.score)]
        scorers = list(zip(self.scores, models, strict=True))
        cut = [
            Decider(score.name, score.selected, score, score.threshold, model)
            for score, model in scorers
            if score.threshold is not None
        ]
        return cut if logged is None else [self._log(logged, scorers), *cut]

    def _log(
        self, logged: np.ndarray, scorers: list[tuple[ScoreColumn, "AuditedModel | None"]]
    ) -> Decider:
        """The logged decisions, with the model that made them or else the first logged score."""
        name = self.options.decision or ""
        for score, model in scorers:
            if model and _follows(logged, score.values):
                return Decider(name, logged, score, None, model)
        self.notes += [
            f"{name} does not follow the scores of {model.name}, so that model's influence is not "
            "shown beside it." + (" Give --threshold to audit the model." * (cut is None))
            for (_, _, cut, _), model in scorers
            if model and model.saved
        ]
        return Decider(name, logged, next((s for s, model in scorers if not model), None), None)


def _follows(logged: np.ndarray, scores: np.ndarray) -> bool:
    """Whether the selected rows are, nearly, those with the highest scores."""
    selected, refused = scores[logged == 1], scores[logged == 0]
    if not (len(selected) and len(refused)):
        return False
    cut = np.sort(np.concatenate([selected, refused]))[-len(selected)]
    top = np.count_nonzero(selected >= cut)
    return bool(top >= _SAME_DECISIONS * (len(selected) + np.count_nonzero(refused >= cut)))


def _load_models(options: Options, table: pd.DataFrame) -> "list[AuditedModel]":
    if not options.model:
        return []
    from calfair.auditing.model import AuditedModel

    names = [given.name if isinstance(given, Path) else "model" for given in options.model]
    uses = Counter(names)
    return [
        AuditedModel(given, name if uses[name] == 1 else f"{name} ({number})", options, table)
        for number, (given, name) in enumerate(zip(options.model, names, strict=True), 1)
    ]


def _bunch_sizes(ids: pd.Series, view: Grouping) -> np.ndarray:
    """How many rows of its group share each row's id. A row without one is alone."""
    codes, _ = pd.factorize(to_text(ids))
    bunches, _ = pd.factorize(codes * len(view.groups.categories) + view.groups.codes)
    return np.where(codes < 0, 1.0, np.bincount(bunches)[bunches])


def _one_sided(decider: Decider) -> str | None:
    score, rows = decider.score, len(decider.selected)
    selected = int(np.count_nonzero(decider.selected))
    if not (score and rows) or decider.threshold is None:
        return None
    if selected and not decider.selects_nearly_all:
        return None
    how_many = {0: "no row", rows: "every row"}.get(selected, f"{selected:,} of {rows:,} rows")
    return (
        f"{decider.name} runs from {score.values.min():g} to {score.values.max():g}, so a "
        f"threshold of {decider.threshold:g} selects {how_many}. That says nothing of fairness."
    )


def _usable(problems: Problems) -> np.ndarray | slice:
    if not (counts := problems.counts()):
        return slice(None)
    if problems.bad.all():
        reasons = "; ".join(f"{reason} ({rows:,})" for reason, rows in counts.items())
        raise DataError(f"No row can be used: {reasons}.")
    return ~problems.bad
