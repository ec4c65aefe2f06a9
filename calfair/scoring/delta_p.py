"""How much of the probability served is owed to one feature."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from calfair.schema import DELTA_P, RAW_DELTA_P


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


def delta_p_columns(
    margin: np.ndarray,
    phi: pd.DataFrame,
    served: Callable[[np.ndarray], np.ndarray],
    attribute: Sequence[str],
) -> pd.DataFrame:
    """The ΔP of each feature of `phi` and of the `attribute` features together, served and raw."""
    own = phi.to_numpy()[:, phi.columns.isin(attribute)].sum(axis=1)
    own[phi.isna().all(axis=1).to_numpy()] = np.nan
    columns: dict[str, np.ndarray] = {}
    for family, scale in ((DELTA_P, served), (RAW_DELTA_P, expit)):
        changes = delta_p(margin, np.column_stack([own, phi]), scale).T
        columns |= dict(zip([family.prefix, *map(family, phi)], changes, strict=True))
    return pd.DataFrame(columns, phi.index)
