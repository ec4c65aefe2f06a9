"""Count a monitor's leads as they were known at some moment, in each of its views."""

import math
from datetime import datetime, timedelta
from functools import reduce

import numpy as np
import pandas as pd

from calfair import schema
from calfair.config import Monitor
from calfair.metrics.count_table import CountTable, cells_of, coded
from calfair.metrics.groups import intersect
from calfair.metrics.labels import instant, instants, outcome_columns, won_in_time
from calfair.metrics.tally import UNDECIDED, Counter, Rows

_MOST_AGES = 30
_OF_THE_ATTRIBUTE = schema.Schema("what is counted of ΔP", (schema.EXPLANATION, "weight"))
_NUMBERS = schema.Schema(
    "what is added up", ("outcome", "raw", "probability", "selected", "bunch", _OF_THE_ATTRIBUTE)
)
COUNTED = schema.Schema(
    "what is counted", (_NUMBERS, schema.GROUPS, "model", "time", "outcome_time")
)


def days_of(monitor: Monitor, times: pd.Series | np.ndarray) -> np.ndarray:
    """The day of each time in the monitor's zone, counted from 1970."""
    moments = instants(times)
    if str(monitor.zone) != "UTC":
        local = pd.DatetimeIndex(moments, tz="UTC").tz_convert(monitor.zone)
        moments = local.tz_localize(None).to_numpy()
    return moments.astype("datetime64[D]").astype(np.int64)


def as_known(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> pd.DataFrame:
    """Stored leads as scored rows: with the decision and outcome that were known at `as_of`."""
    return rows.assign(**_known(monitor, rows, as_of))


def count(monitor: Monitor, rows: Rows, as_of: datetime) -> list[CountTable]:
    """The count table of each view of these leads, and of their outcomes."""
    if not len(rows.get("time", ())):
        return []
    leads = _Leads(monitor, rows, as_of)
    return [*map(leads.by_day, monitor.views), *(leads.outcomes() if monitor.has_outcomes else ())]


def count_outcomes(monitor: Monitor, rows: pd.DataFrame, as_of: datetime) -> list[CountTable]:
    return _Leads(monitor, rows, as_of).outcomes()


def age_ends(monitor: Monitor) -> np.ndarray:
    """The days of life, counting the lead's own day, at which each age up to maturity ends."""
    days = math.ceil(monitor.outcomes.matures_after / timedelta(days=1)) + 1
    step = math.ceil(days / _MOST_AGES)
    return np.r_[np.arange(step, days, step), days]


def _known(monitor: Monitor, rows: Rows, as_of: datetime) -> dict[str, np.ndarray]:
    settles = instants(rows["time"]) + np.timedelta64(monitor.decision.settles_after)
    selected = np.where(settles <= instant(as_of), np.asarray(rows["selected"]), UNDECIDED)
    columns = {"selected": selected.astype(np.int8)}
    if monitor.has_outcomes:
        columns |= outcome_columns(rows, as_of=as_of, outcomes=monitor.outcomes)
    return columns


class _Leads:
    """The columns that are counted, as arrays, with what was known at `as_of`."""

    def __init__(self, monitor: Monitor, rows: Rows, as_of: datetime) -> None:
        names = list(rows)
        schema.LABELLED.check(names)
        self.monitor, self.rows, self.as_of = monitor, rows, as_of
        self.columns = {name: np.asarray(rows[name]) for name in _NUMBERS.columns(names)}
        self.columns |= {name: instants(rows[name]) for name in ("time", "outcome_time")}
        self.columns |= _known(monitor, self.columns, as_of)
        self.day = days_of(monitor, self.columns["time"])
        self.names = {name: coded(rows[name]) for name in ("group", "model")}

    def by_day(self, view: str) -> CountTable:
        """ΔP is about the main attribute, so other views go without it."""
        main, columns, names = self.monitor.columns.group, self.columns, self.names
        if (attributes := self.monitor.views[view]) != [main]:
            held = ("group" if each == main else schema.ATTRIBUTE(each) for each in attributes)
            group = reduce(intersect, (pd.Categorical(self.rows[name]) for name in held))
            names = names | {"group": coded(group)}
            columns = {name: columns[name] for name in columns if name not in _OF_THE_ATTRIBUTE}
        cell, keys = cells_of({"day": coded(self.day), **names})
        return Counter(columns, cell, len(keys["day"])).table(keys, view=view)

    def outcomes(self) -> list[CountTable]:
        tables = self._outcomes_by_day(), self._wins_by_age()
        return [table for table in tables if table.size]

    def _outcomes_by_day(self) -> CountTable:
        """Count wins and losses by the day they happened or, with no time, by their lead's.

        One that is dated past its lead's maturity is counted once it is due. An earlier one is
        counted at once, and readers leave out the days after their run.
        """
        time, outcome, happened = (self.columns[name] for name in ("time", *schema.OUTCOME))
        mature = time + np.timedelta64(self.monitor.outcomes.matures_after)
        known = (outcome >= 0) & ~(happened > np.maximum(mature, instant(self.as_of)))
        undated = np.isnat(happened)
        day = days_of(self.monitor, np.where(undated, time, happened)[known])
        kind = (2 * undated + (outcome != 1))[known]
        return self._by_kind(known, day, kind, [*schema.DATED_OUTCOMES, *schema.UNDATED_OUTCOMES])

    def _wins_by_age(self) -> CountTable:
        """Count decided leads' dated wins by the lead's day and its age at the win."""
        happened, ends = self.columns["outcome_time"], age_ends(self.monitor)
        selected = self.columns["selected"]
        counted = won_in_time(self.columns, self.monitor.outcomes) & ~np.isnat(happened)
        counted &= (selected == 0) | (selected == 1)
        day = self.day[counted]
        lived = days_of(self.monitor, happened[counted]) - day
        age = np.searchsorted(ends[:-1], lived, side="right")
        kind, kinds = coded(age + len(ends) * (selected[counted] == 0))
        families = schema.WON_WITHIN, schema.MISSED_WITHIN
        names = [family(str(end)) for family in families for end in ends]
        return self._by_kind(counted, day, kind, [names[each] for each in kinds])

    def _by_kind(
        self, counted: np.ndarray, day: np.ndarray, kind: np.ndarray, kinds: list[str]
    ) -> CountTable:
        names = {name: (codes[counted], levels) for name, (codes, levels) in self.names.items()}
        cell, keys = cells_of({"day": coded(day), **names})
        shape = len(kinds), len(keys["day"])
        values = np.bincount(kind * shape[1] + cell, minlength=math.prod(shape)).reshape(shape)
        return CountTable.of_sums(
            keys, kinds, values.astype(float), view=self.monitor.columns.group
        )
