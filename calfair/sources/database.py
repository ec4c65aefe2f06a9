"""Stream a table or query through SQLAlchemy, from where the last read stopped."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from calfair.connections import database_engine, database_url
from calfair.errors import ConfigError, DataError, MissingSourceError, UnreachableSourceError
from calfair.sources.feed import Feed, Parts
from calfair.sources.parsing.blocks import RECORD_ROWS, Block, Reading
from calfair.sources.parsing.text import text_array

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_NO_TABLE = re.compile(r"42P01|42S02|3F000|1146|1049")
"""PostgreSQL's and the standard's SQLSTATE, and MySQL's numbers."""
_TRANSIENT = re.compile(r"(08|40|53|57)\w{3}|55P03|1205|1213|SQLITE_(BUSY|LOCKED)\w*")
"""A lost connection, a deadlock, a lack of resources, a shutdown or a lock."""


def database_parts(feed: Feed) -> Parts:
    engine = _engine(feed)
    reading = feed.reading(feed.source.table or "the query")
    try:
        with _connect(engine, reading) as connection:
            yield from _read(connection, feed, reading)
    except SQLAlchemyError as error:
        # Once rows are read, a database's message can quote any cell of them.
        found = f"{type(_original(error)).__name__} {_code(error)}".strip()
        why = f"{found} among its rows. The database's log or client says more."
        raise _kind(error)(f"Cannot read {reading.name}: {why}") from None
    finally:
        engine.dispose()


def _connect(engine: sql.Engine, reading: Reading) -> sql.Connection:
    try:
        return engine.connect()
    except TypeError as error:  # How PyMySQL refuses an option that it does not know.
        raise ConfigError(f"Cannot read {reading.name}: {error}.") from None
    except SQLAlchemyError as error:
        why = _cause(error, engine.url)
        raise UnreachableSourceError(f"Cannot read {reading.name}: {why}") from None


def _header(connection: sql.Connection, rows: Any, reading: Reading) -> list[str]:
    try:
        return list(connection.execute(sql.select(sql.text("*")).select_from(rows).limit(0)).keys())
    except SQLAlchemyError as error:
        why = _cause(error, connection.engine.url)
        raise _kind(error)(f"Cannot read {reading.name}: {why}") from None


def _read(connection: sql.Connection, feed: Feed, reading: Reading) -> Parts:
    rows = _from_clause(feed)
    header = _header(connection, rows, reading)
    positions = reading.positions(header)
    declared: list[Any] = [sql.column(header[at]) for at in positions.values()]
    select = sql.select(*declared).select_from(rows)
    newest = None
    if name := feed.source.updated_at:
        at = replace(reading, columns=[name]).positions(header)[name]
        watermark = _Watermark(connection, rows, sql.column(header[at]), feed)
        select, newest = watermark.changed(select), watermark.newest
    result = connection.execute(select, execution_options={"yield_per": RECORD_ROWS})
    line = 1
    for batch in result.partitions(RECORD_ROWS):
        columns = [_array(cells) for cells in zip(*batch, strict=True)]
        yield reading, Block.of(pa.table(columns, list(positions)), line)
        line += len(batch)
    feed.refuse_emptied(reading.name, has_rows=line > 1 or newest is not None)


