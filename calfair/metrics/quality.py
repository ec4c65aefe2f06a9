"""How well probabilities match outcomes: ECE, Brier scores and log loss."""

from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from calfair.results.assessment import Bin, Quality

CLIP = 1e-6
_ROWS_IN_CACHE = 32_768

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
    # Halved, because the C library's logarithm branches near 1, and a mix of both ways is slow.
    return np.log(0.5) - np.log(chance.clip(CLIP, 1 - CLIP) * 0.5)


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
    # All four are summed by bin: with few distinct targets, each addition waits for the one before.
    sums = np.zeros((4, size * 2 * BINS))
    for part in in_blocks(len(keys)):
        chance, won = probability[part], labels[part]
        cells = _BIN_OF_MILLE.take((chance * 1000).astype(np.intp))
        cells += (keys[part].astype(np.int32) * 2 + won) * BINS
        terms: list[ArrayLike] = [1.0, chance, (chance - won) ** 2, log_losses(chance, won)]
        for total, term in zip(sums, terms, strict=True):
            np.add.at(total, cells, term)
    n, expected, squares, losses = sums.reshape(4, size, 2, BINS)
    return np.column_stack([n.sum(1), n[:, 1], expected.sum(1), squares.sum(2), losses.sum((1, 2))])


def in_blocks(rows: int) -> list[slice]:
    """Arithmetic on a block stays in the processor's cache, and so runs about twice as fast."""
    return [slice(start, start + _ROWS_IN_CACHE) for start in range(0, rows, _ROWS_IN_CACHE)]


def by_bin(sums: np.ndarray) -> np.ndarray:
    """The leads, wins and expected wins in each bin, on the last two axes in place of `SUMS`."""
    return sums[..., : 3 * BINS].reshape(*sums.shape[:-1], 3, BINS)


def from_sums(sums: np.ndarray) -> Quality:
    """The measures of one row of `SUMS`, which must count at least one lead."""
    return each_from_sums(sums[None])[0]


def each_from_sums(sums: np.ndarray) -> list[Quality]:
    """`from_sums` for many rows at once."""
    size, won, expected = by_bin(sums).transpose(1, 0, 2)
    filled = size > 0.5
    leads = size[filled]
    points = (leads.round().astype(int), expected[filled] / leads, won[filled] / leads)
    fields = [
        {"n": n, "probability": probability, "rate": rate}
        for n, probability, rate in zip(*(part.tolist() for part in points), strict=True)
    ]
    bins = iter(Bin.construct_many(fields))
    *counts, gaps = np.sum([filled, size, won, np.abs(won - expected)], axis=2, where=filled)
    whole = np.round(counts).astype(int).tolist()
    rows = zip(*whole, gaps.tolist(), *sums[:, 3 * BINS :].clip(0).T.tolist(), strict=True)
    qualities = [
        {
            "n": n,
            "ece": gap / n,
            "brier": (squares_lost + squares_won) / n,
            "brier_positive": squares_won / wins if wins else None,
            "brier_negative": squares_lost / (n - wins) if n > wins else None,
            "log_loss": loss / n,
            "bins": list(islice(bins, used)),
        }
        for used, n, wins, gap, squares_lost, squares_won, loss in rows
    ]
    return Quality.construct_many(qualities)
