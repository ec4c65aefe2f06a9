"""The ledger: a monitor's state, results and journal, and the list of files that count."""

import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from typing import Any, Self, TypeVar

from pydantic import BaseModel
from sqlalchemy import Engine, Row, Select, Table, func, select, text
from sqlalchemy.exc import DBAPIError, PendingRollbackError

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError, DamagedStoreError, StoreError
from calfair.results.calibration import Refit
from calfair.results.deployments import Deployment, StoredCalibrator
from calfair.results.incidents import Incident
from calfair.results.run import Event, History, Point, Run
from calfair.store import schema
from calfair.store.damage import check_folder, damaged_ledger, ledger_failure
from calfair.store.database import open_engine, upgrade
from calfair.store.files import Files
from calfair.store.manifest import StoredFile
from calfair.store.state import State
from calfair.store.transaction import Transaction

_Record = TypeVar("_Record", bound=BaseModel)


class Ledger:
    def __init__(self, engine: Engine, monitor: Monitor) -> None:
        self.engine, self.monitor, self.name = engine, monitor, monitor.name

    @classmethod
    @contextmanager
    def open(
        cls, monitor: Monitor, connect: Connect = from_environment, *, create: bool = False
    ) -> Iterator[Self]:
        """A failure of the database or the disk inside the block becomes a `StoreError`."""
        engine = None
        try:
            engine = open_engine(monitor, connect, create=create)
            upgrade(engine)
            ledger = cls(engine, monitor)
            if not monitor.store.conn_id:
                ledger._refuse_another_monitors_folder()
            ledger._refuse_lost_history(connect)
            yield ledger
        except DBAPIError as error:
            raise ledger_failure(monitor.name, error) from error
        except PendingRollbackError as error:
            # SQLAlchemy hides some failed statements, and the next one finds the connection gone.
            raise StoreError(f"The ledger of {monitor.name} failed: lost connection") from error
        except OSError as error:
            raise StoreError(f"The store of {monitor.name} failed: {error}") from error
        finally:
            if engine:
                engine.dispose()

    @contextmanager
    def change(self, state: State) -> Iterator[Transaction]:
        """One transaction, refused with `LedgerMovedError` unless `state` is still current."""
        with self.engine.begin() as connection:
            change = Transaction(connection, self.name, state)
            yield change
            change.save_state()

    def state(self) -> State:
        found = self._all(select(schema.monitors.c.state).filter_by(name=self.name))
        return self._parsed(State, found[0].state) if found else State()

    def latest(self) -> Run | None:
        return self._run(self._select(schema.runs, "id").order_by(schema.runs.c.id.desc()))

    def stored_run(self, as_of: datetime | None = None) -> Run:
        """The latest run, or the one in force at `as_of`; before any, the first."""
        run = (self.run_at(as_of) or self._first()) if as_of else self.latest()
        if run is None:
            raise ConfigError(f"{self.name} has not run yet. Start with `calfair run`.")
        return run

    def run_at(self, as_of: datetime) -> Run | None:
        """The run in force at `as_of`. One that took nothing in yields to any that went past it."""
        runs = schema.runs
        query = self._select(runs, "id").where(runs.c.as_of <= as_of)
        head = self.state().head
        if head and as_of <= head:
            query = query.filter_by(provisional=False)
        return self._run(query.order_by(runs.c.as_of.desc(), runs.c.id.desc()))

    def attempts(self, as_of: datetime) -> list[Run]:
        """The runs of exactly that time, oldest first. One may have failed before another."""
        query = self._select(schema.runs, "result").filter_by(as_of=as_of)
        found = self._all(query.order_by(schema.runs.c.id))
        return [self._parsed(Run, self._unpacked(row.result)) for row in found]

    def _first(self) -> Run | None:
        query = self._select(schema.runs, "id").filter_by(provisional=False)
        return self._run(query.order_by(schema.runs.c.as_of))

    def runs_as_json(self) -> Iterator[str]:
        """Each result exactly as it was stored, oldest first."""
        query = self._select(schema.runs, "result").order_by(schema.runs.c.as_of, schema.runs.c.id)
        return (self._unpacked(row.result) for row in self._all(query))

    def runs(self) -> Iterator[Run]:
        return (self._parsed(Run, body) for body in self.runs_as_json())

    def points(self, until: datetime | None = None) -> list[Point]:
        runs = schema.runs
        query = self._select(runs, "point").order_by(runs.c.as_of, runs.c.id)
        found = self._all(query.where(runs.c.as_of <= until) if until else query)
        with self._decoding():
            return [Point.model_validate_json(row.point) for row in found]

    def events(self) -> list[Event]:
        return [self._parsed(Event, body) for body in self._bodies(schema.events)]

    def history(self, until: datetime | None = None) -> History:
        """With `until`, what happened later is left out and later resolutions are undone."""
        events = sorted(self.events(), key=lambda event: event.at)
        incidents = [self._parsed(Incident, body) for body in self._bodies(schema.incidents)]
        if until:
            events = [event for event in events if event.at <= until]
            incidents = [_as_of(until, each) for each in incidents if each.opened_at <= until]
        return History(points=self.points(until), events=events, incidents=incidents)

    def open_incidents(self) -> list[Incident]:
        bodies = self._bodies(schema.incidents, open=True)
        return [self._parsed(Incident, body) for body in bodies]

    def deployments(self) -> list[Deployment]:
        return [self._parsed(Deployment, body) for body in self._bodies(schema.deployments)]

    def calibrators(self, **equal: Any) -> list[StoredCalibrator]:
        table = schema.calibrators
        query = select(table).filter_by(monitor=self.name, **equal).order_by(table.c.version)
        return [
            StoredCalibrator(
                row.version, row.model, row.state, self._parsed(Refit, row.evidence), row.body
            )
            for row in self._all(query)
        ]

    def newest_calibrator(self) -> int:
        table = schema.calibrators
        query = select(func.max(table.c.version)).where(table.c.monitor == self.name)
        return self._all(query)[0][0] or 0

    def files(self) -> list[StoredFile]:
        """The files that belong to the store, in the order of their commits."""
        query = self._select(schema.files, *(field.name for field in fields(StoredFile)))
        return [StoredFile(*row) for row in self._all(query.order_by(schema.files.c.id))]

    def verify(self) -> None:
        """Raise if SQLite finds its file damaged, or a result or record cannot be read."""
        with self.engine.connect() as connection:
            is_sqlite = connection.dialect.name == "sqlite"
            if is_sqlite and connection.scalar(text("PRAGMA integrity_check")) != "ok":
                raise damaged_ledger(self.name)
        deque(self.runs_as_json(), maxlen=0)
        self.history()
        self.calibrators()

    def forgotten(self) -> list[int]:
        return [row.key for row in self._all(self._select(schema.forgotten, "key"))]

    def _refuse_lost_history(self, connect: Connect) -> None:
        """Raise if the ledger is empty beside stored rows. A rival's first commit may end that."""
        revision = select(schema.monitors.c.revision).filter_by(name=self.name)
        if self._all(revision):
            return
        try:
            check_folder(Files.open(self.monitor, connect), 0, [])
        except DamagedStoreError:
            if not self._all(revision):
                raise

    def _refuse_another_monitors_folder(self) -> None:
        names = [row.name for row in self._all(select(schema.monitors.c.name))]
        if names and self.name not in names:
            raise ConfigError(
                f"The store in {self.monitor.store_path} belongs to the monitor {names[0]!r}. "
                f"Restore that `name`, or give {self.name!r} its own `store.path`."
            )

    def _select(self, table: Table, *columns: str) -> Select:
        return select(*(table.c[name] for name in columns)).where(table.c.monitor == self.name)

    def _bodies(self, table: Table, **equal: Any) -> list[str]:
        query = self._select(table, "body").filter_by(**equal).order_by(table.c.id)
        return [row.body for row in self._all(query)]

    def _run(self, ids: Select) -> Run | None:
        """The first of these runs. Only ids are sorted, since SQLite would read every result."""
        first = ids.limit(1).correlate(None).scalar_subquery()
        found = self._all(select(schema.runs.c.result).where(schema.runs.c.id == first))
        return self._parsed(Run, self._unpacked(found[0].result)) if found else None

    def _all(self, query: Select) -> Sequence[Row]:
        with self.engine.connect() as connection, self._decoding():
            return connection.execute(query).all()

    def _parsed(self, record: type[_Record], body: str) -> _Record:
        with self._decoding():
            return record.model_validate_json(body)

    def _unpacked(self, result: bytes) -> str:
        with self._decoding():
            return zlib.decompress(result).decode()

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Report a stored value that cannot be decoded as damage."""
        try:
            yield
        except (zlib.error, ValueError) as error:
            raise damaged_ledger(self.name) from error


def _as_of(moment: datetime, incident: Incident) -> Incident:
    if incident.resolved_at and incident.resolved_at > moment:
        return incident.model_copy(update={"state": "open", "resolved_at": None})
    return incident
