"""Erasing rows, on request or by age. The count table and past results stay as they are."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.results.run import Event
from calfair.schedule import BEGINNING, now
from calfair.sources.parsing.cells import to_ids
from calfair.store import parquet
from calfair.store.records import StoredFile
from calfair.store.rows import RowLog, keys_of
from calfair.store.store import Store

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

    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()
        swaps = [
            *_rewrite(store, store.leads, store.leads.may_hold(cleaned), doomed),
            *_rewrite(store, store.outcomes, store.outcomes.may_hold(cleaned), doomed),
            *_rewrite_singles(store, doomed),
        ]
        new_keys = keys - set(store.ledger.forgotten())
        with store.commit() as change:
            for old, new in swaps:
                change.swap_file(old, new)
            change.forget(new_keys)
            change.record(
                Event(at=now(), kind="forget", by=by, summary=f"{len(keys):,} ids forgotten")
            )
        store.sweep()
    return len(found)


def apply_retention(store: Store, as_of: datetime) -> None:
    """Drop the rows that are too old at `as_of`, also when that run took nothing in."""
    retention, head = store.monitor.store.retention, store.state.head
    if not retention:
        return
    horizon = max(as_of, head or as_of) - retention
    if horizon <= (store.state.horizon or BEGINNING):
        return

    def doomed(rows: pd.DataFrame) -> pd.Series:
        times = rows.reindex(columns=["time", "seen"]).astype("datetime64[us, UTC]")
        return times["time"].fillna(times["seen"]) <= horizon

    swaps = [
        *_rewrite(store, store.leads, store.leads.overlapping(BEGINNING, horizon), doomed),
        *_rewrite(store, store.outcomes, store.outcomes.overlapping(BEGINNING, horizon), doomed),
        *_rewrite_singles(store, doomed),
    ]
    # Leads after the head have not been counted yet, so a mended export may still bring them.
    ignored_through = head and min(horizon, head)
    if swaps or ignored_through != store.state.horizon:
        with store.commit() as change:
            for old, new in swaps:
                change.swap_file(old, new)
            change.set_state(horizon=ignored_through)


def _rewrite(store: Store, rows: RowLog, files: list[StoredFile], doomed: Doomed) -> Iterator[Swap]:
    for file in files:
        if (kept := _survivors(store, file, doomed)) is not None:
            yield (
                file,
                rows.write(kept, store.state.revision, file.quiet_after) if len(kept) else None,
            )
            rows.release()


def _rewrite_singles(store: Store, doomed: Doomed) -> Iterator[Swap]:
    for file in filter(
        None, [store.single("waiting"), store.single("aside"), store.single("refused")]
    ):
        if (kept := _survivors(store, file, doomed)) is not None:
            copy = StoredFile(file.kind, parquet.new_file(store.state.revision))
            parquet.write(store.files, copy.name, parquet.to_table(kept))
            yield file, copy


def _survivors(store: Store, file: StoredFile, doomed: Doomed) -> pd.DataFrame | None:
    """None if the file loses nothing."""
    rows = parquet.read_frame(store.files, file.name)
    erased = np.asarray(doomed(rows))
    return rows[~erased] if erased.any() else None
