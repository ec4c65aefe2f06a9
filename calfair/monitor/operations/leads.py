"""Read all of a monitor's leads, from its source or its store, without changing the store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pandas as pd

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.config.monitor import StoreSettings
from calfair.connections import Connect, from_environment
from calfair.errors import DataError
from calfair.memory.cursor import Cursor
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.ingest.pull import Pull
from calfair.monitor.ingest.read import Export
from calfair.monitor.ingest.scrutiny import Scrutiny
from calfair.schedule import BEGINNING, now
from calfair.schema import LEAD
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.ledger import Ledger
from calfair.store.store import Store


@contextmanager
def trial_pull(
    monitor: Monitor,
    features: dict[str, Feature],
    connect: Connect,
    required: Sequence[str] = (),
    *,
    forgotten: Sequence[int] = (),
    cursors: Mapping[str, Cursor] | None = None,
    doubts: bool = True,
) -> Iterator[tuple[Store, Batch]]:
    """Read the whole source as a first run would, into a store that is thrown away.

    Without `doubts`, what would stop a first run is only noted in the batch's `events`. The
    spellings and formats that `cursors` have settled hold for it.
    """
    settled = {
        table: Cursor(spellings=cursor.spellings, formats=cursor.formats)
        for table, cursor in (cursors or {}).items()
    }
    with TemporaryDirectory() as scratch:
        empty = monitor.model_copy(update={"store": StoreSettings(path=scratch)})
        with Store.open(empty, connect) as store:
            with store.commit() as change:
                change.forget(forgotten)
                change.set_state(cursors=settled)
            by = None if doubts else "calfair"
            pull = Pull(store, now(), features=features, required=required, accepted_by=by)
            yield store, pull.stage()


def try_next_pull(monitor: Monitor, features: dict[str, Feature], connect: Connect) -> None:
    """Raise the `DataError` with which the stored history would refuse today's export."""
    with TemporaryDirectory() as scratch, Store.open(monitor, connect) as store:
        first = next(iter(store.timeline.deployments("model")), None)
        trained = first.trained_through if first else None
        files = Files(scratch, {})
        export = Export(store, now(), files, "staging", features=features, trained_through=trained)
        export.read()
        Scrutiny(store, export).refuse()


def read_source(
    monitor: Monitor,
    features: dict[str, Feature],
    connect: Connect,
    cursors: Mapping[str, Cursor],
    forgotten: Sequence[int] = (),
) -> tuple[pd.DataFrame, Batch]:
    """Read every valid lead of the source, and return them with the batch that they made."""
    trial = trial_pull(
        monitor, features, connect, forgotten=forgotten, cursors=cursors, doubts=False
    )
    with trial as (store, batch):
        parts = [parquet.read(store.files, batch.file("part", part)) for part in range(batch.parts)]
    if not parts:
        raise DataError(batch.stopped or " ".join(["The source has no leads.", *batch.notes]))
    return parquet.to_frame(parts), batch


def from_source(
    monitor: Monitor, features: dict[str, Feature], connect: Connect = from_environment
) -> pd.DataFrame:
    """The valid leads in time order, less the forgotten ones. The store is only read.

    `attrs["notes"]` says how many wins match no lead.
    """
    with Ledger.open(monitor, connect) as ledger:
        forgotten, cursors = ledger.forgotten(), ledger.state().cursors
    rows, batch = read_source(monitor, features, connect, cursors, forgotten)
    rows = rows[LEAD.columns(rows)].sort_values("time", kind="stable", ignore_index=True)
    unmatched = batch.intake.unmatched_wins
    rows.attrs["notes"] = (
        [f"{unmatched:,} wins match no lead, and are left out."] if unmatched else []
    )
    return rows


def from_store(monitor: Monitor, connect: Connect = from_environment) -> pd.DataFrame:
    """The stored leads in time order, with the `raw`, `probability` and `selected` they had."""
    with Store.open(monitor, connect) as store:
        rows = store.leads.between(BEGINNING, now())
    if rows.empty:
        raise DataError(f"{monitor.name} has no stored leads. Start with `calfair run`.")
    columns = [*LEAD.columns(rows), "raw", "probability", "selected"]
    return rows[columns].sort_values(["time", "id"], ignore_index=True)
