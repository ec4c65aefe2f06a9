"""Score with XGBoost, LightGBM and CatBoost, and explain by exact TreeSHAP."""

import json
from abc import abstractmethod
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from calfair.dtypes import TEXT
from calfair.errors import ModelError
from calfair.models.predictor import Attribution, Predictor
from calfair.models.trees import Trees

_MUCH_WORK = 5_000_000
"""Rows × nodes. XGBoost explains fewer in less time than `treeshap` takes to load."""


class Booster(Predictor):
    """Boosted trees, alone or as the last step of a pipeline."""

    objective: str
    values: dict[str, list[Any]]
    """For each native category, its values in code order and in their own type."""
    scale = 1.0
    """The log-odds for each unit of the library's raw score."""
    has_shap = True

    @property
    @abstractmethod
    def gives_log_odds(self) -> bool: ...

    @abstractmethod
    def shap(self, matrix: Any) -> np.ndarray:
        """Exact SHAP values in log-odds, by input column."""

    def attributions(self, matrix: np.ndarray, background: np.ndarray) -> list[Attribution]:
        return [Attribution(self.shap(matrix), self.margins(matrix))] if self.has_shap else []

    def prepare(self, data: Any) -> Any:
        """Turn a pipeline's frame into numbers, with the category codes of training."""
        if not isinstance(data, pd.DataFrame):
            return data
        data = data.set_axis(self.names or data.columns, axis=1)
        for name, column in data.select_dtypes("category").items():
            known = self.categories.get(name) or column.cat.categories.astype(TEXT)
            codes = pd.Index(known).get_indexer(column.astype(TEXT))
            data[name] = np.where(codes < 0, np.nan, codes)
        return data.to_numpy(float)

    def _set_values(self, values: dict[str, list[Any]]) -> None:
        self.values = values
        self.categories = {name: list(map(str, known)) for name, known in values.items()}


class XGBoost(Booster):
    def __init__(self, booster: Any, missing: float | None = None) -> None:
        """`missing` is the marker of a scikit-learn wrapper. A bare booster does not record one."""
        self.knows_marker = missing is not None
        self.missing = np.nan if missing is None else missing
        learner = json.loads(booster.save_config())["learner"]
        self.objective = learner["objective"]["name"]
        self.kind = learner["gradient_booster"]["name"]
        self.width, self.names = booster.num_features(), booster.feature_names
        self._stored = _xgboost_categories(booster)
        self._set_values({name: _stored_names(entry) for name, entry in self._stored.items()})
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
            matrix, predict_type="margin", missing=self.missing, validate_features=False
        )
        return margins.astype(float)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Each split on a number: its `column`, where it is (`at`), and `missing_left`."""
        trees = self._trees
        at = trees.value.astype(np.float32)
        nodes = pd.DataFrame({"column": trees.column, "at": at, "missing_left": trees.missing_left})
        return nodes[(trees.left >= 0) & ~np.isin(trees.column, self._categorical)]

    def shap(self, matrix: Any) -> np.ndarray:
        is_plain = self.kind == "gbtree" and not self._categorical
        if not is_plain or matrix.shape[0] * len(self._trees.left) < _MUCH_WORK:
            return self._by_itself(matrix)
        from calfair.models.treeshap import tree_shap

        return tree_shap(self._trees, self._with_blanks(matrix))

    def _by_itself(self, matrix: Any) -> np.ndarray:
        from xgboost import DMatrix

        types = self.booster.feature_types
        data = DMatrix(matrix, missing=self.missing, feature_types=types, enable_categorical=True)
        values = self.booster.predict(data, pred_contribs=True, validate_features=False)
        return values[:, :-1].astype(float)

    def _with_blanks(self, matrix: Any) -> np.ndarray:
        """NaN for what XGBoost takes as missing: its marker, and a sparse matrix's absent cells."""
        if issparse(matrix):
            cells, dense = matrix.tocoo(), np.full(matrix.shape, np.nan, np.float32)
            dense[cells.row, cells.col] = cells.data
        else:
            dense = matrix.astype(np.float32)
        dense[dense == np.float32(self.missing)] = np.nan
        return dense

    @cached_property
    def _trees(self) -> Trees:
        return Trees.of_xgboost(_xgboost_model(self.booster)["trees"])

    @property
    def _categorical(self) -> list[int]:
        return [at for at, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]


def _xgboost_model(booster: Any) -> dict[str, Any]:
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    return model.get("gbtree", model)["model"]


def _xgboost_categories(booster: Any) -> dict[str, dict[str, Any]]:
    """What the file holds about the values of each categorical input."""
    kinds = booster.feature_types or []
    if "c" not in kinds or not booster.feature_names:
        return {}
    stored = _xgboost_model(booster).get("cats", {}).get("enc") or [{}] * len(kinds)
    inputs = zip(booster.feature_names, kinds, stored, strict=True)
    return {name: entry for name, kind, entry in inputs if kind == "c"}


