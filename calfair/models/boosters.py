"""XGBoost and LightGBM models, explained by their libraries' own TreeSHAP or by woodelf."""

import json
import os
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from calfair.errors import ModelError
from calfair.models.predictor import Predictor

# woodelf, on one thread, pays for every leaf once and then little for each row. It overtakes
# XGBoost near here, whatever the number of trees, for the depths that were measured.
_WOODELF_FROM_ROWS_PER_THREAD = 2_000
_WOODELF_TO_DEPTH = 10


class XGBoost(Predictor):
    def __init__(self, booster: Any) -> None:
        learner = json.loads(booster.save_config())["learner"]
        self.objective = learner["objective"]["name"]
        self.kind = learner["gradient_booster"]["name"]
        self.width, self.names = booster.num_features(), booster.feature_names
        self._stored = _xgboost_categories(booster)
        self.categories = {name: _stored_names(entry) for name, entry in self._stored.items()}
        self.whole = self.booster = booster
        best = booster.attr("best_iteration")
        if self.kind == "gblinear" or (self.kind == "dart" and (best or self.categories)):
            raise ModelError(
                "XGBoost's `gblinear` is not supported, nor `dart` with early stopping or native "
                "categories. Use `gbtree`."
            )
        if best or self.categories:
            # A slice also drops the stored category names, so the codes given here are used as
            # they are: XGBoost's own recoding takes an unseen category for another.
            self.booster = booster[: int(best) + 1 if best else booster.num_boosted_rounds()]

    @property
    def gives_log_odds(self) -> bool:
        return self.objective in ("binary:logistic", "binary:logitraw", "reg:logistic")

    def could_be(self, name: str, categories: list[str]) -> bool | None:
        """Compare with what the file kept: each name's length, and the start of their bytes."""
        entry = self._stored.get(name, {})
        if not entry.get("offsets"):
            return None
        kept = bytes(byte % 256 for byte in entry["values"])
        lengths = np.diff(entry["offsets"]).tolist()
        encoded = [category.encode() for category in categories]
        same_lengths = lengths in (list(map(len, categories)), list(map(len, encoded)))
        return same_lengths and b"".join(encoded).startswith(kept)

    def margins(self, matrix: Any) -> np.ndarray:
        margins = self.booster.inplace_predict(
            matrix, predict_type="margin", validate_features=False
        )
        return margins.astype(float)

    def shap(self, matrix: Any, background: Any) -> np.ndarray:
        return self._by_woodelf(matrix) if self._suits_woodelf(matrix) else self._by_itself(matrix)

    def _by_itself(self, matrix: Any) -> np.ndarray:
        from xgboost import DMatrix

        data = DMatrix(matrix, feature_types=self.booster.feature_types, enable_categorical=True)
        values = self.booster.predict(data, pred_contribs=True, validate_features=False)
        return values[:, :-1].astype(float)

    def _by_woodelf(self, matrix: np.ndarray) -> np.ndarray:
        # XGBoost compares in float32, and a float64 value may fall on the other side of a split.
        frame = pd.DataFrame(matrix.astype(np.float32, order="F")).rename(columns=str)
        return self._woodelf.shap_values(frame, verbose=False).astype(float)

    def _suits_woodelf(self, matrix: Any) -> bool:
        from joblib import cpu_count

        threads = int(os.environ.get("OMP_NUM_THREADS") or cpu_count())
        return (
            isinstance(matrix, np.ndarray)
            and len(matrix) >= _WOODELF_FROM_ROWS_PER_THREAD * threads
            and self.kind == "gbtree"
            and "c" not in (self.booster.feature_types or ())
            and self._depth <= _WOODELF_TO_DEPTH
        )

    @cached_property
    def _woodelf(self) -> Any:
        from woodelf import WoodelfExplainer

        return WoodelfExplainer(self.booster)

    @cached_property
    def _depth(self) -> int:
        """A text dump indents each node by its depth."""
        return max(
            line.count("\t") for tree in self.booster.get_dump() for line in tree.split("\n")
        )


def _xgboost_categories(booster: Any) -> dict[str, dict[str, Any]]:
    """What the file holds about the values of each categorical input."""
    kinds = booster.feature_types or []
    if "c" not in kinds or not booster.feature_names:
        return {}
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = model.get("gbtree", model)["model"].get("cats", {}).get("enc") or [{}] * len(kinds)
    inputs = zip(booster.feature_names, kinds, stored, strict=True)
    return {name: entry for name, kind, entry in inputs if kind == "c"}


def _stored_names(entry: dict[str, Any]) -> list[str]:
    """Nothing unless all are ASCII: XGBoost 3.2 counts characters but cuts bytes."""
    values, offsets = entry.get("values", []), entry.get("offsets")
    if offsets is None:
        return [str(value) for value in values]
    if not all(0 <= byte < 128 for byte in values):
        return []
    return [bytes(values[start:end]).decode() for start, end in pairwise(offsets)]


class LightGBM(Predictor):
    def __init__(self, booster: Any) -> None:
        self.booster = booster
        about = booster.dump_model(num_iteration=1)
        self.objective, _, sigmoid = about.get("objective", "custom").partition(" sigmoid:")
        rounds = booster.best_iteration if booster.best_iteration > 0 else booster.num_trees()
        self.scale = float(sigmoid or 1) / (rounds if about["average_output"] else 1)
        names = booster.feature_name()
        self.width, self.names = len(names), None if names[0] == "Column_0" else names
        self.categories = _lightgbm_categories(booster)

    @property
    def gives_log_odds(self) -> bool:
        return self.objective in ("binary", "cross_entropy")

    def margins(self, matrix: Any) -> np.ndarray:
        return self.scale * self.booster.predict(matrix, raw_score=True)

    def shap(self, matrix: Any, background: Any) -> np.ndarray:
        dense = matrix.toarray() if issparse(matrix) else matrix
        return self.scale * self.booster.predict(dense, pred_contrib=True)[:, :-1]


def _lightgbm_categories(booster: Any) -> dict[str, list[str]]:
    """The file lists pandas' categories in column order, without saying whose they are."""
    from lightgbm import Booster

    listed = booster.pandas_categorical or []
    if not listed:
        return {}
    # Only a model read from text reports the positions, however they were given.
    positions = Booster(model_str=booster.model_to_string()).params.get("categorical_feature", [])
    if len(positions) != len(listed):
        raise ModelError(
            "This LightGBM model has ordered pandas categories, and its file does not say in which "
            "columns. Fit it with unordered ones, or name them all in `categorical_feature`."
        )
    names = booster.feature_name()
    return {
        names[at]: [str(value) for value in values]
        for at, values in zip(sorted(positions), listed, strict=True)
    }


def as_booster(estimator: Any) -> XGBoost | LightGBM | None:
    """The booster that an estimator is or wraps, if it is of either library."""
    library = type(estimator).__module__.partition(".")[0]
    if library == "lightgbm":
        return LightGBM(getattr(estimator, "booster_", estimator))
    if library != "xgboost":
        return None
    if not hasattr(estimator, "get_booster"):
        return XGBoost(estimator)
    # A marker for missing values other than NaN lives in the wrapper, not in its booster.
    return XGBoost(estimator.get_booster()) if pd.isna(estimator.missing) else None
