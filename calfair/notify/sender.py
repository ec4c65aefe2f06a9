"""Send one channel a message, trying again where that may help."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from calfair.config import Monitor
from calfair.config.notify import Channel
from calfair.connections import Connect, Connection
from calfair.errors import CalfairError
from calfair.notify.channels import chat, mail, pagers, smtp
from calfair.notify.channels.endpoints import endpoint
from calfair.notify.channels.heartbeat import heartbeat
from calfair.notify.channels.transport import UnavailableError
from calfair.notify.channels.webhook import webhook
from calfair.notify.emails import write_email
from calfair.notify.message import Message
from calfair.notify.wording import MessageContext

_SENDERS = {
    "pagerduty": pagers.pagerduty,
    "alertmanager": pagers.alertmanager,
    "slack": chat.slack,
    "teams": chat.teams,
    "apprise": chat.apprise,
    "webhook": webhook,
    "heartbeat": heartbeat,
}
_ATTEMPTS = 3
_FIRST_PAUSE = 0.5
_PAGERDUTY_PAUSE = 30.0
"""As its documentation asks."""
_LONGEST_PAUSE = 30
"""A service that asks for more seconds than this is left for the next delivery."""


@dataclass(frozen=True)
class Sender:
    monitor: Monitor
    channel: Channel
    connect: Connect
    link: str | None = None

    def send(self, message: Message, before_attempt: Callable[[], None] = lambda: None) -> None:
        attempt = self._prepare(MessageContext(self.monitor, message, self.link))
        Retrying(
            retry=retry_if_exception(_is_worth_a_pause),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=self._pause,
            before=lambda state: before_attempt(),
            reraise=True,
        )(attempt)

    def _pause(self, state: RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
        if self.channel.type == "pagerduty":
            return asked or _PAGERDUTY_PAUSE
        return asked or _FIRST_PAUSE * state.attempt_number

    def _prepare(self, context: MessageContext) -> Callable[[], None]:
        channel, connection = self.channel, connection_of(self.channel, self.connect)
        if channel.type == "email":
            content = write_email(context, channel, self.connect)
            return partial(mail.send, content, channel, connection, context.message.skip)
        return partial(_SENDERS[channel.type], context, channel, connection)


def probe(channel: Channel, connect: Connect) -> str:
    """Try as much of a channel as can be tried without sending, and say how much that was."""
    connection = connection_of(channel, connect)
    if channel.type == "email":
        with smtp.session(connection):
            return "reached the mail server"
    if channel.type == "pagerduty":
        pagers.routing_key(connection)
        return "it has a routing key"
    readers = {"slack": chat.slack_endpoint, "apprise": chat.apprise_services}
    readers.get(channel.type, endpoint)(channel, connection)
    return "it has a URL"


def connection_of(channel: Channel, connect: Connect) -> Connection:
    conn_id = channel.conn_id or ("smtp_default" if channel.type == "email" else None)
    return connect(conn_id) if conn_id else Connection()


def describe(error: Exception) -> str:
    """Only calfair's own messages are known to hold no secret."""
    if isinstance(error, CalfairError):
        return str(error).rstrip(".")
    return f"unexpected {type(error).__name__}"


def _is_worth_a_pause(error: BaseException) -> bool:
    return isinstance(error, UnavailableError) and error.retry_after <= _LONGEST_PAUSE
