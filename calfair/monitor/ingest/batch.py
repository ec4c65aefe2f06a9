"""A staged batch: what one step leaves in the store for the next."""

from datetime import datetime
from typing import NamedTuple

from calfair.errors import LedgerMovedError
from calfair.memory.cursor import Cursor
from calfair.results.base import Result
from calfair.results.deployments import Deployment
from calfair.results.run import Event, Intake
from calfair.store.store import Store


class Pulled(NamedTuple):
    """All that tasks pass to each other."""

    batch: str
    parts: int


class Batch(Result):
    folder: str
    as_of: datetime
    revision: int
    parts: int = 0
    due: int = 0
    """Rows in the parts. `intake` accounts for all the others."""
    earliest: datetime | None = None
    intake: Intake = Intake()
    notes: list[str] = []
    stopped: str | None = None
    cause: str = "invalid"
    """Of the `DataError` that stopped it."""
    events: list[Event] = []
    """For the journal: the changes to history that someone accepted."""
    model: Deployment | None = None
    """A model file that the store has not served yet."""
    cursors: dict[str, Cursor] = {}
    logs_refusals: bool = False
    lists: list[str] = []
    """Which of the waiting, set-aside and refused rows it has staged."""
    outcome_parts: int = 0
    """Of new rows of `outcomes.source`."""

    def file(self, name: str, part: int | None = None) -> str:
        return f"{self.folder}/{name}{'' if part is None else f'-{part}'}.parquet"

    def save(self, store: Store) -> Pulled:
        store.files.write(f"{self.folder}/batch.json", self.model_dump_json().encode())
        return Pulled(batch_id(self.as_of, self.folder), self.parts)


def batch_id(as_of: datetime, folder: str = "") -> str:
    """It holds the as-of, so a retried task can start again once the folder is gone."""
    return f"{as_of.isoformat()}|{folder}"


def as_of_of(batch: str) -> datetime:
    return datetime.fromisoformat(batch.partition("|")[0])


def load_batch(store: Store, batch: str) -> Batch:
    """Raises `LedgerMovedError` for a batch that was pulled before the latest commit."""
    manifest = f"{batch.partition('|')[2]}/batch.json"
    found = (
        Batch.model_validate_json(store.files.read(manifest))
        if store.files.exists(manifest)
        else None
    )
    if not found or found.revision != store.state.revision:
        raise LedgerMovedError(f"{store.monitor.name} has changed since this batch was pulled.")
    return found
