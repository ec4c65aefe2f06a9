"""Erase rows, on request or by age. The count table and past results stay as they are."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import get_args

import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.dtypes import TEXT
from calfair.monitor.operations import export
from calfair.results.run import Event
from calfair.schedule import BEGINNING, now
from calfair.sources.parsing.cells import to_ids
from calfair.store import parquet
from calfair.store.manifest import ListKind, StoredFile, Swap
from calfair.store.rows import RowLog, keys_of
from calfair.store.store import Store

IsErased = Callable[[pd.DataFrame], pd.Series]


def forget(
    monitor: Monitor, ids: Sequence[str], *, by: str, connect: Connect = from_environment
) -> int:
    """Erase leads and keep them out for good. Gives how many of the ids were in the store."""
    cleaned = to_ids(pd.Series(ids, dtype=TEXT)).dropna()
    wanted = keys_of(cleaned)
    keys, found = set(wanted.tolist()), set()

    def is_erased(rows: pd.DataFrame) -> pd.Series:
        hits = rows["key"].isin(keys)
        found.update(rows["key"][hits])
        return hits

    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()
        swaps = [
            *_rewrite(store, store.leads, store.leads.may_hold(wanted), is_erased),
            *_rewrite(store, store.outcomes, store.outcomes.may_hold(wanted), is_erased),
            *_rewrite_lists(store, is_erased),
        ]
        new_keys = keys - set(store.ledger.forgotten())
        with store.commit(swaps) as change:
            change.forget(new_keys)
            change.record(
                Event(at=now(), kind="forget", by=by, summary=f"{len(keys):,} ids forgotten")
            )
        store.sweep()
    export.refresh(monitor, connect)
    return len(found)


def apply_retention(store: Store, as_of: datetime) -> None:
    """Drop the rows that are too old at `as_of`, also when that run took nothing in."""
    retention, head = store.monitor.store.retention, store.state.head
    if not retention:
        return
    horizon = max(as_of, head or as_of) - retention
    if horizon <= (store.state.horizon or BEGINNING):
        return

    def is_erased(rows: pd.DataFrame) -> pd.Series:
        times = rows.reindex(columns=["time", "seen"]).astype("datetime64[us, UTC]")
        return times["time"].fillna(times["seen"]) <= horizon

    swaps = [
        *_rewrite(store, store.leads, store.leads.overlapping(BEGINNING, horizon), is_erased),
        *_rewrite(store, store.outcomes, store.outcomes.overlapping(BEGINNING, horizon), is_erased),
        *_rewrite_lists(store, is_erased),
    ]
    # Leads after the head have not been counted yet, so a mended export may still bring them.
    ignored_through = head and min(horizon, head)
    if swaps or ignored_through != store.state.horizon:
        with store.commit(swaps) as change:
            change.set_state(horizon=ignored_through)


def _rewrite(
    store: Store, log: RowLog, files: list[StoredFile], is_erased: IsErased
) -> Iterator[Swap]:
    for file in files:
        rows = parquet.load_frame(store.files, file)
        if (erased := is_erased(rows)).any():
            yield log.rewrite(file, rows[~erased], store.state.revision)


def _rewrite_lists(store: Store, is_erased: IsErased) -> Iterator[Swap]:
    for kind in get_args(ListKind):
        rows = store.read_list(kind)
        if len(rows) and (erased := is_erased(rows)).any():
            yield store.replace_list(kind, rows[~erased])
