"""The cut that serves recall best."""

import numpy as np
from numpy.typing import ArrayLike


def best_cut(values: ArrayLike, labels: ArrayLike) -> float:
    """The value from which to select for the highest F2; of equals, the one selecting fewest.

    F2 = 5 TP / (4 × wins + selected).
    """
    distinct, position = np.unique(np.asarray(values, dtype=float), return_inverse=True)
    selected = np.bincount(position)[::-1].cumsum()
    caught = np.bincount(position, weights=np.asarray(labels, dtype=float))[::-1].cumsum()
    return float(distinct[::-1][np.argmax(caught / (4 * caught[-1] + selected))])
