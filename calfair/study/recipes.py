"""Each remedy as a way to get from training rows to a model that a monitor can run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from calfair.metrics.groups import OTHER
from calfair.models.adjusted import Adjusted, Adjustment
from calfair.models.layout import Layout
from calfair.models.model import Model
from calfair.remedies.adversarial import AdversarialDebiasing
from calfair.remedies.after import GroupCalibrated, GroupCutoffs, RejectOptionPivot
from calfair.remedies.base import log_odds, standardised
from calfair.remedies.before import DisparateImpactRemover, DropAttribute, Resampled, Reweighted
from calfair.remedies.during import FairBoostedTrees, FairLogisticRegression
from calfair.remedies.optimized import OptimizedPreprocessing
from calfair.results.remedies import Stage
from calfair.study.table import Table

LEARNERS = {
    "logistic": "logistic regression",
    "boosted": "boosted trees",
    "forest": "random forest",
}


def learner_named(name: str, seed: int) -> Any:
    if name == "logistic":
        return make_pipeline(*standardised(), LogisticRegression(max_iter=1000))
    if name == "forest":
        return RandomForestClassifier(min_samples_leaf=5, max_depth=12, random_state=seed)
    return XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, random_state=seed)


def train(learner: Any, table: Table) -> Model:
    layout = table.layout()
    return table.model(clone(learner).fit(layout.matrix(table.leads), table.labels), layout)


@dataclass(frozen=True)
class TrainingTask:
    """One set of training rows, and the model that does nothing about fairness."""

    table: Table
    members: dict[str, str]
    reference: str
    learner: Any
    baseline: Model
    probability: np.ndarray
    """The baseline's, from fits that had not seen the row."""
    cut: float
    seed: int

    @cached_property
    def groups(self) -> np.ndarray:
        return self.table.groups.map(self.members).fillna(OTHER).to_numpy(object)

    @cached_property
    def blind(self) -> Table:
        leads = DropAttribute(self.table.attribute).fit_transform(self.table.leads)
        features = {name: self.table.features[name] for name in leads}
        return replace(self.table, leads=leads, features=features)

    @cached_property
    def _encoded(self) -> tuple[Layout, np.ndarray]:
        layout = self.blind.layout()
        return layout, layout.matrix(self.blind.leads)

    def retrain(self, remedy: Any) -> Model:
        """The attribute guides the fit, but the model that comes of it never sees it."""
        layout, matrix = self._encoded
        remedy.fit(matrix, self.table.labels, sensitive_features=self.groups)
        return self.blind.model(remedy.estimator_, layout)

    def learn(self, remedy: Any) -> Any:
        return remedy.fit(self.probability, self.table.labels, sensitive_features=self.groups)

    def shift(self, remedy: Any) -> Model:
        """A cutoff of a group's own is the common cut after a shift in that group's log-odds."""
        cutoffs = self.learn(remedy).cutoffs_
        offsets = {group: logit(self.cut) - log_odds(own) for group, own in cutoffs.items()}
        return self.adjust(self.baseline, offsets=offsets)

    def adjust(self, model: Model, **changes: Any) -> Model:
        groups = {"attribute": self.table.attribute, "members": self.members, "others": OTHER}
        return Adjusted.of(model, Adjustment(**groups, **changes))


@dataclass(frozen=True)
class Recipe:
    method: str
    title: str
    stage: Stage
    fit: Callable[..., Model]
    """Takes a `TrainingTask` and one of `settings` as keywords."""
    settings: tuple[dict[str, float], ...] = ({},)
    retrains: bool = True
    on_request: bool = False


def group_cutoffs(rows: TrainingTask) -> GroupCutoffs:
    return GroupCutoffs(cut=rows.cut, reference=rows.reference)


def _resampled(kind: Any) -> Callable[[TrainingTask], Model]:
    return lambda rows: rows.retrain(Resampled(rows.learner, kind=kind, random_state=rows.seed))


