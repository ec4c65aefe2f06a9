"""Check whether similar leads get the same decision, whichever group they are in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from calfair.auditing.proxies import LARGEST_GROUPS, SMALLEST_GROUP
from calfair.metrics.intervals import Z
from calfair.results.assessment import Estimate
from calfair.results.audit import GroupConsistency, Individual

NEIGHBOURS = 5
_COMMONEST_VALUES = 20


def compare_neighbours(
    features: pd.DataFrame, selected: np.ndarray, codes: np.ndarray, names: Sequence[str]
) -> Individual | None:
    """Set each decision beside those of the most similar leads. None for too few rows."""
    if len(features) < SMALLEST_GROUP:
        return None
    points = _coordinates(features)
    disagreement = (selected[_nearest(points, None)] != selected[:, None]).mean(axis=1)
    sizes = np.bincount(codes)
    groups = [
        _against_others(names[code], codes == code, points, selected, disagreement / 2)
        for code in np.argsort(-sizes, kind="stable")[:LARGEST_GROUPS]
        if min(sizes[code], len(codes) - sizes[code]) >= SMALLEST_GROUP
    ]
    return Individual(
        rows=len(points),
        features=[str(name) for name in features],
        consistency=1 - disagreement.mean(),
        groups=groups,
    )


def _coordinates(features: pd.DataFrame) -> np.ndarray:
    """Each feature spans a distance of 1: numbers by rank, text by being the same or not."""
    parts = []
    for _, column in features.items():
        if pd.api.types.is_numeric_dtype(column):
            parts += [column.rank(pct=True).fillna(0.5).to_numpy(), column.isna().to_numpy()]
        else:
            common = column.value_counts().index[:_COMMONEST_VALUES]
            parts += [column.isin([value]).to_numpy() / np.sqrt(2) for value in common]
    # Without jitter, all equal leads would be matched with the same five of their equals.
    jitter = np.random.default_rng(0).random((len(features), 2)) / 1000
    return np.column_stack([*parts, jitter])


def _nearest(among: np.ndarray, to: np.ndarray | None) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute").fit(among)
    return search.kneighbors(to, return_distance=False)


def _against_others(
    name: str, inside: np.ndarray, points: np.ndarray, selected: np.ndarray, noise: np.ndarray
) -> GroupConsistency:
    """`noise` is the variance of each lead's decision, given its features."""
    others = np.flatnonzero(~inside)
    matches = others[_nearest(points[others], points[inside])]
    gaps = selected[inside] - selected[matches].mean(axis=1)
    # A lead that is matched many times adds its noise many times (Abadie and Imbens's term).
    uses = np.bincount(matches.ravel(), minlength=len(points))
    reuse = (uses * (uses - 1)) @ noise / NEIGHBOURS**2
    gap, half = gaps.mean(), Z * np.sqrt(gaps.var(ddof=1) * len(gaps) + reuse) / len(gaps)
    return GroupConsistency(
        group=name,
        n=len(gaps),
        selection_rate=selected[inside].mean(),
        neighbours_rate=selected[matches].mean(),
        gap=Estimate(value=gap, low=max(gap - half, -1), high=min(gap + half, 1)),
    )
