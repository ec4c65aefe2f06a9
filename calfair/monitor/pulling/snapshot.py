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
from calfair.monitor.workspace import Workspace
from calfair.store import parquet


@contextmanager
def trial_pull(
    monitor: Monitor, features: dict[str, Feature], connect: Connect, required: Sequence[str] = ()
) -> Iterator[tuple[Workspace, Batch]]:
    """Read the whole source as a first run would, into a store that is thrown away."""
    with TemporaryDirectory() as scratch:
        empty = monitor.model_copy(update={"store": StoreSettings(path=scratch)})
        with Workspace.open(empty, connect) as work:
            yield work, Pull(work, now(), features=features, required=required).stage()


def from_source(
    monitor: Monitor, features: dict[str, Feature], connect: Connect = from_environment
) -> pd.DataFrame:
    """The valid leads in time order. The store is not touched."""
    with trial_pull(monitor, features, connect) as (work, batch):
        parts = [parquet.read(work.files, batch.file("part", part)) for part in range(batch.parts)]
    if not parts:
        raise DataError(batch.stopped or " ".join(["The source has no leads.", *batch.notes]))
    rows = parquet.to_frame(parts)
    return rows[lead_columns(rows)].sort_values("time", kind="stable", ignore_index=True)


def from_store(monitor: Monitor, connect: Connect = from_environment) -> pd.DataFrame:
    """The stored leads in time order, with the `raw`, `probability` and `selected` they had."""
    with Workspace.open(monitor, connect) as work:
        rows = work.leads.between(BEGINNING, now())
    if rows.empty:
        raise DataError(f"{monitor.name} has no stored leads. Start with `calfair run`.")
    columns = [*lead_columns(rows), "raw", "probability", "selected"]
    return rows[columns].sort_values(["time", "id"], ignore_index=True)
