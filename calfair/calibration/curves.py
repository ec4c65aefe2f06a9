"""One increasing map for everyone: isotonic, Platt or temperature scaling.

Each is fitted to leads pooled at fixed points on the log-odds scale, so a fit costs the same for
any number of leads, and each is held towards the identity, so a thin hold-out moves it little.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

_STEP, _REACH = 0.1, 16
_GRID = np.arange(-_REACH / _STEP, _REACH / _STEP + 1) * _STEP
KNOTS = np.concatenate([[0.0], expit(_GRID[1:-1]), [1.0]])

_SLOPE_SD, _LEVEL_SD = 0.5, 1.0
_LEAST_SLOPE = 0.02
_ISOTONIC_SHARE, _ISOTONIC_HALF_AT = 0.9, 200
_MARGIN = 1e-6


@dataclass(frozen=True)
class Pooled:
    """The weight of the leads, and of the wins, nearest each of `KNOTS`."""

    leads: np.ndarray
    wins: np.ndarray

    @classmethod
    def of(cls, knot: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        return cls(*(np.bincount(knot, w, len(KNOTS)) for w in (weights, weights * labels)))


def nearest_knot(raw: np.ndarray) -> np.ndarray:
    return np.rint((np.clip(logit(raw), -_REACH, _REACH) + _REACH) / _STEP).astype(np.intp)


def fit_curve(pooled: Pooled, method: str) -> np.ndarray:
    """The value at each of `KNOTS`: strictly increasing, and never 0 or 1."""
    scale = _log_odds_scale(pooled)
    values = _logistic(scale, pooled, method, prior=1.0)
    if method == "isotonic":
        rarer = min(pooled.wins.sum(), pooled.leads.sum() - pooled.wins.sum())
        share = _ISOTONIC_SHARE * rarer / (rarer + _ISOTONIC_HALF_AT)
        values = share * _isotonic(scale, pooled) + (1 - share) * values
    return keep_ranking(values)


def plain_logistic(pooled: Pooled, method: str) -> np.ndarray:
    """Platt or temperature scaling with only enough of a prior to stay finite."""
    return _logistic(_log_odds_scale(pooled), pooled, method, prior=1e-6)


def keep_ranking(values: np.ndarray) -> np.ndarray:
    """Add a slight slope, for where a curve is level to within rounding or touches 0 or 1."""
    return values + _MARGIN * (np.linspace(0.25, 0.75, len(values)) - values)


def _log_odds_scale(pooled: Pooled) -> np.ndarray:
    """Forests and decile scores give exactly 0 and 1, whose log-odds would decide the whole fit.

    So the scale all but stops a little beyond the other scores.
    """
    inner = _GRID[1:-1][pooled.leads[1:-1] > 0]
    low, high = (inner[0], inner[-1]) if len(inner) else (0.0, 0.0)
    low = low - 1 if pooled.leads[0] else -_REACH
    high = high + 1 if pooled.leads[-1] else _REACH
    within = np.clip(_GRID, low, high)
    return within + 0.01 * (_GRID - within)


def _logistic(scale: np.ndarray, pooled: Pooled, method: str, *, prior: float) -> np.ndarray:
    """Platt's fit, or without a level temperature scaling, under a normal prior at the identity."""
    if method != "temperature":
        # The slope turns about the leads that carry the information, so the two priors are apart.
        information = pooled.leads * expit(scale) * expit(-scale)
        design = np.column_stack([scale - np.average(scale, weights=information), scale * 0 + 1])
    else:
        design = scale[:, None]
    precision = prior * np.array([_SLOPE_SD, _LEVEL_SD])[: design.shape[1]] ** -2.0
    change = _newton(design, scale, pooled, precision)
    if change[0] < _LEAST_SLOPE - 1:
        # The scores rank backwards here. Ranking is kept, so the curve is as level as allowed.
        scale = scale + (_LEAST_SLOPE - 1) * design[:, 0]
        design = design[:, 1:]
        change = _newton(design, scale, pooled, precision[1:])
    return expit(scale + design @ change)


def _newton(
    design: np.ndarray, offset: np.ndarray, pooled: Pooled, precision: np.ndarray
) -> np.ndarray:
    def loss(change: np.ndarray) -> float:
        margin = offset + design @ change
        fit = pooled.leads @ np.logaddexp(0, margin) - pooled.wins @ margin
        return fit + precision @ change**2 / 2

    change = np.zeros(len(precision))
    for _ in range(50):
        p = expit(offset + design @ change)
        gradient = design.T @ (pooled.leads * p - pooled.wins) + precision * change
        curvature = (design.T * (pooled.leads * p * (1 - p))) @ design + np.diag(precision)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-6:
            break
        before = loss(change)
        while loss(change - step) > before:
            step /= 2
        change -= step
    return change


def _isotonic(scale: np.ndarray, pooled: Pooled) -> np.ndarray:
    """Isotonic regression with its steps joined centre to centre, which leaves no flat treads."""
    held = pooled.leads > 0
    leads = pooled.leads[held]
    fit = isotonic_regression(pooled.wins[held] / leads, weights=leads)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(scale[held] * leads, starts) / fit.weights
    return np.interp(scale, centres, fit.x[starts])
