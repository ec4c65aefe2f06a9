"""Make HTTP requests to secret URLs, and name the three ways in which a send can fail."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx

from calfair.errors import ConfigError, DeliveryError
from calfair.notify.wording import line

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
    options: dict[str, Any] = field(default_factory=dict)
    """For `httpx.Client`."""
    explain: Callable[[httpx.Response], str] = lambda reply: ""
    """The service's reason for a refusal. By default none is shown: a reply may quote the URL."""

    def post(self, body: Any, headers: dict[str, str] | None = None) -> None:
        self._request("POST", json=body, headers=self.headers | (headers or {}))

    def post_form(self, fields: dict[str, str]) -> httpx.Response:
        return self._request("POST", data=fields, headers=self.headers)

    def get(self) -> httpx.Response:
        return self._request("GET", headers=self.headers)

    def _request(self, method: str, **request: Any) -> httpx.Response:
        """Send and check a request. The errors of httpx can quote the URL or a header."""
        options: dict[str, Any] = {"timeout": TIMEOUT} | self.options
        try:
            with urls_unlogged(), httpx.Client(auth=self.auth, **options) as client:
                reply = client.request(method, self.url, **request)
        except httpx.InvalidURL:
            raise ConfigError("its URL is malformed") from None
        except httpx.ConnectError as error:
            raise UnavailableError(f"cannot connect: {error}") from None
        except httpx.HTTPError as error:
            raise UnavailableError(f"no answer: {type(error).__name__}") from None
        if not reply.is_success:
            raise _failure(reply, self.explain(reply))
        if reply.request.method != method:
            raise DeliveryError("a redirect dropped the message; check the URL and credentials")
        return reply


def _failure(reply: httpx.Response, reason: str) -> DeliveryError:
    status = reply.status_code
    answer = f"the service answered {status} {httpx.codes.get_reason_phrase(status)}"
    answer += f" ({line(reason, 300)})" if reason else ""
    if status in (408, 429) or reply.is_server_error:
        wait = reply.headers.get("Retry-After", "")
        return UnavailableError(answer, int(wait) if wait.isdecimal() else 0)
    if status in (400, 413, 422):
        return RejectedError(answer)
    return DeliveryError(f"{answer}; check the URL and credentials")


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
