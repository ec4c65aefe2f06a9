"""Turning the leads whose outcomes are not all in back into pending ones."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calfair.metrics.count_table import coded
from calfair.metrics.tally import Rows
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


def last_wins(main: Rows, today: int) -> dict[str, int]:
    """The day of each group's newest dated win before `today`."""
    days = np.asarray(main["day"])
    won = np.flatnonzero((days < today) & (np.asarray(main.get("dated_wins", 0)) > 0))
    codes, names = coded(main["group"].take(won))
    newest = np.full(len(names), np.iinfo(np.int64).min)
    np.maximum.at(newest, codes, days[won])
    return dict(zip(names, newest.tolist(), strict=True))


def complete_through(holds: Sequence[Hold], newest: dict[str, int], main: pd.DataFrame) -> NDArray:
    """For each cell, the last day up to which its wins have surely arrived.

    That is never after its group's `newest` win, since the next upload may bring those since.
    """
    days = main["day"].to_numpy()
    codes, names = coded(main["group"])
    through = np.array([newest.get(name, 0) for name in names], np.int64)[codes]
    for hold in holds:
        held = is_held([hold], days, main["group"])
        through = np.where(held, np.minimum(through, hold.complete_through), through)
    return through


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