class _Watermark:
    """A day, `overlap` before the newest change. Rows changed from that day on are read again.

    The rows before it are counted. If there are more of them next time, one was committed later
    than `overlap` allows for, and everything is read.
    """

    def __init__(self, connection: sql.Connection, rows: Any, updated: Any, feed: Feed) -> None:
        self.connection, self.rows, self.updated, self.feed = connection, rows, updated, feed
        self.newest = connection.scalar(sql.select(sql.func.max(updated)).select_from(rows))

    def changed(self, select: sql.Select[Any]) -> sql.Select[Any]:
        """Counts come before the read, so that a row committed in between is caught next time."""
        last, mark = self.feed.position.get("watermark"), self._next()
        self.feed.position["watermark"] = mark and {"day": mark, "before": self._before(mark)}
        if not last or self.feed.full_read_is_due or self._before(last["day"]) > last["before"]:
            self.feed.record_full_read()
            return select
        return select.where((self.updated >= self._bound(last["day"])) | self.updated.is_(None))

    def _next(self) -> str | None:
        if self.newest is None:
            return None
        if not _ISO_DAY.match(str(self.newest)):
            raise ConfigError(
                f"`source.updated_at` names {self.updated.name!r}, which holds neither timestamps "
                "nor text such as 2026-03-02 06:00. Convert it in a `source.query`."
            )
        newest = datetime.fromisoformat(str(self.newest)[:19]).replace(tzinfo=UTC)
        # One row dated next century must not hide every change until then.
        return (min(newest, self.feed.now) - self.feed.source.overlap).date().isoformat()

    def _before(self, day: str) -> int:
        count = sql.select(sql.func.count()).select_from(self.rows)
        return self.connection.scalar(count.where(self.updated < self._bound(day))) or 0

    def _bound(self, day: str) -> str | date:
        return day if isinstance(self.newest, str) else date.fromisoformat(day)


def _from_clause(feed: Feed) -> Any:
    if table := feed.source.table:
        schema, _, name = table.rpartition(".")
        return sql.table(name, schema=schema or None)
    # Colons would start parameters, and a closing comment would swallow the bracket.
    query = (feed.source.query or "").strip().rstrip(";").replace(":", r"\:")
    return sql.text(f"{query}\n").columns().subquery("source")


def _array(cells: tuple[Any, ...]) -> pa.Array:
    """SQLite lets a column mix types, and Arrow would read naive times among zoned ones as UTC."""
    kinds = set(map(type, cells)) - {type(None)}
    typed = len(kinds) == 1 and kinds <= {str, float, bool, datetime, date}
    return pa.array(cells) if typed else text_array(cells)


def _engine(feed: Feed) -> sql.Engine:
    source = feed.source
    try:
        if not source.conn_id:
            return database_engine(_read_only_file(sql.make_url(source.url or ""), feed))
        connection = feed.connect(source.conn_id)
        if connection.conn_type == "sqlite":
            return database_engine(_read_only_file(database_url(connection), feed))
        return database_engine(connection)
    except (ArgumentError, ValueError):
        given = f"Connection {source.conn_id!r}" if source.conn_id else "`source.url`"
        raise ConfigError(
            f"{given} is not a database URL such as postgresql://user@host/database."
        ) from None


def _read_only_file(url: sql.URL, feed: Feed) -> sql.URL:
    """SQLite would otherwise create a file that is not there."""
    if url.get_backend_name() != "sqlite" or "uri" in url.query:
        return url
    file = feed.folder / (url.database or "")
    if not file.is_file():
        raise MissingSourceError(f"Cannot read the database {file}: there is no such file.")
    return url.set(database=file.as_uri()).update_query_dict({"mode": "ro", "uri": "true"})


def _kind(error: SQLAlchemyError) -> type[DataError]:
    code = _code(error)
    if getattr(error, "connection_invalidated", False) or _TRANSIENT.fullmatch(code):
        return UnreachableSourceError
    # SQLite has one code for every wrong statement.
    if _NO_TABLE.fullmatch(code) or str(_original(error)).startswith("no such table"):
        return MissingSourceError
    return DataError


def _code(error: SQLAlchemyError) -> str:
    cause = _original(error)
    number = next((first for first in cause.args[:1] if isinstance(first, int)), None)
    named = (getattr(cause, name, None) for name in ("sqlstate", "pgcode", "sqlite_errorname"))
    return str(number or next(filter(None, named), ""))


def _original(error: SQLAlchemyError) -> BaseException:
    return (error.orig if isinstance(error, DBAPIError) else None) or error


def _cause(error: SQLAlchemyError, url: sql.URL) -> str:
    text = str(_original(error)).strip().partition("\n")[0]
    return text.replace(url.password, "***") if url.password else text
