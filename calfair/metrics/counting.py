"""Count a monitor's leads as they were known at some moment, in each of its views."""

import math
from datetime import datetime, timedelta
from functools import reduce

import numpy as np
import pandas as pd

from calfair import schema
from calfair.config import Monitor
from calfair.metrics.count_table import CountTable
from calfair.metrics.groups import intersect
from calfair.metrics.labels import instant, instants, outcome_columns, won_in_time
from calfair.metrics.tally import UNDECIDED, tally
from calfair.schema import COUNT_KEYS

_MOST_AGES = 30


def days_of(monitor: Monitor, times: pd.Series) -> np.ndarray:
    local = times.dt.tz_convert(monitor.zone).dt.tz_localize(None)
    return local.to_numpy("datetime64[D]").astype(np.int64)


def as_known(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> pd.DataFrame:
    """Stored leads as scored rows: with the decision and outcome that were known at `as_of`."""
    settled = _is_settled(monitor, rows, as_of)
    columns = {"selected": np.where(settled, rows["selected"], UNDECIDED).astype(np.int8)}
    if monitor.has_outcomes:
        columns |= outcome_columns(rows, as_of=as_of, outcomes=monitor.outcomes)
    return rows.assign(**columns)


def count(
    monitor: Monitor, rows: pd.DataFrame, as_of: datetime, *, sign: int = 1
) -> list[CountTable]:
    """The count table of each view of these leads."""
    if rows.empty:
        return []
    rows = as_known(monitor, rows, as_of).assign(day=days_of(monitor, rows["time"]))
    tables = [
        CountTable.of(
            tally(_seen_by(monitor, rows, attributes), by=COUNT_KEYS[1:]), sign=sign, view=view
        )
        for view, attributes in monitor.views.items()
    ]
    return (
        tables + count_outcomes(monitor, rows, as_of, sign=sign) if monitor.has_outcomes else tables
    )


def count_outcomes(
    monitor: Monitor, rows: pd.DataFrame, as_of: datetime, *, sign: int = 1
) -> list[CountTable]:
    """Count wins and losses by the day they happened or, if they carry no time, by their lead's.

    One that is dated past its lead's maturity is counted once it is due. An earlier one is counted
    at once, and readers leave out the days after their run. Selected leads' wins are also
    counted by age.
    """
    outcome, happened = rows["outcome"].to_numpy(), instants(rows["outcome_time"])
    mature = instants(rows["time"]) + np.timedelta64(monitor.outcomes.matures_after)
    known = (outcome >= 0) & ~(happened > np.maximum(mature, instant(as_of)))
    if not known.any():
        return []
    dated, won = ~np.isnat(happened[known]), outcome[known] == 1
    day = days_of(monitor, rows["outcome_time"].fillna(rows["time"])[known])
    kinds = [dated & won, dated & ~won, ~dated & won, ~dated & ~won]
    flags = dict(zip([*schema.DATED_OUTCOMES, *schema.UNDATED_OUTCOMES], kinds, strict=True))
    table = rows.loc[known, ["group", "model"]].assign(day=day, **flags)
    table = table.groupby(COUNT_KEYS[1:], observed=True, sort=False).sum().reset_index()
    tables = [table, _wins_by_age(monitor, rows, as_of)]
    return [
        CountTable.of(each, sign=sign, view=monitor.columns.group) for each in tables if len(each)
    ]


def age_ends(monitor: Monitor) -> np.ndarray:
    """The days of life, counting the lead's own day, at which each age up to maturity ends."""
    days = math.ceil(monitor.outcomes.matures_after / timedelta(days=1)) + 1
    step = math.ceil(days / _MOST_AGES)
    return np.r_[np.arange(step, days, step), days]


def _wins_by_age(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> pd.DataFrame:
    """Count selected leads' dated wins by the lead's day and its age at the win."""
    counted = won_in_time(rows, monitor.outcomes) & rows["outcome_time"].notna().to_numpy()
    counted &= (rows["selected"].to_numpy() == 1) & _is_settled(monitor, rows, as_of)
    rows, ends = rows.loc[counted, ["time", "outcome_time", "group", "model"]], age_ends(monitor)
    day = days_of(monitor, rows["time"])
    age = np.searchsorted(ends[:-1], days_of(monitor, rows["outcome_time"]) - day, side="right")
    flags = {schema.WON_WITHIN(str(ends[each])): age == each for each in np.unique(age)}
    table = rows[["group", "model"]].assign(day=day, **flags)
    return table.groupby(COUNT_KEYS[1:], observed=True, sort=False).sum().reset_index()


def _is_settled(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> np.ndarray:
    return instants(rows["time"]) + np.timedelta64(monitor.decision.settles_after) <= instant(as_of)


def _seen_by(monitor: Monitor, rows: pd.DataFrame, attributes: list[str]) -> pd.DataFrame:
    """ΔP is about the main attribute, so other views go without it."""
    if attributes == [monitor.columns.group]:
        return rows
    names = [
        "group" if each == monitor.columns.group else schema.ATTRIBUTE(each) for each in attributes
    ]
    group = reduce(intersect, (pd.Categorical(rows[name]) for name in names))
    return rows.drop(columns=[*schema.EXPLANATION.columns(rows), "weight"], errors="ignore").assign(
        group=group
    )