def _stored_names(entry: dict[str, Any]) -> list[Any]:
    """An input's values, or none unless all are ASCII: XGBoost 3.2 cuts other names short."""
    values, offsets = entry.get("values", []), entry.get("offsets")
    if offsets is None:
        return values
    if not all(0 <= byte < 128 for byte in values):
        return []
    return [bytes(values[start:end]).decode() for start, end in pairwise(offsets)]


class LightGBM(Booster):
    def __init__(self, booster: Any) -> None:
        self.booster = booster
        about = booster.dump_model(num_iteration=1)
        self.objective, _, sigmoid = about.get("objective", "custom").partition(" sigmoid:")
        rounds = booster.best_iteration if booster.best_iteration > 0 else booster.num_trees()
        self.scale = float(sigmoid or 1) / (rounds if about["average_output"] else 1)
        names = booster.feature_name()
        self.width, self.names = len(names), None if names[0] == "Column_0" else names
        self._set_values(_lightgbm_categories(booster))
        # LightGBM has no TreeSHAP for trees with a linear model in each leaf.
        self.has_shap = "is_linear=1" not in booster.model_to_string(num_iteration=1)
        self.needs_background = not self.has_shap

    @property
    def gives_log_odds(self) -> bool:
        return self.objective in ("binary", "cross_entropy")

    def margins(self, matrix: Any) -> np.ndarray:
        return self.scale * self.booster.predict(matrix, raw_score=True)

    def shap(self, matrix: Any) -> np.ndarray:
        dense = matrix.toarray() if issparse(matrix) else matrix
        return self.scale * self.booster.predict(dense, pred_contrib=True)[:, :-1]


def _lightgbm_categories(booster: Any) -> dict[str, list[Any]]:
    """Each categorical input's values. The file lists them in column order, without names."""
    import lightgbm

    listed = booster.pandas_categorical or []
    if not listed:
        return {}
    # Only a model read from text reports the positions, however they were given.
    reread = lightgbm.Booster(model_str=booster.model_to_string())
    positions = reread.params.get("categorical_feature", [])
    if len(positions) > len(listed):
        raise ModelError(
            "This LightGBM model has both pandas categories and integers as categories, and its "
            "file does not say which columns are which. Fit it with pandas categories in all."
        )
    if len(positions) < len(listed):
        raise ModelError(
            "This LightGBM model has ordered pandas categories, and its file does not say in which "
            "columns. Fit it with unordered ones, or name them all in `categorical_feature`."
        )
    names = booster.feature_name()
    return {names[at]: values for at, values in zip(sorted(positions), listed, strict=True)}


class CatBoost(Booster):
    """Takes categories as text, so it is always scored through an `Estimator`."""

    def __init__(self, model: Any) -> None:
        if model.get_text_feature_indices() or model.get_embedding_feature_indices():
            raise ModelError("CatBoost's text and embedding features are not supported.")
        self.model, self.text_positions = model, model.get_cat_feature_indices()
        self.objective = model.get_all_params().get("loss_function", "custom").partition(":")[0]
        self.width, self.names = len(model.feature_names_), None
        self._set_values({})
        if threshold := dict(model.get_metadata()).get("binclass_probability_threshold"):
            self.cut = float(threshold)

    @property
    def gives_log_odds(self) -> bool:
        return self.objective in ("Logloss", "CrossEntropy", "Focal")

    def prepare(self, data: Any) -> Any:
        from catboost import Pool

        return Pool(data, cat_features=self.text_positions)

    def margins(self, matrix: Any) -> np.ndarray:
        return self.model.predict(matrix, prediction_type="RawFormulaVal")

    def shap(self, matrix: Any) -> np.ndarray:
        return self.model.get_feature_importance(matrix, type="ShapValues")[:, :-1]

    def tells_apart(self, position: int, texts: list[str], unseen: str) -> set[str]:
        """Those of the texts that lead to other leaves than an unseen one does, in one input."""
        rows = np.zeros((len(texts) + 1, self.width), dtype=object)
        rows[:, self.text_positions] = unseen
        rows[1:, position] = texts
        leaves = self.model.calc_leaf_indexes(self.prepare(rows))
        return set(compress(texts, (leaves[1:] != leaves[0]).any(axis=1)))


def as_booster(estimator: Any) -> Booster | None:
    """The booster that an estimator is or wraps, if it is of one of the three libraries."""
    library = type(estimator).__module__.partition(".")[0]
    if library == "catboost":
        return CatBoost(estimator)
    if library == "lightgbm":
        return LightGBM(getattr(estimator, "booster_", estimator))
    if library != "xgboost":
        return None
    if not hasattr(estimator, "get_booster"):
        return XGBoost(estimator)
    return XGBoost(estimator.get_booster(), estimator.missing)
