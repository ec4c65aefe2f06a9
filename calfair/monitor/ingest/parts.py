"""The step that fans out, scoring one staged part; and reading the parts back in time order."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from calfair.metrics.labels import instant
from calfair.monitor.ingest.batch import Batch
from calfair.schedule import scheduled
from calfair.schema import SHAP
from calfair.scoring.explain import with_shap, with_weights
from calfair.scoring.predict import predict, with_raw
from calfair.scoring.stated import follow_settings
from calfair.store import parquet
from calfair.store.store import Store


def score_part(store: Store, batch: Batch, part: int) -> None:
    """Run the model and SHAP, which are the costly work and need nothing from other parts.

    Which leads to explain depends on the calibrator and cut. Those are known here for a batch
    of one period; in a longer one, each period explains its own leads after its refit.
    """
    monitor, head = store.monitor, store.state.head
    if not monitor.model:
        return
    if batch.model:
        store.timeline.add_model(batch.model, batch.as_of)
    rows = parquet.read_frame(store.files, batch.file("part", part))
    new, scorer = with_raw(store.scorer, rows[~rows["known"]]), store.scorer
    start = head or batch.earliest or batch.as_of
    if len(new) and next(scheduled(monitor, start, batch.as_of), batch.as_of) == batch.as_of:
        follow_settings(store.timeline, monitor, new["model"].unique(), head, batch.as_of)
        new = with_weights(predict(scorer, new, logs_refusals=batch.logs_refusals))
        new, _ = with_shap(scorer, new)
    scored = rows.join(new[["margin", *SHAP.columns(new)]])
    parquet.write(store.files, batch.file("scored", part), parquet.to_table(scored))


class StagedLeads:
    """A batch's rows, handed out period by period with little of each part in memory."""

    def __init__(self, store: Store, batch: Batch) -> None:
        name = "scored" if store.monitor.model else "part"
        self._streams = [
            parquet.stream(store.files, batch.file(name, part)) for part in range(batch.parts)
        ]
        self._held = [next(stream, None) for stream in self._streams]

    def through(self, as_of: datetime) -> pd.DataFrame:
        tables = [table for part in range(len(self._held)) for table in self._take(part, as_of)]
        return parquet.to_frame(tables) if tables else pd.DataFrame()

    def _take(self, part: int, as_of: datetime) -> Iterator[pa.Table]:
        while (table := self._held[part]) is not None:
            due = int(np.searchsorted(table["time"].to_numpy(), instant(as_of), side="right"))
            if due:
                yield table.slice(0, due)
            if due < len(table):
                self._held[part] = table.slice(due)
                return
            self._held[part] = next(self._streams[part], None)
