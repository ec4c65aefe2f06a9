"""Read the stored leads that one period needs, and no others."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from calfair.calibration.holdout import first_day
from calfair.metrics.counting import days_of
from calfair.metrics.labels import instant, label
from calfair.monitor.period.measure import Measurement
from calfair.schedule import TICK, day_of, start_of
from calfair.schema import OUTCOME
from calfair.store.store import Store

_BUNCH_CONTEXT = timedelta(days=7)
_HOLDOUT = ["model", "group", "score", "raw", "probability", "selected", *OUTCOME]
_ENOUGH_LEADS = 10_000
_REACHES = [timedelta(weeks=2**power) for power in range(10)]


def earlier_versions(store: Store, arrived: pd.DataFrame) -> pd.DataFrame:
    """The stored version of each known lead among these, under that lead's index."""
    if arrived.empty or not arrived["known"].any():
        return pd.DataFrame()
    keys = arrived.get("former_key", arrived["key"])[arrived["known"]]
    found = store.leads.find(keys.to_numpy()).set_index("key", drop=False)
    return found.loc[keys].set_axis(keys.index)


def neighbours(store: Store, as_of: datetime) -> pd.DataFrame:
    """The leads just before a period, with which its own may form bunches."""
    head = store.state.head or as_of
    return store.leads.between(head - _BUNCH_CONTEXT, head, ["group", "raw"])


def maturing(store: Store, as_of: datetime) -> pd.DataFrame:
    """The stored leads that settle, mature or get a late outcome between the last run and this."""
    head, monitor, keys, spans = store.state.head or as_of, store.monitor, [], []
    waits = monitor.outcomes.matures_after, monitor.decision.settles_after
    for file in store.leads.stored:
        assert file.last_time
        if max(file.last_time + max(waits), file.last_outcome_time or head) <= head:
            continue
        table = store.leads.table(file, ["time", "outcome_time"])
        time, known = table["time"].to_numpy(), table["outcome_time"].to_numpy()
        mature, settled = (time + np.timedelta64(wait) for wait in waits)
        moments = np.stack([mature, settled, np.fmax(mature, known)])
        due = ((moments > instant(head)) & (moments <= instant(as_of))).any(axis=0)
        if due.any():
            keys.append(table["key"].to_numpy()[due])
            spans += list(time[due][[0, -1]])
    if not keys:
        return pd.DataFrame()
    first, last = (pd.Timestamp(moment, tz="UTC") for moment in (min(spans), max(spans)))
    return store.leads.find(np.concatenate(keys), among=store.leads.overlapping(first, last))


def holdout(store: Store, measured: Measurement, model: str) -> pd.DataFrame:
    """One model's newest leads with complete outcomes, oldest first.

    The count table says how far back to read.
    """
    monitor, span = store.monitor, measured.span
    cells = measured.main.loc[measured.main["model"] == model]
    only_selected = measured.observed_for == "selected"
    days, day = np.unique(cells["day"], return_inverse=True)
    leads = cells["tp"] + cells["fp"] if only_selected else cells["n"] - cells["pending"]
    wins = cells["tp"] if only_selected else cells["tp"] + cells["fn"]
    if not leads.any():
        return pd.DataFrame()
    everyone = [hold for hold in measured.health.holds if not (hold.group or hold.last_day)]
    before_silence = [hold.first_day - 1 for hold in everyone]
    start = first_day(
        days,
        np.bincount(day, leads),
        np.bincount(day, wins),
        last_day=min([day_of(monitor, span.mature_through), *before_silence]),
        settings=monitor.calibration,
    )
    rows = store.leads.between(start_of(monitor, start) - TICK, span.mature_through, _HOLDOUT)
    if rows.empty:
        return rows
    rows["label"] = label(rows, as_of=span.end, outcomes=monitor.outcomes)
    usable = (rows["model"] == model) & (rows["label"] >= 0) & rows["raw"].notna()
    usable &= ~measured.is_held(days_of(monitor, rows["time"]), rows["group"])
    if only_selected:
        usable &= rows["selected"] == 1
    rows = rows[usable]
    return rows.iloc[np.lexsort([rows["key"], rows["time"].array.asi8])].reset_index(drop=True)


def newest_leads(store: Store, model: str, through: datetime) -> pd.DataFrame:
    """A model's newest leads, with the pending and unselected ones that the hold-out may lack."""
    found, end = [], through
    for reach in _REACHES:
        rows = store.leads.between(through - reach, end, ["model", "group", "raw"])
        if len(rows) and (own := (rows["model"] == model) & rows["raw"].notna()).any():
            found.append(rows[own])
        if found and (
            sum(map(len, found)) >= _ENOUGH_LEADS or reach >= store.monitor.calibration.holdout
        ):
            break
        end = through - reach
    return pd.concat(found) if found else pd.DataFrame(columns=["group", "raw"])
