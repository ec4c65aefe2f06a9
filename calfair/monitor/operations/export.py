"""Write a monitor's tidy tables to files or a database, and keep them current."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from calfair.config import Monitor
from calfair.config.export import ExportSettings
from calfair.connections import Connect, database_engine, from_environment, options_for
from calfair.errors import CalfairError, ConfigError, StoreError
from calfair.monitor.operations.tables import TIME, tidy_tables
from calfair.report.export import write_csv
from calfair.store.files import Files
from calfair.store.store import Store

_OUT_OF_DATE = "export.pending"
"""A file that is in the store while the tables lag behind it."""
_SQL_TYPES = {
    "string": sql.UnicodeText,
    "float64": sql.Double,
    "Int64": sql.BigInteger,
    "boolean": sql.Boolean,
    TIME: sql.DateTime,
}
_ROWS_A_STATEMENT = 10_000
_EXACT_UNICODE: dict[str, Any] = {
    f"{dialect}_collate": "utf8mb4_bin" for dialect in ("mysql", "mariadb")
}
"""Their defaults may not hold every name, and take the monitors `eu` and `EU` for one."""


def export(
    monitor: Monitor, to: ExportSettings | None = None, connect: Connect = from_environment
) -> dict[str, int]:
    """Write the tables to `to`, or where the monitor file says, and give the rows of each."""
    to = to or monitor.export
    if to is None:
        raise ConfigError("Say where to: give --to or --conn-id, or add `export` to the monitor.")
    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()  # Raises if there is none.
        tables = tidy_tables(store, leads=to.leads)
    if to.path:
        _to_files(tables, to.path, to, connect)
    else:
        _to_database(tables, to, monitor, connect)
    return {name: len(table) for name, table in tables.items()}


def refresh(monitor: Monitor, connect: Connect) -> None:
    """Export after a change. A failure must not hold up alerts, so `catch_up` raises it later."""
    if monitor.export:
        Files.open(monitor, connect).write(_OUT_OF_DATE, b"")
        try:
            catch_up(monitor, connect)
        except CalfairError as error:
            logging.getLogger(__name__).warning("%s", error)


def catch_up(monitor: Monitor, connect: Connect) -> None:
    """Export if the last `refresh` failed."""
    if monitor.export and (files := Files.open(monitor, connect)).exists(_OUT_OF_DATE):
        export(monitor, connect=connect)
        files.remove(_OUT_OF_DATE)


def _to_files(
    tables: dict[str, pd.DataFrame], path: str, to: ExportSettings, connect: Connect
) -> None:
    """Write a file for each table, in a folder that is named for the monitor."""
    options = options_for(path, to.conn_id, connect)
    monitor = tables["runs"]["monitor"].iloc[0]
    try:
        folder = Files(f"{path.rstrip('/')}/{monitor}", options, setting="export.path")
        for name, table in tables.items():
            content = table.to_parquet(index=False) if to.format == "parquet" else _csv(table)
            folder.write(f"{name}.{to.format}", content)
    except CalfairError:
        raise
    except Exception as error:  # Each store's client has its own, which may quote a signed URL.
        why = getattr(error, "strerror", None) or type(error).__name__
        raise StoreError(f"The export's files cannot be written: {why}.") from None


def _csv(table: pd.DataFrame) -> bytes:
    with TemporaryDirectory() as scratch:
        write_csv(_in_plain_utc(table), file := Path(scratch, "table.csv"))
        return file.read_bytes()


def _to_database(
    tables: dict[str, pd.DataFrame], to: ExportSettings, monitor: Monitor, connect: Connect
) -> None:
    """Replace this monitor's rows in one transaction. Views and grants on the tables survive."""
    schema, _, prefix = to.prefix.rpartition(".")
    metadata = sql.MetaData(schema=schema or None)
    declared = {name: _declare(prefix + name, table, metadata) for name, table in tables.items()}
    engine = _engine(to, monitor, connect)
    try:
        for target in declared.values():
            _prepare(engine, target)
        with engine.begin() as connection:
            if engine.dialect.name == "postgresql":
                # Or two exports at once would each miss the other's rows, and both sets would stay.
                key = sql.func.hashtext(f"calfair export {monitor.name}")
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(key)))
            for name, target in declared.items():
                connection.execute(target.delete().where(target.c.monitor == monitor.name))
                _insert(connection, target, _in_plain_utc(tables[name]))
    except SQLAlchemyError as error:
        cause = error.orig if isinstance(error, DBAPIError) else type(error).__name__
        why = str(cause).strip().partition("\n")[0]
        why = why.replace(engine.url.password, "***") if engine.url.password else why
        raise StoreError(f"The export's tables cannot be written: {why}") from None
    finally:
        engine.dispose()


def _engine(to: ExportSettings, monitor: Monitor, connect: Connect) -> sql.Engine:
    if to.conn_id:
        return database_engine(connect(to.conn_id))
    try:
        url = sql.make_url(to.url or "")
    except (ArgumentError, ValueError):
        raise ConfigError("`export.url` is not a database URL such as sqlite:///bi.db.") from None
    if url.get_backend_name() == "sqlite":
        url = url.set(database=str(monitor.file.parent / (url.database or "")))
    return database_engine(url)


def _declare(name: str, table: pd.DataFrame, metadata: sql.MetaData) -> sql.Table:
    types = {column: _SQL_TYPES[str(kind)]() for column, kind in table.dtypes.items()}
    types["monitor"] = sql.Unicode(100)  # SQL Server cannot compare long text.
    columns = (sql.Column(*column) for column in types.items())
    return sql.Table(name, metadata, *columns, **_EXACT_UNICODE)


def _prepare(engine: sql.Engine, table: sql.Table) -> None:
    """Create a table, or refuse another program's: not every database can undo a DELETE.

    A query finds it, since some dialects reflect by a catalog in the URL, and a hook gives none.
    """
    nothing = sql.select(sql.text("*")).select_from(table).where(sql.false())
    with engine.connect() as connection:
        try:
            found = set(map(str.lower, connection.execute(nothing).keys()))
        except DBAPIError:
            connection.rollback()
            connection.execute(sql.schema.CreateTable(table))
            connection.commit()
            return
    if absent := [column.name for column in table.c if column.name not in found]:
        raise ConfigError(
            f"The table {table.fullname} exists, and has no column {absent[0]}. "
            "Drop it, or choose another `export.prefix`."
        )


def _insert(connection: sql.Connection, target: sql.Table, table: pd.DataFrame) -> None:
    for start in range(0, len(table), _ROWS_A_STATEMENT):
        part = pa.Table.from_pandas(table[start : start + _ROWS_A_STATEMENT], preserve_index=False)
        connection.execute(target.insert(), part.to_pylist())


def _in_plain_utc(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the times' zone, which spreadsheets and several databases cannot hold."""
    times = table.select_dtypes("datetimetz").columns
    plain = {name: table[name].dt.tz_localize(None).dt.as_unit("s") for name in times}
    return table.assign(**plain)
