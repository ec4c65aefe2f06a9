"""From a monitor's settings and open incidents to the terms of a health check."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from calfair.config import Monitor
from calfair.memory.health import Recorded
from calfair.monitor.health.incidents import subject
from calfair.monitor.health.records import Terms
from calfair.results.incidents import Incident
from calfair.schedule import day_of

_DAY = timedelta(days=1)


def terms_of(monitor: Monitor) -> Terms:
    """Where a blank counts as lost, it makes no difference whether losses are recorded."""
    watched: tuple[Recorded, ...] = ("wins",)
    if monitor.outcomes.blank_means == "unknown":
        watched = ("wins", "losses")
    limit = monitor.source.stale_after
    return Terms(
        matures_after=math.ceil(monitor.outcomes.matures_after / _DAY),
        settles_after=math.ceil(monitor.decision.settles_after / _DAY),
        watched=watched if monitor.has_outcomes else (),
        stale_after=limit / _DAY if limit else None,
    )


def terms_of_run(
    monitor: Monitor,
    incidents: Sequence[Incident],
    *,
    as_of: datetime,
    read_at: datetime,
    cut_changed_at: datetime | None,
) -> Terms:
    """For the period that ends at `as_of`, of an export that was read at `read_at`.

    `incidents` are the open data incidents.
    """
    known = [each for each in incidents if each.opened_at <= as_of]
    return replace(
        terms_of(monitor),
        cut_changed_on=day_of(monitor, cut_changed_at) if cut_changed_at else 0,
        read_on=day_of(monitor, read_at) if as_of < read_at else None,
        reported={
            subject(each): day_of(monitor, each.since)
            for each in known
            if each.since and each.opened_at < read_at
        },
        accepted=frozenset(subject(each) for each in known if each.accepted),
    )
