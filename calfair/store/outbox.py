"""Messages wait here, from the commit that caused them until their channel takes them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Engine, Row, Select, insert, select, update

from calfair.store.schema import outbox

LEASE = timedelta(minutes=3)
"""Longer than one attempt to send. A deliverer that dies holds its channel for this long."""

MessageState = Literal["pending", "sent", "given_up"]


@dataclass(frozen=True)
class Envelope:
    channel: str
    key: str
    body: dict[str, Any]


def enqueue(connection: Connection, monitor_name: str, envelopes: Iterable[Envelope]) -> None:
    fresh = {"monitor": monitor_name, "created_at": _now(), "state": "pending", "attempts": 0}
    for envelope in envelopes:
        connection.execute(insert(outbox), fresh | vars(envelope))


@dataclass(frozen=True)
class Outbox:
    engine: Engine
    monitor: str

    def add(self, envelopes: Iterable[Envelope]) -> None:
        with self.engine.begin() as connection:
            enqueue(connection, self.monitor, envelopes)

    def channels(self, **equal: MessageState) -> set[str]:
        query = select(outbox.c.channel).filter_by(monitor=self.monitor, **equal).distinct()
        return {row.channel for row in self._all(query)}

    def pending(self, channel: str) -> list[Row]:
        query = select(outbox).filter_by(monitor=self.monitor, channel=channel, state="pending")
        return self._all(query.order_by(outbox.c.id))

    def last(self, channel: str, key_prefix: str) -> Row | None:
        query = select(outbox).filter_by(monitor=self.monitor, channel=channel)
        query = query.where(outbox.c.key.startswith(key_prefix, autoescape=True))
        return next(iter(self._all(query.order_by(outbox.c.id.desc()).limit(1))), None)

    @contextmanager
    def claim(self, channel: str) -> Iterator[list[Row]]:
        """A channel's waiting messages, oldest first, once no other deliverer has them.

        Whoever holds the oldest holds the channel, which keeps its messages in order. Waiting for
        the holder, who may be dead, means that success is never reported for an unsent message.
        """
        while (rows := self.pending(channel)) and not self._take(rows[0]):
            time.sleep(0.2)
        try:
            self.renew(rows)
            yield rows
        finally:
            self._update(_among(rows), claimed_until=None)

    def renew(self, rows: list[Row]) -> None:
        self._update(_among(rows), claimed_until=_now() + LEASE)

    def sent(self, row: Row) -> None:
        self._update(_among([row]), state="sent", sent_at=_now(), attempts=row.attempts + 1)

    def failed(self, row: Row, error: str) -> None:
        self._update(_among([row]), error=error, attempts=row.attempts + 1)

    def partly_sent(self, row: Row, body: dict[str, Any]) -> None:
        """Keep the message waiting, with a body that says who no longer needs it."""
        self._update(_among([row]), body=body)

    def give_up(self, rows: list[Row]) -> None:
        self._update(_among(rows), state="given_up")

    def move(self, old: str, new: str) -> None:
        self._update(outbox.c.channel == old, channel=new)

    def _take(self, row: Row) -> bool:
        free = outbox.c.claimed_until.is_(None) | (outbox.c.claimed_until < _now())
        return bool(self._update(_among([row]) & free, claimed_until=_now() + LEASE))

    def _update(self, where: ColumnElement[bool], **values: Any) -> int:
        rows = update(outbox).filter_by(monitor=self.monitor, state="pending").where(where)
        with self.engine.begin() as connection:
            return connection.execute(rows.values(**values)).rowcount

    def _all(self, query: Select) -> list[Row]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))


def _among(rows: list[Row]) -> ColumnElement[bool]:
    return outbox.c.id.in_([row.id for row in rows])


def _now() -> datetime:
    return datetime.now(UTC)
