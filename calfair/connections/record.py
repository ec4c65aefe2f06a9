"""Look up credentials by `conn_id`, at the moment they are needed."""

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
    conn_id: str = ""

    @property
    def filled(self) -> dict[str, Any]:
        """The extras, less the fields that Airflow's form leaves blank."""
        return {name: value for name, value in self.extra.items() if value not in (None, "")}

    def is_set(self, flag: str) -> bool:
        """Whether an extra is true. A connection URI gives text, and "false" is not true."""
        return str(self.extra.get(flag, "")).lower() in ("true", "1", "yes")

    def nested(self, name: str) -> Any:
        """An extra that holds JSON, which a URI or Airflow's form gives as text."""
        value = self.filled.get(name)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except ValueError:
            raise self.refusal(f"its extra `{name}` is not JSON") from None

    def refusal(self, why: str) -> ConfigError:
        return ConfigError(f"Connection {self.conn_id!r} cannot be used: {why}.")


Connect = Callable[[str], Connection]


def from_environment(conn_id: str) -> Connection:
    """Read `AIRFLOW_CONN_<ID>`, as a URI or JSON, so one variable serves the DAG and the CLI.

    Airflow's own parser would cost each command the import of Airflow.
    """
    name = f"AIRFLOW_CONN_{conn_id.upper()}"
    text = os.environ.get(name, "").strip()
    if not text:
        raise ConfigError(f"Connection {conn_id!r} is not defined. Set {name} to its URI or JSON.")
    try:
        fields = json.loads(text) if text.startswith("{") else _uri_fields(text)
        fields.pop("description", None)
        extra, port = fields.get("extra") or {}, fields.get("port")
        conn_type = (fields.get("conn_type") or "").replace("-", "_")
        fields |= {
            "conn_id": conn_id,
            "conn_type": "postgres" if conn_type == "postgresql" else conn_type,
            "port": int(port) if port else None,
            "extra": dict(json.loads(extra) if isinstance(extra, str) else extra),
        }
        return Connection(**fields)
    except (ValueError, TypeError):
        raise ConfigError(f"{name} is neither a connection URI nor connection JSON.") from None


def _uri_fields(text: str) -> dict[str, Any]:
    """Split a URI. Airflow writes a host's own scheme after the type: `http://https://host`."""
    conn_type, separator, rest = text.partition("://")
    if not separator:
        raise ValueError
    protocol, separator, address = rest.partition("://")
    has_protocol = separator and not set(protocol) & set("/?@:")
    uri = urlsplit(f"//{address if has_protocol else rest}")
    query = dict(parse_qsl(uri.query, keep_blank_values=True))
    # `hostname` is lower-cased, which would break a host that holds an encoded path.
    host = uri.netloc.rpartition("@")[2] if "%" in (uri.hostname or "") else uri.hostname or ""
    host = unquote(host.removesuffix(f":{uri.port}"))
    return {
        "conn_type": conn_type.lower(),
        "host": (f"{protocol}://{host}" if has_protocol else host) or None,
        "port": uri.port,
        "login": unquote(uri.username or "") or None,
        "password": unquote(uri.password or "") or None,
        "schema": unquote(uri.path[1:]) or None,
        "extra": query.get("__extra__", query),
    }
