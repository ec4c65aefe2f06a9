"""Try every remedy, choose on the training rows, and report on rows held out from all of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from calfair.calibration.cut import best_cut
from calfair.errors import ConfigError, DataError
from calfair.metrics.quality import log_loss
from calfair.models.model import Model
from calfair.remedies.base import log_odds
from calfair.remedies.gaps import midway_cut
from calfair.results.remedies import Candidate, Mitigation, Performance, Sweep
from calfair.study import advice
from calfair.study.evaluator import Evaluator, Groups
from calfair.study.recipes import (
    LEARNERS,
    RECIPES,
    Recipe,
    TrainingTask,
    group_cutoffs,
    learner_named,
    train,
)
from calfair.study.search import check_threshold, stratified_folds
from calfair.study.table import StudyProgress, Table
from calfair.words import listing, plural

HELD_OUT, FOLDS = 0.3, 3
_COMMON = 0.2
"""Where either outcome is rarer than this, a cut of 0.5 says little."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """See docs/remedies.md for each option."""

    reference: str | None = None
    threshold: float | None = None
    learner: Literal["logistic", "boosted", "forest"] | None = None
    performance: Performance | None = None
    max_cost: float = 0.03
    allow_attribute: bool = False
    also: Sequence[str] = ()
    max_rows: int = 50_000
    seed: int = 0
    band: float = 0.8
    favourable: bool = True
    regions: dict[str, str] = field(default_factory=dict)
    live: Model | None = None
    """A monitor's model, which is then the baseline. It has seen none of the rows."""
    share: float | None = None
    """The share of rows that a monitor selects."""
    score: str | None = None
    """The column that `live` stands in for, if the monitor has scores and no model."""
    serves_groups: bool = True
    """Whether a saved model can tell a lead's group from the attribute's column. Bands cannot."""

    def __post_init__(self) -> None:
        optional = [recipe.method for recipe in RECIPES if recipe.on_request]
        if unknown := [method for method in self.also if method not in optional]:
            raise ConfigError(f"--also is {unknown[0]!r}. It can add {listing(optional)}.")
        check_threshold(self.threshold)
        if self.threshold and self.score:
            raise ConfigError(
                f"--threshold does not apply: the monitor's cut on {self.score} does."
            )
        if not 0 <= self.max_cost <= 1:
            raise ConfigError("--max-cost is a share from 0 to 1: 0.03 is three points.")

    @property
    def recipes(self) -> list[Recipe]:
        wanted = [each for each in RECIPES if not each.on_request or each.method in self.also]
        if self.score:
            return [each for each in wanted if not each.retrains]
        return [each for each in wanted if self.serves_groups or not _decides_by_group(each)]


def _decides_by_group(recipe: Recipe) -> bool:
    transforms = ("disparate_impact_remover", "optimized_preprocessing")
    return recipe.stage == "after training" or recipe.method in transforms


class Tuned(NamedTuple):
    setting: dict[str, float]
    cut: float
    selected: np.ndarray


def mitigate(
    table: Table, question: Question, progress: StudyProgress = lambda *_: None
) -> tuple[Mitigation, dict[str, Model]]:
    """The comparison, and each method's model exactly as it was measured."""
    table = table.within(question.max_rows, question.seed)
    contest = Contest(table, question)
    candidates, models = [], {}
    for done, recipe in enumerate(question.recipes):
        progress(recipe.title, done, len(question.recipes))
        candidate, models[recipe.method] = contest.enter(recipe)
        candidates.append(candidate)
    best = advice.best(candidates, question.max_cost, allow_attribute=True)
    recommended = advice.best(
        candidates, question.max_cost, allow_attribute=question.allow_attribute
    )
    shown = dict.fromkeys(filter(None, ["none", recommended, best]))
    terms = {"band": question.band, "favourable": question.favourable}
    result = Mitigation(
        data=table.describe(test=contest.test),
        seed=question.seed,
        baseline=contest.describe_baseline(),
        score=question.score,
        learner=contest.learner,
        performance=contest.performance,
        max_cost=question.max_cost,
        candidates=sorted(candidates, key=advice.rank),
        recommended=recommended,
        best=best,
        headline="",
        tables={m: contest.judge.assessment(contest.decide(models[m]), **terms) for m in shown},
        sweeps=contest.sweeps(),
        notes=[*table.notes, *contest.notes()],
    )
    return advice.with_headline(result), models


