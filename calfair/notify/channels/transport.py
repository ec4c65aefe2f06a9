"""HTTP with secret URLs, and the three ways in which a send can fail."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.errors import ConfigError, DeliveryError
from calfair.notify.wording import is_web

TIMEOUT = 15
_LOGGERS_OF_URLS = ["httpx", "apprise", "urllib3.connection", "urllib3.connectionpool"]


class UnavailableError(DeliveryError):
    """The service may take the same message in a moment."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RejectedError(DeliveryError):
    """The service refused this message, and may take others."""


class PartlySentError(DeliveryError):
    """The mail server is up, but did not take the message for some of its recipients."""

    def __init__(self, reason: str, waiting: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.waiting = waiting
        """Those who may get it on another try. The others have it, or never will."""


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    auth: tuple[str, str] | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def post(self, body: Any, headers: dict[str, str] | None = None) -> None:
        self._request("POST", json=body, headers=self.headers | (headers or {}))

    def get(self) -> None:
        self._request("GET", headers=self.headers)

    def _request(self, method: str, **options: Any) -> None:
        """Errors are worded here, because those of httpx can quote the URL or a header."""
        try:
            with urls_unlogged():
                reply = httpx.request(method, self.url, auth=self.auth, timeout=TIMEOUT, **options)
        except httpx.InvalidURL:
            raise ConfigError("its URL is malformed") from None
        except httpx.ConnectError as error:
            raise UnavailableError(f"cannot connect: {error}") from None
        except httpx.HTTPError as error:
            raise UnavailableError(f"no answer: {type(error).__name__}") from None
        _check(reply)


def _check(reply: httpx.Response) -> None:
    status = reply.status_code
    answer = f"the service answered {status} {httpx.codes.get_reason_phrase(status)}"
    if status in (408, 429) or reply.is_server_error:
        wait = reply.headers.get("Retry-After", "")
        raise UnavailableError(answer, int(wait) if wait.isdecimal() else 0)
    if status in (400, 413, 422):
        raise RejectedError(answer)
    if not reply.is_success:
        raise DeliveryError(f"{answer}; check the URL and credentials")


def endpoint(channel: Channel, connection: Connection) -> Endpoint:
    """From `url`, from a password that is a URL, or from the parts of an HTTP connection."""
    headers = {name: str(value) for name, value in connection.extra.items() if _is_header(name)}
    url = channel.url.get_secret_value() if channel.url else connection.password
    if url and is_web(url):
        return Endpoint(url, headers=headers)
    if not connection.host:
        raise ConfigError("its connection needs a host, or the whole URL as its password")
    auth = (connection.login, connection.password or "") if connection.login else None
    try:
        return Endpoint(_assemble(connection), auth, headers)
    except httpx.InvalidURL:
        raise ConfigError("its connection's host is malformed") from None


def _assemble(connection: Connection) -> str:
    """Airflow's form has the scheme in `schema`, where a connection URI has the path."""
    host, schema = connection.host or "", connection.schema or ""
    scheme = "http" if connection.conn_type == "http" else "https"
    scheme, path = (schema, "") if schema in ("http", "https") else (scheme, schema)
    base = host if is_web(host) else f"{scheme}://{host}"
    url = httpx.URL(f"{base}/{path}" if path else base)
    query = {name: value for name, value in connection.extra.items() if not _is_header(name)}
    url = url.copy_merge_params(query) if query else url
    return str(url.copy_with(port=connection.port or url.port))


def _is_header(name: str) -> bool:
    return name.lower().startswith(("authorization", "x-"))


@contextmanager
def urls_unlogged() -> Iterator[None]:
    """These libraries log each URL they call, and a webhook's URL is its password."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(name) for name in _LOGGERS_OF_URLS]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
