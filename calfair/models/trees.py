"""Decision trees of any library as plain arrays."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np


class Trees(NamedTuple):
    """The nodes of trees whose outputs are summed. Each array but `roots` has one entry a node."""

    roots: np.ndarray
    left: np.ndarray
    """The child for a value up to `at`, or a negative number in a leaf."""
    right: np.ndarray
    column: np.ndarray
    at: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    """The weight of the training rows that reach the node."""
    value: np.ndarray
    """A leaf's output. In a split of XGBoost's, its condition."""

    @classmethod
    def join(cls, trees: Sequence[Sequence[Any]]) -> Self:
        """Join trees that each give the fields after `roots`, with nodes numbered from 0."""
        sizes = np.array([len(tree[0]) for tree in trees], np.int64)
        roots = sizes.cumsum() - sizes
        left, right, *rest = (
            np.concatenate([[], *(tree[field] for tree in trees)]).astype(kind)
            for field, kind in enumerate([np.int64, np.int64, np.int64, float, bool, float, float])
        )
        shift = np.where(left < 0, 0, roots.repeat(sizes))
        return cls(roots, left + shift, right + shift, *rest)

    @classmethod
    def of_forest(cls, forest: Any) -> Self:
        """A scikit-learn forest or single tree, whose output is the second class's probability."""
        members = [each.tree_ for each in getattr(forest, "estimators_", [forest])]
        fields = attrgetter(
            *("children_left", "children_right", "feature", "threshold"),
            *("missing_go_to_left", "weighted_n_node_samples"),
        )
        return cls.join([(*fields(tree), tree.value[:, 0, 1] / len(members)) for tree in members])

    @classmethod
    def of_xgboost(cls, saved: list[dict[str, Any]]) -> Self:
        """The trees of XGBoost's JSON, whose output is the log-odds."""
        keys = (
            *("left_children", "right_children", "split_indices", "split_conditions"),
            *("default_left", "sum_hessian", "split_conditions"),
        )
        trees = cls.join([[tree[key] for key in keys] for tree in saved])
        # XGBoost goes left below a condition, which is up to the float32 before it.
        at = np.nextafter(trees.at.astype(np.float32), np.float32(-np.inf))
        return trees._replace(at=at.astype(float))

    def depth(self) -> int:
        """The most splits on the way to any leaf."""
        nodes, depth = self.roots, 0
        while len(nodes := nodes[self.left[nodes] >= 0]):
            nodes, depth = np.concatenate([self.left[nodes], self.right[nodes]]), depth + 1
        return depth
