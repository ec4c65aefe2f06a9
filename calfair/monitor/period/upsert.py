"""Taking one period's leads into the store and the count table."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from calfair.metrics.bunches import bunch_sizes
from calfair.metrics.counting import count, days_of, maturing, quiet_after
from calfair.monitor.ingest.corrections import correctable_columns
from calfair.schedule import period_around
from calfair.scoring import explain, predict
from calfair.scoring.timeline import cut_deployment
from calfair.store.counts import CountTable
from calfair.store.records import StoredFile
from calfair.store.store import Store

_BUNCH_CONTEXT = timedelta(days=7)


def upsert(
    store: Store, rows: pd.DataFrame, as_of: datetime, *, logs_refusals: bool
) -> tuple[StoredFile | None, predict.Remarks]:
    """Judge `rows` as they were served, write them, and move the counts on to `as_of`.

    Gives the file for the commit to name, and what the reader should know of these leads.
    """
    monitor, head = store.monitor, store.state.head or as_of
    aging = maturing(store, head, as_of)
    old, file, remarks = pd.DataFrame(), None, predict.Remarks()
    if len(rows):
        old, corrected = _corrected(store, rows[rows["known"]], logs_refusals)
        new, remarks = _served(store, rows[~rows["known"]], as_of, logs_refusals)
        rows = _stack(new, corrected).drop(columns=["known", "former_key"], errors="ignore")
        if monitor.model:
            rows, failures = explain.with_contributions(store, rows)
            rows, remarks = explain.with_delta_p(store, rows), failures + remarks
        aging = aging[~aging["key"].isin(old.get("key", []))] if len(aging) else aging
        appended = _stack(rows, _moved_away(corrected, old))
        file = store.leads.append(appended, store.state.revision, quiet_after(monitor, appended))
    changes = (_stack(rows, aging), as_of, 1), (_stack(old, aging), head, -1)
    deltas = [cells for change in changes if len(change[0]) for cells in count(monitor, *change)]
    if deltas:
        store.counts.add(CountTable.stack(deltas))
    return file, remarks


def _corrected(
    store: Store, updates: pd.DataFrame, logs_refusals: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stored leads before and after their corrections. What they were served stays."""
    if updates.empty:
        return pd.DataFrame(), pd.DataFrame()
    renamed = "former_key" in updates
    keys = updates["former_key" if renamed else "key"]
    files = store.leads.stored if renamed else store.leads.may_hold(updates["id"])
    old = store.leads.find(keys.to_numpy(), files).set_index("key", drop=False).loc[keys]
    old = old.set_axis(updates.index)
    new = old.assign(**updates[[*correctable_columns(updates), "id", "key", "digest", "source"]])
    if "decision" in new:
        new["selected"] = predict.with_decision(store, new, logs_refusals=logs_refusals)["selected"]
    return old, new


def _served(
    store: Store, rows: pd.DataFrame, as_of: datetime, logs_refusals: bool
) -> tuple[pd.DataFrame, predict.Remarks]:
    if rows.empty:
        return rows, predict.Remarks()
    rows = predict.with_raw(store, rows)
    store.timeline.follow_settings(store.monitor, rows["model"].unique(), store.state.head, as_of)
    rows = predict.with_probability(store, rows)
    if store.monitor.decision.top:
        _cut_at_capacity(store, rows, as_of, store.monitor.decision.top)
    rows = predict.with_decision(store, rows, logs_refusals=logs_refusals)
    rows = rows.assign(bunch=_bunches(store, rows, as_of), live=True)
    if not store.monitor.model:
        return rows, predict.Remarks()
    return rows.assign(weight=explain.influence_weights(rows)), predict.unseen_values(store, rows)


def _cut_at_capacity(store: Store, rows: pd.DataFrame, as_of: datetime, capacity: int) -> None:
    """A run between two scheduled ones gets its share of the period's capacity."""
    monitor, head = store.monitor, store.state.head
    if head:
        start, end = period_around(monitor, head)
        capacity = round(capacity * min((as_of - head) / (end - start), 1))
        rows = rows[rows["time"] > head]
    cut = predict.top_cut(predict.compared_with_cut(rows, monitor.applies_to), capacity)
    for model in rows["model"].unique() if cut is not None else ():
        store.timeline.add(cut_deployment(monitor, model, head, cut=cut, decided_by="top"))


def _bunches(store: Store, rows: pd.DataFrame, as_of: datetime) -> np.ndarray:
    columns = ["time", "group", "raw"]
    head = store.state.head or as_of
    leads = _stack(rows[columns], store.leads.between(head - _BUNCH_CONTEXT, head, columns))
    days = days_of(store.monitor, leads["time"])
    return bunch_sizes(days, leads["group"], leads["raw"].to_numpy())[: len(rows)]


def _moved_away(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """The stored versions that no longer stand at their time or under their key."""
    if old.empty:
        return old
    return old[(old["time"] != new["time"]) | (old["key"] != new["key"])].assign(live=False)


def _stack(*frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
