"""95% intervals that stay right at zero counts. Arrays broadcast; NaN marks what is undefined."""

import numpy as np
from numpy.typing import ArrayLike

Z = 1.959963984540054
_NEWTON_STEPS = 6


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
    sides = np.array(np.broadcast_arrays(count, base_count, total, base_total), float)
    known = (sides[2] > 0) & (sides[3] > 0)
    x, n = sides[:2], sides[2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        # The upper end is the reciprocal of the lower end with the two sides swapped.
        low, inverse = np.where(known, _lower_end(x, n, x[::-1], n[::-1]), np.nan)
        return low, 1 / inverse


def ratio_deviance(
    ratio: np.ndarray, x: np.ndarray, n: np.ndarray, x0: np.ndarray, n0: np.ndarray
) -> np.ndarray:
    """The likelihood-ratio statistic against a true `ratio` of `x` / `n` to `x0` / `n0`.

    Far in the tail it is sounder than the score, which takes one lead in one for strong evidence.
    """
    # Given the ratio, the likeliest base rate is the smaller root of a quadratic.
    linear, constant = ratio * (n + x0) + x + n0, x + x0
    root = np.sqrt(np.maximum(linear**2 - 4 * ratio * (n + n0) * constant, 0))
    base = divide(2 * constant, linear + root)
    seen = np.array([x, n - x, x0, n0 - x0])
    expected = np.array([n * ratio * base, n * (1 - ratio * base), n0 * base, n0 * (1 - base)])
    terms = seen * np.log(np.where(seen > 1e-9, divide(seen, expected), 1))
    return np.maximum(2 * terms.sum(axis=0), 0)


def _lower_end(x: np.ndarray, n: np.ndarray, x0: np.ndarray, n0: np.ndarray) -> np.ndarray:
    """The ratio below the observed one at which the score statistic is Z².

    Given a ratio, the likeliest rates are (x − λ) / (n − λ) and (x0 + λ) / (n0 + λ) for some λ.
    With `a` and `b` the two shares of misses, the statistic is λ² (a / (x − λ) + b / (x0 + λ)).
    """
    a, b = np.maximum(1 - x / n, 0), np.maximum(1 - x0 / n0, 0)
    shift = x / (1 + _largest_root(a, b, x0 / (x + x0), x / Z**2))
    # Taken from the statistic, these odds also hold when x is n, where the rate above is 0 / 0.
    odds_against = n * np.maximum((Z / shift) ** 2 - b / (x0 + shift), 0)
    return np.where(x > 0, (n0 + shift) / (x0 + shift) / (1 + odds_against), 0.0)


def _largest_root(a: np.ndarray, b: np.ndarray, w: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Solve u (1 + u) = k (a + b (1 − w) u / (1 + w u)), which is that equation in u = x / λ − 1.

    As a cubic it is convex for u > 0, so Newton's method falls to the root from any upper bound.
    """
    kb, constant = k * b * (1 - w), k * a
    square, linear = 1 + w, 1 - constant * w - kb
    without_cube = (np.sqrt(linear**2 + 4 * square * constant) - linear) / (2 * square)
    # One of these two bounds is always within a factor of two of the root.
    u = np.fmin(without_cube, np.sqrt(constant + kb / w))
    for _ in range(_NEWTON_STEPS):
        cube = w * u
        inner = cube + square
        middle = inner * u + linear
        u = np.fmax(u - (middle * u - constant) / (middle + (inner + cube) * u), 0)
    return u
