"""The stratified bootstrap: each draw keeps the number of positive and of negative rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from calfair.results.assessment import Estimate

DRAWS = 1_000


def resamples(labels: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """For each draw, how often each row is drawn."""
    rng = np.random.default_rng(seed)
    strata = [np.flatnonzero(labels == label) for label in (0, 1)]
    for _ in range(DRAWS):
        drawn = np.concatenate([rng.choice(rows, len(rows)) for rows in strata])
        yield np.bincount(drawn, minlength=len(labels)).astype(float)


def recounts(states: np.ndarray, labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Draws × `size` counts of each state, without the cost of drawing rows."""
    rng = np.random.default_rng(seed)
    strata = (np.bincount(states[labels == label], minlength=size) for label in (0, 1))
    return np.sum([rng.multinomial(n.sum(), n / n.sum(), DRAWS) for n in strata], axis=0)


def percentiles(value: float, draws: ArrayLike) -> Estimate:
    """The 95% percentile interval, over the draws in which the measure is defined."""
    known = np.asarray(draws, float)
    known = known[~np.isnan(known)]
    if np.isnan(value) or not len(known):
        return Estimate()
    low, high = np.percentile(known, [2.5, 97.5])
    return Estimate(value=value, low=low, high=high)
