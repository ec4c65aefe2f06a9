"""All of a monitor's leads as one frame, for training and for trying remedies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import pandas as pd

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.config.monitor import StoreSettings
from calfair.connections import Connect, from_environment
from calfair.errors import DataError
from calfair.monitor.batch import Batch
from calfair.monitor.leads.scoring import lead_columns
from calfair.monitor.periods import BEGINNING, now
from calfair.monitor.pulling.pull import Pull
from calfair.monitor.pulling.read import Export
from calfair.monitor.pulling.scrutiny import Scrutiny
from calfair.monitor.workspace import Workspace
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.ledger import Ledger


@contextmanager
def trial_pull(
    monitor: Monitor,
    features: dict[str, Feature],
    connect: Connect,
    required: Sequence[str] = (),
    *,
    forgotten: Sequence[int] = (),
    doubts: bool = True,
) -> Iterator[tuple[Workspace, Batch]]:
    """Read the whole source as a first run would, into a store that is thrown away.

    Without `doubts`, what would stop a first run is only noted in the batch's `events`.
    """
    with TemporaryDirectory() as scratch:
        empty = monitor.model_copy(update={"store": StoreSettings(path=scratch)})
        with Workspace.open(empty, connect) as work:
            with work.commit() as change:
                change.forget(forgotten)
            by = None if doubts else "calfair"
            pull = Pull(work, now(), features=features, required=required, accepted_by=by)
            yield work, pull.stage()


def try_next_pull(monitor: Monitor, features: dict[str, Feature], connect: Connect) -> None:
    """Raise the `DataError` with which the stored history would refuse today's export."""
    with TemporaryDirectory() as scratch, Workspace.open(monitor, connect) as work:
        first = next(iter(work.timeline.switches("model")), None)
        trained = first.trained_through if first else None
        files = Files(scratch, {})
        export = Export(work, now(), files, "staging", features=features, trained_through=trained)
        export.read()
        Scrutiny(work, export).refuse()


def from_source(
    monitor: Monitor, features: dict[str, Feature], connect: Connect = from_environment
) -> pd.DataFrame:
    """The valid leads in time order, less the forgotten ones. The store is only read.

    `attrs["notes"]` says how many wins match no lead.
    """
    with Ledger.open(monitor, connect) as ledger:
        forgotten = ledger.forgotten()
    with trial_pull(monitor, features, connect, forgotten=forgotten, doubts=False) as (work, batch):
        parts = [parquet.read(work.files, batch.file("part", part)) for part in range(batch.parts)]
    if not parts:
        raise DataError(batch.stopped or " ".join(["The source has no leads.", *batch.notes]))
    rows = parquet.to_frame(parts)
    rows = rows[lead_columns(rows)].sort_values("time", kind="stable", ignore_index=True)
    unmatched = f"{batch.unmatched_wins:,} wins match no lead, and are left out."
    rows.attrs["notes"] = [unmatched] if batch.unmatched_wins else []
    return rows


def from_store(monitor: Monitor, connect: Connect = from_environment) -> pd.DataFrame:
    """The stored leads in time order, with the `raw`, `probability` and `selected` they had."""
    with Workspace.open(monitor, connect) as work:
        rows = work.leads.between(BEGINNING, now())
    if rows.empty:
        raise DataError(f"{monitor.name} has no stored leads. Start with `calfair run`.")
    columns = [*lead_columns(rows), "raw", "probability", "selected"]
    return rows[columns].sort_values(["time", "id"], ignore_index=True)
