"""Remedies that change the training rows (Kamiran and Calders, 2012; Feldman et al., 2015)."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import Pipeline

from calfair.errors import ConfigError
from calfair.models.adjusted import repair
from calfair.remedies.base import Remedy, binary, group_codes

_QUANTILES = np.linspace(0, 1, 101)


class DropAttribute(TransformerMixin, BaseEstimator):
    """Removes the named columns from a frame. Proxies stay, so some of the gap does too."""

    def __init__(self, columns: str | Sequence[str]) -> None:
        self.columns = columns

    def fit(self, X: pd.DataFrame, y: ArrayLike | None = None) -> Self:
        self.kept_ = list(X.drop(columns=self.columns).columns)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X[self.kept_]


def independence_weights(y: ArrayLike, sensitive_features: ArrayLike) -> np.ndarray:
    """P(group) P(label) / P(group, label): under these weights the label ignores the group."""
    labels = binary(y)
    codes, _ = group_codes(sensitive_features, len(labels))
    cells = 2 * codes + labels
    expected = np.bincount(codes)[codes] * np.bincount(labels)[labels] / len(labels)
    return expected / np.bincount(cells)[cells]


class _Retrained(Remedy):
    estimator_: Any

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.estimator_.predict_proba(X)


class Reweighted(_Retrained):
    """Fits `estimator` with `independence_weights`."""

    def __init__(self, estimator: Any, *, cut: float = 0.5) -> None:
        self.estimator = estimator
        self.cut = cut

    def fit(self, X: ArrayLike, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        model = clone(self.estimator)
        step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        weights = {f"{step}sample_weight": independence_weights(y, sensitive_features)}
        self.estimator_ = model.fit(X, binary(y), **weights)
        return self


class Resampled(_Retrained):
    """Repeats or drops rows until each group has the overall outcome rate, then fits `estimator`.

    `uniform` draws those rows at random. `preferential` takes the ones that a first fit finds
    hardest to tell from the other outcome.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        kind: Literal["uniform", "preferential"] = "uniform",
        cut: float = 0.5,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.kind = kind
        self.cut = cut
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        labels = binary(y)
        weights = independence_weights(labels, sensitive_features)
        cells = 2 * group_codes(sensitive_features, len(labels))[0] + labels
        order = self._first_to_change(X, labels)
        members = (order[cells[order] == cell] for cell in np.unique(cells))
        self.rows_ = np.sort(np.concatenate([_resized(m, weights[m[0]]) for m in members]))
        resampled = np.take(X, self.rows_, axis=0)
        self.estimator_ = clone(self.estimator).fit(resampled, labels[self.rows_])
        return self

    def _first_to_change(self, X: Any, labels: np.ndarray) -> np.ndarray:
        if self.kind == "uniform":
            return np.random.default_rng(self.random_state).permutation(len(labels))
        if self.kind != "preferential":
            raise ConfigError(f"`kind` is {self.kind!r}. Use 'uniform' or 'preferential'.")
        probabilities = clone(self.estimator).fit(X, labels).predict_proba(X)
        return np.argsort(probabilities[np.arange(len(labels)), labels], kind="stable")


def _resized(rows: np.ndarray, factor: float) -> np.ndarray:
    """Drop or repeat rows, starting from the front."""
    size = max(1, round(len(rows) * factor))
    return rows[-size:] if size <= len(rows) else np.resize(rows, size)


class DisparateImpactRemover(TransformerMixin, BaseEstimator):
    """Moves each group's values toward the median of the groups' quantile functions.

    Order within a group is kept. `level` 1 gives every group the same distribution, and 0 changes
    nothing. `columns` are labels, or positions in an array; by default, every numeric column with
    more than two values. `transform` needs each row's group.
    """

    def __init__(self, *, level: float = 1.0, columns: Sequence[Any] | None = None) -> None:
        self.level = level
        self.columns = columns

    def fit(self, X: Any, y: ArrayLike | None = None, *, sensitive_features: ArrayLike) -> Self:
        if not 0 <= self.level <= 1:
            raise ConfigError(f"`level` is {self.level}. It must be between 0 and 1.")
        frame = pd.DataFrame(X)
        codes, names = group_codes(sensitive_features, len(frame))
        numeric = [name for name in frame.select_dtypes("number") if frame[name].nunique() > 2]
        self.knots_ = {
            column: self._knots(frame[column].dropna(), codes[frame[column].notna()], names)
            for column in (numeric if self.columns is None else self.columns)
        }
        return self

    def transform(self, X: Any, *, sensitive_features: ArrayLike) -> Any:
        codes, names = group_codes(sensitive_features, len(X))
        repaired = repair(pd.DataFrame(X), np.array(names, dtype=object)[codes], self.knots_)
        return repaired if isinstance(X, pd.DataFrame) else repaired.to_numpy()

    def fit_transform(self, X: Any, y: Any = None, *, sensitive_features: ArrayLike) -> Any:
        self.fit(X, sensitive_features=sensitive_features)
        return self.transform(X, sensitive_features=sensitive_features)

    def _knots(self, values: pd.Series, codes: np.ndarray, names: list[Any]) -> dict[Any, Any]:
        groups = {names[code]: np.sort(part) for code, part in values.astype(float).groupby(codes)}
        target = np.median([np.quantile(own, _QUANTILES) for own in groups.values()], axis=0)
        return {name: self._toward(own, target) for name, own in groups.items()}

    def _toward(self, own: np.ndarray, target: np.ndarray) -> tuple[list[float], list[float]]:
        knots = np.unique(np.quantile(own, _QUANTILES, method="nearest"))
        # Tied values cannot be told apart, so they move together, from the middle of their ranks.
        ranks = (own.searchsorted(knots) + own.searchsorted(knots, "right")) / (2 * len(own))
        moved = knots + self.level * (np.interp(ranks, _QUANTILES, target) - knots)
        return knots.tolist(), moved.tolist()
