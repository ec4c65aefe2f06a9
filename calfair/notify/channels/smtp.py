"""Handing an email to the server of an Airflow SMTP connection."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.message import EmailMessage
from socket import gethostname

from calfair.connections import Connection
from calfair.errors import ConfigError, DeliveryError
from calfair.notify.channels.transport import (
    TIMEOUT,
    PartlySentError,
    RejectedError,
    UnavailableError,
)
from calfair.notify.wording import line

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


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
    if connection.extra.get("auth_type") == "oauth2":
        raise ConfigError("OAuth2 is not supported; use a login and password, or a relay")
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
    implied = connection.port == smtplib.SMTP_SSL_PORT or _is_set(connection, "disable_tls")
    if implied and not _is_set(connection, "disable_ssl"):
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(host, connection.port or 0, timeout=TIMEOUT, context=context)
    return smtplib.SMTP(host, connection.port or 587, timeout=TIMEOUT)


def _secure(server: smtplib.SMTP, connection: Connection) -> None:
    server.ehlo_or_helo_if_needed()
    if not isinstance(server, smtplib.SMTP_SSL) and not _is_set(connection, "disable_tls"):
        if server.has_extn("starttls"):
            server.starttls(context=ssl.create_default_context())
            server.ehlo()
        elif connection.host not in _THIS_MACHINE:
            raise DeliveryError(
                "the mail server offers no STARTTLS. To send unencrypted, "
                "set both disable_ssl and disable_tls on the connection"
            )
    if connection.login and connection.password:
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
    code, reply = server.data(email.as_bytes())
    if code != 250:
        raise smtplib.SMTPDataError(code, reply)
    return refused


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


def _is_set(connection: Connection, flag: str) -> bool:
    """A connection URI gives text, and "false" is not true."""
    return str(connection.extra.get(flag, "")).lower() in ("true", "1", "yes")
