"""How well probabilities match outcomes: ECE, Brier scores and log loss."""

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calfair.results.assessment import Quality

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
    sums = quality_sums(np.asarray(probability, float), labels, 0 * labels, 1)
    return Quality.model_validate(measures(sums)[0])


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
    """The leads, wins and expected wins in each bin, on the last two axes in place of `SUMS`."""
    return sums[..., : 3 * BINS].reshape(*sums.shape[:-1], 3, BINS)


def measures(sums: np.ndarray) -> list[dict[str, Any] | None]:
    """The fields of a `Quality` for each row of `SUMS`, or None for one that counts no lead."""
    size, won, expected = by_bin(sums).transpose(1, 0, 2)
    filled = size > 0.5
    leads = size[filled]
    points = (leads.round().astype(int), expected[filled] / leads, won[filled] / leads)
    bins = (
        {"n": n, "probability": probability, "rate": rate}
        for n, probability, rate in zip(*(part.tolist() for part in points), strict=True)
    )
    over_bins = np.sum([filled, size, won, np.abs(won - expected)], axis=2, where=filled)
    rows = np.column_stack([over_bins[:3].round().T, over_bins[3], sums[:, 3 * BINS :].clip(0)])
    return [
        {
            "n": n,
            "ece": gap / n,
            "brier": (squares_lost + squares_won) / n,
            "brier_positive": squares_won / wins if wins else None,
            "brier_negative": squares_lost / (n - wins) if n > wins else None,
            "log_loss": loss / n,
            "bins": list(islice(bins, int(used))),
        }
        if used
        else None
        for used, n, wins, gap, squares_lost, squares_won, loss in rows.tolist()
    ]
