"""The ledger's tables. A change here needs a migration and a new `FORMAT`."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)

FORMAT = "2"
"""The store's format version, which is the id of its newest migration."""
FORMAT_TABLE = "calfair_format"


class Instant(TypeDecorator[datetime]):
    """UTC in every database; SQLite has no time zones."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = MetaData()


def _table(name: str, *columns: Column) -> Table:
    """Rows are numbered in the order of their commits, and monitors can share a database."""
    return Table(
        f"calfair_{name}",
        metadata,
        Column("id", Integer, primary_key=True),
        Column("monitor", String(100), nullable=False, index=True),
        *columns,
    )


monitors = Table(
    "calfair_monitors",
    metadata,
    Column("name", String(100), primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("state", Text, nullable=False),
)
runs = _table(
    "runs",
    Column("as_of", Instant, nullable=False),
    Column("provisional", Boolean, nullable=False),
    Column("point", Text, nullable=False),
    Column("result", LargeBinary, nullable=False),
)
files = _table(
    "files",
    Column("kind", String(20), nullable=False),
    Column("name", Text, nullable=False),
    Column("first_time", Instant),
    Column("last_time", Instant),
    Column("last_outcome_time", Instant),
    Column("size", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("sequence", Integer),
    Column("block", Integer),
)
deployments = _table("switches", Column("body", Text, nullable=False))
calibrators = _table(
    "calibrators",
    Column("version", Integer, nullable=False),
    Column("model", Text, nullable=False),
    Column("state", String(20), nullable=False),
    Column("evidence", Text, nullable=False),
    Column("body", JSON, nullable=False),
)
incidents = _table(
    "incidents",
    Column("key", Text, nullable=False),
    Column("opened_at", Instant, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("body", Text, nullable=False),
)
events = _table(
    "events", Column("at", Instant, nullable=False), Column("body", Text, nullable=False)
)
forgotten = _table("forgotten", Column("key", BigInteger, nullable=False))
outbox = _table(
    "outbox",
    Column("channel", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("body", JSON, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("state", String(20), nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("claimed_until", Instant),
    Column("sent_at", Instant),
    Column("error", Text),
)
