"""Take a scikit-learn model apart into the steps, classifier and calibrator that a lead passes."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

from calfair.errors import ModelError
from calfair.models.boosters import as_booster
from calfair.models.predictor import Attribution
from calfair.models.transformers import THRESHOLDED, members, output_sources, steps_of
from calfair.models.trees import Trees

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier, DecisionTreeClassifier)


class Route:
    """One way through a model. `CalibratedClassifierCV` has one for each fold, and averages."""

    def __init__(self, steps: list[Any], calibrated: Any = None) -> None:
        *self.steps, self.last = steps
        self.first, self.calibrated = steps[0], calibrated
        self.booster = as_booster(self.last)
        named = input_names(self.first)
        self.inputs = named or [f"x{at}" for at in range(_input_count(self.first))]
        self.sources = output_sources(self.steps, self.inputs)
        self.kind = self._exact_kind() if self.sources and None not in self.sources else None

    def _exact_kind(self) -> str | None:
        """Which exact method explains the classifier, if any does."""
        last = self.last
        if self.booster:
            return "booster" if self.booster.gives_log_odds and self.booster.has_shap else None
        if isinstance(last, _FORESTS):
            return "forest"
        if isinstance(last, LogisticRegression | SGDClassifier):
            return "linear" if getattr(last, "loss", "log_loss") == "log_loss" else None
        if isinstance(last, GradientBoostingClassifier):
            return "boosted" if last.loss == "log_loss" and last.init is None else None
        # shap reads a split on categories as if it were one on numbers.
        plain = isinstance(last, HistGradientBoostingClassifier) and last.is_categorical_ is None
        return "boosted" if plain else None

    @property
    def gives_log_odds(self) -> bool:
        """Whether the classifier's own output is the log-odds of the whole route."""
        return self.kind not in (None, "forest") and not self.calibrated

    @property
    def scale(self) -> float:
        """The log-odds for each unit of the classifier's `decision_function`."""
        return self.booster.scale if self.booster else 1.0

    def transform(self, data: Any) -> Any:
        """What the classifier gets of the model's inputs."""
        for step in self.steps:
            data = step.transform(data)
        return self.booster.prepare(data) if self.booster else data

    def output(self, transformed: Any) -> np.ndarray:
        """What SHAP values add up to: a forest's probability, or else the log-odds."""
        if self.booster:
            return self.booster.margins(transformed)
        if self.kind == "forest":
            return self.last.predict_proba(transformed)[:, 1]
        return self.last.decision_function(transformed).astype(float)

    def attribution(self, data: Any, background: Any, names: list[str]) -> Attribution:
        """Exact SHAP values, summed for each of the inputs in `names`."""
        transformed = self.transform(data)
        owners = pd.Index(names).get_indexer(self.sources)
        return Attribution(
            self._shap(transformed, background) @ np.eye(len(names))[owners],
            self.output(transformed),
            None if self.gives_log_odds else self._probability,
        )

    def _shap(self, transformed: Any, background: Any) -> np.ndarray:
        if self.booster:
            return self.booster.shap(transformed)
        if self.kind == "linear":
            typical = _dense(self.transform(background)).mean(axis=0)
            return self.last.coef_[0] * (_dense(transformed) - typical)
        if self.kind == "forest":
            from calfair.models.treeshap import tree_shap

            return tree_shap(Trees.of_forest(self.last), _dense(transformed))
        from shap import TreeExplainer

        return TreeExplainer(self.last).shap_values(_dense(transformed), check_additivity=False)

    def _probability(self, output: np.ndarray) -> np.ndarray:
        """Calibrate with scikit-learn's own code, given the output in place of a classifier."""
        probability = np.clip(output, 0, 1) if self.kind == "forest" else expit(output)
        if not self.calibrated:
            return probability
        decides = hasattr(self.calibrated.estimator, "decision_function")
        calibrated = copy(self.calibrated)
        calibrated.estimator = _GivenDecision() if decides else _GivenProbability()
        calibrated.estimator.classes_ = self.calibrated.estimator.classes_
        response = output / self.scale if decides else probability
        return calibrated.predict_proba(response.ravel())[:, 1].reshape(output.shape)


class _GivenDecision(ClassifierMixin, BaseEstimator):
    def decision_function(self, given: np.ndarray) -> np.ndarray:
        return given


class _GivenProbability(ClassifierMixin, BaseEstimator):
    def predict_proba(self, given: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - given, given])


def routes_of(estimator: Any) -> list[Route]:
    *steps, last = steps_of(estimator)
    if not isinstance(last, CalibratedClassifierCV):
        return [Route([*steps, last])]
    folds = last.calibrated_classifiers_
    return [Route([*steps, *steps_of(fold.estimator)], fold) for fold in folds]


def own_cut(estimator: Any, route: Route) -> float | None:
    """The probability from which the model's `predict` gives a win, if a threshold was set."""
    last = steps_of(estimator, thresholds=True)[-1]
    if not isinstance(last, THRESHOLDED):
        return route.booster.cut if route.booster and not route.calibrated else None
    decides = last.response_method == "decision_function"
    if isinstance(last, FixedThresholdClassifier):
        automatic = 0.0 if decides else 0.5
        threshold = automatic if last.threshold == "auto" else last.threshold
        label = last.pos_label
    else:
        threshold, label = last.best_threshold_, last._curve_scorer._get_pos_label()
    if decides:
        if not route.gives_log_odds:
            raise ModelError(
                "Its threshold is on a `decision_function` that is not the log-odds of its "
                'probability. Fit it with `response_method="predict_proba"`.'
            )
        threshold = expit(threshold * route.scale)
    # A threshold for predicting a loss gives its ties to the loss.
    return float(threshold if label in (None, last.classes_[1]) else 1 - threshold + 1e-9)


def input_names(first: Any) -> list[str]:
    """The column names that a model's first step was fitted on; none for an array."""
    names = getattr(first, "feature_names_in_", getattr(first, "feature_names_", []))
    # An ensemble of CatBoost models has no names of its own.
    names = [str(name) for name in names] or next(map(input_names, _first_steps(first)), [])
    # CatBoost and LightGBM make up names for an array's columns.
    made_up = ([f"{prefix}{at}" for at in range(len(names))] for prefix in ("", "Column_"))
    return [] if names in made_up else names


def _first_steps(ensemble: Any) -> list[Any]:
    return [steps_of(member)[0] for member in members(ensemble)]


def _input_count(first: Any) -> int:
    """The number of a first step's inputs. CatBoost's `n_features_in_` is 0 after loading."""
    return getattr(first, "n_features_in_", 0) or len(getattr(first, "feature_names_", ()))


def _dense(data: Any) -> np.ndarray:
    return np.asarray(data.toarray() if issparse(data) else data, dtype=float)
