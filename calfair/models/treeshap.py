"""Exact path-dependent TreeSHAP, for many rows at once.

Each column j on the path to a leaf has z_j, the share of the training weight that passes its
splits, and o_j, which is 1 if the row passes them and else 0. With f_j(t) = z_j (1 − t) + o_j t,
a leaf of value v adds to column i's SHAP value

    v ∫₀¹ (o_i − z_i) / f_i(t) × Π_j f_j(t) dt.

The integrand is a polynomial of degree below the path's number of columns, so Gauss-Legendre
quadrature with half as many points is exact. The product is built on the way down a tree and summed
over leaves on the way up, so a row costs nodes × points, where shap's costs leaves × depth².
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from calfair.cores import core_count, in_threads
from calfair.models.trees import Trees

_BLOCK = 256
"""Rows that go down a tree together: few enough that their `_Path` stays in the cache."""


class _Path(NamedTuple):
    """The way from a root to the present node, with an entry for each level. The root's is 0."""

    node: np.ndarray
    earlier: np.ndarray
    """The level of the last step before this one that split on the same column, or 0."""
    share: np.ndarray
    """z of the step's column, so far."""
    passes: np.ndarray
    """o of the step's column, so far: levels × rows."""
    product: np.ndarray
    """Π f of the steps so far: levels × points × rows."""
    total: np.ndarray
    """v Π f, summed over the leaves below that have been visited: levels × points × rows."""


def tree_shap(trees: Trees, matrix: np.ndarray) -> np.ndarray:
    """The SHAP values of the trees' sum, in the shape of `matrix`."""
    levels = trees.depth() + 1
    most_columns = np.clip(levels - 1, 1, matrix.shape[1])
    points, weights = np.polynomial.legendre.leggauss((most_columns + 1) // 2)

    def explain(rows: np.ndarray) -> np.ndarray:
        # XGBoost and scikit-learn compare in float32, where a value may fall on the other side.
        columns, values = np.ascontiguousarray(rows.T, np.float32), np.zeros(rows.T.shape)
        path = _Path(
            node=np.zeros(levels, np.int64),
            earlier=np.zeros(levels, np.int64),
            share=np.ones(levels),
            passes=np.ones((levels, len(rows))),
            product=np.ones((levels, len(points), len(rows))),
            total=np.zeros((levels, len(points), len(rows))),
        )
        _walk(trees, (points + 1) / 2, weights / 2, columns, path, values)
        return values.T

    blocks = np.array_split(matrix, max(len(matrix) // _BLOCK, core_count()))
    return np.concatenate(in_threads(partial(explain, rows) for rows in blocks))


@njit(nogil=True, error_model="numpy")
def _walk(
    trees: Trees,
    points: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    path: _Path,
    values: np.ndarray,
) -> None:
    """Visit every node, depth first, and add to `values`, which is columns × rows."""
    for root in trees.roots:
        path.node[0], level, node = root, 0, trees.left[root]
        while node >= 0:
            level += 1
            path.node[level] = node
            _descend(trees, points, columns, path, level)
            node = trees.left[node]
            while node < 0 < level:
                parent = path.node[level - 1]
                _ascend(points, weights, path, level, values[trees.column[parent]])
                if path.node[level] == trees.left[parent]:
                    node = trees.right[parent]
                level -= 1


# The loops over rows have no branches, so that the compiler turns them into vector instructions.
@njit(inline="always")
def _descend(
    trees: Trees, points: np.ndarray, columns: np.ndarray, path: _Path, level: int
) -> None:
    """Fill in a level of the path. Its column's f replaces the earlier f in the product."""
    node, parent = path.node[level], path.node[level - 1]
    earlier = level - 1
    while earlier and trees.column[path.node[earlier - 1]] != trees.column[parent]:
        earlier -= 1
    step, z = trees.cover[node] / trees.cover[parent], path.share[earlier]
    path.earlier[level], path.share[level] = earlier, z * step
    cells, passed, passes = columns[trees.column[parent]], path.passes[earlier], path.passes[level]
    is_left, at, blank = node == trees.left[parent], trees.at[parent], trees.missing_left[parent]
    for row in range(len(cells)):
        goes_left = (cells[row] <= at) | (np.isnan(cells[row]) & blank)
        passes[row] = passed[row] * (goes_left == is_left)
    value = trees.value[node] if trees.left[node] < 0 else 0.0
    for q in range(len(points)):
        gain = points[q] / (z * (1 - points[q]) + points[q])
        above, product = path.product[level - 1, q], path.product[level, q]
        total = path.total[level, q]
        for row in range(len(cells)):
            here = above[row] * (step + gain * (passes[row] - step * passed[row]))
            product[row], total[row] = here, value * here


@njit(inline="always")
def _ascend(
    points: np.ndarray, weights: np.ndarray, path: _Path, level: int, values: np.ndarray
) -> None:
    """Credit a step's column with the leaves below, less what its earlier step will get of them."""
    earlier = path.earlier[level]
    passed, passes = path.passes[earlier], path.passes[level]
    for q in range(len(points)):
        # (o − z) / f is −1 / (1 − t) where o is 0, and 1 / ((1 − t) f) more where o is 1.
        t, scale = points[q], weights[q] / (1 - points[q])
        now = scale / (path.share[level] * (1 - t) + t)
        before = scale / (path.share[earlier] * (1 - t) + t)
        total, above = path.total[level, q], path.total[level - 1, q]
        for row in range(len(values)):
            below = total[row]
            values[row] += below * (now * passes[row] - before * passed[row])
            above[row] += below


# Compiling takes seconds, so numba keeps the result, unless it finds no folder that it may write.
with suppress(RuntimeError):
    _walk.enable_caching()
