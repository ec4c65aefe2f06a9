"""Follow a corrected `trained_through`: take stored leads out of the counts, or put them back."""

from datetime import datetime

import numpy as np
import pandas as pd

from calfair.monitor.release import current_model
from calfair.results.deployments import Deployment
from calfair.schedule import BEGINNING
from calfair.schema import FORMER
from calfair.store.rows import RowLog
from calfair.store.store import Store

_WITHDRAWN = FORMER("live")
"""1 for a lead that is kept but not read, because the model turned out to be trained on it."""


def corrected_deployment(store: Store) -> Deployment | None:
    """The first model's deployment with the `trained_through` that it has now, if that is new.

    Leads that a later model served cannot be taken back: the one before it never scored them.
    """
    model, first = current_model(store.monitor), store.timeline.deployments("model")[:1]
    if not (model and first and first[0].model == model.version):
        return None
    corrected = first[0].model_copy(update={"trained_through": model.trained_through})
    return None if corrected == first[0] else corrected


def after_training(
    log: RowLog, rows: pd.DataFrame, current: np.ndarray, trained_through: datetime | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """One file's rows, and which are current, when only leads after `trained_through` are."""
    withdrawn = (rows.get(_WITHDRAWN, pd.Series(0, rows.index)) == 1).to_numpy()
    # A lead whose time was corrected has been taken in again since.
    again = log.find(rows["key"].to_numpy()[withdrawn], ["key"]).get("key", [])
    leads = current | (withdrawn & ~rows["key"].isin(again).to_numpy())
    current = leads & (rows["time"] > (trained_through or BEGINNING)).to_numpy()
    changes = {
        "live": rows["live"].mask(leads, current),
        _WITHDRAWN: np.where(leads & ~current, 1.0, np.nan),
    }
    return rows.assign(**changes), current
