"""SHAP values in log-odds, one for each feature, by the best method that a model allows."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from calfair.errors import ModelError
from calfair.models.layout import Layout
from calfair.models.predictor import SUREST, Predictor

_GENERAL_BACKGROUND = 50
_EXACT_TO_FEATURES = 8
_PERMUTATIONS = 4


def explain(
    predictor: Predictor, layout: Layout, codes: np.ndarray, background: np.ndarray
) -> np.ndarray:
    matrix = layout.expand(codes)
    by_column = predictor.shap(matrix, layout.expand(background))
    if by_column is None:
        return _by_masking(lambda rows: predictor.margins(layout.expand(rows)), codes, background)
    values, margins = layout.by_feature(by_column), predictor.margins(matrix)
    if not predictor.explains_probability:
        _check_sum(values, margins)
        return values
    _check_sum(values, expit(margins))
    # The step in log-odds that leads to the same probability as taking the value away.
    without = np.clip(expit(margins)[:, None] - values, 1 - SUREST, SUREST)
    return margins[:, None] - logit(without)


def _check_sum(values: np.ndarray, outputs: np.ndarray) -> None:
    """What the values leave over is the model's mean output, the same for every lead."""
    if np.ptp(outputs - values.sum(axis=1)) > 1e-3:
        raise ModelError("The SHAP values do not add up to the model's output.")


def _by_masking(
    margins: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """shap's general explainers, on whole features, so a one-hot row always has one category."""
    import shap

    # shap finds the cells that a mask changes by comparing them, and NaN equals nothing.
    blank = -1e30
    codes, background = (np.nan_to_num(rows, nan=blank) for rows in (codes, background))
    masker = shap.maskers.Independent(background[:_GENERAL_BACKGROUND])

    def model(rows: np.ndarray) -> np.ndarray:
        return margins(np.where(rows == blank, np.nan, rows))

    features = codes.shape[1]
    if features <= _EXACT_TO_FEATURES:
        return shap.ExactExplainer(model, masker)(codes, silent=True).values
    evaluations = _PERMUTATIONS * (2 * features + 1)
    explainer = shap.PermutationExplainer(model, masker, seed=0)
    return explainer(codes, max_evals=evaluations, batch_size=evaluations, silent=True).values
