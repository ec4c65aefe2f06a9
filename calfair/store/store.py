"""Open a monitor's store at one revision, and commit changes to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Self

import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect
from calfair.errors import DamagedStoreError, LedgerMovedError
from calfair.scoring.scorer import Scorer
from calfair.scoring.timeline import Timeline
from calfair.store import parquet
from calfair.store.counts import StoredCounts
from calfair.store.damage import check_folder, damaged
from calfair.store.files import Files
from calfair.store.ledger import Ledger
from calfair.store.manifest import DERIVED, ListKind, StoredFile, Swap
from calfair.store.migrations.files import convert_files
from calfair.store.models import ModelCopies
from calfair.store.published import pack_calibrators
from calfair.store.rows import RowLog
from calfair.store.state import FILES_FORMAT, State
from calfair.store.transaction import Transaction


class Store:
    """The ledger and the files it names.

    `leads`, `outcomes`, `counts` and `timeline` hold additions in memory until `commit`.
    """

    def __init__(self, monitor: Monitor, ledger: Ledger, connect: Connect) -> None:
        self.monitor, self.ledger, self.connect = monitor, ledger, connect
        # The state is read first: if anything read after it is newer, the commit is refused.
        self.state = ledger.state()
        self.files = Files.open(monitor, connect)
        self.manifest = ledger.files()
        self.models = ModelCopies(self.files, monitor.model)
        self.outcomes = RowLog(self.files, "outcomes", self.manifest)
        self._read_manifest()

    @classmethod
    @contextmanager
    def open(
        cls, monitor: Monitor, connect: Connect, *, create: bool = False, rebuilding: bool = False
    ) -> Iterator[Self]:
        """Open a store that is whole, in this format. If `rebuilding`, only its facts need be."""
        with Ledger.open(monitor, connect, create=create) as ledger:
            while True:
                store = cls(monitor, ledger, connect)
                with suppress(LedgerMovedError), store._unless_overtaken():
                    if store._is_ready(create, rebuilding):
                        break
            with store._unless_overtaken():
                yield store

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.monitor, self.timeline, self.models.load)

    def read_list(self, kind: ListKind) -> pd.DataFrame:
        """The waiting, set-aside or refused rows."""
        file = self._list(kind)
        return parquet.load_frame(self.files, file) if file else pd.DataFrame()

    def replace_list(self, kind: ListKind, rows: pd.DataFrame | None) -> Swap:
        """Write the file that a commit can put in that list's place."""
        if rows is None or rows.empty:
            return self._list(kind), None
        table = parquet.to_table(rows)
        return self._list(kind), parquet.save(self.files, kind, self.state.revision, table)

    def discard_period(self) -> None:
        """Drop the leads, counts and deployments that were added since the last commit."""
        self.manifest = self.ledger.files()
        self._read_manifest()

    @contextmanager
    def commit(
        self, swaps: Sequence[Swap] = (), state: State | None = None
    ) -> Iterator[Transaction]:
        """Write what was added, then name it in one transaction, and delete what it replaces."""
        revision = self.state.revision
        added = (self.leads, self.outcomes, self.counts)
        swaps = [*swaps, *(swap for part in added for swap in part.save(revision))]
        with self.ledger.change(state or self.state) as change:
            for old, new in swaps:
                change.swap_file(old, new)
            yield change
            change.add(*self.timeline.take_unsaved())
        self.state = change.state
        gone = {old.name for old, new in swaps if old and not (new and new.name == old.name)}
        for name in gone:
            self.files.remove(name)

    def verify(self) -> None:
        """Read the whole store, and raise `DamagedStoreError` if any of it has changed."""
        self.ledger.verify()
        faults = {
            file: fault for file in self.manifest if (fault := parquet.fault(self.files, file))
        }
        if faults:
            raise damaged(self.files, faults)
        with TemporaryDirectory() as scratch:
            for version in sorted(self.models.versions() | self._live_model()):
                self.models.unpack(version, scratch)

    def sweep(self) -> None:
        """Delete the files that the ledger does not name, and pack old calibrators."""
        named = {file.name for file in self.ledger.files()}
        self.files.sweep(self.state.revision, named | {self.state.catching_up or ""})
        pack_calibrators(self.files)

    def _live_model(self) -> set[str]:
        live = self.timeline.live("model").model
        return {live} if live and self.state.settings.get("model") else set()

    def _read_manifest(self) -> None:
        self.leads = RowLog(self.files, "leads", self.manifest)
        self.counts = StoredCounts(self.files, self.manifest)
        self.timeline = Timeline(self.ledger.deployments(), self.ledger)

    def _list(self, kind: ListKind) -> StoredFile | None:
        return next((file for file in self.manifest if file.kind == kind), None)

    def _is_ready(self, create: bool, rebuilding: bool) -> bool:
        """Check the store, or else make the commit that it needs before it is opened again."""
        revision = self.state.revision
        if self.state.files_format < FILES_FORMAT:
            swaps = convert_files(self.monitor, self.files, self.manifest, self.state)
            with self.commit(swaps) as change:
                change.set_state(files_format=FILES_FORMAT)
            return False
        needed = [file for file in self.manifest if not (rebuilding and file.kind in DERIVED)]
        check_folder(self.files, revision, needed)
        if create and not revision:
            # From here on, files beside an empty ledger can only mean that it was lost.
            with self.commit():
                return False
        return True

    @contextmanager
    def _unless_overtaken(self) -> Iterator[None]:
        """Tell a file that another process has replaced from one that is lost."""
        try:
            yield
        except (FileNotFoundError, DamagedStoreError) as error:
            if self.ledger.state().revision == self.state.revision:
                raise
            raise LedgerMovedError(
                f"Another process changed {self.monitor.name} meanwhile. Try again."
            ) from error
