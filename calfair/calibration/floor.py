"""Notice from scores and outcomes alone that low-scored leads are never worked.

The monitor's own test goes by decisions. One spoiled refit can move those and so hide the pattern
for good, which this test does not depend on.
"""

import numpy as np

from calfair.calibration import curves

_MANY_EXPECTED = 6.0
"""Below the lowest winner, a right curve expects this many wins once in 400 hold-outs."""
_LEAST_SHARE = 0.2
"""A smaller share of leads without a win is likelier to be a few bunches of like ones."""


def hidden_floor(raw: np.ndarray, labels: np.ndarray) -> float | None:
    """The lowest winner's raw probability, if wins stop there more abruptly than chance allows."""
    if labels.sum() < 2:
        return None
    lowest = int(np.where(labels == 1, raw, np.inf).argmin())
    below = raw < raw[lowest]
    if below.mean() < _LEAST_SHARE or raw[below].sum() < _MANY_EXPECTED / 2:
        return None
    knot, above = curves.nearest_knot(raw), (~below).astype(float)
    above[lowest] = 0  # It was picked for having won.
    pooled = curves.Pooled.of(knot, labels, above)
    # With few wins the first curve stays too near a wrong model, and the second is too free.
    fits = curves.fit_curve(pooled, "platt"), curves.plain_logistic(pooled, "platt")
    expected = min(curve[knot[below]].sum() for curve in fits)
    return float(raw[lowest]) if expected >= _MANY_EXPECTED else None
