"""Split an audit's gaps into mix and rate, by the columns that the user names."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calfair.diagnosis.split import split_gap
from calfair.metrics.verdicts import nullable
from calfair.results.assessment import Assessment, Group
from calfair.results.audit import GapSplit

_MOST_GROUPS = 12


def splits(columns: pd.DataFrame, rows: pd.DataFrame, table: Assessment) -> list[GapSplit]:
    """For the groups in breach and then the largest. `rows` are the scored rows of `table`."""
    selected, label = rows["selected"].to_numpy(), rows["label"].to_numpy()
    decided = selected >= 0
    rates = {
        "selection_rate": (selected, decided),
        "ppv": (label, (selected == 1) & (label >= 0)),
        "tpr": (selected, decided & (label == 1)),
        "fpr": (selected, decided & (label == 0)),
    }
    found = []
    for metric, (hit, counted) in rates.items():
        for group, own, other in _pairs(rows["group"], table, metric):
            kept = np.flatnonzero(counted & (own | other))
            found += [
                _split(values.take(kept), hit[kept], own[kept], group, metric)
                for _, values in columns.items()
            ]
    return sorted(found, key=lambda each: (each.verdict != "breach", -abs(each.own - each.other)))


def _pairs(
    names: pd.Series, table: Assessment, metric: str
) -> Iterator[tuple[Group, np.ndarray, np.ndarray]]:
    """Each compared group, its rows, and the rows that it is compared with."""
    groups = [group for group in table.groups if group.metrics[metric].ratio is not None]
    # Only the reference's own ratio is exactly 1, with no interval around it.
    bases = [g for g in groups if g.metrics[metric].ratio_low == g.metrics[metric].ratio_high == 1]
    groups.sort(key=lambda group: (group.metrics[metric].verdict != "breach", -group.n))
    base = names.isin([group.group for group in bases]).to_numpy()
    for group in [group for group in groups if group not in bases][:_MOST_GROUPS]:
        own = (names == group.group).to_numpy()
        yield group, own, ~own if table.reference == "rest" else base


def _split(
    values: pd.Series, hit: np.ndarray, own: np.ndarray, group: Group, metric: str
) -> GapSplit:
    split = split_gap(values, hit, own=own, other=~own)
    parts = split.segments.drop(columns=["own_share", "other_share"])
    rates = {name: nullable(parts[name].to_numpy()) for name in ("own_rate", "other_rate")}
    return GapSplit(
        column=str(values.name),
        group=group.group,
        metric=metric,
        verdict=group.metrics[metric].verdict,
        own=split.own,
        other=split.other,
        mix=split.mix,
        rate=split.rate,
        segments=parts.assign(**rates).to_dict("records"),
    )
