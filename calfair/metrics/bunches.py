"""Leads that arrive together and share their fate, such as the rooms of one group booking."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy.special import pdtrc

_BY_CHANCE = 1e-3


def bunch_sizes(
    day: np.ndarray, group: pd.Series | ExtensionArray, score: np.ndarray
) -> np.ndarray:
    """For each lead, how many share its day, group and score; 1 if chance explains that many.

    A coarse score, such as a decile, is shared by many unrelated leads. How common the score is
    on the group's other days gives the number of twins to expect by chance.
    """
    groups = group.factorize()[0]
    scores = pd.factorize(score, use_na_sentinel=False)[0]
    in_day = _pairs(groups, day - day.min())
    twins, of_day = _sizes(_pairs(in_day, scores)), _sizes(in_day)
    elsewhere = _sizes(groups) - of_day
    share = (_sizes(_pairs(groups, scores)) - twins) / np.maximum(elsewhere, 1)
    sizes = np.ones(len(day))
    shared = np.flatnonzero((twins > 1) & ~np.isnan(score))
    chance = pdtrc(twins[shared] - 2, (of_day[shared] - 1) * share[shared])
    sizes[shared] = np.where(chance < _BY_CHANCE, twins[shared], 1)
    return sizes


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _sizes(codes: np.ndarray) -> np.ndarray:
    return np.bincount(codes)[codes]
