"""Read an incident's own comparison from the count table, by the dates of the leads."""

from collections.abc import Callable
from itertools import pairwise
from math import ceil

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.drift.evidence import Contrast
from calfair.drift.watched import WATCHED
from calfair.drift.weeks import Weekly, between
from calfair.metrics.count_table import CountTable
from calfair.report.incident_chart import Period, Series
from calfair.report.incidents import by_group
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.schedule import day_of, start_of

_MOST_GROUPS = 5
"""As many as have a card in the report."""
_WEEKS_BEFORE, _MOST_WEEKS = 26, 104
_MOST_PERIODS, _LONGEST_PERIOD = 30, 13
_EXPECTED_HITS = 15
"""With fewer in a period, its ratio is mostly noise."""


def incident_series(
    monitor: Monitor, run: Run, counts_since: Callable[[int], CountTable | None]
) -> Series:
    """The periods of the incidents that a report charts. The counts are read only for those."""
    charted = [
        (each, days)
        for together in by_group(run)[:_MOST_GROUPS]
        for each in together
        if (days := _week_starts(monitor, run, each))
    ]
    counts = counts_since(min(days[0] for _, days in charted)) if charted else None
    if counts is None:
        return {}
    table = counts.frame()
    return {each.key: _periods(monitor, each, days, table) for each, days in charted}


def _week_starts(monitor: Monitor, run: Run, incident: Incident) -> range | None:
    """The edges of whole weeks, one of which is the incident's start.

    They end with the leads that the run could judge, so a past report is drawn as it was.
    """
    rate = WATCHED.get(incident.metric or "")
    if not (rate and run.span and incident.since and incident.kind in ("drift", "breach")):
        return None
    judged = run.span.end - monitor.decision.settles_after
    end = day_of(monitor, min(judged, run.span.mature_through) if rate.needs_outcomes else judged)
    since = day_of(monitor, incident.since)
    after = (end - since) // 7
    before = _WEEKS_BEFORE if incident.kind == "drift" else 0
    days = range(since + 7 * max(-before, after - _MOST_WEEKS), since + 7 * after + 1, 7)
    return days if len(days) > 1 else None


def _periods(
    monitor: Monitor, incident: Incident, days: range, table: pd.DataFrame
) -> list[Period]:
    assert incident.since and incident.metric
    view = table["view"] == (incident.view or monitor.columns.group)
    cells = table[view & table["day"].between(days[0], days[-1] - 1)]
    left_out = [incident.group, *(incident.marks.apart if incident.marks else [])]
    named, groups = incident.compared_with, cells["group"]
    own, other = (
        _weekly(cells[kept], incident.metric, days)
        for kept in (groups == incident.group, groups == named if named else ~groups.isin(left_out))
    )
    since, weeks = (day_of(monitor, incident.since) - days[0]) // 7, len(days) - 1
    step = _weeks_a_period(own, other)
    edges = np.array(sorted({0, weeks, *range(since % step, weeks, step)}))
    rates = Contrast.of(own, other).rates(between(edges[:-1], edges[1:])[:, :weeks])
    return [
        Period(start_of(monitor, days[first]), start_of(monitor, days[last]), *map(float, figures))
        for (first, last), known, *figures in zip(
            pairwise(edges), rates.other > 0, rates.ratio, *rates.interval(), strict=True
        )
        if known
    ]


def _weekly(cells: pd.DataFrame, metric: str, days: range) -> Weekly:
    """The sums of these cells in each week, oldest first."""
    rate, week = WATCHED[metric], (cells["day"].to_numpy(int) - days[0]) // 7
    hits, trials, bunched = (
        np.bincount(week, cells.filter(names).sum(axis=1), len(days) - 1).astype(float)
        for names in (rate.hits, rate.trials, rate.bunched)
    )
    return Weekly(hits, trials, np.maximum(bunched, trials))


def _weeks_a_period(own: Weekly, other: Weekly) -> int:
    usual_rate = other.hits.sum() / max(other.trials.sum(), 1)
    expected = usual_rate * min(own.trials.mean(), other.trials.mean())
    needed = min(_EXPECTED_HITS / expected, _LONGEST_PERIOD) if expected else _LONGEST_PERIOD
    return ceil(max(needed, len(own.hits) / _MOST_PERIODS))
