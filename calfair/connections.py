"""Credentials, looked up by `conn_id` at the moment they are needed."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from calfair.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_DRIVER_OPTIONS = ("ssl", "charset", "options", "connect_timeout", "unix_socket")


@dataclass(frozen=True, repr=False)
class Connection:
    """The fields of an Airflow Connection. It has no repr, so no traceback shows a secret."""

    conn_type: str = ""
    host: str | None = None
    port: int | None = None
    login: str | None = None
    password: str | None = None
    schema: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)


Connect = Callable[[str], Connection]


def from_environment(conn_id: str) -> Connection:
    """Read `AIRFLOW_CONN_<ID>`, as a URI or JSON, so one variable serves the DAG and the CLI."""
    name = f"AIRFLOW_CONN_{conn_id.upper()}"
    text = os.environ.get(name, "").strip()
    if not text:
        raise ConfigError(f"Connection {conn_id!r} is not defined. Set {name} to its URI or JSON.")
    try:
        return _from_json(text) if text.startswith("{") else _from_uri(text)
    except (ValueError, TypeError):
        raise ConfigError(f"{name} is neither a connection URI nor connection JSON.") from None


def _from_json(text: str) -> Connection:
    fields = json.loads(text)
    fields.pop("description", None)
    extra, port = fields.pop("extra", None) or {}, fields.pop("port", None)
    return Connection(
        **fields,
        port=int(port) if port else None,
        extra=json.loads(extra) if isinstance(extra, str) else extra,
    )


def _from_uri(text: str) -> Connection:
    uri = urlsplit(text)
    query = dict(parse_qsl(uri.query, keep_blank_values=True))
    # `hostname` is lower-cased, which would break a host that holds an encoded path.
    host = uri.netloc.rpartition("@")[2] if "%" in (uri.hostname or "") else uri.hostname or ""
    return Connection(
        conn_type=uri.scheme,
        host=unquote(host.removesuffix(f":{uri.port}")) or None,
        port=uri.port,
        login=unquote(uri.username or "") or None,
        password=unquote(uri.password or "") or None,
        schema=unquote(uri.path[1:]) or None,
        extra=json.loads(query["__extra__"]) if "__extra__" in query else query,
    )


def database_url(connection: Connection) -> "URL":
    """The SQLAlchemy URL of a connection.

    Airflow's extras mix driver options with its own, so only the usual driver options pass.
    `sqlalchemy_scheme` and `sqlalchemy_query` give any other driver and its options.
    """
    from sqlalchemy import URL

    extra = connection.extra
    if connection.conn_type == "sqlite":
        return URL.create("sqlite", database=connection.host or connection.schema)
    query = {key: value for key, value in extra.items() if key.startswith(_DRIVER_OPTIONS)}
    query |= extra.get("sqlalchemy_query", {})
    return URL.create(
        extra.get("sqlalchemy_scheme") or _DRIVERS.get(connection.conn_type, connection.conn_type),
        username=connection.login or None,
        password=connection.password or None,
        host=connection.host or None,
        port=connection.port,
        database=connection.schema or None,
        query={key: str(value) for key, value in query.items()},
    )


def storage_options(connection: Connection) -> dict[str, Any]:
    """The fsspec options of a connection: an `aws` one is translated, others give their extras."""
    extra = connection.extra
    if connection.conn_type not in ("aws", "s3"):
        return dict(extra)
    return {
        "key": connection.login or None,
        "secret": connection.password or None,
        "token": extra.get("aws_session_token"),
        "endpoint_url": extra.get("endpoint_url"),
        "client_kwargs": {"region_name": extra.get("region_name")},
    }
