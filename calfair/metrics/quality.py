"""How well probabilities match outcomes: ECE, Brier scores and log loss."""

import numpy as np
from numpy.typing import ArrayLike

from calfair.results.assessment import Bin, Quality

CLIP = 1e-6
_ROWS_IN_CACHE = 65_536

# At a 1% positive rate nearly every lead is under 0.1, so that tenth is split further.
_EDGES_PER_MILLE = (2, 5, 10, 20, 50, 100, 200, 300, 400, 500, 600, 700, 800, 900)
_BIN_OF_MILLE = np.searchsorted(_EDGES_PER_MILLE, np.arange(1001), side="right")
BINS = len(_EDGES_PER_MILLE) + 1
SUMS = (
    *(f"{part}{index}" for part in ("n", "wins", "expected") for index in range(BINS)),
    "squares_lost",
    "squares_won",
    "log_loss",
)
"""What `quality_sums` gives. They add up across batches."""


def log_losses(probability: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Each row's log loss, with probabilities kept `CLIP` away from 0 and 1."""
    chance = np.abs(np.subtract(probability, np.equal(labels, 0), dtype=float))
    return -np.log(np.clip(chance, CLIP, 1 - CLIP))


def log_loss(probability: ArrayLike, labels: ArrayLike) -> float:
    return float(log_losses(probability, labels).mean())


def ece(probability: ArrayLike, labels: ArrayLike) -> float:
    """The gap between mean probability and outcome rate in each bin, averaged over leads."""
    return quality(probability, labels).ece


def quality(probability: ArrayLike, labels: ArrayLike) -> Quality:
    """Every measure at once, for one or more rows with labels 0 and 1."""
    labels = np.asarray(labels).astype(np.intp)
    return from_sums(quality_sums(np.asarray(probability, float), labels, 0 * labels, 1)[0])


def quality_sums(
    probability: np.ndarray, labels: np.ndarray, keys: np.ndarray, size: int
) -> np.ndarray:
    """An array of `size` × `SUMS`, for rows whose `keys` are in range(size)."""
    sums = np.zeros((size, len(SUMS)))
    for part in in_blocks(len(keys)):
        sums += _block_sums(probability[part], labels[part], keys[part], size)
    return sums


def in_blocks(rows: int) -> list[slice]:
    """Arithmetic on a block stays in the processor's cache, and so runs about twice as fast."""
    return [slice(start, start + _ROWS_IN_CACHE) for start in range(0, rows, _ROWS_IN_CACHE)]


def _block_sums(
    probability: np.ndarray, labels: np.ndarray, keys: np.ndarray, size: int
) -> np.ndarray:
    by_bin = (keys * 2 + labels) * BINS + _BIN_OF_MILLE.take((probability * 1000).astype(np.intp))
    n, expected = (
        np.bincount(by_bin, weights, size * 2 * BINS).reshape(size, 2, BINS)
        for weights in (None, probability)
    )
    # Summed by bin too: with few distinct targets, each addition waits for the one before.
    squares, losses = (
        np.bincount(by_bin, weights, size * 2 * BINS).reshape(size, 2, BINS).sum(2)
        for weights in ((probability - labels) ** 2, log_losses(probability, labels))
    )
    return np.column_stack([n.sum(1), n[:, 1], expected.sum(1), squares, losses.sum(1)])


def by_bin(sums: np.ndarray) -> np.ndarray:
    """The leads, wins and expected wins in each bin of one row of `SUMS`."""
    return sums[: 3 * BINS].reshape(3, BINS)


def from_sums(sums: np.ndarray) -> Quality:
    """The measures of one row of `SUMS`, which must count at least one lead."""
    filled = [bin for bin in by_bin(sums).T.tolist() if bin[0] > 0.5]
    n, wins = (round(sum(bin[part] for bin in filled)) for part in (0, 1))
    squares_lost, squares_won, loss = np.maximum(sums[3 * BINS :], 0).tolist()
    return Quality(
        n=n,
        ece=sum(abs(won - expected) for _, won, expected in filled) / n,
        brier=(squares_lost + squares_won) / n,
        brier_positive=squares_won / wins if wins else None,
        brier_negative=squares_lost / (n - wins) if n > wins else None,
        log_loss=loss / n,
        bins=[
            Bin(n=round(size), probability=expected / size, rate=won / size)
            for size, won, expected in filled
        ],
    )
