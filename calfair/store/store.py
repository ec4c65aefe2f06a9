"""A monitor's store as one step sees it: the ledger at one revision, and the files it names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from calfair.config import Monitor
from calfair.connections import Connect
from calfair.errors import LedgerMovedError
from calfair.scoring.timeline import Timeline
from calfair.store.counts import StoredCounts
from calfair.store.files import Files
from calfair.store.ledger import Ledger
from calfair.store.records import FileKind, StoredFile
from calfair.store.rows import RowLog
from calfair.store.transaction import Transaction


class Store:
    def __init__(self, monitor: Monitor, ledger: Ledger, connect: Connect) -> None:
        self.monitor = monitor
        self.ledger = ledger
        self.connect = connect
        # The state is read first: if anything read after it is newer, the commit is refused.
        self.state = ledger.state()
        self.files = Files.open(monitor, connect)
        self._stored = ledger.files()
        self.leads = RowLog(self.files, "leads", self._stored)
        self.outcomes = RowLog(self.files, "outcomes", self._stored)
        self.counts = StoredCounts(self.files, self._stored)
        self.timeline = Timeline(ledger)

    @classmethod
    @contextmanager
    def open(cls, monitor: Monitor, connect: Connect, *, create: bool = False) -> Iterator[Self]:
        with Ledger.open(monitor, connect, create=create) as ledger:
            store = cls(monitor, ledger, connect)
            try:
                yield store
            except FileNotFoundError as error:
                if ledger.state().revision == store.state.revision:
                    raise
                raise LedgerMovedError(
                    f"Another process changed {monitor.name} meanwhile. Try again."
                ) from error

    def single(self, kind: FileKind) -> StoredFile | None:
        """The one file of waiting, set-aside or refused rows."""
        return next((file for file in self._stored if file.kind == kind), None)

    @contextmanager
    def commit(self) -> Iterator[Transaction]:
        """One transaction, which also saves what was added to the timeline."""
        with self.ledger.change(self.state) as change:
            yield change
            self.timeline.save(change)
        self.state = change.state

    def sweep(self) -> None:
        """Delete the files that the ledger no longer names, or never came to."""
        named = {file.name for file in self.ledger.files()}
        self.files.sweep(self.state.revision, named | {self.state.catching_up or ""})
