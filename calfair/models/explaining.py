"""SHAP values in log-odds, one for each feature, by the best method that a model allows."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from calfair.errors import ModelError
from calfair.models.layout import Layout
from calfair.models.predictor import Predictor, log_odds

_GENERAL_BACKGROUND = 50
_EXACT_TO_FEATURES = 8
_PERMUTATIONS = 4


def explain(
    predictor: Predictor, layout: Layout, codes: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """For each lead and feature, the step in log-odds that taking the feature away would make."""
    matrix = layout.expand(codes)
    members = predictor.attributions(matrix, layout.expand(background))
    if not members:
        return _by_masking(lambda rows: predictor.margins(layout.expand(rows)), codes, background)
    probabilities, changes = [], []
    for member in members:
        values = layout.by_feature(member.values)
        _check_sum(values, member.output)
        if member.to_probability is None:
            return values
        probability = member.to_probability(member.output)
        probabilities.append(probability)
        changes.append(
            probability[:, None] - member.to_probability(member.output[:, None] - values)
        )
    margins = predictor.margins(matrix)
    # The median, since rounding can move a lead across a step of an isotonic calibrator.
    if np.median(np.abs(np.mean(probabilities, axis=0) - expit(margins))) > 1e-4:
        raise ModelError("The model's parts do not add up to its probability.")
    return margins[:, None] - log_odds(expit(margins)[:, None] - np.mean(changes, axis=0))


def _check_sum(values: np.ndarray, outputs: np.ndarray) -> None:
    """Check that the values leave the same remainder, the mean output, for every lead."""
    if not np.ptp(outputs - values.sum(axis=1)) <= 1e-3:  # Also if a value is NaN.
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
    # Each row takes the next permutations, and its values must not depend on the leads' order.
    order = np.lexsort(codes.T)
    found = explainer(codes[order], max_evals=evaluations, batch_size=evaluations, silent=True)
    return found.values[np.argsort(order)]
