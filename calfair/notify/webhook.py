"""Plain JSON, for programs."""

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.notify.transport import endpoint
from calfair.notify.wording import Briefing


def webhook(briefing: Briefing, channel: Channel, connection: Connection) -> None:
    message = briefing.message
    incidents = [
        entry.notice.alert.model_dump(mode="json", exclude={"marks"})
        | {"change": entry.notice.change, "runbook": entry.runbook}
        for entry in briefing.entries
    ]
    body = message.model_dump(mode="json", include={"key", "monitor", "as_of", "note"})
    body |= {"title": briefing.subject, "report": briefing.report, "incidents": incidents}
    endpoint(channel, connection).post(body, {"Idempotency-Key": message.key})
