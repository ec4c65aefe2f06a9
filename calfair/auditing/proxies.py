"""Find the features that give the group away, on rows that the guess was not fitted on."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from calfair.results.audit import Proxies, Proxy

LARGEST_GROUPS = 12
SMALLEST_GROUP = 20
_QUANTILES = 20
_TREE_CATEGORIES = 250
_PRIOR_LEADS = 5

_Guess = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the rows to fit on and the rows to guess, to a chance for each row and target."""


def find_proxies(features: pd.DataFrame, codes: np.ndarray, names: Sequence[str]) -> Proxies | None:
    """Rank `features` (numbers or text, rows in random order) as predictors of the group `codes`.

    Gives None unless some group and the rest both have enough rows.
    """
    sizes = np.bincount(codes, minlength=len(names))
    largest = np.argsort(-sizes, kind="stable")[:LARGEST_GROUPS]
    kept = [
        code for code in largest if min(sizes[code], len(codes) - sizes[code]) >= SMALLEST_GROUP
    ]
    if not kept:
        return None
    member = codes[:, None] == np.array(kept)
    score = partial(_cross_fitted, member=member, names=[names[code] for code in kept])
    levels = {str(name): _levels(column) for name, column in features.items()}
    alone = [score(name, partial(_by_level, level, member)) for name, level in levels.items()]
    alone.sort(key=lambda proxy: -proxy.auc)
    is_text = [not pd.api.types.is_numeric_dtype(kind) for kind in features.dtypes]
    trees = score("", partial(_by_trees, np.column_stack([*levels.values()]), is_text, member))
    # Trees see only a column's commonest values, so a column such as postcode can beat them.
    best = max(trees, alone[0], key=lambda proxy: proxy.auc)
    together = best.model_copy(update={"feature": "all features"})
    return Proxies(rows=len(codes), features=alone, together=together)


def _levels(column: pd.Series) -> np.ndarray:
    """Numbers by quantile and text by how common it is. Blank is a level of its own."""
    if not pd.api.types.is_numeric_dtype(column):
        codes, _ = pd.factorize(column, use_na_sentinel=False)
        return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
    return np.ceil(column.rank(pct=True).fillna(0).to_numpy() * _QUANTILES).astype(int)


def _by_level(
    level: np.ndarray, member: np.ndarray, fit: np.ndarray, new: np.ndarray
) -> np.ndarray:
    counts = np.zeros((level.max() + 1, member.shape[1]))
    np.add.at(counts, level[fit], member[fit])
    sizes = np.bincount(level[fit], minlength=len(counts))[:, None]
    return ((counts + _PRIOR_LEADS * member[fit].mean(0)) / (sizes + _PRIOR_LEADS))[level[new]]


def _by_trees(
    levels: np.ndarray, is_text: list[bool], member: np.ndarray, fit: np.ndarray, new: np.ndarray
) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier

    levels = np.minimum(levels, _TREE_CATEGORIES)
    target = np.where(member.any(axis=1), member.argmax(axis=1), member.shape[1])
    trees = HistGradientBoostingClassifier(
        max_iter=30,
        max_depth=4,
        learning_rate=0.2,
        l2_regularization=1,
        categorical_features=np.array(is_text),
        early_stopping=False,
    )
    return trees.fit(levels[fit], target[fit]).predict_proba(levels[new])[:, : member.shape[1]]


def _cross_fitted(feature: str, guess: _Guess, member: np.ndarray, names: list[str]) -> Proxy:
    # Alternating within each group puts half of even the smallest group on each side.
    order = np.lexsort(member.T)
    halves = (order[::2], order[1::2])
    aucs = np.mean([_auc(guess(fit, new), member[new]) for fit, new in (halves, halves[::-1])], 0)
    best = int(aucs.argmax())
    overall = np.average(aucs, weights=member.sum(axis=0))
    return Proxy(feature=feature, auc=overall, group=names[best], group_auc=aucs[best])


def _auc(chances: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Each column's area under the ROC curve, from the Mann-Whitney rank sum."""
    ranks = pd.DataFrame(chances).rank().to_numpy()
    inside = member.sum(axis=0)
    above = (ranks * member).sum(axis=0) - inside * (inside + 1) / 2
    return above / (inside * (len(member) - inside))
