"""What the remedies share: checked inputs, and decisions at a cut."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from calfair.errors import DataError
from calfair.metrics.quality import CLIP


def group_codes(sensitive_features: ArrayLike, rows: int) -> tuple[np.ndarray, list[Any]]:
    """Each row's group as a number, and the groups in that order."""
    codes, names = pd.factorize(np.ravel(sensitive_features), sort=True)
    if len(codes) != rows:
        raise DataError(f"`sensitive_features` has {len(codes)} values for {rows} rows.")
    if (codes < 0).any():
        raise DataError("`sensitive_features` has blanks. Give those rows a group of their own.")
    return codes, names.tolist()


def binary(y: ArrayLike) -> np.ndarray:
    labels = np.ravel(y)
    if set(labels.tolist()) != {0, 1}:
        raise DataError("`y` must hold both 0 and 1, and nothing else.")
    return labels.astype(int)


def both_classes(probability: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - probability, probability])


class Remedy(ClassifierMixin, BaseEstimator):
    """A classifier of 0 and 1 that selects a row when its probability is at least `cut`."""

    classes_ = np.array([0, 1])
    cut: float

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def predict(self, X: ArrayLike, **attribute: ArrayLike) -> np.ndarray:
        return (self.predict_proba(X, **attribute)[:, 1] >= self.cut).astype(int)


def standardised() -> list[Any]:
    """Pipeline steps without which a gradient method stops early or fails on a blank."""
    return [SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()]


def log_odds(probability: ArrayLike) -> np.ndarray:
    """Finite even for a forest's votes of exactly 0 and 1."""
    return logit(np.clip(probability, CLIP, 1 - CLIP))
