"""The day of each outcome that carries no time: that of the run which first saw it."""

import numpy as np

from calfair.drift.weeks import Floats
from calfair.memory.health import Arrivals, Recorded
from calfair.monitor.health.daily import DAYS, Daily
from calfair.monitor.health.silence import HISTORY_DAYS

_COUNTED_DAYS = 270
"""Leads this young are counted. It is short of `DAYS`, so that the next run can count the same."""


def note_arrivals(
    daily: Daily, recorded: Recorded, known: dict[str, Arrivals], last_day: int | None
) -> dict[str, Arrivals]:
    """Add what each group has gained since the run of `last_day`."""
    undated, today = daily.columns[f"undated_{recorded}"], daily.today
    start = today if last_day is None else last_day
    same_leads, totals = (
        daily.between(undated, day - _COUNTED_DAYS, today).sum(0) for day in (start, today)
    )
    noted = {}
    for group, now, total in zip(daily.groups, same_leads, totals, strict=True):
        was = known.get(group) or Arrivals()
        by_day = dict(was.by_day)
        if now > was.total:
            by_day[today - 1] = by_day.get(today - 1, 0) + round(now - was.total)
        if by_day:
            oldest = max(by_day) - HISTORY_DAYS
            recent = {day: count for day, count in by_day.items() if day >= oldest}
            noted[group] = Arrivals(total=round(total), by_day=recent)
    return noted


def by_day(daily: Daily, arrivals: dict[str, Arrivals]) -> Floats:
    """Days × groups."""
    table = np.zeros((DAYS, len(daily.groups)))
    for column, group in enumerate(daily.groups):
        for day, count in arrivals[group].by_day.items() if group in arrivals else ():
            if day >= daily.first_day:
                table[day - daily.first_day, column] = count
    return table
