"""Taking one period's leads into the store and the count table."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from calfair.monitor.leads import explaining, scoring
from calfair.monitor.leads.bunches import bunch_sizes
from calfair.monitor.leads.counting import count, days_of, quiet_after, ripening
from calfair.monitor.periods import period_around
from calfair.monitor.pulling.corrections import correctable_columns
from calfair.monitor.timeline import cut_switch
from calfair.monitor.workspace import Workspace
from calfair.store.counts import Cells
from calfair.store.records import StoredFile

_BUNCH_CONTEXT = timedelta(days=7)


def absorb(
    work: Workspace, rows: pd.DataFrame, as_of: datetime, *, logs_refusals: bool
) -> tuple[StoredFile | None, scoring.Remarks]:
    """Judge `rows` as they were served, write them, and move the counts on to `as_of`.

    Gives the file for the commit to name, and what the reader should know of these leads.
    """
    monitor, head = work.monitor, work.state.head or as_of
    aging = ripening(work, head, as_of)
    old, file, remarks = pd.DataFrame(), None, scoring.Remarks()
    if len(rows):
        old, corrected = _corrected(work, rows[rows["known"]], logs_refusals)
        new, remarks = _served(work, rows[~rows["known"]], as_of, logs_refusals)
        rows = _stack(new, corrected).drop(columns=["known", "former_key"], errors="ignore")
        if monitor.model:
            rows, failures = explaining.with_contributions(work, rows)
            rows, remarks = explaining.with_delta_p(work, rows), failures + remarks
        aging = aging[~aging["key"].isin(old.get("key", []))] if len(aging) else aging
        appended = _stack(rows, _moved_away(corrected, old))
        file = work.leads.append(appended, work.state.revision, quiet_after(monitor, appended))
    changes = (_stack(rows, aging), as_of, 1), (_stack(old, aging), head, -1)
    deltas = [cells for change in changes if len(change[0]) for cells in count(monitor, *change)]
    if deltas:
        work.counts.add(Cells.stack(deltas))
    return file, remarks


def _corrected(
    work: Workspace, updates: pd.DataFrame, logs_refusals: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stored leads before and after their corrections. What they were served stays."""
    if updates.empty:
        return pd.DataFrame(), pd.DataFrame()
    renamed = "former_key" in updates
    keys = updates["former_key" if renamed else "key"]
    files = work.leads.stored if renamed else work.leads.may_hold(updates["id"])
    old = work.leads.find(keys.to_numpy(), files).set_index("key", drop=False).loc[keys]
    old = old.set_axis(updates.index)
    new = old.assign(**updates[[*correctable_columns(updates), "id", "key", "digest", "source"]])
    if "decision" in new:
        new["selected"] = scoring.with_decision(work, new, logs_refusals=logs_refusals)["selected"]
    return old, new


def _served(
    work: Workspace, rows: pd.DataFrame, as_of: datetime, logs_refusals: bool
) -> tuple[pd.DataFrame, scoring.Remarks]:
    if rows.empty:
        return rows, scoring.Remarks()
    rows = scoring.with_raw(work, rows)
    work.timeline.follow_settings(work.monitor, rows["model"].unique(), work.state.head, as_of)
    rows = scoring.with_probability(work, rows)
    if work.monitor.decision.top:
        _cut_at_capacity(work, rows, as_of, work.monitor.decision.top)
    rows = scoring.with_decision(work, rows, logs_refusals=logs_refusals)
    rows = rows.assign(bunch=_bunches(work, rows, as_of), live=True)
    if not work.monitor.model:
        return rows, scoring.Remarks()
    return rows.assign(weight=explaining.influence_weights(rows)), scoring.unseen_values(work, rows)


def _cut_at_capacity(work: Workspace, rows: pd.DataFrame, as_of: datetime, capacity: int) -> None:
    """A run between two scheduled ones gets its share of the period's capacity."""
    monitor, head = work.monitor, work.state.head
    if head:
        start, end = period_around(monitor, head)
        capacity = round(capacity * min((as_of - head) / (end - start), 1))
        rows = rows[rows["time"] > head]
    cut = scoring.top_cut(scoring.compared_with_cut(rows, monitor.applies_to), capacity)
    for model in rows["model"].unique() if cut is not None else ():
        work.timeline.add(cut_switch(monitor, model, head, cut=cut, decided_by="top"))


def _bunches(work: Workspace, rows: pd.DataFrame, as_of: datetime) -> np.ndarray:
    columns = ["time", "group", "raw"]
    head = work.state.head or as_of
    leads = _stack(rows[columns], work.leads.between(head - _BUNCH_CONTEXT, head, columns))
    days = days_of(work.monitor, leads["time"])
    return bunch_sizes(days, leads["group"], leads["raw"].to_numpy())[: len(rows)]


def _moved_away(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """The stored versions that no longer stand at their time or under their key."""
    if old.empty:
        return old
    return old[(old["time"] != new["time"]) | (old["key"] != new["key"])].assign(live=False)


def _stack(*frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
