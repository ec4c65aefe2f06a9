"""Divide leads into a few named segments by one column, with numbers in bands."""

from itertools import pairwise

import numpy as np
import pandas as pd

from calfair.dtypes import TEXT
from calfair.metrics.groups import OTHER
from calfair.spelling import MISSING

BLANK = "(blank)"
_BANDS = 4
_MOST_SEGMENTS = 30


def to_segments(values: pd.Series, *, typical: np.ndarray | None = None) -> pd.Categorical:
    """Give each lead its segment. Blanks are a segment, and the rarest categories share one.

    Numbers, also those held as text, are cut at the quantiles of the `typical` leads (a mask; by
    default all), unless they take only a few values.
    """
    if not pd.api.types.is_float_dtype(values):
        codes, names = pd.factorize(values.astype(TEXT).replace(MISSING, None))
        numbers = pd.to_numeric(names, errors="coerce").to_numpy(float)
        if len(names) <= _MOST_SEGMENTS or np.isnan(numbers).any():
            return _commonest(codes, list(names))
        values = pd.Series(np.where(codes < 0, np.nan, numbers[codes]))
    numbers = values.to_numpy(float)
    known = np.isfinite(numbers)
    if len(pd.unique(numbers[known])) <= _BANDS + 1:
        codes, distinct = pd.factorize(np.where(known, numbers, np.nan), sort=True)
        return _commonest(codes, [f"{each:z.12g}" for each in distinct])
    usual = known if typical is None or not (known & typical).any() else known & typical
    quantiles = np.quantile(numbers[usual], np.arange(1, _BANDS) / _BANDS, method="lower")
    edges = sorted({float(f"{edge:.4g}") for edge in quantiles})
    ends = [f"{edge:z,.12g}" for edge in edges]
    inner = [f"over {low} and up to {high}" for low, high in pairwise(ends)]
    codes = np.where(known, np.searchsorted(edges, numbers), -1)
    return _commonest(codes, [f"up to {ends[0]}", *inner, f"over {ends[-1]}"])


def _commonest(codes: np.ndarray, names: list[str]) -> pd.Categorical:
    """Name the codes, of which -1 is a blank."""
    labels = np.array([*names, BLANK], object)
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    labels[np.argsort(-sizes, kind="stable")[_MOST_SEGMENTS:]] = OTHER
    merged, distinct = pd.factorize(labels)
    return pd.Categorical.from_codes(merged[codes], distinct)