class Contest:
    """Every remedy selects as many rows as the baseline: selecting everyone is always fair."""

    def __init__(self, table: Table, question: Question) -> None:
        if len(table.features) < 2:
            raise DataError(f"No column beside {table.attribute} and {table.outcome} is a feature.")
        self.question = question
        self.groups = Groups.of(table, question.reference, question.regions)
        self.rows, self.test = table.split(HELD_OUT, question.seed)
        self.folds = stratified_folds(self.rows.labels, question.seed, FOLDS)
        self.common = table.rarer >= _COMMON * len(table)
        self.performance = question.performance or "tpr"
        self.learner, fitted = self._choose_learner()
        self.baselines = [question.live] * FOLDS if question.live else fitted
        self.probability = self._out_of_fold(self.baselines)
        self.cut = self._baseline_cut()
        self.chooser = self._evaluator(self.rows, self.probability >= self.cut)
        self.judge = self._evaluator(self.test, _scores(self.whole.baseline, self.test) >= self.cut)

    def enter(self, recipe: Recipe) -> tuple[Candidate, Model]:
        tuned = min((self._try(recipe, each) for each in recipe.settings), key=self._merit)
        model = self.rows.finished(recipe.fit(self.whole, **tuned.setting), tuned.cut)
        candidate = Candidate(
            method=recipe.method,
            title=recipe.title,
            stage=recipe.stage,
            uses_attribute=self.rows.attribute in model.features,
            setting=tuned.setting,
            cut=tuned.cut,
            cutoffs=self._cutoffs(model) if recipe.stage == "after training" else {},
            choice=self.chooser.choice(tuned.selected, self.question.max_cost),
            **self.judge.figures(self.decide(model)),
        )
        return candidate, model

    def decide(self, model: Model) -> np.ndarray:
        return _scores(model, self.test) >= model.cut

    def sweeps(self) -> list[Sweep]:
        remedy = self.whole.learn(group_cutoffs(self.whole))
        sweep = remedy.sweep_.assign(cutoff=self._as_served(remedy.sweep_["cutoff"]))
        return [
            Sweep(
                group=group, chosen=self._as_served(remedy.cutoffs_[group]), **rows.to_dict("list")
            )
            for group, rows in sweep.set_index("group").groupby("group", sort=False)
        ]

    def describe_baseline(self) -> str:
        if self.question.live:
            return "the monitor's score" if self.question.score else "the monitor's model"
        return f"{LEARNERS[self.learner]} on every feature, {self.rows.attribute} included"

    def notes(self) -> list[str]:
        small = set(self.rows.groups) | set(self.test.groups)
        small -= set(self.groups.members)
        if not small:
            return []
        pooled = len(self.groups.compared) > len(set(self.groups.members.values()))
        fate = "compared as one, (other)" if pooled else "too few to count in total loss"
        names = listing(sorted(small), 6)
        return [f"The rows of {plural(len(small), 'smaller group')} are {fate}: {names}."]

    @cached_property
    def whole(self) -> TrainingTask:
        baseline = self.question.live or train(self._estimator, self.rows)
        return self._training(np.arange(len(self.rows)), baseline)

    @cached_property
    def _parts(self) -> list[TrainingTask]:
        pairs = zip(self.folds, self.baselines, strict=True)
        return [self._training(rows, baseline) for (rows, _), baseline in pairs]

    @property
    def _estimator(self) -> object:
        return learner_named(self.learner, self.question.seed)

    def _training(self, rows: np.ndarray, baseline: Model) -> TrainingTask:
        return TrainingTask(
            table=self.rows.take(rows),
            members=self.groups.members,
            reference=self.groups.reference,
            learner=self._estimator,
            baseline=baseline,
            probability=self.probability[rows],
            cut=self.cut,
            seed=self.question.seed,
        )

    def _cutoffs(self, model: Any) -> dict[str, float]:
        offsets = model.adjustments[-1].offsets
        return {name: self._as_served(expit(logit(model.cut) - by)) for name, by in offsets.items()}

    def _as_served(self, probability: Any) -> Any:
        """A baseline probability in the units of the monitor's score, if that is what decides."""
        if not self.question.score:
            return probability
        margins, scores = log_odds(self.probability), self.rows.leads[self.question.score]
        return np.polyval(np.polyfit(margins, scores, 1), log_odds(probability))

    def _choose_learner(self) -> tuple[str, list[Model]]:
        """The one of lower out-of-fold log loss, with its fit to each fold."""
        names = [self.question.learner] if self.question.learner else ["logistic", "boosted"]
        parts, seed = [self.rows.take(rows) for rows, _ in self.folds], self.question.seed
        fits = {name: [train(learner_named(name, seed), part) for part in parts] for name in names}
        best = min(fits, key=lambda name: log_loss(self._out_of_fold(fits[name]), self.rows.labels))
        return best, fits[best]

    def _baseline_cut(self) -> float:
        question = self.question
        cut = question.threshold or (0.5 if self.common and not question.share else None)
        if cut and 0 < np.mean(self.probability >= cut) < 1:
            return cut
        if question.threshold:
            low, high = self.probability.min(), self.probability.max()
            raise ConfigError(
                f"--threshold {cut:g} selects every row or none: probabilities run from {low:.3g} "
                f"to {high:.3g}. Leave it out to get the cut that is best for F2."
            )
        by_f2 = np.mean(self.probability >= best_cut(self.probability, self.rows.labels))
        # Where positives are the many, the best F2 comes of selecting nearly everyone.
        share = by_f2 if by_f2 < 0.5 else self.rows.labels.mean()
        return midway_cut(self.probability, question.share or float(share))

    def _try(self, recipe: Recipe, setting: dict[str, float]) -> Tuned:
        if recipe.method == "none":
            return Tuned(setting, self.cut, self.chooser.baseline)
        probability = self._out_of_fold([recipe.fit(part, **setting) for part in self._parts])
        cut = midway_cut(probability, self.chooser.baseline.mean())
        return Tuned(setting, cut, probability >= cut)

    def _merit(self, tuned: Tuned) -> float:
        """The fairest setting that is affordable; if none is, the first, which is the mildest."""
        affordable = self.chooser.affordable(tuned.selected, self.question.max_cost)
        return self.chooser.loss(tuned.selected) if affordable else np.inf

    def _out_of_fold(self, models: Sequence[Model]) -> np.ndarray:
        probability = np.empty(len(self.rows))
        for model, (_, rows) in zip(models, self.folds, strict=True):
            probability[rows] = _scores(model, self.rows.take(rows))
        return probability

    def _evaluator(self, table: Table, baseline: np.ndarray) -> Evaluator:
        return Evaluator(table, self.groups, baseline, self.performance, self.question.seed)


def _scores(model: Model, table: Table) -> np.ndarray:
    return expit(model.margins(table.leads))
