"""From the stored count table to a run's tables and status."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from calfair.evaluate.assess import assess, unobserved_below_cut
from calfair.fairness.ratios import RULES
from calfair.monitor import groups
from calfair.monitor.judging.judge import LOOKBACK_DAYS, Judgement
from calfair.monitor.periods import day_of, start_of
from calfair.monitor.workspace import Workspace
from calfair.results.assessment import Assessment
from calfair.results.run import Span, Status
from calfair.spelling import MISSING
from calfair.store.counts import Cells

_LEADS_TO_FIX_REFERENCE = 100
_WATCHED_SHARE = 0.9
_WATCHED_WEEKS = 13


class Measurement:
    """The count table as of one run."""

    def __init__(self, work: Workspace, as_of: datetime, cursor: dict) -> None:
        monitor = self._monitor = work.monitor
        mature_through = as_of - (
            monitor.outcomes.matures_after if monitor.has_outcomes else timedelta(0)
        )
        self._first_day = day_of(monitor, mature_through - monitor.fairness.window)
        self.span = Span(
            start=start_of(monitor, self._first_day), mature_through=mature_through, end=as_of
        )
        earliest = day_of(monitor, mature_through - monitor.calibration.holdout)
        table = work.counts.since(
            min(day_of(monitor, as_of) - LOOKBACK_DAYS, self._first_day, earliest)
        )
        regions = groups.regions(monitor, cursor)
        self.views = _split(table, list(monitor.views), regions) if table else {}
        self.main = self.views[monitor.columns.group] if self.views else pd.DataFrame()
        self.fixed_references = dict(work.state.references)
        stated = groups.stated_reference(monitor, cursor)
        self.references = {view: self._reference(view, stated) for view in self.views}
        self.observed_for = monitor.outcomes.observed_for
        if self.views and monitor.has_outcomes and unobserved_below_cut(self.main):
            self.observed_for = "selected"

    def assessments(self) -> list[Assessment]:
        """One for each view, the main one first."""
        monitor = self._monitor
        if not self.views:
            return [Assessment(attribute=monitor.columns.group, band=monitor.fairness.band)]
        return [
            assess(
                counts[counts["day"] >= self._first_day].drop(columns=["day", "model"]),
                attribute=view,
                reference=self.references[view],
                band=monitor.fairness.band,
                favourable=monitor.outcomes.favourable,
                observed_for=self.observed_for,
                blank_means=monitor.outcomes.blank_means,
            )
            for view, counts in self.views.items()
        ]

    def models(self) -> list[str]:
        """Those that served leads in the table's span, the one with the newest leads last."""
        recent = (
            self.main.loc[self.main["day"] >= self._first_day, ["model", "day", "n"]]
            if self.views
            else None
        )
        if recent is None or recent.empty:
            return []
        ranked = recent.groupby("model").agg({"day": "max", "n": "sum"}).sort_values(["day", "n"])
        return list(ranked.index)

    def _reference(self, view: str, stated: str | None) -> str | None:
        """With none stated, the largest group; it is fixed once it is large enough to trust."""
        if stated in RULES or (stated and view == self._monitor.columns.group):
            return stated
        sizes = self.views[view].groupby("group")["n"].sum()
        if self.fixed_references.get(view) in sizes:
            return self.fixed_references[view]
        named = sizes.drop(MISSING, errors="ignore")
        if named.empty:
            return None
        if named.max() >= _LEADS_TO_FIX_REFERENCE:
            self.fixed_references[view] = named.idxmax()
        return named.idxmax()


def _split(cells: Cells, views: list[str], regions: dict[str, str]) -> dict[str, pd.DataFrame]:
    tables = [cells.where(cells.keys["view"] == view) for view in views]
    if regions:
        keys = tables[0].keys
        merged = keys.assign(group=keys["group"].replace(regions))
        tables[0] = replace(tables[0], keys=merged).added_up()
    return {
        view: each.frame().drop(columns="view") for view, each in zip(views, tables, strict=True)
    }


def status_of(table: Assessment, judgement: Judgement, *, has_outcomes: bool) -> Status:
    """`ok` needs evidence: nine leads in ten must be in groups where a real gap would show."""
    incidents = [each for each in judgement.incidents if each.state == "open"]
    if any(each.accepted is None for each in incidents):
        return "alert"
    if judgement.warming_up:
        return "warming_up"
    watched = {
        each.group
        for each in judgement.sensitivity
        if (each.weeks_to_detect_half or np.inf) <= _WATCHED_WEEKS
    }
    accepted = {each.group for each in incidents}
    cleared = set()
    for group in table.groups:
        metric = group.metrics["ppv" if has_outcomes else "selection_rate"]
        if (
            group.group in accepted
            or metric.verdict == "pass"
            or (metric.within_band and group.group in watched)
        ):
            cleared.add(group.group)
        elif metric.verdict == "breach":
            return "inconclusive"
    others = [group for group in table.groups if group.group != table.reference]
    covered = sum(group.n for group in others if group.group in cleared)
    return (
        "ok"
        if covered and covered >= _WATCHED_SHARE * sum(group.n for group in others)
        else "inconclusive"
    )
