"""The paper's grid of models (its Table 2), with the work that settings have in common done once.

Each family is a plain scikit-learn estimator and parameter grid. Its `shortcut` gives the very
predictions that fitting every setting separately would give.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, product
from math import comb
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, RobustScaler, StandardScaler
from xgboost import XGBClassifier

L2 = [0.0, 0.1, 0.2, 0.7]
MAX_TERMS = 2380
"""Degree 4 of 13 columns, which is what the paper's features make when one-hot."""
_CHOSEN_TERMS = 500
"""A wider table expands only its most telling columns, into no more terms than this."""

Setting = dict[str, Any]
Predictions = Iterator[tuple[Setting, np.ndarray]]


@dataclass(frozen=True)
class Family:
    name: str
    title: str
    estimator: Pipeline
    grid: dict[str, list[Any]]
    """The values of each parameter of the pipeline's last step."""
    shortcut: Callable[[Any, dict[str, list[Any]], np.ndarray, np.ndarray, np.ndarray], Predictions]

    @property
    def settings(self) -> list[Setting]:
        return list(ParameterGrid(self.grid))

    def fit(self, setting: Setting, X: np.ndarray, y: np.ndarray) -> Pipeline:
        pipeline = clone(self.estimator)
        pipeline[-1].set_params(**setting)
        with quietly():
            return pipeline.fit(X, y)

    def predict(
        self, setting: Setting, X: np.ndarray, y: np.ndarray, new: np.ndarray
    ) -> np.ndarray:
        """Probabilities of the `new` rows under one setting."""
        return self.fit(setting, X, y).predict_proba(new)[:, 1]

    def predict_all(self, X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Probabilities of the `new` rows, one line for each of `settings`."""
        pipeline, settings = clone(self.estimator), self.settings
        lines = np.full((len(settings), len(new)), np.nan)
        with quietly():
            if len(pipeline) > 1:
                X = pipeline[:-1].fit_transform(X, y)
                new = pipeline[:-1].transform(new)
            for setting, line in self.shortcut(pipeline[-1], self.grid, X, y, new):
                lines[settings.index(setting)] = line
        return lines


def quietly() -> warnings.catch_warnings:
    """An unpenalised fit on separable rows has no optimum. Its score says so, not a warning."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def paper_grid(columns: int, seed: int) -> list[Family]:
    forest = RandomForestClassifier(criterion="entropy", random_state=seed)
    forests: Setting = {
        "n_estimators": [50, 100, 300, 500],
        "max_depth": [3, 5, 6, 10],
        "min_impurity_decrease": [0.0, 0.05, 0.1],
    }
    boosted = Pipeline([("model", XGBClassifier(random_state=seed))])
    rounds: Setting = {"n_estimators": [50, 100, 300, 500, 700, 800], "reg_lambda": L2}
    return [
        *(_polynomial(degree, columns) for degree in (1, 2, 3, 4)),
        Family("random_forest", "Random forest", _filled([("model", forest)]), forests, _forests),
        Family("xgboost", "XGBoost", boosted, rounds, _stages),
    ]


def expanded_columns(columns: int, degree: int) -> int:
    """How many of the columns a polynomial of this degree uses."""
    if comb(columns + degree, degree) <= MAX_TERMS:
        return columns
    return next(width for width in count(1) if comb(width + 1 + degree, degree) > _CHOSEN_TERMS)


def _polynomial(degree: int, columns: int) -> Family:
    steps: list[tuple[str, Any]] = [("varying", VarianceThreshold()), ("scale", RobustScaler())]
    if (width := expanded_columns(columns, degree)) < columns:
        steps += [("choose", SelectKBest(k=width))]
    if degree > 1:
        steps += [
            ("expand", PolynomialFeatures(degree, include_bias=False)),
            # Products of one attribute's one-hot columns are all zero, and powers of skewed
            # columns reach 1e9, on which the solver stops far from the optimum.
            ("nonzero", VarianceThreshold()),
            ("balance", StandardScaler()),
        ]
    pipeline = _filled([*steps, ("model", LogisticRegression(max_iter=300))])
    grid = {"C": [1 / penalty if penalty else np.inf for penalty in L2]}
    if degree == 1:
        return Family("logistic", "Logistic regression", pipeline, grid, _each)
    return Family(f"polynomial_{degree}", f"Logistic, degree {degree}", pipeline, grid, _each)


def _filled(steps: list[tuple[str, Any]]) -> Pipeline:
    return Pipeline([("fill", SimpleImputer(strategy="median", keep_empty_features=True)), *steps])


def _each(model: Any, grid: Setting, X: np.ndarray, y: np.ndarray, new: np.ndarray) -> Predictions:
    for setting in ParameterGrid(grid):
        yield setting, clone(model).set_params(**setting).fit(X, y).predict_proba(new)[:, 1]


def _stages(
    model: Any, grid: Setting, X: np.ndarray, y: np.ndarray, new: np.ndarray
) -> Predictions:
    """A shorter boosting run is the start of a longer one."""
    for penalty in grid["reg_lambda"]:
        model.set_params(n_estimators=max(grid["n_estimators"]), reg_lambda=penalty).fit(X, y)
        for trees in grid["n_estimators"]:
            line = model.predict_proba(new, iteration_range=(0, trees))[:, 1]
            yield {"n_estimators": trees, "reg_lambda": penalty}, line


def _forests(
    model: Any, grid: Setting, X: np.ndarray, y: np.ndarray, new: np.ndarray
) -> Predictions:
    """A smaller forest is the start of a larger one, and a limit that never binds is no limit."""
    depths = sorted(grid["max_depth"], reverse=True)
    limits = list(product(sorted(grid["min_impurity_decrease"]), depths))
    X, new = np.ascontiguousarray(X, np.float32), np.ascontiguousarray(new, np.float32)
    model.set_params(**_limited(*limits[0]), n_estimators=max(grid["n_estimators"])).fit(X, y)
    votes = np.zeros((len(limits), len(new)))
    samples = zip(model.estimators_, model.estimators_samples_, strict=True)
    for trees, (tree, sample) in enumerate(samples, start=1):
        votes += _regrown(tree, limits, X, y, np.bincount(sample, minlength=len(y)), new)
        if trees in grid["n_estimators"]:
            for limit, total in zip(limits, votes, strict=True):
                yield {**_limited(*limit), "n_estimators": trees}, total / trees


def _regrown(
    tree: Any,
    limits: list[tuple[float, int]],
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    new: np.ndarray,
) -> list[np.ndarray]:
    """One tree's votes under each limit, loosest first. It is grown again only if it would differ.

    Cutting a deep tree short is not enough: its later nodes would have drawn other features.
    """
    first_gain, votes = _first_gain(tree.tree_), []
    base_rate = np.full(len(new), weights @ y / weights.sum())
    for gain, depth in limits:
        if first_gain < gain:
            votes.append(base_rate)
            continue
        if votes and (gain != tree.min_impurity_decrease or tree.get_depth() >= depth):
            tree.min_impurity_decrease, tree.max_depth = gain, depth
            with config_context(skip_parameter_validation=True):
                tree.fit(X, y, sample_weight=weights, check_input=False)
        votes.append(tree.predict_proba(new, check_input=False)[:, 1])
    return votes


def _first_gain(nodes: Any) -> float:
    """The entropy that the root's split removes, which is the same under every limit."""
    if nodes.node_count == 1:
        return 0.0
    entropy = nodes.impurity * nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0]
    return entropy[0] - entropy[nodes.children_left[0]] - entropy[nodes.children_right[0]]


def _limited(gain: float, depth: int) -> Setting:
    return {"min_impurity_decrease": gain, "max_depth": depth}
