"""Keeping the count table equal to a recount, by adding only what has changed."""

from datetime import datetime
from functools import reduce

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.metrics.groups import intersect
from calfair.metrics.labels import instant, instants, outcome_columns
from calfair.metrics.tally import tally
from calfair.scoring.predict import UNDECIDED
from calfair.store.counts import DATED, KEYS, CountTable
from calfair.store.store import Store


def days_of(monitor: Monitor, times: pd.Series) -> np.ndarray:
    local = times.dt.tz_convert(monitor.zone).dt.tz_localize(None)
    return local.to_numpy("datetime64[D]").astype(np.int64)


def as_known(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> pd.DataFrame:
    """Stored leads as scored rows: with the decision and outcome that were known at `as_of`."""
    settled = instants(rows["time"]) + np.timedelta64(monitor.decision.settles_after) <= instant(
        as_of
    )
    columns = {"selected": np.where(settled, rows["selected"], UNDECIDED).astype(np.int8)}
    if monitor.has_outcomes:
        columns |= outcome_columns(rows, as_of=as_of, outcomes=monitor.outcomes)
    return rows.assign(**columns)


def count(monitor: Monitor, rows: pd.DataFrame, as_of: datetime, sign: int) -> list[CountTable]:
    """The count table of each view of these leads."""
    rows = as_known(monitor, rows, as_of).assign(day=days_of(monitor, rows["time"]))
    tables = [
        CountTable.of(tally(_seen_by(monitor, rows, attributes), by=KEYS[1:]), sign=sign, view=view)
        for view, attributes in monitor.views.items()
    ]
    if monitor.has_outcomes and len(recorded := _recorded(monitor, rows, as_of)):
        tables.append(CountTable.of(recorded, sign=sign, view=monitor.columns.group))
    return tables


def _recorded(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> pd.DataFrame:
    """Wins and losses by the day they happened or, if they carry no time, by their lead's day.

    One that is dated past its lead's maturity is counted once `ripening` finds it due. An earlier
    one is counted at once, and readers leave out the days after their run.
    """
    outcome, happened = rows["outcome"].to_numpy(), instants(rows["outcome_time"])
    mature = instants(rows["time"]) + np.timedelta64(monitor.outcomes.matures_after)
    known = ~np.isnan(outcome) & ~(happened > np.maximum(mature, instant(as_of)))
    dated, won = ~np.isnat(happened[known]), outcome[known] == 1
    day = np.where(dated, days_of(monitor, rows["outcome_time"][known]), rows["day"][known])
    kinds = [dated & won, dated & ~won, ~dated & won, ~dated & ~won]
    flags = dict(zip([*DATED, "undated_wins", "undated_losses"], kinds, strict=True))
    table = rows.loc[known, ["group", "model"]].assign(day=day, **flags)
    return table.groupby(KEYS[1:], observed=True, sort=False).sum().reset_index()


def _seen_by(monitor: Monitor, rows: pd.DataFrame, attributes: list[str]) -> pd.DataFrame:
    """ΔP is about the main attribute, so other views go without it."""
    if attributes == [monitor.columns.group]:
        return rows
    names = ["group" if each == monitor.columns.group else f"group:{each}" for each in attributes]
    group = reduce(intersect, (pd.Categorical(rows[name]) for name in names))
    return rows.drop(columns=rows.filter(regex="^(dp|flips|weight)").columns).assign(group=group)


def quiet_after(monitor: Monitor, rows: pd.DataFrame) -> datetime:
    """When the last of these leads will have settled, matured and shown its outcome."""
    wait = max(monitor.outcomes.matures_after, monitor.decision.settles_after)
    return pd.Series([rows["time"].max() + wait, rows["outcome_time"].max()]).max().to_pydatetime()


def maturing(store: Store, after: datetime, through: datetime) -> pd.DataFrame:
    """The stored leads that settle, mature or get a late outcome between two runs."""
    monitor, keys, spans = store.monitor, [], []
    start, end = instant(after), instant(through)
    for file in store.leads.stored:
        if not file.quiet_after or file.quiet_after <= after:
            continue
        table = store.leads.table(file, ["time", "outcome_time"])
        time, known = table["time"].to_numpy(), table["outcome_time"].to_numpy()
        mature = time + np.timedelta64(monitor.outcomes.matures_after)
        settled = time + np.timedelta64(monitor.decision.settles_after)
        moments = np.stack([mature, settled, np.fmax(mature, known)])
        due = ((moments > start) & (moments <= end)).any(axis=0)
        if due.any():
            keys.append(table["key"].to_numpy()[due])
            spans += list(time[due][[0, -1]])
    if not keys:
        return pd.DataFrame()
    first, last = (pd.Timestamp(moment, tz="UTC") for moment in (min(spans), max(spans)))
    return store.leads.find(np.concatenate(keys), store.leads.overlapping(first, last))
