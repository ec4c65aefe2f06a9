"""The writes that one commit to the ledger can hold."""

import zlib
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from sqlalchemy import Column, Connection, Table, delete, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from calfair.errors import LedgerMovedError
from calfair.results.deployments import Deployment, StoredCalibrator
from calfair.results.incidents import Incident
from calfair.results.run import Event, Point, Run
from calfair.store import schema
from calfair.store.manifest import StoredFile
from calfair.store.state import State


class Transaction:
    def __init__(self, connection: Connection, name: str, state: State) -> None:
        self.connection = connection
        self.name = name
        self._highest: dict[str, Any] = {}
        self.state = state.model_copy(update={"revision": state.revision + 1, "catching_up": None})
        if not self._claim(state.revision):
            raise LedgerMovedError(f"Another process changed {name} meanwhile. Try again.")

    def _claim(self, revision: int) -> bool:
        """The first write of the transaction, so it is also the lock that orders writers."""
        monitors = schema.monitors
        if revision:
            claim = update(monitors).filter_by(name=self.name, revision=revision)
            return self.connection.execute(claim.values(revision=revision + 1)).rowcount == 1
        try:
            self.connection.execute(insert(monitors).values(name=self.name, revision=1, state=""))
        except IntegrityError:
            return False
        return True

    def set_state(self, **values: Any) -> None:
        self.state = self.state.model_copy(update=values)

    def save_state(self) -> None:
        row = update(schema.monitors).filter_by(name=self.name)
        self.connection.execute(row.values(state=self.state.model_dump_json()))

    def add_run(self, run: Run, *, provisional: bool, live: bool) -> None:
        """A provisional run took nothing in, so its as-of will be run again.

        When that ends the same way, history keeps one entry: the newer one for a retry, and
        the one people were shown when the period is passed for good.
        """
        runs = schema.runs
        attempts = select(runs.c.id, runs.c.point).filter_by(monitor=self.name, as_of=run.as_of)
        is_newest = self._exceeds_all(runs.c.as_of, run.as_of)
        for attempt in () if is_newest else self.connection.execute(attempts).all():
            if Point.model_validate_json(attempt.point).status != run.status:
                continue
            if not provisional:
                self._update(runs, {"id": attempt.id}, provisional=False)
                return
            self.connection.execute(delete(runs).filter_by(id=attempt.id))
        self._insert(
            runs,
            as_of=run.as_of,
            provisional=provisional,
            point=run.point().model_copy(update={"caught_up": not live}).model_dump_json(),
            result=zlib.compress(run.model_dump_json().encode(), level=1),
        )

    def put_incidents(self, incidents: Iterable[Incident]) -> None:
        for incident in incidents:
            identity = {"key": incident.key, "opened_at": incident.opened_at}
            values = {"open": incident.state == "open", "body": incident.model_dump_json()}
            if not self._update(schema.incidents, identity, **values):
                self._insert(schema.incidents, **identity, **values)

    def record(self, *events: Event) -> None:
        for event in events:
            self._insert(schema.events, at=event.at, body=event.model_dump_json())

    def add(self, *records: Deployment | Event | StoredCalibrator) -> None:
        for record in records:
            if isinstance(record, Deployment):
                self._insert(schema.deployments, body=record.model_dump_json())
            elif isinstance(record, Event):
                self.record(record)
            else:
                self._put_calibrator(record)

    def correct_training(self, corrected: Deployment) -> None:
        """Give each deployment of this model its `trained_through`."""
        table = schema.deployments
        for row in self.connection.execute(select(table).filter_by(monitor=self.name)).all():
            stored = Deployment.model_validate_json(row.body)
            if (stored.what, stored.model) == (corrected.what, corrected.model):
                stored = stored.model_copy(update={"trained_through": corrected.trained_through})
                self._update(table, {"id": row.id}, body=stored.model_dump_json())

    def _put_calibrator(self, calibrator: StoredCalibrator) -> None:
        values = vars(calibrator) | {"evidence": calibrator.evidence.model_dump_json()}
        table, version = schema.calibrators, calibrator.version
        is_newest = self._exceeds_all(table.c.version, version)
        if is_newest or not self._update(table, {"version": version}, **values):
            self._insert(table, **values)

    def _exceeds_all(self, column: Column, value: Any) -> bool:
        """Whether a value about to be written is above every row's, so none need be sought."""
        if column.name not in self._highest:
            query = select(func.max(column)).where(column.table.c.monitor == self.name)
            self._highest[column.name] = self.connection.scalar(query)
        highest = self._highest[column.name]
        self._highest[column.name] = max(value, highest or value)
        return highest is None or value > highest

    def swap_file(self, old: StoredFile | None, new: StoredFile | None) -> None:
        """Add, drop or replace a file."""
        if old and new:
            self._update(schema.files, {"name": old.name}, **asdict(new))
        elif new:
            self._insert(schema.files, **asdict(new))
        elif old:
            self.connection.execute(
                delete(schema.files).filter_by(monitor=self.name, name=old.name)
            )

    def forget(self, keys: Iterable[int]) -> None:
        for key in keys:
            self._insert(schema.forgotten, key=key)

    def _insert(self, table: Table, **values: Any) -> None:
        self.connection.execute(insert(table), {"monitor": self.name, **values})

    def _update(self, table: Table, where: dict[str, Any], **values: Any) -> int:
        rows = update(table).filter_by(monitor=self.name, **where)
        return self.connection.execute(rows.values(**values)).rowcount
