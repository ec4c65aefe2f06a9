"""95% intervals that stay right at zero counts. Arrays broadcast; NaN marks what is undefined."""

import numpy as np
from numpy.typing import ArrayLike

Z = 1.959963984540054
_WIDEST_LOG_RATIO = 32.0
_HALVINGS = 38


def divide(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """The quotient, or NaN where `bottom` is not positive."""
    top, bottom = np.asarray(top, float), np.asarray(bottom, float)
    return top / np.where(bottom > 0, bottom, np.nan)


def wilson(count: ArrayLike, total: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval for the rate `count` / `total`."""
    count, total = np.asarray(count, float), np.asarray(total, float)
    half = Z * np.sqrt(divide(count * (total - count), total) + Z**2 / 4)
    centre, scale = count + Z**2 / 2, total + Z**2
    known = total > 0
    low = np.where(known & (count == 0), 0.0, (centre - half) / scale)
    high = np.where(known & (count == total), 1.0, (centre + half) / scale)
    return low, high


def ratio_interval(
    count: ArrayLike, total: ArrayLike, base_count: ArrayLike, base_total: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Koopman's score interval for (`count` / `total`) / (`base_count` / `base_total`).

    It holds every ratio that a score test at 5% does not reject. The lower end is 0 when `count`
    is, and the upper end is infinite when `base_count` is 0.
    """
    x, n, x0, n0 = np.broadcast_arrays(count, total, base_count, base_total)
    known = (n > 0) & (n0 > 0)
    x, n, x0, n0 = (np.where(known, side, np.nan) for side in (x, n, x0, n0))
    # The upper end is the reciprocal of the lower end with the two sides swapped.
    low, inverse = _lower_end(*(np.stack(pair) for pair in ((x, x0), (n, n0), (x0, x), (n0, n))))
    with np.errstate(divide="ignore"):
        return np.where(known, low, np.nan), np.where(known, 1 / inverse, np.nan)


def ratio_deviance(
    ratio: np.ndarray, x: np.ndarray, n: np.ndarray, x0: np.ndarray, n0: np.ndarray
) -> np.ndarray:
    """The likelihood-ratio statistic against a true `ratio` of `x` / `n` to `x0` / `n0`.

    Far in the tail it is sounder than the score, which takes one lead in one for strong evidence.
    """
    base = _likeliest_base_rate(ratio, x, n, x0, n0)
    seen = np.stack([x, n - x, x0, n0 - x0])
    expected = np.stack([n * ratio * base, n * (1 - ratio * base), n0 * base, n0 * (1 - base)])
    terms = seen * np.log(np.where(seen > 1e-9, divide(seen, expected), 1))
    return np.maximum(2 * terms.sum(axis=0), 0)


def _likeliest_base_rate(
    ratio: np.ndarray, x: np.ndarray, n: np.ndarray, x0: np.ndarray, n0: np.ndarray
) -> np.ndarray:
    """Given the ratio, it is the smaller root of a quadratic."""
    linear, constant = ratio * (n + x0) + x + n0, x + x0
    root = np.sqrt(np.maximum(linear**2 - 4 * ratio * (n + n0) * constant, 0))
    return divide(2 * constant, linear + root)


def _lower_end(x: np.ndarray, n: np.ndarray, x0: np.ndarray, n0: np.ndarray) -> np.ndarray:
    """The score falls as the tested ratio rises, so bisection finds where it crosses Z."""
    log_ratio, step = np.zeros(x.shape), _WIDEST_LOG_RATIO / 2
    for _ in range(_HALVINGS):
        log_ratio += np.where(_is_too_low(np.exp(log_ratio), x, n, x0, n0), step, -step)
        step /= 2
    return np.where(x > 0, np.exp(log_ratio), 0.0)


def _is_too_low(
    ratio: np.ndarray, x: np.ndarray, n: np.ndarray, x0: np.ndarray, n0: np.ndarray
) -> np.ndarray:
    base = _likeliest_base_rate(ratio, x, n, x0, n0)
    rate = ratio * base
    variance = rate * ((1 - rate) / n + ratio * (1 - base) / n0)
    return x / n - ratio * x0 / n0 > Z * np.sqrt(np.maximum(variance, 0))
