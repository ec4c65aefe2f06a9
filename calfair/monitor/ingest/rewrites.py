"""Tell an export that rewrites history from one that corrects a few leads."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from calfair.monitor.ingest.corrections import CORRECTIONS
from calfair.store.rows import RowLog

_A_FEW = 5
_BY_CHANCE = 1e-4
_AROUND = timedelta(days=14)
"""Changes are set against the stored leads of their own span, and this much on either side."""
_READ = ["group", "outcome", "decision"]
_NAMED_GROUPS = 3


class Doubt(NamedTuple):
    """A reason not to believe an export, which `--accept-changes` overrules."""

    finding: str
    advice: str = "Correct the export."
    rows: pd.DataFrame | None = None
    """The rows behind it, for `calfair set-aside`."""
    reason: str = ""


def exceeds(count: np.ndarray | int, among: np.ndarray | int, usual_share: float) -> np.ndarray:
    """Whether a count is more than a few, and more than chance gives at the usual share."""
    chance = bdtrc(np.maximum(np.subtract(count, 1), 0), np.maximum(among, count), usual_share)
    return np.greater(count, _A_FEW) & (chance < _BY_CHANCE)


def too_many(
    changed: pd.DataFrame,
    log: RowLog,
    at_risk: Callable[[pd.DataFrame], pd.Series] = lambda stored: stored["live"],
    usual_share: float = 0.02,
) -> bool:
    """Whether these leads are too many of those stored for their time, overall or in a group.

    The store is read backwards, and only until it has shown enough leads to clear them.
    """
    if len(changed) <= _A_FEW:
        return False
    counts = _by_group(changed)
    among = counts * 0
    end, first = changed["time"].max() + _AROUND, changed["time"].min() - _AROUND
    while end > first:
        start = max(end - 2 * _AROUND, first)
        if len(stored := log.between(start, end, _READ)):
            among += _by_group(stored[at_risk(stored)]).reindex(counts.index, fill_value=0)
            if not exceeds(counts.to_numpy(), among.to_numpy(), usual_share).any():
                return False
        end = start
    return bool(exceeds(counts.to_numpy(), among.to_numpy(), usual_share).any())


def _by_group(rows: pd.DataFrame) -> pd.Series:
    """The size of each group, and under a blank name that of all."""
    groups = rows["group"].value_counts().to_dict() if "group" in rows else {}
    return pd.Series(groups | {"": len(rows)})


def rewrites(corrections: pd.DataFrame, log: RowLog) -> Iterator[Doubt]:
    """A doubt for each kind of correction of which there are too many."""
    for name, kind in CORRECTIONS.items():
        changed = corrections[corrections[name]] if name in corrections else ()
        if len(changed) and too_many(changed, log, kind.at_risk, kind.usual_share):
            finding = f"{files_of(changed)} {kind.does} of {len(changed):,} stored leads"
            reason = f"the export {kind.does} of this stored lead"
            yield Doubt(f"{finding}{whose(changed)}.", rows=changed, reason=reason)


def files_of(rows: pd.DataFrame) -> str:
    names = rows["source"].unique()
    return names[0] if len(names) == 1 and names[0] else "The export"


def whose(rows: pd.DataFrame) -> str:
    """The largest groups among the rows, in brackets."""
    if "group" not in rows:
        return ""
    sizes = rows["group"].value_counts()
    listed = ", ".join(f"{group} {size:,}" for group, size in sizes.head(_NAMED_GROUPS).items())
    return f" ({listed}{' and more' if len(sizes) > _NAMED_GROUPS else ''})"
