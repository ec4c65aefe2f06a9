"""What a search for a remedy steers by."""

import numpy as np

from calfair.metrics.rates import confusion
from calfair.metrics.ratios import Reference, point_ratios, total_losses

_PRIOR_CASES = 2


def group_cells(selected: np.ndarray, labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The confusion table of each group, as `metrics.rates` takes it."""
    state = 4 * codes + 2 * selected + labels
    tn, fn, fp, tp = np.bincount(state, minlength=4 * (codes.max() + 1)).reshape(-1, 4).T
    return confusion(tp, fp, fn, tn)


def steady_losses(cells: np.ndarray, reference: Reference) -> np.ndarray:
    """The total loss of each table in a stack, with a few average rows added to each group.

    Then a search neither chases the noise of a small group nor gains by leaving a ratio undefined.
    """
    tp, fp, fn, tn = cells[..., :4].sum(axis=1).T + 0.5
    prior = confusion(tp, fp, fn, tn) * _PRIOR_CASES / np.minimum(tp + fn, fp + tn)[:, None]
    return np.nan_to_num(total_losses(point_ratios(cells + prior[:, None], reference)))


def midway_cut(values: np.ndarray, share: float) -> float:
    """The cut that comes nearest to selecting `share` of `values`, midway between two of them."""
    distinct, counts = np.unique(values, return_counts=True)
    lowest = np.abs(counts[::-1].cumsum()[::-1] - share * len(values)).argmin()
    return float((distinct[lowest] + distinct[max(lowest - 1, 0)]) / 2)
