"""Compute score densities and a sweep of the cut, of a size that does not grow with the rows."""

from math import ceil, log10

import numpy as np
import pandas as pd

from calfair.metrics.quality import in_blocks
from calfair.metrics.rates import RATES, rates
from calfair.metrics.ratios import (
    LOSS_RATES,
    choose_reference,
    parity_losses,
    point_ratios,
    total_losses,
)
from calfair.metrics.verdicts import nullable
from calfair.results.assessment import Assessment
from calfair.results.audit import CutSweep, Density, Scores

_GROUPS, _BINS, _CUTS_EACH_WAY = 8, 40, 24
_LOST, _WON = 2, 3
"""Positions on the label axis, which runs from -2 to 1."""


def profile(score: np.ndarray, rows: pd.DataFrame, table: Assessment) -> Scores | None:
    """`rows` are `table`'s scored rows, with a categorical `group`. None for a constant score."""
    low, high = float(score.min(initial=np.inf)), float(score.max(initial=-np.inf))
    if np.isnan(low):
        known = ~np.isnan(score)
        return profile(score[known], rows[known], table)
    spread = high - low
    if not 1e-9 * max(abs(low), abs(high), 1e-3) < spread < 1e15:
        return None
    # A grid of round numbers, 200 to 2,000 steps wide, makes one pass over the rows enough.
    digits = ceil(log10(200 / spread))
    first, last = _steps(np.array([low, high]), digits).tolist()
    grid = np.round(np.arange(first, last + _BINS * 50 + 1) / 10.0**digits, digits)
    names = _shown(table)
    counts = _histogram(score, digits, range(first, last + 1), rows, names)
    edges, densities = _densities(counts, names[:_GROUPS])
    return Scores(
        edges=grid[edges].tolist(), densities=densities, sweep=_sweep(counts, grid, table)
    )


def _shown(table: Assessment) -> list[str]:
    """The largest groups, of which the reference is always one."""
    names = [group.group for group in table.groups]
    names.sort(key=lambda name: name != table.reference)
    return names[:_GROUPS]


def _steps(score: np.ndarray, digits: int) -> np.ndarray:
    return np.floor(score * 10.0**digits + 1e-4).astype(np.intp)


def _histogram(
    score: np.ndarray, digits: int, steps: range, rows: pd.DataFrame, names: list[str]
) -> np.ndarray:
    """Counts by shown group (and last, all others), label and step."""
    groups, width = rows["group"].array, len(steps)
    slot_of = {name: slot for slot, name in enumerate(names)}
    slots = np.array([slot_of.get(name, len(names)) for name in groups.categories.tolist()])
    # Where the steps of each group and label start, so that a row needs one look-up.
    starts = ((slots[:, None] * 4 + np.arange(4)) * width - steps.start).ravel()
    kinds = groups.codes * np.int16(4) + (rows["label"].to_numpy() + 2)
    counts = np.zeros((len(names) + 1) * 4 * width)
    for part in in_blocks(len(score)):
        cells = _steps(score[part], digits)
        cells += starts.take(kinds[part])
        np.add.at(counts, cells, 1.0)
    return counts.astype(np.intp).reshape(-1, 4, width)


def _densities(counts: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[Density]]:
    used = np.flatnonzero(counts.any(axis=(0, 1)))
    # Coarse scores, such as deciles, get one bin each and no empty bins between them.
    grain = int(np.gcd.reduce(used)) or 1
    width = grain * ceil(counts.shape[2] / grain / _BINS)
    starts = np.arange(0, counts.shape[2], width)
    binned = np.add.reduceat(counts, starts, axis=2)
    return np.append(starts, starts[-1] + width), [
        Density(group=name, share=shares, positive=_shares(own[_WON]), negative=_shares(own[_LOST]))
        for name, own in zip(names, binned, strict=False)
        if (shares := _shares(own.sum(axis=0)))
    ]


def _shares(counts: np.ndarray) -> list[float] | None:
    return (counts / counts.sum()).round(5).tolist() if counts.any() else None


def _cuts(counts: np.ndarray) -> np.ndarray:
    """Steps that are even in score, and steps that are even in leads, for rare positives."""
    leads = counts.sum(axis=(0, 1))
    used, fractions = np.flatnonzero(leads), np.linspace(0, 1, _CUTS_EACH_WAY + 2)[1:-1]
    by_score = used[np.searchsorted(used, fractions * used[-1])]
    by_leads = np.searchsorted(leads.cumsum(), fractions * leads.sum())
    return np.setdiff1d(np.concatenate([by_score, by_leads]), [0])


def _sweep(counts: np.ndarray, grid: np.ndarray, table: Assessment) -> CutSweep:
    cuts, names = _cuts(counts), _shown(table)
    cells = _cells_at(cuts, counts)
    _, reference = choose_reference(names, [], table.reference)
    unknown = [table.overall[name].value is None for name in RATES]
    overall = np.where(unknown, np.nan, rates(cells.sum(axis=1)).value)
    ratios = np.where(unknown, np.nan, point_ratios(cells[:, :-1], reference))
    # A loss that has lost a term to an undefined ratio would look like an improvement.
    terms = (~np.isnan(ratios)).sum(axis=1, keepdims=True)
    whole = terms == terms.max(axis=0)
    columns = {name: RATES.index(name) for name in LOSS_RATES}
    each = nullable(parity_losses(np.where(whole, ratios, np.nan)))
    together = np.where(whole[..., [*columns.values()]].all(axis=2, keepdims=True), ratios, np.nan)
    return CutSweep(
        cuts=grid[cuts].tolist(),
        groups=names,
        parity_loss={name: each[:, at].tolist() for name, at in columns.items()},
        total_loss=nullable(total_losses(together)).tolist(),
        accuracy=nullable(overall[:, columns["accuracy"]]).tolist(),
        selection_rate=nullable(overall[:, columns["selection_rate"]]).tolist(),
    )


def _cells_at(cuts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Cuts × groups × `rates.CELLS`."""
    below = counts.cumsum(axis=2)[:, :, cuts - 1].transpose(1, 2, 0)
    above = counts.sum(axis=2).T[:, None, :] - below
    known = (above[_WON], above[_LOST], below[_WON], below[_LOST])
    return np.stack([*known, above.sum(axis=0), below.sum(axis=0)], axis=-1)
