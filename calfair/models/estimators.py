"""Score with scikit-learn classifiers and pipelines, CatBoost, or any `predict_proba`."""

from typing import Any

import numpy as np
import pandas as pd

from calfair.errors import ModelError
from calfair.models.boosters import Booster, CatBoost, as_booster
from calfair.models.predictor import Attribution, Predictor, log_odds
from calfair.models.routes import input_names, own_cut, routes_of
from calfair.models.text_inputs import UNSEEN, TextInput
from calfair.models.transformers import encoded_inputs, imputed_inputs, leaves, used_inputs
from calfair.spelling import MISSING


class Estimator(Predictor):
    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "predict_proba"):
            raise ModelError(
                f"A {type(estimator).__name__} is not a classifier with `predict_proba`."
            )
        self.estimator, self.routes = estimator, routes_of(estimator)
        route = self.routes[0]
        self._inputs, self._is_named = route.inputs, bool(input_names(route.first))
        if not self._inputs:
            raise ModelError(
                f"A {type(route.first).__name__} does not say which inputs it takes. Give it "
                "`feature_names_in_`, the names of the columns that it was fitted on."
            )
        self.names = used_inputs(route.first, self._inputs) if self._is_named else None
        self.width = len(self.names or self._inputs)
        self.cut = own_cut(estimator, route)
        self._is_exact = all(each.kind for each in self.routes)
        self.needs_background = not self._is_exact or route.kind == "linear"
        self._read_categories()

    def _read_categories(self) -> None:
        """Find which inputs reach an encoder, a booster's native categories or CatBoost's text."""
        parts = list(leaves(self.estimator, self._inputs))
        if texts := [sources[0] for step, sources in parts if hasattr(step, "build_analyzer")]:
            raise ModelError(
                f"It takes `{texts[0]}` as free text, which calfair does not keep. Give its scores "
                "in a column instead, or to `calfair.audit` as an array."
            )
        encoded = encoded_inputs(parts)
        if not self._is_named:
            if any(isinstance(input.values[0], str) for input in encoded.values()):
                raise ModelError("It encodes text from an array. Fit it on a data frame instead.")
            encoded = {}
        self._encoded = {name: input.values for name, input in encoded.items()}
        self.closed = frozenset(name for name, input in encoded.items() if not input.takes_unseen)
        self._native: dict[str, list[Any]] = {}
        self._text: dict[str, TextInput] = {}
        self._fitted_as: dict[str, tuple[Booster, str]] = {}
        known = {id(route.last): route.booster for route in self.routes}
        for step, sources in parts:
            if booster := known.get(id(step)) or as_booster(step):
                self._read_booster(booster, sources, imputed_inputs(parts))
        self.open = frozenset(self._text.keys() - self._encoded.keys() - self._native.keys())
        self.categories = {
            name: [MISSING if pd.isna(value) else str(value) for value in values]
            for name, values in (
                dict.fromkeys(self.open, ()) | self._encoded | self._native
            ).items()
        }

    def _read_booster(self, booster: Booster, sources: list[Any], imputed: set[str]) -> None:
        if isinstance(booster, CatBoost):
            for at in booster.text_positions:
                if (source := sources[at]) is not None:
                    text = self._text.setdefault(source, TextInput(source in imputed))
                    text.readers.append((booster, at))
            return
        for name, source in zip(booster.names or (), sources, strict=False):
            if source is not None and name in booster.values:
                self._native.setdefault(source, booster.values[name])
                self._fitted_as.setdefault(source, (booster, name))

    def could_be(self, name: str, categories: list[str]) -> bool | None:
        if name not in self._fitted_as:
            return None
        booster, own_name = self._fitted_as[name]
        return booster.could_be(own_name, categories)

    def declare(self, categories: dict[str, list[str]]) -> None:
        """A category that no known step takes is given to the model as a pandas category."""
        for name, listed in categories.items():
            if name in self.open:
                self._text[name].cells = listed
            elif self._is_named and not self.categories.get(name):
                self._native[name] = listed

    def margins(self, matrix: np.ndarray) -> np.ndarray:
        route, data = self.routes[0], self._data(matrix)
        if route.gives_log_odds:
            return route.output(route.transform(data))
        both = np.asarray(self.estimator.predict_proba(data), dtype=float)
        if both.shape != (len(matrix), 2) or np.abs(both - 0.5).max() > 0.5 + 1e-6:
            raise ModelError("Its `predict_proba` does not give the probabilities of two classes.")
        return log_odds(both[:, 1])

    def attributions(self, matrix: np.ndarray, background: np.ndarray) -> list[Attribution]:
        if not self._is_exact:
            return []
        data, typical = self._data(matrix), self._data(background)
        return [each.attribution(data, typical, self.names or self._inputs) for each in self.routes]

    def _data(self, matrix: np.ndarray) -> pd.DataFrame | np.ndarray:
        """The leads as the model saw them in training, with values in place of codes."""
        if not (self._is_named or self.open):
            return matrix
        frame = pd.DataFrame(matrix, columns=self.names or self._inputs)
        frame = frame.reindex(columns=self._inputs)
        for name in {*self._native, *self._encoded, *self.open}:
            codes = frame[name].fillna(-1).to_numpy(int)
            if name in self._native:
                frame[name] = pd.Categorical.from_codes(codes, self._native[name])
            elif name in self._encoded:
                frame[name] = _decoded(codes, self._encoded[name])
            else:
                frame[name] = self._text[name].decode(codes)
        return frame if self._is_named else frame.to_numpy(object)


def _decoded(codes: np.ndarray, values: list[Any]) -> pd.Series:
    """An encoder's values by code. Code -1 becomes one of the right type that it does not know."""
    if isinstance(values[0], str):
        return pd.Series(np.array([*values, UNSEEN], dtype=object)[codes], dtype=object)
    return pd.Series(np.array([*values, np.nanmin(values) - 1.0])[codes])
