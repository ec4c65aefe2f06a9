"""Log in to a mail server with OAuth2, from the extras of Airflow's SMTP connection."""

import re
from urllib.parse import quote

import httpx

from calfair.connections import Connection
from calfair.errors import ConfigError, DeliveryError
from calfair.notify.channels.transport import Endpoint, RejectedError

_AUTHORITY = "https://login.microsoftonline.com"
_SCOPE = "https://outlook.office.com/.default"
_OTHER_SERVICE = re.compile(r"token_?(ur[il]|endpoint)|authority", re.IGNORECASE)
"""Extras that mean the client's secret for another service."""


def xoauth2(connection: Connection) -> str:
    """The client's response in SASL's XOAUTH2 mechanism."""
    user = connection.login or connection.filled.get("from_email")
    if not user:
        raise ConfigError("OAuth2 needs its connection's login or `from_email`")
    token = connection.filled.get("access_token") or _microsoft_token(connection)
    return f"user={user}\x01auth=Bearer {token}\x01\x01"


def _microsoft_token(connection: Connection) -> str:
    """Get an access token by the client credentials grant."""
    extra = connection.filled
    if not extra.keys() >= {"client_id", "client_secret"}:
        raise ConfigError("OAuth2 needs the extra `access_token`, or `client_id` and its secret")
    if elsewhere := next(filter(_OTHER_SERVICE.search, extra), None):
        raise ConfigError(f"`{elsewhere}` is not supported: as in Airflow, tokens are Microsoft's")
    tenant = quote(str(extra.get("tenant_id", "common")), safe="")
    service = Endpoint(f"{_AUTHORITY}/{tenant}/oauth2/v2.0/token", explain=_error_code)
    fields = {name: extra[name] for name in ("client_id", "client_secret")}
    fields |= {"grant_type": "client_credentials", "scope": extra.get("scope", _SCOPE)}
    try:
        return service.post_form(fields).json()["access_token"]
    except DeliveryError as error:
        # A 400 here is about the login. Taken for one about the message, it would lose mail.
        kind = DeliveryError if isinstance(error, RejectedError) else type(error)
        raise kind(f"no OAuth2 token: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise DeliveryError("no OAuth2 token: the service's answer holds none") from None


def _error_code(reply: httpx.Response) -> str:
    return next(iter(re.findall(r"AADSTS\d+", reply.text)), "")
