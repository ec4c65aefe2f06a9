"""Whether the source is invalid or silent, and the `data` incidents that say so."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from calfair.config import Monitor
from calfair.monitor.batch import Batch
from calfair.monitor.judging.incidents import data_incident, incident_key, resolved
from calfair.monitor.measure import Measurement
from calfair.results.incidents import Incident

_SHORTEST_SILENCE = timedelta(days=7)


class Fault(NamedTuple):
    cause: str
    summary: str


def silence(
    monitor: Monitor, batch: Batch, measured: Measurement, newest: datetime | None
) -> Fault | None:
    """Why the source counts as empty or stale, if it does."""
    if newest is None and batch.rows.in_training:
        return Fault("stale", "The source has no lead newer than the model's training data.")
    if newest is None:
        return Fault("stale", " ".join(["The source has given no leads so far.", *batch.notes]))
    limit = monitor.source.stale_after or _usual_silence(measured)
    if measured.span.end - newest <= limit and measured.views:
        return None
    return Fault(
        "stale",
        f"No lead has arrived since {newest:%Y-%m-%d %H:%M} UTC, which is longer than "
        f"`source.stale_after` ({limit / timedelta(days=1):g} days).",
    )


def _usual_silence(measured: Measurement) -> timedelta:
    """Twice the longest gap among the last 180 days that had leads."""
    days = np.unique(measured.main.get("day", []))[-180:]
    return max(_SHORTEST_SILENCE, timedelta(days=2 * int(np.diff(days).max(initial=0))))


def data_incidents(
    monitor: Monitor,
    current: list[Incident],
    fault: Fault | None,
    as_of: datetime,
    *,
    is_last: bool,
) -> list[Incident]:
    """The incident of this run's fault, and what becomes of the other open data incidents."""
    others = {each.key: each for each in current if each.kind == "data"}
    own = []
    if fault:
        same = others.pop(incident_key(monitor, "data", fault.cause), None)
        own = [
            data_incident(monitor, as_of, cause=fault.cause, summary=fault.summary, current=same)
        ]

    def is_over(incident: Incident) -> bool:
        # An unreadable source says nothing of silence, nor an earlier period of a later fault.
        readable = not fault or fault.cause != "invalid"
        return readable and (is_last or as_of >= incident.opened_at)

    return [*(resolved(each, as_of) if is_over(each) else each for each in others.values()), *own]
