"""Post alerts as plain JSON, for programs."""

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.notify.channels.endpoints import endpoint
from calfair.notify.wording import MessageContext


def webhook(context: MessageContext, channel: Channel, connection: Connection) -> None:
    message = context.message
    incidents = [
        entry.notice.alert.model_dump(mode="json", exclude={"marks"})
        | {"change": entry.notice.change, "runbook": entry.runbook}
        for entry in context.entries
    ]
    body = message.model_dump(mode="json", include={"key", "monitor", "as_of", "note"})
    body |= {"title": context.subject, "report": context.report, "incidents": incidents}
    endpoint(channel, connection).post(body, {"Idempotency-Key": message.key})