def _repaired(rows: TrainingTask, level: float) -> Model:
    remover = DisparateImpactRemover(level=level)
    leads = remover.fit_transform(rows.blind.leads, sensitive_features=rows.groups)
    model = train(rows.learner, replace(rows.blind, leads=leads))
    return rows.adjust(model, repairs=remover.knots_)


def _pivoted(rows: TrainingTask, width: float) -> Model:
    """`width` is a share of the room beside the cut, which with rare positives is little."""
    return rows.shift(RejectOptionPivot(theta=width * min(rows.cut, 1 - rows.cut), cut=rows.cut))


def _optimized(rows: TrainingTask, epsilon: float) -> Model:
    """Its predictions are a table by group and bin, which a full-grown tree holds exactly."""
    layout = rows.table.layout()
    matrix = layout.matrix(rows.table.leads)
    attribute = pd.Index([column.feature for column in layout.columns]) == rows.table.attribute
    remedy = OptimizedPreprocessing(epsilon=epsilon)
    remedy.fit(matrix[:, ~attribute], rows.table.labels, sensitive_features=rows.groups)
    chances = remedy.predict_proba(matrix[:, ~attribute], sensitive_features=rows.groups)
    matrix[:, np.delete(np.flatnonzero(~attribute), list(remedy.edges_))] = 0
    tree = DecisionTreeClassifier(min_impurity_decrease=1e-12, random_state=0)
    tree.fit(matrix.repeat(2, axis=0), np.tile([0, 1], len(matrix)), chances.ravel())
    return rows.table.model(tree, layout)


def _each(name: str, *values: float) -> tuple[dict[str, float], ...]:
    return tuple({name: value} for value in values)


_STRENGTHS = _each("strength", 1, 4, 16, 32, 64)

RECIPES = (
    Recipe("none", "Doing nothing", "none", lambda rows: rows.baseline, retrains=False),
    Recipe(
        "drop_attribute",
        "Dropping the attribute",
        "before training",
        lambda rows: train(rows.learner, rows.blind),
    ),
    Recipe(
        "reweighting",
        "Reweighting",
        "before training",
        lambda rows: rows.retrain(Reweighted(rows.learner)),
    ),
    Recipe("uniform_resampling", "Uniform resampling", "before training", _resampled("uniform")),
    Recipe(
        "preferential_resampling",
        "Preferential resampling",
        "before training",
        _resampled("preferential"),
    ),
    Recipe(
        "disparate_impact_remover",
        "Disparate impact remover",
        "before training",
        _repaired,
        _each("level", 0.5, 1),
    ),
    Recipe(
        "fair_logistic",
        "Penalised logistic regression",
        "in training",
        lambda rows, strength: rows.retrain(FairLogisticRegression(strength=strength)),
        _STRENGTHS,
    ),
    Recipe(
        "fair_boosting",
        "Penalised boosted trees",
        "in training",
        lambda rows, strength: rows.retrain(FairBoostedTrees(strength=strength)),
        _STRENGTHS,
    ),
    Recipe(
        "group_cutoffs",
        "Per-group cutoffs",
        "after training",
        lambda rows: rows.shift(group_cutoffs(rows)),
        retrains=False,
    ),
    Recipe(
        "reject_option",
        "Reject-option pivot",
        "after training",
        _pivoted,
        _each("width", 0.05, 0.1, 0.15, 0.2, 0.3, 0.5),
        retrains=False,
    ),
    Recipe(
        "group_calibration",
        "Group-aware calibration",
        "after training",
        lambda rows: rows.shift(GroupCalibrated(cut=rows.cut)),
        retrains=False,
    ),
    Recipe(
        "optimized_preprocessing",
        "Optimized pre-processing",
        "before training",
        _optimized,
        _each("epsilon", 0.01, 0.1),
        on_request=True,
    ),
    Recipe(
        "adversarial_debiasing",
        "Adversarial debiasing",
        "in training",
        lambda rows, strength: rows.retrain(
            AdversarialDebiasing(strength=strength, random_state=rows.seed)
        ),
        _each("strength", 0.5, 2, 8),
        on_request=True,
    ),
)
