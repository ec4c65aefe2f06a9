"""Read any client's error: whether another try may mend it, and what of it is safe to repeat."""

import errno
import re
import socket

_NETWORK_CLASS = re.compile(r"Connect|Timeout|TransportError|NetworkError")
"""httpx, requests, aiohttp and botocore each have their own, and calfair needs none of them."""
_NETWORK_ERRNOS = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH}


def is_network_error(error: BaseException | None) -> bool:
    """Whether the error, or one that led to it, is a lost connection or a server that is busy."""
    seen = []
    while error and error not in seen:
        if _is_lost_connection(error) or _is_busy_server(error):
            return True
        seen.append(error)
        error = error.__cause__ or error.__context__
    return False


def with_hosts_only(text: str) -> str:
    """Cut each URL down to its host, since any other part may be a secret."""
    return re.sub(r"(?<=://)(?:\S*@)?([^\s/?#]*)\S*", r"\1", text)


def _is_lost_connection(error: BaseException) -> bool:
    return (
        isinstance(error, socket.gaierror)
        or (isinstance(error, OSError) and error.errno in _NETWORK_ERRNOS)
        or any(_NETWORK_CLASS.search(kind.__name__) for kind in type(error).__mro__)
    )


def _is_busy_server(error: BaseException) -> bool:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(response, "status_code", None) or getattr(error, "status", None)
    return isinstance(status, int) and (status in (408, 429) or status >= 500)
