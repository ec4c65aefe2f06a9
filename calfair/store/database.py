"""Open the ledger's database, at this release's format."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, text

from calfair.config import Monitor
from calfair.connections import Connect, database_engine, database_url
from calfair.errors import ConfigError, StoreError
from calfair.store.schema import FORMAT, FORMAT_TABLE

_MIGRATIONS = Path(__file__).parent / "migrations"
_MIGRATION_LOCK = int.from_bytes(b"calfair")


def open_engine(monitor: Monitor, connect: Connect, *, create: bool) -> Engine:
    """The ledger's engine. Without `create`, a SQLite file that is not there reads as empty."""
    if monitor.store.conn_id:
        connection = connect(monitor.store.conn_id)
        url = database_url(connection)
        if url.get_backend_name() == "sqlite":
            return _sqlite(url)
        if url.get_backend_name() != "postgresql":
            raise ConfigError("`store.conn_id` must name a PostgreSQL or SQLite connection.")
        return database_engine(connection, pool_pre_ping=True)
    file = Path(monitor.store_path) / "ledger.sqlite"
    if create:
        file.parent.mkdir(parents=True, exist_ok=True)
    return _sqlite(URL.create("sqlite", database=str(file) if create or file.exists() else None))


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 60})

    @event.listens_for(engine, "connect")
    def overwrite_deleted_rows(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def upgrade(engine: Engine) -> None:
    """Bring an older store up to `FORMAT` in one transaction, and refuse a newer one."""
    with engine.connect() as connection:
        found = stored_format(connection)
    if found == FORMAT:
        return
    if found and int(found) > int(FORMAT):
        raise StoreError(
            f"The store has format {found} and this calfair reads up to {FORMAT}. Upgrade calfair."
        )
    from alembic import command
    from alembic.config import Config

    with engine.begin() as connection:
        _lock_out_other_upgrades(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, FORMAT)


def stored_format(connection: Connection) -> str | None:
    if not inspect(connection).has_table(FORMAT_TABLE):
        return None
    return connection.scalar(text(f"SELECT version_num FROM {FORMAT_TABLE}"))


def _lock_out_other_upgrades(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        # The driver would otherwise commit each CREATE TABLE on its own.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
