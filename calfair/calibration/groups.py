"""The group-aware layer: one shift in log-odds for each group, shrunk towards the others'."""

import numpy as np

from calfair.calibration.calibrator import scale_odds

_SPREADS = np.array([0.0, 0.1, 0.2, 0.4, 0.8])
_SPREAD_PRIOR = np.array([0.99, 0.0025, 0.0025, 0.0025, 0.0025])
"""Gaps in a thin hold-out seldom last, so it takes strong evidence to believe in any."""
_STEPS = 3


def fit_shifts(
    curve: np.ndarray,
    knot: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    group: np.ndarray,
    block: np.ndarray,
    n_groups: int,
) -> np.ndarray:
    """Posterior means under a normal prior whose spread the groups choose together.

    A lead's probability is `curve` at its `knot`. `block` numbers stretches of time. Errors that
    cluster in them count as less evidence.
    """
    blocks = block.max() + 1
    in_block = group * blocks + block
    error, variance = (
        np.bincount(in_block, weights * each, n_groups * blocks).reshape(n_groups, blocks)
        for each in (labels - curve[knot], weights * (curve * (1 - curve))[knot])
    )
    # The steps see a group's leads at one knot as one.
    pooled = np.bincount(group * len(curve) + knot, weights)
    cells = np.flatnonzero(pooled)
    leads, of_group, probability = pooled[cells], cells // len(curve), curve[cells % len(curve)]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(of_group, leads * values, n_groups)

    information = total(probability * (1 - probability)) + 1e-12
    inflation = _dispersion(error, variance) * (variance.sum(axis=1) / information + 1e-12)
    prior = _prior_variance(error.sum(axis=1), information, inflation)
    wins, shifts = error.sum(axis=1) + total(probability), np.zeros(n_groups)
    for _ in range(_STEPS):
        shifted = scale_odds(probability, np.exp(shifts)[of_group])
        score, information = wins - total(shifted), total(shifted * (1 - shifted))
        doubt = prior * information + inflation
        # One large group that is off drags the common map along, which puts all others off alike.
        centre = ((information * shifts + score) / doubt).sum() * prior
        centre /= (information / doubt).sum() * prior + 1
        shifts += np.clip((prior * score - inflation * (shifts - centre)) / doubt, -1, 1)
    return np.where(information > 0, shifts, 0.0)


def _dispersion(error: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Per group, Pearson's dispersion across blocks, pulled towards 1 and never below it."""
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
