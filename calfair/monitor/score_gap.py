"""Find the groups whose logged scores are not what the model file gives for their features."""

from datetime import timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair import words
from calfair.config import Monitor
from calfair.monitor.health.incidents import Fault
from calfair.monitor.health.records import Subject
from calfair.monitor.period.measure import Measurement
from calfair.store.store import Store

CAUSE = "score_gap"
_RECENT = timedelta(days=14)
_TOLERANCE = 0.02
"""In probability. Leads with both scores below it cannot differ by more, and are not counted."""
_FEWEST, _LEAST_SHARE = 5, 0.1
_MOST_NAMED = 3


def score_gap_faults(store: Store, measured: Measurement) -> list[Fault]:
    """A fault for each group whose newest leads show a gap, or one for all if most groups do."""
    monitor, as_of = store.monitor, measured.span.end
    if not (monitor.model and monitor.columns.score):
        return []
    after = min(as_of - _RECENT, store.state.head or as_of)
    leads = store.leads.between(after, as_of, ["group", "model", "score", "raw", "margin"])
    if not {"score", "margin"} <= set(leads):
        return []
    leads = leads[leads["model"] == store.timeline.live("model", at=as_of).model]
    leads = leads.assign(own=expit(leads["margin"]), differs=mislogged(monitor, leads))
    leads = leads.dropna(subset="differs").astype({"differs": bool})
    groups = leads.groupby("group")["differs"].agg(["size", "sum", "mean"])
    named = list(groups.index[(groups["sum"] >= _FEWEST) & (groups["mean"] >= _LEAST_SHARE)])
    if len(named) > min(_MOST_NAMED, max((groups["size"] >= _FEWEST).sum() / 2, 1)):
        return [_fault(leads[leads["group"].isin(named)], None, words.listing(named))]
    return [_fault(leads[leads["group"] == group], group, group) for group in named]


def mislogged(monitor: Monitor, leads: pd.DataFrame) -> np.ndarray | None:
    """Mark each lead whose logged score is not the model's with 1, or NaN if that cannot show."""
    if not (monitor.model and monitor.columns.score and {"score", "margin"} <= set(leads)):
        return None
    low, high = monitor.score_range
    # Whole points, such as deciles, stand for any probability up to a step away.
    is_whole = high - low > 1 and (leads["score"].dropna() % 1 == 0).all()
    tolerance = max(_TOLERANCE, is_whole / (high - low))
    logged, own = leads["raw"].to_numpy(float), expit(leads["margin"].to_numpy(float))
    return np.where(np.maximum(logged, own) > tolerance, np.abs(logged - own) > tolerance, np.nan)


def _fault(leads: pd.DataFrame, group: str | None, who: str) -> Fault:
    apart = leads[leads["differs"]]
    summary = (
        f"For {who}, the logged score is not what model {apart['model'].iloc[0]} gives in "
        f"{words.plural(len(apart), 'recent lead')}: {words.percent(apart['raw'].mean())} against "
        f"{words.percent(apart['own'].mean())} on average. Production runs another model, or "
        "sees other features than the source holds."
    )
    return Fault(Subject(CAUSE, group), summary, apart["time"].min().to_pydatetime())
