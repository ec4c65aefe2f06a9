"""Generated applicants: group b is behind, and two of the columns give that away."""

import numpy as np
import pandas as pd
from scipy.special import expit


def applicants(n, seed, *, gap=1.0, level=0.0):
    rng = np.random.default_rng(seed)
    behind = rng.random(n) < 0.4
    skill = rng.normal(size=n)
    savings = rng.normal(size=n) - gap * behind
    district = rng.normal(size=n) + 2 * gap * behind
    chance = expit(level + 1.5 * skill + 0.7 * savings - 0.6 * gap * behind)
    return pd.DataFrame(
        {
            "group": np.where(behind, "b", "a"),
            "skill": skill,
            "savings": savings,
            "district": district,
            "won": (rng.random(n) < chance).astype(int),
        }
    )


def arrays(frame, *, with_group=False):
    """X, y and the groups. `with_group` adds the attribute to X."""
    X = frame[["skill", "savings", "district"]]
    return X.assign(b=frame["group"] == "b") if with_group else X, frame["won"], frame["group"]
