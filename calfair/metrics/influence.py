"""Influence: a group's mean probability over what it would be without the attribute."""

import numpy as np

from calfair.metrics.intervals import Z, divide
from calfair.metrics.ratios import Comparison, Reference, reference_rows

SUMS = ("leads", "with", "without", "with_with", "with_without", "without_without")


def influence_terms(probability: np.ndarray, dp: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each sampled lead's part of `SUMS`, as an array of `SUMS` × leads."""
    without = probability - dp
    # A lead that was certain to be drawn has weight 1, and adds no sampling error.
    spread = weight * (weight - 1)
    products = (probability**2, probability * without, without**2)
    return np.stack(
        [weight > 0, weight * probability, weight * without, *(spread * part for part in products)]
    )


def compare_influence(sums: np.ndarray, reference: Reference) -> Comparison:
    """Compare the groups of `sums` (groups × `SUMS`). Intervals show the sample's error only."""
    value, variance = _estimate(sums)
    is_reference = reference_rows(value, sums[:, :1], reference)
    others = sums.sum(axis=0) - sums if reference == "rest" else is_reference.T @ sums
    base, base_variance = (np.broadcast_to(part, value.shape) for part in _estimate(others))
    ratio = divide(value, base)
    reach = np.exp(Z * np.sqrt(variance))
    ratio_reach = np.where(is_reference, 1, np.exp(Z * np.sqrt(variance + base_variance)))
    absent = np.full(value.shape, np.nan)
    return Comparison(
        absent, sums[:, :1].round(), value, value / reach, value * reach,
        base, ratio, ratio / ratio_reach, ratio * ratio_reach, is_reference, absent,
    )  # fmt: skip


def _estimate(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratio estimate and the variance of its logarithm under Poisson sampling, as columns."""
    leads, top, bottom, top_top, top_bottom, bottom_bottom = sums.T[:, :, None]
    value = np.where(leads > 0.5, divide(top, bottom), np.nan)
    residual = top_top - 2 * value * top_bottom + value**2 * bottom_bottom
    return value, divide(np.maximum(residual, 0), top**2)
