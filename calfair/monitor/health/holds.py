"""Turning the leads whose outcomes are not all in back into pending ones."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calfair.monitor.health.records import Hold
from calfair.results.run import Lag

_NOTABLE_SHARE = 0.1


def is_held(holds: Sequence[Hold], days: np.ndarray, groups: pd.Series) -> NDArray[np.bool_]:
    """For each lead or cell, by its day and its group in the main view."""
    held = np.zeros(len(days), bool)
    for hold in holds:
        inside = (days >= hold.first_day) & (days <= (hold.last_day or np.inf))
        held |= inside if hold.group is None else inside & (groups == hold.group).to_numpy()
    return held


def days_held(main: pd.DataFrame, held: NDArray[np.bool_]) -> pd.Index:
    """The days on which enough leads are held to bias a view that cannot tell which they are."""
    share = (main["n"] * held).groupby(main["day"]).sum() / main["n"].groupby(main["day"]).sum()
    return share.index[share >= _NOTABLE_SHARE]


def lags(holds: Sequence[Hold], main: pd.DataFrame) -> list[Lag]:
    """The holds that keep mature leads of this table back, less those that another covers."""
    mature, found = (main["n"] - main["pending"]).to_numpy(), []
    for hold in sorted(holds, key=lambda each: (each.group is not None, each.first_day)):
        held = is_held([hold], main["day"].to_numpy(), main["group"])
        if leads := round(mature[held].sum()):
            found.append(
                Lag(
                    group=hold.group,
                    complete_through=_date(hold.complete_through),
                    resumed_by=None if hold.last_day is None else _date(hold.last_day),
                    leads=leads,
                )
            )
        mature = mature * ~held
    return found


def _date(day: int) -> date:
    return np.datetime64(day, "D").item()
