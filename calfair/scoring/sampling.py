"""Which leads to explain, so that influence costs about the same at any volume."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calfair.metrics.intervals import divide

SMALL_BATCH = 3_000
"""Up to this size a batch is explained in full, which takes about as long as starting up."""
BATCH_SAMPLE = 1_500
SMALL_GROUP = 150
"""A group is explained in full up to this size, and never sampled down below it on average."""


def sample_weights(
    groups: ArrayLike, probability: ArrayLike, selected: ArrayLike, uniform: ArrayLike
) -> np.ndarray:
    """Horvitz-Thompson weights: 1 / the chance of being drawn, or 0 for a lead not drawn.

    Influence is a ratio of sums of probabilities, so half of a group's sample is spread in
    proportion to probability. A quarter goes to selected leads, whose decisions may change
    without the attribute, and a quarter evenly, which bounds every weight.
    """
    codes, _ = pd.factorize(pd.Series(groups))
    sizes = np.bincount(codes)
    wanted = np.maximum(SMALL_GROUP, BATCH_SAMPLE * divide(np.sqrt(sizes), np.sqrt(sizes).sum()))
    even = 1 / sizes[codes]
    likely, chosen = (
        _share_of_group(np.asarray(mass, float), codes, even)
        for mass in (probability, np.equal(selected, 1))
    )
    chance = np.minimum(wanted[codes] * (likely / 2 + chosen / 4 + even / 4), 1)
    chance[(sizes <= wanted)[codes] | (len(codes) <= SMALL_BATCH)] = 1
    return np.where(np.asarray(uniform) < chance, 1 / chance, 0.0)


def _share_of_group(mass: np.ndarray, codes: np.ndarray, even: np.ndarray) -> np.ndarray:
    share = divide(mass, np.bincount(codes, mass)[codes])
    return np.where(np.isnan(share), even, share)
