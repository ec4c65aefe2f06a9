"""The share of leads that a cut selects, and the cuts that keep a selection as it is."""

import numpy as np

from calfair.calibration.calibrator import Calibrator


def within_band(share: float, other: float, band: float) -> bool:
    """Whether the smaller of two shares is at least `band` of the larger."""
    return min(share, other) >= band * max(share, other)


def score_cut(calibrator: Calibrator, cut: float, score_range: tuple[float, float]) -> float:
    """The lowest score whose calibrated probability reaches `cut`; above the range if none does.

    Bisection finds it to the last bit, so that no lead at the cut changes sides by rounding.
    """
    low, high = score_range

    def reaches(score: float) -> bool:
        return bool(calibrator.apply((score - low) / (high - low)) >= cut)

    if reaches(low):
        return low
    if not reaches(high):
        return float(np.nextafter(high, np.inf))
    below, above = low, high
    while below < (middle := (below + above) / 2) < above:
        below, above = (below, middle) if reaches(middle) else (middle, above)
    return above


def cut_for_share(values: np.ndarray, share: float) -> float:
    """The cut that selects the share of `values` nearest to `share`. Ties go together."""
    distinct, counts = np.unique(values, return_counts=True)
    cuts = np.r_[distinct, np.nextafter(distinct[-1], np.inf)]
    selected = len(values) - np.r_[0, counts.cumsum()]
    return float(cuts[np.abs(selected - share * len(values)).argmin()])
