"""From the stored count table to a run's tables and status."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calfair.config import Monitor
from calfair.drift.watched import WATCHED
from calfair.dtypes import TEXT
from calfair.memory.cursor import Cursor
from calfair.metrics.assess import assess, unobserved_below_cut
from calfair.metrics.count_table import CountTable, coded
from calfair.metrics.groups import JOIN
from calfair.metrics.ratios import RULES
from calfair.metrics.tally import as_pending, without_calibration
from calfair.monitor import groups
from calfair.monitor.health.check import check_health, recalled
from calfair.monitor.health.daily import Daily
from calfair.monitor.health.holds import complete_through, days_held, is_held, lags, last_wins
from calfair.monitor.health.records import Terms
from calfair.monitor.health.terms import terms_of
from calfair.monitor.incidents.judge import LOOKBACK_DAYS
from calfair.results.assessment import Assessment
from calfair.results.run import Lag, Span
from calfair.schedule import day_of, start_of
from calfair.schema import COUNT_KEYS, INFLUENCE
from calfair.store.state import State


def first_day_measured(monitor: Monitor, as_of: datetime) -> int:
    """The oldest day of the count table that a run's table, hold-out or tests read."""
    longest = max(monitor.fairness.window, monitor.calibration.holdout)
    oldest = _mature_through(monitor, as_of) - longest
    return min(day_of(monitor, as_of) - LOOKBACK_DAYS, day_of(monitor, oldest))


def _mature_through(monitor: Monitor, as_of: datetime) -> datetime:
    return as_of - monitor.outcomes.matures_after if monitor.has_outcomes else as_of


