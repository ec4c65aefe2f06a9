"""Move a monitor through each period of a batch: compute it, then commit it.

Periods that are made up share a commit, since writing costs more than a small period does.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from calfair.monitor.ingest.batch import Batch
from calfair.monitor.ingest.parts import StagedLeads
from calfair.monitor.period.commit import commit_held, commit_last, hold_period
from calfair.monitor.period.compute import Earlier, compute_period, stopped_period
from calfair.monitor.period.result import ReadSoFar
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.schedule import TICK, scheduled
from calfair.store import parquet
from calfair.store.store import Store

Progress = Callable[[str, int, int | None], None]

_MOST_HELD = 32
_MOST_ROWS_HELD = 300_000
_LONG_SILENCE = timedelta(days=366)
"""Periods this long after the newest lead are skipped, so one lead dated 1975 costs little."""


def advance_through(
    store: Store, batch: Batch, *, start: datetime | None, send: bool, progress: Progress
) -> Run:
    """Make up the scheduled periods before the batch's as-of, and return the run of that one."""
    earlier = Earlier(store.ledger.open_incidents(), ReadSoFar())
    if batch.stopped:
        period = stopped_period(store, batch, earlier)
        commit_last(store, batch, period, send=send)
        return period.run
    moments, staged = _periods(store, batch, start), StagedLeads(store, batch)
    store.timeline.add(*batch.events)
    if batch.model:
        store.timeline.add_model(batch.model, moments[0])
    for part in range(batch.outcome_parts):
        store.outcomes.append(parquet.read_frame(store.files, batch.file("outcomes", part)))
    held: list[Run] = []
    for done, as_of in enumerate(moments):
        progress(f"Run of {as_of:%Y-%m-%d}", done, len(moments))
        is_last = as_of == batch.as_of
        is_full = len(held) == _MOST_HELD or store.leads.unsaved_rows >= _MOST_ROWS_HELD
        if held and (is_last or is_full):
            commit_held(store, batch, held)
            held = []
        arrived, newest = staged.through(as_of), store.state.newest
        if not is_last and arrived.empty and newest and as_of - newest >= _LONG_SILENCE:
            continue
        period = compute_period(store, batch, earlier, arrived, as_of)
        if not is_last:
            hold_period(store, batch, period)
            held.append(period.run)
            read = ReadSoFar(
                earlier.read.rows + len(arrived), earlier.read.remarks + period.remarks
            )
            still_open = _still_open(earlier.open_incidents, period.run.incidents)
            earlier = Earlier(still_open, read)
    commit_last(store, batch, period, send=send)
    return period.run


def _periods(store: Store, batch: Batch, start: datetime | None) -> list[datetime]:
    first = start or batch.earliest
    after = store.state.head or (first - TICK if first else batch.as_of)
    return [*scheduled(store.monitor, after, batch.as_of - TICK), batch.as_of]


def _still_open(before: list[Incident], now: list[Incident]) -> list[Incident]:
    """This period's open incidents, and those of a later run that it has said nothing of."""
    named = {each.key for each in now}
    unnamed = [each for each in before if each.key not in named]
    return [*(each for each in now if each.state == "open"), *unnamed]
