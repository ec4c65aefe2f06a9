"""How much of the probability served is owed to one feature."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike


def delta_p(
    margin: ArrayLike, phi: ArrayLike, served: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """ΔP = g(m) − g(m − φ), in the shape of `phi`: one value a row, or rows × features.

    `served` is g. It is always given one margin for each row, so it may depend on rows' groups.
    """
    margin, phi = np.asarray(margin, float), np.asarray(phi, float)
    probability = served(margin)
    if phi.ndim == 1:
        return probability - served(margin - phi)
    change = np.empty_like(phi)
    for feature, column in enumerate(phi.T):
        change[:, feature] = probability - served(margin - column)
    return change
