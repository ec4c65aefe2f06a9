"""The group-aware layer: one shift in log-odds for each group, shrunk towards the others'."""

import numpy as np

from calfair.calibration.calibrator import scale_odds

_SPREADS = np.array([0.0, 0.1, 0.2, 0.4, 0.8])
_SPREAD_PRIOR = np.array([0.99, 0.0025, 0.0025, 0.0025, 0.0025])
"""Gaps in a thin hold-out seldom last, so it takes strong evidence to believe in any."""
_STEPS = 3


def fit_shifts(
    probability: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    group: np.ndarray,
    block: np.ndarray,
    n_groups: int,
) -> np.ndarray:
    """Posterior means under a normal prior whose spread the groups choose together.

    `block` numbers stretches of time. Errors that cluster in them count as less evidence.
    """
    variance = weights * probability * (1 - probability)
    error = weights * (labels - probability)
    inflation = _dispersion(error, weights * variance, group, block, n_groups)
    information: np.ndarray = np.bincount(group, variance, n_groups) + 1e-12
    inflation *= np.bincount(group, weights * variance, n_groups) / information + 1e-12
    prior = _prior_variance(np.bincount(group, error, n_groups), information, inflation)
    shifts = np.zeros(n_groups)
    for _ in range(_STEPS):
        shifted = scale_odds(probability, np.exp(shifts)[group])
        score = np.bincount(group, weights * (labels - shifted), n_groups)
        information = np.bincount(group, weights * shifted * (1 - shifted), n_groups)
        doubt = prior * information + inflation
        # One large group that is off drags the common map along, which puts all others off alike.
        centre = ((information * shifts + score) / doubt).sum() * prior
        centre /= (information / doubt).sum() * prior + 1
        shifts += np.clip((prior * score - inflation * (shifts - centre)) / doubt, -1, 1)
    return np.where(information > 0, shifts, 0.0)


def _dispersion(
    error: np.ndarray, variance: np.ndarray, group: np.ndarray, block: np.ndarray, n_groups: int
) -> np.ndarray:
    """Per group, Pearson's dispersion across blocks, pulled towards 1 and never below it."""
    blocks = block.max() + 1
    cell = group * blocks + block
    error, variance = (
        np.bincount(cell, x, n_groups * blocks).reshape(n_groups, blocks) for x in (error, variance)
    )
    total = variance.sum(axis=1, keepdims=True) + 1e-12
    scatter = ((error - variance * error.sum(axis=1, keepdims=True) / total) ** 2).sum(axis=1)
    return np.maximum((scatter + 1) / (total[:, 0] + 1), 1)


def _prior_variance(score: np.ndarray, information: np.ndarray, inflation: np.ndarray) -> float:
    """The posterior mean of the variance of the true shifts."""
    signal = _SPREADS[:, None] ** 2 * information / inflation
    z_squared = score**2 / (information * inflation)
    evidence = (z_squared * signal / (1 + signal) - np.log1p(signal)).sum(axis=1) / 2
    posterior = _SPREAD_PRIOR * np.exp(evidence - evidence.max())
    return float(np.average(_SPREADS**2, weights=posterior))
