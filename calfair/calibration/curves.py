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

_PRIOR_SD = np.array([0.5, 1.0, 0.25])
"""Of the change in slope, level and bend."""
_ISOTONIC_SHARE, _ISOTONIC_HALF_AT = 0.9, 400
_RAW_SHARE, _MARGIN = 1e-3, 1e-6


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
    fitted, log_bayes_factor = _logistic(scale, pooled, method, prior=1.0)
    # The model may be right as it is, so the fit counts as far as the outcomes say otherwise.
    belief = expit(log_bayes_factor)
    values = belief * fitted + (1 - belief) * expit(scale)
    if method == "isotonic":
        rarer = min(pooled.wins.sum(), pooled.leads.sum() - pooled.wins.sum())
        share = _ISOTONIC_SHARE * rarer / (rarer + _ISOTONIC_HALF_AT)
        values = share * _isotonic(scale, pooled) + (1 - share) * values
    return _keep_ranking(values, pooled)


def plain_logistic(pooled: Pooled, method: str) -> np.ndarray:
    """Platt or temperature scaling with only enough of a prior to stay finite."""
    return _logistic(_log_odds_scale(pooled), pooled, method, prior=1e-6)[0]


def _keep_ranking(values: np.ndarray, pooled: Pooled) -> np.ndarray:
    """Level out any stretch that falls, then give all of it a slight slope."""
    rising = isotonic_regression(values, weights=pooled.leads + 1e-6).x
    inside = np.linspace(0.25, 0.75, len(KNOTS))
    return rising + _RAW_SHARE * (KNOTS - rising) + _MARGIN * (inside - rising)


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


def _terms(scale: np.ndarray, pooled: Pooled, method: str) -> np.ndarray:
    """What may be added to the log-odds: a slope, a level and a bend, as far as the method goes.

    With all three this is beta calibration, whose two ends have slopes of their own.
    """
    if method == "temperature":
        return scale[:, None]
    shapes = np.column_stack([scale, 2 * np.logaddexp(scale / 2, -scale / 2)])
    # Centred on the leads that carry the information, a slope or bend leaves the level alone.
    information = pooled.leads * expit(scale) * expit(-scale)
    slope, bend = (shapes - np.average(shapes, axis=0, weights=information)).T
    terms = np.column_stack([slope, np.ones(len(scale)), bend])
    return terms if method == "isotonic" else terms[:, :2]


def _logistic(
    scale: np.ndarray, pooled: Pooled, method: str, *, prior: float
) -> tuple[np.ndarray, float]:
    """The likeliest curve under a normal prior at the identity, by Newton's method.

    With it comes the log Bayes factor against the identity, by Laplace's approximation.
    """
    terms = _terms(scale, pooled, method)
    precision = prior / _PRIOR_SD[: terms.shape[1]] ** 2

    def loss(change: np.ndarray) -> float:
        margin = scale + terms @ change
        fit = pooled.leads @ np.logaddexp(0, margin) - pooled.wins @ margin
        return fit + precision @ change**2 / 2

    change = np.zeros(len(precision))
    for _ in range(50):
        p = expit(scale + terms @ change)
        gradient = terms.T @ (pooled.leads * p - pooled.wins) + precision * change
        curvature = (terms.T * (pooled.leads * p * (1 - p))) @ terms + np.diag(precision)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-6:
            break
        before = loss(change)
        while loss(change - step) > before:
            step /= 2
        change -= step
    return p, loss(0 * change) - loss(change) - np.linalg.slogdet(curvature / precision)[1] / 2


def _isotonic(scale: np.ndarray, pooled: Pooled) -> np.ndarray:
    """Isotonic regression with its steps joined centre to centre, which leaves no flat treads."""
    held = pooled.leads > 0
    leads = pooled.leads[held]
    fit = isotonic_regression(pooled.wins[held] / leads, weights=leads)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(scale[held] * leads, starts) / fit.weights
    return np.interp(scale, centres, fit.x[starts])
