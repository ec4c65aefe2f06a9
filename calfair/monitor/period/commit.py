"""Commit periods: their rows, counts, results, incidents and messages in one transaction."""

from collections.abc import Sequence

import pandas as pd

from calfair import schema
from calfair.memory.cursor import Cursor
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.period.compute import Period
from calfair.notify.plan import announce
from calfair.results.run import Run
from calfair.sources.folder import with_changes_unread
from calfair.store import parquet
from calfair.store.manifest import Swap
from calfair.store.outbox import enqueue
from calfair.store.state import State
from calfair.store.store import Store


def hold_period(store: Store, batch: Batch, period: Period) -> None:
    """Let the next period start from one that is made up, and not yet committed.

    Only the spellings are kept: the source counts as read with the last period.
    """
    state = period.state
    assert state, "Only a batch's last period can be repeatable."
    spellings = {"spellings": batch.cursors["leads"].spellings}
    leads = state.cursors.get("leads", Cursor()).model_copy(update=spellings)
    store.state = state.model_copy(update={"cursors": state.cursors | {"leads": leads}})


def commit_held(store: Store, batch: Batch, runs: Sequence[Run]) -> None:
    """Commit the periods that `hold_period` took. They send nothing."""
    incidents = {(each.key, each.opened_at): each for run in runs for each in run.incidents}
    with store.commit() as change:
        change.set_state(catching_up=batch.folder)
        for run in runs:
            change.add_run(run, provisional=False, live=False)
        change.put_incidents(incidents.values())
    store.leads.release()


def commit_last(store: Store, batch: Batch, period: Period, *, send: bool) -> None:
    """Commit the period of the batch's as-of, with its messages."""
    run = period.run
    if period.state is None:
        store.discard_period()
        state = _with_files_unread(store.state, batch) if len(period.arrived) else store.state
        swaps = _repeatable_lists(store, batch, period)
    else:
        read = {"cursors": batch.cursors, "outcomes_joined": store.outcomes.sequence}
        state, swaps = period.state.model_copy(update=read), _lists(store, batch)
    envelopes, told = announce(store.monitor, run, state.told) if send else ([], state.told)
    with store.commit(swaps, state.model_copy(update={"told": told})) as change:
        change.add_run(run, provisional=period.state is None, live=send)
        change.put_incidents(run.incidents)
        enqueue(change.connection, run.monitor, envelopes)


def _with_files_unread(state: State, batch: Batch) -> State:
    """A file that is put back would look as it did at the head, and waiting rows would win."""
    cursor = state.cursors.get("leads")
    if not cursor:
        return state
    position = with_changes_unread(cursor.position, batch.cursors["leads"].position)
    cursor = cursor.model_copy(update={"position": position})
    return state.model_copy(update={"cursors": state.cursors | {"leads": cursor}})


def _lists(store: Store, batch: Batch) -> list[Swap]:
    swaps = [
        store.replace_list("waiting", _staged(store, batch, "waiting")),
        store.replace_list("refused", None),
    ]
    if "aside" in batch.lists:
        swaps.append(store.replace_list("aside", _staged(store, batch, "aside")))
    return swaps


def _repeatable_lists(store: Store, batch: Batch, period: Period) -> list[Swap]:
    """The bad rows of a run that learns nothing, and the good ones, which wait in the store.

    The next export may no longer hold them.
    """
    bad = _staged(store, batch, "refused" if period.run.stopped else "aside")
    swaps, arrived = [store.replace_list("refused", bad)], period.arrived
    if len(arrived):
        arrived = arrived[[*schema.LEAD.columns(arrived), "key", "digest", "source"]]
        waiting = pd.concat([arrived, _staged(store, batch, "waiting")], ignore_index=True)
        swaps.append(store.replace_list("waiting", waiting))
    return swaps


def _staged(store: Store, batch: Batch, name: str) -> pd.DataFrame | None:
    return parquet.read_frame(store.files, batch.file(name)) if name in batch.lists else None
