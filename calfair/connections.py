"""Credentials, looked up by `conn_id` at the moment they are needed."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from calfair.errors import ConfigError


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
