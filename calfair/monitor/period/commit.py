"""Committing a run: its result, incidents, files and messages in one transaction."""

from typing import Any

import pandas as pd

from calfair.monitor.ingest.batch import Batch
from calfair.notify.plan import announce
from calfair.results.run import Run
from calfair.scoring.predict import lead_columns
from calfair.store import parquet
from calfair.store.outbox import enqueue
from calfair.store.records import FileKind, StoredFile
from calfair.store.store import Store
from calfair.store.transaction import Transaction

_Swap = tuple[StoredFile | None, StoredFile | None]


class Recorder:
    """Commits the runs of one batch, and keeps what the next of them needs to know."""

    def __init__(self, store: Store, batch: Batch, *, send: bool) -> None:
        self._store = store
        self._batch = batch
        self._send = send
        self._outcome_files = batch.outcome_files
        self.open_incidents = store.ledger.open_incidents()
        self.journal = store.ledger.events()

    def commit(self, run: Run, leads: StoredFile | None, **state: Any) -> None:
        """The source counts as read with the last period; before that, a rerun reads it again."""
        store, batch = self._store, self._batch
        swaps: list[_Swap] = [(None, file) for file in (*self._outcome_files, leads)]
        swaps += store.counts.write(store.state.revision)
        if run.as_of == batch.as_of:
            cursors = batch.cursors
            swaps += [self._adopt("waiting"), self._adopt("refused")]
            swaps += [self._adopt("aside")] if "aside" in batch.lists else []
        else:
            state["catching_up"] = batch.folder
            spellings = {"spellings": batch.cursors["leads"]["spellings"]}
            cursors = store.state.cursors | {
                "leads": store.state.cursors.get("leads", {}) | spellings
            }
        self.journal += store.timeline.unsaved_events()
        with store.commit() as change:
            change.set_state(head=run.as_of, settings=run.settings, cursors=cursors, **state)
            self._record(change, run, swaps, provisional=False)
        for replaced in (old for old, _ in swaps if old):
            store.files.remove(replaced.name)
        self._outcome_files = []

    def commit_provisional(self, run: Run, arrived: pd.DataFrame) -> None:
        """Record a run that can be repeated, with its incidents and bad rows: nothing is learned.

        The rows that `arrived` wait in the store, since the next export may no longer hold them.
        """
        swaps = [self._adopt("refused", "refused" if run.stopped else "aside")]
        swaps += [(None, file) for file in self._outcome_files]
        if len(arrived):
            swaps.append(self._keep_waiting(arrived))
        with self._store.ledger.change(self._store.state) as change:
            self._record(change, run, swaps, provisional=True)

    def _keep_waiting(self, arrived: pd.DataFrame) -> _Swap:
        store, batch = self._store, self._batch
        tables = [parquet.to_table(arrived[[*lead_columns(arrived), "key", "digest", "source"]])]
        if "waiting" in batch.lists:
            tables.append(parquet.read(store.files, batch.file("waiting")))
        file = StoredFile("waiting", parquet.new_file(store.state.revision))
        rows = parquet.to_frame(tables)
        parquet.write(store.files, file.name, parquet.to_table(rows))
        return store.single("waiting"), file

    def _record(
        self, change: Transaction, run: Run, swaps: list[_Swap], *, provisional: bool
    ) -> None:
        live = self._send and run.as_of == self._batch.as_of
        for old, new in swaps:
            change.swap_file(old, new)
        change.add_run(run, provisional=provisional, live=live)
        change.put_incidents(run.incidents)
        self.open_incidents = [each for each in run.incidents if each.state == "open"]
        if live:
            envelopes, memory = announce(self._store.monitor, run, change.state.announced)
            enqueue(change.connection, run.monitor, envelopes)
            change.set_state(announced=memory)

    def _adopt(self, kind: FileKind, staged: str | None = None) -> _Swap:
        """Replace the store's one file of a kind by the batch's, or by none if it has none."""
        store, staged = self._store, staged or kind
        if staged not in self._batch.lists:
            return store.single(kind), None
        file = StoredFile(kind, parquet.new_file(store.state.revision))
        store.files.write(file.name, store.files.read(self._batch.file(staged)))
        return store.single(kind), file
