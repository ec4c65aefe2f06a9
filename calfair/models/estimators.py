"""scikit-learn classifiers and pipelines, and anything else with `predict_proba`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import logit
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.tree import DecisionTreeClassifier

from calfair.errors import ModelError
from calfair.models.boosters import as_booster
from calfair.models.predictor import SUREST, Predictor
from calfair.models.transformers import encoded_inputs, output_sources, steps_of, used_inputs
from calfair.spelling import MISSING

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier, DecisionTreeClassifier)


class Estimator(Predictor):
    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "predict_proba"):
            raise ModelError(
                f"A {type(estimator).__name__} is not a classifier with `predict_proba`."
            )
        self.estimator = estimator
        *self.steps, self.last = steps_of(estimator)
        first = [*self.steps, self.last][0]
        named = [str(name) for name in getattr(first, "feature_names_in_", [])]
        self._inputs = named or [f"x{at}" for at in range(getattr(first, "n_features_in_", 0))]
        self.names = used_inputs(first, named) if named else None
        self.width = len(self.names or self._inputs)
        self._booster = as_booster(self.last)
        self._sources = output_sources(self.steps, self._inputs)
        self._kind = self._exact_kind() if self._sources and None not in self._sources else None
        self._read_categories()
        self.needs_background = self._kind in (None, "linear")
        self.explains_probability = self._kind == "forest"

    def _read_categories(self) -> None:
        encoded = encoded_inputs(self.estimator, self._inputs) if self.names else {}
        self._values = {name: input.values for name, input in encoded.items()}
        self._native: dict[str, list[str]] = {}
        self.closed = frozenset(name for name, input in encoded.items() if not input.takes_unseen)
        self.categories = {
            name: [MISSING if pd.isna(value) else str(value) for value in values]
            for name, values in self._values.items()
        }
        if self._kind == "booster" and self._booster and self._booster.names:
            source = dict(zip(self._booster.names, self._sources or (), strict=True))
            native = {str(source[name]): known for name, known in self._booster.categories.items()}
            self.categories = native | self.categories

    def declare(self, categories: dict[str, list[str]]) -> None:
        """A category that no known encoder takes is given to the model as a pandas category."""
        self._native = {name: c for name, c in categories.items() if name not in self._values}

    def _exact_kind(self) -> str | None:
        last = self.last
        if self._booster:
            return "booster"
        if isinstance(last, _FORESTS):
            return "forest"
        if isinstance(last, LogisticRegression | SGDClassifier):
            return "linear" if getattr(last, "loss", "log_loss") == "log_loss" else None
        if isinstance(last, GradientBoostingClassifier):
            return "boosted" if last.loss == "log_loss" and last.init is None else None
        # shap reads a split on categories as if it were one on numbers.
        plain = isinstance(last, HistGradientBoostingClassifier) and last.is_categorical_ is None
        return "boosted" if plain else None

    def margins(self, matrix: np.ndarray) -> np.ndarray:
        if self._kind in ("linear", "boosted"):
            return self.estimator.decision_function(self._frame(matrix)).astype(float)
        if self._kind == "booster" and self._booster:
            return self._booster.margins(_coded(self._transformed(matrix), self._booster))
        probability = self.estimator.predict_proba(self._frame(matrix))[:, 1].astype(float)
        return logit(np.clip(probability, 1 - SUREST, SUREST))

    def shap(self, matrix: np.ndarray, background: np.ndarray) -> np.ndarray | None:
        if self._kind is None:
            return None
        values = self._shap_of_outputs(self._transformed(matrix), background)
        owners = pd.Index(self.names or self._inputs).get_indexer(self._sources)
        return values @ np.eye(self.width)[owners]

    def _shap_of_outputs(self, outputs: Any, background: np.ndarray) -> np.ndarray:
        if self._booster:
            return self._booster.shap(_coded(outputs, self._booster), background)
        if self._kind == "linear":
            typical = _dense(self._transformed(background)).mean(axis=0)
            return self.last.coef_[0] * (_dense(outputs) - typical)
        from shap import TreeExplainer

        values = TreeExplainer(self.last).shap_values(_dense(outputs), check_additivity=False)
        return values[..., 1] if values.ndim == 3 else values

    def _transformed(self, matrix: np.ndarray) -> Any:
        data = self._frame(matrix)
        for step in self.steps:
            data = step.transform(data)
        return data

    def _frame(self, matrix: np.ndarray) -> pd.DataFrame | np.ndarray:
        if self.names is None:
            return matrix
        frame = pd.DataFrame(matrix, columns=self.names).reindex(columns=self._inputs)
        for name, values in self._values.items():
            frame[name] = _decoded(frame[name].fillna(-1).to_numpy(int), values)
        for name, categories in self._native.items():
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), categories)
        return frame


def _decoded(codes: np.ndarray, values: list[Any]) -> pd.Series:
    """Code -1 becomes a value of the right type that the encoder does not know."""
    if isinstance(values[0], str):
        return pd.Series(np.array([*values, "(unseen)"], dtype=object)[codes], dtype=object)
    return pd.Series(np.array([*values, np.nanmin(values) - 1.0])[codes])


def _coded(data: Any, booster: Predictor) -> Any:
    """A frame as numbers, with the codes that the booster gave its categories in training."""
    if not isinstance(data, pd.DataFrame):
        return data
    data = data.set_axis(booster.names or data.columns, axis=1)
    for name, column in data.select_dtypes("category").items():
        known = booster.categories.get(name) or column.cat.categories.astype("str")
        codes = pd.Index(known).get_indexer(column.astype("str"))
        data[name] = np.where(codes < 0, np.nan, codes)
    return data.to_numpy(float)


def _dense(data: Any) -> np.ndarray:
    return np.asarray(data.toarray() if issparse(data) else data, dtype=float)
