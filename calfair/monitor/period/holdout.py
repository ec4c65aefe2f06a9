"""Read the mature leads that a calibrator is fitted on."""

import numpy as np
import pandas as pd

from calfair.calibration.holdout import first_day
from calfair.metrics.counting import days_of
from calfair.metrics.labels import label
from calfair.monitor.period.measure import Measurement
from calfair.schedule import TICK, day_of, start_of
from calfair.store.store import Store

_COLUMNS = ["model", "group", "score", "raw", "probability", "selected", "outcome", "outcome_time"]


def read_holdout(store: Store, measured: Measurement, model: str) -> pd.DataFrame:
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
    rows = store.leads.between(start_of(monitor, start) - TICK, span.mature_through, _COLUMNS)
    if rows.empty:
        return rows
    rows["label"] = label(rows, as_of=span.end, outcomes=monitor.outcomes)
    usable = (rows["model"] == model) & (rows["label"] >= 0) & rows["raw"].notna()
    usable &= ~measured.is_held(days_of(monitor, rows["time"]), rows["group"])
    if only_selected:
        usable &= rows["selected"] == 1
    rows = rows[usable]
    return rows.iloc[np.lexsort([rows["key"], rows["time"].array.asi8])].reset_index(drop=True)
