"""A run's faults in words, and which of them leave nothing to judge."""

from datetime import datetime, timedelta

import numpy as np

from calfair import words
from calfair.config import Monitor
from calfair.memory.health import Shortfall, Silence
from calfair.monitor.health.incidents import Fault
from calfair.monitor.health.records import Subject
from calfair.monitor.health.volume import stale_after
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.period.measure import Measurement
from calfair.schedule import start_of

STALE = Subject("stale")


def faults_of(
    monitor: Monitor, batch: Batch, measured: Measurement, newest: datetime | None
) -> list[Fault]:
    """A stale source is the only fault of its run, since it explains any other."""
    if summary := _staleness(monitor, batch, measured, newest):
        return [Fault(STALE, summary)]
    return [_described(monitor, *each) for each in measured.health.faults.items()]


def stops_judging(faults: list[Fault]) -> bool:
    """With no leads, or with a remnant that need not be typical, no group can be judged."""
    return any(fault.subject in (STALE, Subject("volume")) for fault in faults)


def _staleness(
    monitor: Monitor, batch: Batch, measured: Measurement, newest: datetime | None
) -> str | None:
    if newest is None and batch.intake.rows.in_training:
        return "The source has no lead newer than the model's training data."
    if newest is None:
        return " ".join(["The source has given no leads so far.", *batch.notes])
    days, day = np.unique(measured.main.get("day", np.empty(0, int)), return_inverse=True)
    leads = np.bincount(day, measured.main.get("n", [])).astype(float)
    limit = monitor.source.stale_after or timedelta(days=stale_after(days, leads))
    if measured.span.end - newest <= limit and measured.views:
        return None
    return (
        f"No lead has arrived since {newest:%Y-%m-%d %H:%M} UTC, which is longer than "
        f"`source.stale_after` ({limit / timedelta(days=1):g} days)."
    )


def _described(monitor: Monitor, about: Subject, found: Silence | Shortfall) -> Fault:
    since = start_of(monitor, found.after + 1 if isinstance(found, Silence) else found.since)
    day = words.day(since.astimezone(monitor.zone))
    if isinstance(found, Silence):
        whose = f" for {found.group}" if found.group else ""
        expected = words.count(found.per_day * (found.through - found.after))
        summary = (
            f"{words.upper_first(found.recorded)}{whose} have stopped since {day}, where about "
            f"{expected} were expected. The leads concerned count as pending."
        )
    elif found.of == "selections":
        summary = (
            f"Of all leads since {day}, {words.count(found.seen)} are selected, "
            f"where about {words.count(found.expected)} were expected."
        )
    else:
        whose = f" from {found.group}" if found.group else ""
        summary = (
            f"{words.plural(found.seen, 'lead')} arrived{whose} since {day}, where about "
            f"{words.count(found.expected)} were expected."
        )
    return Fault(about, summary, since)
