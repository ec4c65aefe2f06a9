"""Read the stored leads that one period needs, and no others."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from calfair.calibration.holdout import first_day
from calfair.dtypes import arrays_of
from calfair.metrics.counting import days_of
from calfair.metrics.labels import instant, label
from calfair.monitor.period.measure import Measurement
from calfair.schedule import BEGINNING, TICK, day_of, start_of
from calfair.schema import OUTCOME
from calfair.store.store import Store

_BUNCH_CONTEXT = timedelta(days=7)
_HOLDOUT = ["model", "group", "score", "raw", "probability", "selected", *OUTCOME]
_REFITTED = ["group", "score", "raw", "probability", "label"]
_ENOUGH_LEADS = 10_000
_REACHES = [timedelta(weeks=2**power) for power in range(10)]


def earlier_versions(store: Store, arrived: pd.DataFrame) -> pd.DataFrame:
    """The stored version of each known lead among these, under that lead's index."""
    if arrived.empty or not arrived["known"].any():
        return pd.DataFrame()
    keys = arrived.get("former_key", arrived["key"])[arrived["known"]]
    found = store.leads.find(keys.to_numpy()).set_index("key", drop=False)
    return found.loc[keys].set_axis(keys.index)


def neighbours(store: Store, as_of: datetime) -> pa.Table:
    """The leads just before a period, with which its own may form bunches."""
    head = store.state.head or as_of
    return store.leads.during([instant(head - _BUNCH_CONTEXT)], [instant(head)], ["group", "raw"])


def maturing(store: Store, as_of: datetime) -> pa.Table:
    """The stored leads that settle, mature or get a late outcome between the last run and this.

    With them come any others of the same times, whose counts do not change.
    """
    head, monitor = store.state.head or as_of, store.monitor
    waits = monitor.outcomes.matures_after, monitor.decision.settles_after
    late = _times_of_late_outcomes(store, head, as_of)
    after, through = ([instant(end - wait) for wait in waits] for end in (head, as_of))
    return store.leads.during(np.r_[after, late - np.timedelta64(TICK)], np.r_[through, late])


def _times_of_late_outcomes(store: Store, head: datetime, as_of: datetime) -> np.ndarray:
    """Of the leads that were mature at the last run, and have an outcome dated since."""
    mature, found = head - store.monitor.outcomes.matures_after, [np.empty(0, "datetime64[us]")]
    for file in store.leads.overlapping(BEGINNING, mature):
        if file.last_outcome_time and file.last_outcome_time > head:
            table = store.leads.table(file, ["time", "outcome_time"])
            time, known = table["time"].to_numpy(), table["outcome_time"].to_numpy()
            times = time[(known > instant(head)) & (known <= instant(as_of))]
            found.append(times[times <= instant(mature)])
    return np.concatenate(found)


def holdout(store: Store, measured: Measurement, model: str) -> pd.DataFrame:
    """One model's newest leads with complete outcomes, oldest first.

    The count table says how far back to read.
    """
    monitor, span = store.monitor, measured.span
    main, only_selected = measured.main, measured.observed_for == "selected"
    own = (main["model"].array == model).astype(bool)
    tp, fp, fn, n, pending = (main[c].to_numpy()[own] for c in ("tp", "fp", "fn", "n", "pending"))
    days, day = np.unique(main["day"].to_numpy()[own], return_inverse=True)
    leads, wins = (tp + fp, tp) if only_selected else (n - pending, tp + fn)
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
    after, through = instant(start_of(monitor, start) - TICK), instant(span.mature_through)
    table = store.leads.during([after], [through], _HOLDOUT)
    if not len(table):
        return pd.DataFrame()
    rows = arrays_of(table)
    rows["label"] = label(rows, as_of=span.end, outcomes=monitor.outcomes)
    usable = (rows["model"] == model) & (rows["label"] >= 0) & ~np.isnan(rows["raw"])
    usable &= ~measured.is_held(days_of(monitor, rows["time"]), rows["group"])
    if only_selected:
        usable &= rows["selected"] == 1
    at = _in_order(np.flatnonzero(usable), rows["time"], rows["key"])
    kept = {name: rows[name].take(at) for name in _REFITTED if name in rows}
    return pd.DataFrame(kept | {"time": pd.DatetimeIndex(rows["time"][at], tz="UTC")}, copy=False)


def _in_order(positions: np.ndarray, times: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """By time and then key, so that the order in which leads were stored changes nothing."""
    positions = positions[np.argsort(times[positions], kind="stable")]
    same = np.diff(times[positions].view(np.int64)) == 0
    tied = np.r_[same, False] | np.r_[False, same] if len(positions) else slice(0)
    among = positions[tied]
    positions[tied] = among[np.lexsort([keys[among], times[among]])]
    return positions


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
