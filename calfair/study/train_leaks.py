"""Features that foretell the outcome too well to have been known before it."""

import numpy as np
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from calfair.models.layout import Layout

Folds = list[tuple[np.ndarray, np.ndarray]]

_MOST_EXPLAINED = 0.75
_CERTAIN, _LEAST_CERTAIN_LEADS, _LEAST_CERTAIN_SHARE = 0.99, 20, 0.25


def find_leaks(layout: Layout, matrix: np.ndarray, labels: np.ndarray, folds: Folds) -> list[str]:
    """A warning for each suspect, judged by a small tree on that feature alone, out of fold."""
    tree = DecisionTreeClassifier(max_leaf_nodes=16, min_samples_leaf=5, random_state=0)
    warnings = []
    owners = np.array([column.feature for column in layout.columns])
    for name in dict.fromkeys(owners):
        alone = matrix[:, owners == name]
        guess = cross_val_predict(tree, alone, labels, cv=folds, method="predict_proba")[:, 1]
        if sign := _sign_of_leak(guess, labels):
            warnings.append(
                f"`{name}` looks like a leak of the outcome: alone, it {sign}. If it is filled in "
                "or changed after a lead arrives, it must not be a feature."
            )
    return warnings


def _sign_of_leak(guess: np.ndarray, labels: np.ndarray) -> str | None:
    explained = 1 - np.mean((guess - labels) ** 2) / labels.var()
    if explained >= _MOST_EXPLAINED:
        return f"explains {explained:.0%} of the outcome's variance"
    # A field such as the deal's value gives away only those outcomes for which it was filled in.
    rarer = int(labels.mean() <= 0.5)
    right = labels[np.abs(guess - rarer) < 0.1] == rarer
    share = right.sum() / (labels == rarer).sum()
    if (
        len(right) >= _LEAST_CERTAIN_LEADS
        and share >= _LEAST_CERTAIN_SHARE
        and right.mean() >= _CERTAIN
    ):
        return f"picks out {share:.0%} of the {'wins' if rarer else 'losses'} almost without error"
    return None
