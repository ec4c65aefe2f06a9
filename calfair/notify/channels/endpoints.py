"""Read a channel's URL, headers and TLS settings as Airflow's `HttpHook` reads a Connection."""

import re
import ssl
from pathlib import Path
from typing import Any

import httpx

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.errors import ConfigError
from calfair.notify.channels.transport import Endpoint
from calfair.notify.wording import is_web

_OPTIONS = {
    *("verify", "verify_ssl", "cert", "proxy", "proxies", "timeout", "trust_env"),
    *("allow_redirects", "max_redirects", "stream", "check_response", "srv_lookup"),
}
"""The extras that are not headers."""
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[ -~]*", re.ASCII)
"""A header's name and value, with a line break between them."""


def endpoint(channel: Channel, connection: Connection) -> Endpoint:
    """The endpoint at `url`, at a password that is a URL, or at the connection's host."""
    url = channel.url.get_secret_value() if channel.url else connection.password
    if url and is_web(url):
        return endpoint_at(url, connection)
    if not connection.host:
        raise ConfigError("its connection needs a host, or the whole URL as its password")
    if connection.password and not connection.login:
        raise ConfigError(
            "its connection has a password and no login. Put a token in an extra, such as "
            "`Authorization`"
        )
    auth = (connection.login, connection.password or "") if connection.login else None
    try:
        return endpoint_at(_assemble(connection), connection, auth)
    except httpx.InvalidURL:
        raise ConfigError("its connection's host is malformed") from None


def endpoint_at(url: str, connection: Connection, auth: tuple[str, str] | None = None) -> Endpoint:
    """The endpoint at a given URL, with the connection's headers and options."""
    apart = {*_OPTIONS, *_query(connection)}
    given = connection.filled
    headers = {name: _header(name, value) for name, value in given.items() if name not in apart}
    return Endpoint(url, auth, headers, client_options(url, connection))


def _header(name: str, value: Any) -> str:
    text = str(value).strip()
    if isinstance(value, dict | list) or not _HEADER.fullmatch(f"{name}\n{text}"):
        raise ConfigError(f"its connection's extra `{name}` cannot be a header: one line of ASCII")
    return text


def client_options(url: str, connection: Connection) -> dict[str, Any]:
    """The options of `httpx.Client` that the connection sets."""
    extra = connection.filled
    if connection.is_set("srv_lookup"):
        raise ConfigError("`srv_lookup` is not supported; give its connection the server's host")
    flags = {"trust_env": "trust_env", "allow_redirects": "follow_redirects"}
    options: dict[str, Any] = {
        flags[name]: connection.is_set(name) for name in flags.keys() & extra
    }
    try:
        for name, kind in {"timeout": float, "max_redirects": int}.items():
            if name in extra:
                options[name] = kind(extra[name])
        if proxy := _proxy(url, connection):
            options["proxy"] = httpx.Proxy(proxy)
        if extra.keys() & {"verify", "verify_ssl", "cert"}:
            options["verify"] = _tls(extra)
    except (ValueError, TypeError, OSError, httpx.InvalidURL) as error:
        raise ConfigError(
            "its connection's `timeout`, `max_redirects`, `proxy`, `verify` or `cert` cannot be "
            f"used ({type(error).__name__})"
        ) from None
    return options


def _proxy(url: str, connection: Connection) -> str | None:
    name = "proxies" if "proxies" in connection.filled else "proxy"
    given = connection.filled.get(name)
    if given is None or is_web(str(given)):
        return given
    by_scheme, target = dict(connection.nested(name)), httpx.URL(url)
    keys = (f"{target.scheme}://{target.host}", target.scheme, "all")
    return next((by_scheme[key] for key in keys if key in by_scheme), None)


def _tls(extra: dict[str, Any]) -> ssl.SSLContext:
    verify = str(extra.get("verify", extra.get("verify_ssl", True)))
    if verify.lower() in ("true", "false"):
        context = httpx.create_ssl_context(verify=verify.lower() == "true")
    elif Path(verify).is_dir():
        context = ssl.create_default_context(capath=verify)
    else:
        context = ssl.create_default_context(cafile=verify)
    if cert := extra.get("cert"):
        context.load_cert_chain(*([cert] if isinstance(cert, str) else cert))
    return context


def _assemble(connection: Connection) -> str:
    """Airflow's form has the scheme in `schema`, where a plain URL has the path."""
    host, schema = connection.host or "", connection.schema or ""
    scheme = "http" if connection.conn_type == "http" else "https"
    scheme, path = (schema, "") if schema in ("http", "https") else (scheme, schema)
    base = host if is_web(host) else f"{scheme}://{host}"
    url = httpx.URL(f"{base}/{path}" if path else base)
    url = url.copy_merge_params(query) if (query := _query(connection)) else url
    return str(url.copy_with(port=connection.port or url.port))


def _query(connection: Connection) -> dict[str, Any]:
    """The query of a plain URL that was given as a connection URI, which makes extras of it.

    Airflow's own form has no path in `schema`, and no type `https`.
    """
    schema = connection.schema
    is_url = schema not in ("http", "https") and (schema or connection.conn_type == "https")
    if not is_url:
        return {}
    return {
        name: value
        for name, value in connection.extra.items()
        if name not in _OPTIONS and not name.lower().startswith(("authorization", "x-"))
    }
