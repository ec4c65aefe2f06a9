"""Hand an email to the server of an Airflow SMTP connection."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.message import EmailMessage
from socket import gethostname

from calfair.connections import Connection
from calfair.errors import ConfigError, DeliveryError
from calfair.notify.channels.oauth2 import xoauth2
from calfair.notify.channels.transport import (
    PartlySentError,
    RejectedError,
    UnavailableError,
)
from calfair.notify.wording import line

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_TIMEOUT = 30
"""Seconds, as in Airflow."""
_VERDICT_TIMEOUT = 120
"""A relay may scan a message for long before it answers. Giving up sooner would send it twice."""


def default_sender(connection: Connection) -> str:
    login = connection.login or ""
    fallback = login if "@" in login else f"calfair@{gethostname()}"
    return connection.extra.get("from_email") or fallback


def submit(email: EmailMessage, to: list[str], connection: Connection) -> None:
    """Send to each address that the server takes, and raise `PartlySentError` for the rest."""
    with session(connection) as server:
        refused = _transfer(server, email, to)
    if not refused:
        return
    # A refusal of everyone is more likely about the relay or the login, which can be mended.
    nobody = len(refused) == len(set(to))
    waiting = [address for address, (code, _) in refused.items() if nobody or code < 500]
    answers = ", ".join(f"{address} ({_answer(*reply)})" for address, reply in refused.items())
    rest = "" if nobody else "; the others have it"
    raise PartlySentError(f"the mail server refused {answers}{rest}", waiting)


@contextmanager
def session(connection: Connection) -> Iterator[smtplib.SMTP]:
    """The server, secured and logged in to."""
    if not connection.host:
        raise ConfigError("its connection has no host")
    try:
        with closing(_open(connection.host, connection)) as server:
            _secure(server, connection)
            yield server
    except smtplib.SMTPResponseException as error:
        raise _failure(error) from None
    except ssl.SSLCertVerificationError as error:
        raise DeliveryError(f"its certificate is not trusted: {error.verify_message}") from None
    except ssl.SSLError as error:
        hint = "for a server without TLS, set both disable_ssl and disable_tls on the connection"
        raise DeliveryError(f"TLS failed ({error.reason}); {hint}") from None
    except OSError as error:
        raise UnavailableError(f"cannot reach the mail server: {error}") from None


def _open(host: str, connection: Connection) -> smtplib.SMTP:
    """As in Airflow, `disable_tls` alone means TLS from the first byte in place of STARTTLS."""
    timeout = _timeout(connection)
    implied = connection.port == smtplib.SMTP_SSL_PORT or connection.is_set("disable_tls")
    if implied and not connection.is_set("disable_ssl"):
        context = _tls(connection)
        return smtplib.SMTP_SSL(host, connection.port or 0, timeout=timeout, context=context)
    return smtplib.SMTP(host, connection.port or 587, timeout=timeout)


def _timeout(connection: Connection) -> float:
    try:
        return float(connection.filled.get("timeout", _TIMEOUT))
    except (ValueError, TypeError):
        raise ConfigError("its connection's `timeout` should be a number of seconds") from None


def _tls(connection: Connection) -> ssl.SSLContext:
    choice = connection.filled.get("ssl_context", "default")
    if choice not in ("default", "none"):
        raise ConfigError("its connection's `ssl_context` should be `default` or `none`")
    context = ssl.create_default_context()
    if choice == "none":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _secure(server: smtplib.SMTP, connection: Connection) -> None:
    server.ehlo_or_helo_if_needed()
    if not isinstance(server, smtplib.SMTP_SSL) and not connection.is_set("disable_tls"):
        if server.has_extn("starttls"):
            server.starttls(context=_tls(connection))
            server.ehlo()
        elif connection.host not in _THIS_MACHINE:
            raise DeliveryError(
                "the mail server offers no STARTTLS. To send unencrypted, "
                "set both disable_ssl and disable_tls on the connection"
            )
    if connection.extra.get("auth_type") == "oauth2":
        proof = xoauth2(connection)
        # A refusal comes as a challenge, which is answered with an empty line.
        server.auth("XOAUTH2", lambda challenge=None: proof if challenge is None else "")
    elif connection.login and connection.password:
        server.login(connection.login, connection.password)


def _transfer(
    server: smtplib.SMTP, email: EmailMessage, to: list[str]
) -> dict[str, tuple[int, bytes]]:
    """Give the server's reply to each address that it refused."""
    sender = email["From"].addresses[0].addr_spec
    code, reply = server.mail(sender)
    if code != 250:
        raise smtplib.SMTPSenderRefused(code, reply, sender)
    replies = {address: server.rcpt(address) for address in to}
    refused = {address: reply for address, reply in replies.items() if reply[0] >= 400}
    if len(refused) == len(replies):
        return refused
    code, reply = _send_content(server, email)
    if code != 250:
        raise smtplib.SMTPDataError(code, reply)
    return refused


def _send_content(server: smtplib.SMTP, email: EmailMessage) -> tuple[int, bytes]:
    if server.sock:
        server.sock.settimeout(max(server.timeout, _VERDICT_TIMEOUT))
    try:
        return server.data(email.as_bytes())
    except smtplib.SMTPServerDisconnected:
        # It may have been delivered, so it is not tried again at once.
        raise DeliveryError("the mail server did not say whether it took the message") from None


def _answer(code: int, reply: bytes | str) -> str:
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return f"{code} {line(text, 200)}"


def _failure(error: smtplib.SMTPResponseException) -> DeliveryError:
    code, reply = error.smtp_code, error.smtp_error
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return DeliveryError(f"the mail server refused the login ({code})")
    answer = f"the mail server answered {_answer(code, reply)}"
    if code < 500:
        return UnavailableError(answer)
    is_about_the_message = isinstance(error, smtplib.SMTPDataError)
    return RejectedError(answer) if is_about_the_message else DeliveryError(answer)
