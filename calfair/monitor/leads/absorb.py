"""Taking one period's leads into the store and the count table."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from calfair.monitor.leads import explaining, scoring
from calfair.monitor.leads.bunches import bunch_sizes
from calfair.monitor.leads.counting import count, days_of, quiet_after, ripening
from calfair.monitor.periods import period_around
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
        updates = rows[rows["known"]]
        old = work.leads.find(updates["key"].to_numpy(), work.leads.may_hold(updates["id"]))
        rows, remarks = _served(work, _carry_over(work, rows, old), as_of, logs_refusals)
        aging = aging[~aging["key"].isin(updates["key"])] if len(aging) else aging
        appended = _stack(rows, _moved_away(rows, old))
        file = work.leads.append(appended, work.state.revision, quiet_after(monitor, appended))
    changes = (_stack(rows, aging), as_of, 1), (_stack(old, aging), head, -1)
    deltas = [cells for change in changes if len(change[0]) for cells in count(monitor, *change)]
    if deltas:
        work.counts.add(Cells.stack(deltas))
    return file, remarks


def _carry_over(work: Workspace, rows: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """An update keeps its place in bunch and sample, and its score unless time or group changed."""
    if old.empty:
        return rows
    updates = rows[rows["known"]]
    old = old.set_index("key").loc[updates["key"]].set_axis(updates.index)
    updates = updates.assign(**old.filter(["bunch", "weight"]))
    if work.monitor.model:
        same = (old["time"] == updates["time"]) & (old["group"] == updates["group"])
        scored = old.filter(regex="^(margin|flips|dp|x:)")[same]
        kept = updates[same].drop(columns=scored.columns, errors="ignore").join(scored)
        updates = _stack(kept, updates[~same])
    return _stack(rows[~rows["known"]], updates)


def _served(
    work: Workspace, rows: pd.DataFrame, as_of: datetime, logs_refusals: bool
) -> tuple[pd.DataFrame, scoring.Remarks]:
    rows = scoring.with_raw(work, rows)
    work.timeline.follow_settings(work.monitor, rows["model"].unique(), work.state.head, as_of)
    rows = scoring.with_probability(work, rows)
    new = ~rows["known"].to_numpy()
    if work.monitor.decision.top:
        _cut_at_capacity(work, rows[new], as_of, work.monitor.decision.top)
    rows = scoring.with_decision(work, rows, logs_refusals=logs_refusals)
    rows = _fill(rows, "bunch", new, _bunches(work, rows[new], as_of))
    remarks = scoring.Remarks()
    if work.monitor.model:
        rows = _fill(rows, "weight", new, explaining.influence_weights(rows[new]))
        rows, remarks = explaining.with_contributions(work, rows)
        rows = explaining.with_delta_p(work, rows)
        remarks += scoring.unseen_values(work, rows[new])
    return rows.drop(columns="known").assign(live=True), remarks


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
    if rows.empty:
        return np.empty(0)
    columns = ["time", "group", "raw"]
    head = work.state.head or as_of
    leads = _stack(rows[columns], work.leads.between(head - _BUNCH_CONTEXT, head, columns))
    days = days_of(work.monitor, leads["time"])
    return bunch_sizes(days, leads["group"], leads["raw"].to_numpy())[: len(rows)]


def _moved_away(rows: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    if old.empty:
        return old
    times = rows.set_index("key")["time"].loc[old["key"]].set_axis(old.index)
    return old[old["time"] != times].assign(live=False)


def _fill(rows: pd.DataFrame, name: str, where: np.ndarray, values: np.ndarray) -> pd.DataFrame:
    column = rows[name].to_numpy(float, copy=True) if name in rows else np.zeros(len(rows))
    column[where] = values
    return rows.assign(**{name: column})


def _stack(*frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
