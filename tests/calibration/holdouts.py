"""Generated hold-outs whose true chances are known."""

import numpy as np
import pandas as pd
from scipy.special import expit


def holdout(n=4_000, seed=0, *, centre=-2.0, slope=1.0, level=0.0, shifts=None):
    """Leads served their raw probability, whose true log-odds are `slope` × raw + `level`."""
    rng = np.random.default_rng(seed)
    margin = rng.normal(centre, 2, n)
    group = pd.Series(rng.choice(["Germany", "Serbia", "Italy"], n, p=[0.5, 0.3, 0.2]))
    chance = expit(slope * margin + level + group.map(shifts or {}).fillna(0).to_numpy(float))
    return pd.DataFrame(
        {
            "raw": expit(margin),
            "probability": expit(margin),
            "label": (rng.random(n) < chance).astype(np.int8),
            "group": group,
            "chance": chance,
        }
    )
