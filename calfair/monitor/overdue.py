"""Whether a monitor's latest result is out of date, because a run that was due was not made."""

from datetime import timedelta

from calfair.config import Monitor
from calfair.results.run import Run
from calfair.schedule import now, period_around
from calfair.words import minute

_SHORTEST_GRACE = timedelta(hours=1)
_GRACE_FOR_ASSETS = timedelta(days=31)
"""A DAG that waits for Assets has no time at which it is due, but a monthly one has run by then."""


def overdue(monitor: Monitor, latest: Run) -> str | None:
    """A sentence that names the first run that is missing, if it is late enough to tell."""
    due = period_around(monitor, latest.as_of)[1]
    grace = max(monitor.airflow.timeout, _SHORTEST_GRACE)
    if monitor.airflow.assets:
        grace = max(grace, monitor.source.stale_after or _GRACE_FOR_ASSETS)
    if now() - due <= grace:
        return None
    return f"The run of {minute(due.astimezone(monitor.zone))} is overdue."


def as_it_stands(monitor: Monitor, latest: Run) -> Run:
    """The latest result for programs that read its status: an overdue `ok` is `no_data`."""
    late = overdue(monitor, latest)
    if not late or latest.status != "ok":
        return latest
    return latest.model_copy(update={"status": "no_data", "notes": [late, *latest.notes]})
