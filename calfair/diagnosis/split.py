"""Split the gap between two sets of leads into the parts from their mix and their rates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calfair.diagnosis.segments import to_segments
from calfair.metrics.intervals import divide


@dataclass(frozen=True)
class Split:
    """`own` − `other` = `mix` + `rate`. All four are rates or differences of rates."""

    own: float
    other: float
    mix: float
    """What is owed to the two sets holding the segments in different shares."""
    rate: float
    """What is owed to different rates within the same segment."""
    segments: pd.DataFrame
    """A row for each segment, the largest part of the gap first: `value`, `own_n`, `other_n`,
    `own_share`, `other_share`, `own_rate`, `other_rate` (NaN with no leads), `mix` and `rate`."""

    @property
    def gap(self) -> float:
        return self.own - self.other


def split_gap(values: pd.Series, hit: ArrayLike, *, own: ArrayLike, other: ArrayLike) -> Split:
    """Split the gap in a rate between `own` and `other` by one column (Kitagawa, 1955).

    All arguments have one entry a lead. `values` is the column, as text or numbers; numbers go in
    bands. `hit` says whether a lead counts towards the rate. `own` and `other` are masks of the
    leads in each side's denominator: for PPV, a group's selected leads with a known outcome.

    With w a segment's share of a side, r its rate, and bars for the mean of both sides,

        mix = Σ (w_own − w_other) (r̄ − the mean of both overall rates)
        rate = Σ w̄ (r_own − r_other)

    A segment that one side lacks has no rates to compare, so it counts as mix. If a side has no
    leads, the figures are NaN. This is arithmetic, and no test: it does not say what is chance.
    """
    won, masks = np.asarray(hit, float), [np.asarray(mask, bool) for mask in (own, other)]
    segment = to_segments(values, typical=masks[0] | masks[1])
    size = len(segment.categories)
    leads = np.array([np.bincount(segment.codes[mask], minlength=size) for mask in masks])
    hits = np.array([np.bincount(segment.codes[mask], won[mask], size) for mask in masks])
    present = leads.any(axis=0)
    leads, hits = leads[:, present], hits[:, present]
    overall = divide(hits.sum(axis=1), leads.sum(axis=1))
    shares, rates = divide(leads, leads.sum(axis=1, keepdims=True)), divide(hits, leads)
    filled = np.where(leads > 0, rates, rates[::-1])
    mix = (shares[0] - shares[1]) * (filled.mean(axis=0) - overall.mean())
    rate = shares.mean(axis=0) * (filled[0] - filled[1])
    columns = {
        f"{side}_{name}": column[row]
        for name, column in (("n", leads), ("share", shares), ("rate", rates))
        for row, side in enumerate(("own", "other"))
    }
    table = pd.DataFrame({"value": segment.categories[present], **columns})
    order = np.argsort(-np.abs(mix + rate), kind="stable")
    table = table.assign(mix=mix, rate=rate).iloc[order].reset_index(drop=True)
    return Split(float(overall[0]), float(overall[1]), float(mix.sum()), float(rate.sum()), table)
