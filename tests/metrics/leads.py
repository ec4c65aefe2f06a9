"""Rows for the tests of this package."""

import numpy as np
import pandas as pd

_CELLS = {"tp": (1, 1), "fp": (1, 0), "fn": (0, 1), "tn": (0, 0)}


def from_cells(**groups):
    """Scored rows from each group's (tp, fp, fn, tn)."""
    rows = [
        (name, *cell)
        for name, counts in groups.items()
        for cell, count in zip(_CELLS.values(), counts, strict=True)
        for _ in range(count)
    ]
    return pd.DataFrame(rows, columns=["group", "selected", "label"])


def explained(n=600, seed=0):
    """Scored rows with every optional column."""
    rng = np.random.default_rng(seed)
    raw = rng.beta(1, 3, n)
    rows = pd.DataFrame(
        {
            "day": rng.integers(0, 5, n),
            "group": rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1]),
            "selected": np.where(rng.random(n) < 0.05, -1, raw > 0.3),
            "label": rng.choice([1, 0, -1, -2], n, p=[0.3, 0.5, 0.15, 0.05]),
            "blank": rng.random(n) < 0.1,
            "late_win": rng.random(n) < 0.02,
            "raw": raw,
            "probability": raw / 2,
            "bunch": rng.integers(1, 3, n),
            "weight": 1.0,
            "flips": rng.integers(0, 2, n).astype(float),
        }
    )
    for name in ("dp", "dp_raw", "dp:form", "dp_raw:form"):
        rows[name] = raw * rng.uniform(-0.3, 0.3, n)
    return rows


def export(n=400, seed=0):
    """A table as a user would audit it."""
    rng = np.random.default_rng(seed)
    score = rng.random(n).round(3)
    country = rng.choice(["Germany", "Namibia", "Norway"], n, p=[0.5, 0.3, 0.2])
    return pd.DataFrame({"country": country, "won": (rng.random(n) < score) * 1, "score": score})


def by_name(table):
    return {group.group: group for group in table.groups}


def cells(table):
    return {group.group: (group.tp, group.fp, group.fn, group.tn) for group in table.groups}