class Measurement:
    """The count table as of one run, in which leads with incomplete outcomes are pending.

    With `terms`, the data's health is checked anew. Without, it is as the last run found it.
    """

    def __init__(
        self,
        monitor: Monitor,
        table: CountTable | None,
        state: State,
        as_of: datetime,
        cursor: Cursor,
        terms: Terms | None = None,
    ) -> None:
        self.monitor, mature_through = monitor, _mature_through(monitor, as_of)
        self._first_day = day_of(monitor, mature_through - monitor.fairness.window)
        self._regions = groups.regions(monitor, cursor)
        tables = _split(table, list(monitor.views), self._regions) if table else {}
        memory = state.health
        if terms and tables:
            daily = Daily.of(tables[monitor.columns.group], day_of(monitor, as_of))
            self.health = check_health(daily, terms, memory)
        else:
            self.health = recalled(memory, terms_of(monitor))
        self._tables = {view: table for view, table in tables.items() if table["n"].any()}
        self.lags: list[Lag] = []
        self._days_held = pd.Index([])
        if self._tables and self.health.holds:
            self._apply_holds(without_calibration(tables[monitor.columns.group]))
        self.views = {
            view: self._complete(view, without_calibration(table)).frame(COUNT_KEYS[1:])
            for view, table in self._tables.items()
        }
        """The cells that have leads, for the tests: without the sums for calibration."""
        self.main = self.views[monitor.columns.group] if self.views else pd.DataFrame()
        # A new monitor's window reaches back to before its first lead.
        start = max(self._first_day, int(self.main["day"].min()) if self.views else self._first_day)
        self.span = Span(start=start_of(monitor, start), mature_through=mature_through, end=as_of)
        self.fixed_references = dict(state.references)
        stated = groups.stated_reference(monitor, cursor)
        self.references = {view: self._reference(view, stated) for view in self.views}
        self.observed_for = monitor.outcomes.observed_for
        detects = monitor.has_outcomes and "observed_for" not in monitor.outcomes.model_fields_set
        if self.views and detects and self._unobserved_below_cut():
            self.observed_for = "selected"

    def is_held(self, days: np.ndarray, names: ArrayLike) -> np.ndarray:
        """Whether outcomes are incomplete, for leads of these days and groups as stored."""
        if not self.health.holds:
            return np.zeros(len(days), bool)
        return is_held(self.health.holds, days, pd.Series(names, dtype=TEXT).replace(self._regions))

    def missing(self) -> dict[str, set[str]]:
        """For each rate, the main view's groups that the others cannot be compared with now."""
        faults = self.health.faults
        absent = {group for cause, group in faults if group and cause == "absent"}
        silent = {group for _, group in faults if group}
        reference = self.references.get(self.monitor.columns.group)
        late = {each.group for each in self.lags if each.group and not each.resumed_by}
        incomplete = silent | (late & {reference})
        return {
            name: incomplete if rate.needs_outcomes else absent for name, rate in WATCHED.items()
        }

    def outcomes_through(self) -> np.ndarray | None:
        """For each row of the main view, the last day up to which its wins have arrived."""
        if not self.views:
            return None
        table = self._tables[self.monitor.columns.group]
        main = {**table.keys, "dated_wins": table["dated_wins"]}
        newest = last_wins(main, day_of(self.monitor, self.span.end))
        return complete_through(self.health.holds, newest, self.main)

    def assessments(self) -> list[Assessment]:
        """One for each view, the main one first."""
        monitor = self.monitor
        if not self.views:
            return [Assessment(attribute=monitor.columns.group, band=monitor.fairness.band)]
        live = self.models()[-1:]
        return [
            assess(
                _live_influence(self._complete(view, self._in_span(table)), live),
                attribute=view,
                reference=self.references[view],
                band=monitor.fairness.band,
                favourable=monitor.outcomes.favourable,
                observed_for=self.observed_for,
                blank_means=monitor.outcomes.blank_means,
            )
            for view, table in self._tables.items()
        ]

    def models(self) -> list[str]:
        """Those that served leads in the table's span, the one with the newest leads last."""
        if not self.views:
            return []
        table = self._in_span(self._tables[self.monitor.columns.group].only(["n"]))
        day, leads = table.keys["day"], table["n"]
        codes, names = coded(table.keys["model"])
        own = {names[code]: (leads > 0) & (codes == code) for code in np.unique(codes[leads > 0])}
        return sorted(own, key=lambda name: (day[own[name]].max(), leads[own[name]].sum()))

    def _in_span(self, table: CountTable) -> CountTable:
        return table.where(table.keys["day"] >= self._first_day)

    def _apply_holds(self, table: CountTable) -> None:
        holds, main = self.health.holds, table.where(table["n"] > 0).frame(["day", "group"])
        self._days_held = days_held(main, is_held(holds, main["day"].to_numpy(), main["group"]))
        self.lags = lags(holds, main[main["day"] >= self._first_day])

    def _complete(self, view: str, table: CountTable) -> CountTable:
        """The cells that have leads, less incomplete outcomes."""
        table = table.where(table["n"] > 0)
        if not (self.health.holds and table.size):
            return table
        attribute, attributes = self.monitor.columns.group, self.monitor.views[view]
        days, names = table.keys["day"], pd.Series(table.keys["group"], dtype=TEXT)
        if attribute not in attributes:
            return as_pending(table, np.isin(days, self._days_held))
        if view != attribute:
            names = names.str.split(JOIN).str[attributes.index(attribute)]
        return as_pending(table, self.is_held(days, names))

    def _unobserved_below_cut(self) -> bool:
        view = self.monitor.columns.group
        is_seen = self.main["fn"].to_numpy().any()
        return not is_seen and unobserved_below_cut(self._complete(view, self._tables[view]))

    def _reference(self, view: str, stated: str | None) -> str | None:
        """With none stated, the largest group; it is fixed once chance cannot be why."""
        if stated in RULES or (stated and view == self.monitor.columns.group):
            return stated
        name, is_settled = groups.default_of(self.views[view], self.fixed_references.get(view))
        if name and is_settled:
            self.fixed_references[view] = name
        return name


def _live_influence(counts: CountTable, live: list[str]) -> CountTable:
    """Leave out replaced versions' influence, which is a fact about a model and not about leads."""
    if "weight" not in counts.names or (is_live := np.isin(counts.keys["model"], live)).all():
        return counts
    return counts.zeroed([*INFLUENCE.columns(counts.names), "flips", "flips_weight"], ~is_live)


def _split(cells: CountTable, views: list[str], regions: dict[str, str]) -> dict[str, CountTable]:
    tables = [cells.where(cells.keys["view"] == view) for view in views]
    if regions:
        keys = tables[0].keys
        codes, names = coded(keys["group"])
        merged = np.array([regions.get(name, name) for name in names], object)[codes]
        tables[0] = replace(tables[0], keys={**keys, "group": merged}).added_up()
    return dict(zip(views, tables, strict=True))
