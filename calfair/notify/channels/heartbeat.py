"""Ping a service that alerts when the pings stop."""

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.errors import DeliveryError
from calfair.notify.channels.endpoints import endpoint
from calfair.notify.channels.transport import UnavailableError
from calfair.notify.wording import MessageContext


def heartbeat(context: MessageContext, channel: Channel, connection: Connection) -> None:
    """Send the ping. Healthchecks answers 200 even when it did not record one."""
    answer = endpoint(channel, connection).get().text.strip()
    if answer == "OK (not found)":
        raise DeliveryError("the service knows no such check; check the URL")
    if answer == "OK (rate limited)":
        raise UnavailableError("the service ignored the ping, having had too many")
