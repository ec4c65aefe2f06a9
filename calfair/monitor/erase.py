"""Erasing rows, on request or by age. The count table and past results stay as they are."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.intake.cells import to_ids
from calfair.monitor.periods import BEGINNING, now
from calfair.monitor.workspace import Workspace
from calfair.results.run import Event
from calfair.store import parquet
from calfair.store.records import StoredFile
from calfair.store.rows import Rows, keys_of

Doomed = Callable[[pd.DataFrame], pd.Series]
Swap = tuple[StoredFile, StoredFile | None]


def forget(
    monitor: Monitor, ids: Sequence[str], *, by: str, connect: Connect = from_environment
) -> int:
    """Erase leads and keep them out for good. Gives how many of the ids were in the store."""
    cleaned = to_ids(pd.Series(ids, dtype="str")).dropna()
    keys, found = set(keys_of(cleaned).tolist()), set()

    def doomed(rows: pd.DataFrame) -> pd.Series:
        hits = rows["key"].isin(keys)
        found.update(rows["key"][hits])
        return hits

    with Workspace.open(monitor, connect) as work:
        work.ledger.stored_run()
        swaps = [
            *_rewrite(work, work.leads, work.leads.may_hold(cleaned), doomed),
            *_rewrite(work, work.outcomes, work.outcomes.may_hold(cleaned), doomed),
            *_rewrite_singles(work, doomed),
        ]
        new_keys = keys - set(work.ledger.forgotten())
        with work.commit() as change:
            for old, new in swaps:
                change.swap_file(old, new)
            change.forget(new_keys)
            change.record(
                Event(at=now(), kind="forget", by=by, summary=f"{len(keys):,} ids forgotten")
            )
        work.sweep()
    return len(found)


def apply_retention(work: Workspace, as_of: datetime) -> None:
    """Drop the rows that are too old at `as_of`, also when that run took nothing in."""
    retention, head = work.monitor.store.retention, work.state.head
    if not retention:
        return
    horizon = max(as_of, head or as_of) - retention
    if horizon <= (work.state.horizon or BEGINNING):
        return

    def doomed(rows: pd.DataFrame) -> pd.Series:
        times = rows.reindex(columns=["time", "seen"]).astype("datetime64[us, UTC]")
        return times["time"].fillna(times["seen"]) <= horizon

    swaps = [
        *_rewrite(work, work.leads, work.leads.overlapping(BEGINNING, horizon), doomed),
        *_rewrite(work, work.outcomes, work.outcomes.overlapping(BEGINNING, horizon), doomed),
        *_rewrite_singles(work, doomed),
    ]
    # Leads after the head have not been counted yet, so a mended export may still bring them.
    ignored_through = head and min(horizon, head)
    if swaps or ignored_through != work.state.horizon:
        with work.commit() as change:
            for old, new in swaps:
                change.swap_file(old, new)
            change.set_state(horizon=ignored_through)


def _rewrite(
    work: Workspace, rows: Rows, files: list[StoredFile], doomed: Doomed
) -> Iterator[Swap]:
    for file in files:
        if (kept := _survivors(work, file, doomed)) is not None:
            yield (
                file,
                rows.write(kept, work.state.revision, file.quiet_after) if len(kept) else None,
            )
            rows.release()


def _rewrite_singles(work: Workspace, doomed: Doomed) -> Iterator[Swap]:
    for file in filter(
        None, [work.single("waiting"), work.single("aside"), work.single("refused")]
    ):
        if (kept := _survivors(work, file, doomed)) is not None:
            copy = StoredFile(file.kind, parquet.new_file(work.state.revision))
            parquet.write(work.files, copy.name, parquet.to_table(kept))
            yield file, copy


def _survivors(work: Workspace, file: StoredFile, doomed: Doomed) -> pd.DataFrame | None:
    """None if the file loses nothing."""
    rows = parquet.read_frame(work.files, file.name)
    erased = np.asarray(doomed(rows))
    return rows[~erased] if erased.any() else None
