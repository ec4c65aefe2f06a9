"""Optimized pre-processing (Calmon et al., 2017): a linear programme over a few binned columns."""

from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linprog
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from calfair.errors import ConfigError
from calfair.remedies.base import Remedy, binary, both_classes, group_codes

_PRICE_OF_RELABELLING = 2.0
_PRICE_OF_DISTORTION = 0.01
"""Only settles ties between mappings that keep the data's distribution equally well."""
_MOST_CELLS = 256


class OptimizedPreprocessing(Remedy):
    """Learns a random mapping of each group's (binned features, label) to nearby values.

    Every group's outcome rate comes within a factor 1 ± `epsilon` of the overall rate. Of such
    mappings it takes the one that least changes the joint distribution, in total variation, plus
    the worst-off row, in expected distortion. A row moves by at most one bin in each of the
    `columns` most informative columns; the others are not used. A prediction is the group's mapped
    outcome rate, averaged over where the row could be moved, so it is repeatable.
    """

    def __init__(
        self, *, epsilon: float = 0.05, columns: int = 3, bins: int = 4, cut: float = 0.5
    ) -> None:
        self.epsilon = epsilon
        self.columns = columns
        self.bins = bins
        self.cut = cut

    def fit(self, X: ArrayLike, y: ArrayLike, *, sensitive_features: ArrayLike) -> Self:
        if self.epsilon < 0 or self.bins**self.columns > _MOST_CELLS:
            raise ConfigError(f"Keep `epsilon` ≥ 0 and `bins` ** `columns` ≤ {_MOST_CELLS}.")
        labels = binary(y)
        codes, self.groups_ = group_codes(sensitive_features, len(labels))
        self._choose_bins(X, labels)
        grid = np.array(list(product(*(range(len(edges) + 1) for edges in self.edges_.values()))))
        shares = np.zeros((len(self.groups_), len(grid), 2))
        np.add.at(shares, (codes, self._cells(X), labels), 1 / len(labels))
        self.flows_ = _solve(shares, grid, self.epsilon)
        self.probabilities_ = _expected_rates(self.flows_, prior_weight=2 / len(labels))
        return self

    def predict_proba(self, X: ArrayLike, *, sensitive_features: ArrayLike) -> np.ndarray:
        cells = self._cells(X)
        codes, names = group_codes(sensitive_features, len(cells))
        lines = np.array([self.groups_.index(n) if n in self.groups_ else -1 for n in names])
        return both_classes(self.probabilities_[lines[codes], cells])

    def _choose_bins(self, X: ArrayLike, labels: np.ndarray) -> None:
        self.fill_ = SimpleImputer(strategy="median", keep_empty_features=True)
        ranker = ExtraTreesClassifier(30, max_depth=5, max_features=None, random_state=0)
        make_pipeline(self.fill_, ranker).fit(X, labels)
        values, inner = self.fill_.transform(X), np.arange(1, self.bins) / self.bins
        self.edges_ = {
            int(column): _edges(values[:, column], inner)
            for column in np.argsort(-ranker.feature_importances_)[: self.columns]
        }

    def _cells(self, X: ArrayLike) -> np.ndarray:
        values = self.fill_.transform(X)
        bins = [edges.searchsorted(values[:, column]) for column, edges in self.edges_.items()]
        return np.ravel_multi_index(bins, [len(edges) + 1 for edges in self.edges_.values()])


def _edges(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Upper ends of bins. A column that is nearly all one value still gets two."""
    edges = np.unique(np.quantile(values, quantiles, method="lower"))
    edges = edges[edges < values.max()]
    return edges if len(edges) else np.unique(values)[-2:-1]


def _solve(shares: np.ndarray, grid: np.ndarray, epsilon: float) -> np.ndarray:
    """The share of all rows that goes from each (group, cell, label) to each (cell, label)."""
    steps = np.abs(grid[:, None] - grid[None, :])
    allowed = (shares > 0)[..., None, None] & (steps.max(axis=2) <= 1)[:, None, :, None]
    moves = np.nonzero(np.broadcast_to(allowed, (*shares.shape, len(grid), 2)))
    group, cell, label, new_cell, new_label = moves
    distortion = steps.sum(axis=2)[cell, new_cell] + _PRICE_OF_RELABELLING * (label != new_label)
    leaving = _sums(np.ravel_multi_index((group, cell, label), shares.shape), shares.size)
    arriving = _sums(2 * new_cell + new_label, 2 * len(grid))
    wins = _sums(group, len(shares)) * new_label
    due = shares.sum(axis=(1, 2)) * shares[..., 1].sum()
    # The extra variables are each (cell, label)'s gain in share, whose sum is total variation,
    # and a bound on the expected distortion of every row.
    gain, bound = sparse.eye_array(2 * len(grid)), sparse.csr_array(shares.reshape(-1, 1))
    limits = [
        ([arriving, -gain, None], shares.sum(axis=0).ravel()),
        ([wins, None, None], due * (1 + epsilon)),
        ([-wins, None, None], due * (epsilon - 1)),
        ([leaving * distortion, None, -bound], np.zeros(shares.size)),
    ]
    best = linprog(
        np.concatenate([_PRICE_OF_DISTORTION * distortion, np.ones(2 * len(grid) + 1)]),
        A_ub=sparse.block_array([blocks for blocks, _ in limits]),
        b_ub=np.concatenate([most for _, most in limits]),
        A_eq=sparse.hstack([leaving, sparse.csr_array((shares.size, 2 * len(grid) + 1))]),
        b_eq=shares.ravel(),
    )
    flows = np.zeros((*shares.shape, len(grid), 2))
    flows[moves] = best.x[: len(group)].clip(0)
    return flows


def _sums(keys: np.ndarray, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(keys)), (keys, np.arange(len(keys)))), (size, len(keys)))


def _expected_rates(flows: np.ndarray, prior_weight: float) -> np.ndarray:
    """By group and cell. The last line, for a group not seen in training, is the common rate."""
    mapped = flows.sum(axis=(1, 2))
    common = _shrunk(mapped.sum(axis=0), mapped[..., 1].sum(), prior_weight)
    moves = flows.sum(axis=(2, 4)) + 1e-12 * np.eye(len(common))
    expected = np.einsum("gcn,gn->gc", moves, _shrunk(mapped, common, prior_weight))
    return np.vstack([expected / moves.sum(axis=2), common])


def _shrunk(shares: np.ndarray, prior: np.ndarray, weight: float) -> np.ndarray:
    return (shares[..., 1] + weight * prior) / (shares.sum(axis=-1) + weight)
