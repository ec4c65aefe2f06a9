"""Committing a run: its result, incidents, files and messages in one transaction."""

from typing import Any

import pandas as pd

from calfair.monitor.batch import Batch
from calfair.monitor.delivery.announce import announce
from calfair.monitor.leads.scoring import lead_columns
from calfair.monitor.workspace import Workspace
from calfair.results.run import Run
from calfair.store import parquet
from calfair.store.change import Change
from calfair.store.outbox import enqueue
from calfair.store.records import FileKind, StoredFile

_Swap = tuple[StoredFile | None, StoredFile | None]


class Recorder:
    """Commits the runs of one batch, and keeps what the next of them needs to know."""

    def __init__(self, work: Workspace, batch: Batch, *, send: bool) -> None:
        self._work = work
        self._batch = batch
        self._send = send
        self._outcome_files = batch.outcome_files
        self.open_incidents = work.ledger.open_incidents()
        self.journal = work.ledger.events()

    def commit(self, run: Run, leads: StoredFile | None, **state: Any) -> None:
        """The source counts as read with the last period; before that, a rerun reads it again."""
        work, batch = self._work, self._batch
        swaps: list[_Swap] = [(None, file) for file in (*self._outcome_files, leads)]
        swaps += work.counts.write(work.state.revision)
        if run.as_of == batch.as_of:
            cursors = batch.cursors
            swaps += [self._adopt("waiting"), self._adopt("refused")]
            swaps += [self._adopt("aside")] if "aside" in batch.lists else []
        else:
            state["catching_up"] = batch.folder
            spellings = {"spellings": batch.cursors["leads"]["spellings"]}
            cursors = work.state.cursors | {
                "leads": work.state.cursors.get("leads", {}) | spellings
            }
        self.journal += work.timeline.unsaved_events()
        with work.commit() as change:
            change.set_state(head=run.as_of, settings=run.settings, cursors=cursors, **state)
            self._record(change, run, swaps, provisional=False)
        for replaced in (old for old, _ in swaps if old):
            work.files.remove(replaced.name)
        self._outcome_files = []

    def commit_provisional(self, run: Run, arrived: pd.DataFrame) -> None:
        """Record a run that can be repeated, with its incidents and bad rows: nothing is learned.

        The rows that `arrived` wait in the store, since the next export may no longer hold them.
        """
        swaps = [self._adopt("refused", "refused" if run.stopped else "aside")]
        swaps += [(None, file) for file in self._outcome_files]
        if len(arrived):
            swaps.append(self._keep_waiting(arrived))
        with self._work.ledger.change(self._work.state) as change:
            self._record(change, run, swaps, provisional=True)

    def _keep_waiting(self, arrived: pd.DataFrame) -> _Swap:
        work, batch = self._work, self._batch
        tables = [parquet.to_table(arrived[[*lead_columns(arrived), "key", "digest", "source"]])]
        if "waiting" in batch.lists:
            tables.append(parquet.read(work.files, batch.file("waiting")))
        file = StoredFile("waiting", parquet.new_file(work.state.revision))
        rows = parquet.to_frame(tables)
        parquet.write(work.files, file.name, parquet.to_table(rows))
        return work.single("waiting"), file

    def _record(self, change: Change, run: Run, swaps: list[_Swap], *, provisional: bool) -> None:
        live = self._send and run.as_of == self._batch.as_of
        for old, new in swaps:
            change.swap_file(old, new)
        change.add_run(run, provisional=provisional, live=live)
        change.put_incidents(run.incidents)
        self.open_incidents = [each for each in run.incidents if each.state == "open"]
        if live:
            envelopes, memory = announce(self._work.monitor, run, change.state.announced)
            enqueue(change.connection, run.monitor, envelopes)
            change.set_state(announced=memory)

    def _adopt(self, kind: FileKind, staged: str | None = None) -> _Swap:
        """Replace the store's one file of a kind by the batch's, or by none if it has none."""
        work, staged = self._work, staged or kind
        if staged not in self._batch.lists:
            return work.single(kind), None
        file = StoredFile(kind, parquet.new_file(work.state.revision))
        work.files.write(file.name, work.files.read(self._batch.file(staged)))
        return work.single(kind), file
