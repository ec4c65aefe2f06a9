"""Which channel hears of what."""

from calfair.config import Monitor
from calfair.config.notify import Channel
from calfair.notify.message import Notice

_SEVERITIES = {
    "drift": ["page", "ticket"],
    "breach": ["ticket"],
    "performance": ["ticket"],
    "approval": ["ticket"],
    "model": ["page", "ticket"],
    "data": ["ticket"],
    "failure": ["ticket"],
}
"""What each kind of alert can be."""


def listeners(monitor: Monitor) -> list[Channel]:
    return [channel for channel in monitor.notify if channel.type != "heartbeat"]


def takes(monitor: Monitor, channel: Channel, kind: str, severity: str) -> bool:
    """Whether the channel gets such an alert: by choice, or because no other channel would."""
    own = _reluctance(channel, kind, severity)
    others = (_reluctance(other, kind, severity) for other in listeners(monitor))
    return own is not None and all(other is None or other >= own for other in others)


def concerns(monitor: Monitor, channel: Channel, notice: Notice) -> bool:
    if channel.keeps_state and notice.closes:
        return True
    if notice.change == "held" or (notice.change == "ongoing" and channel.type != "alertmanager"):
        return False
    alerts = filter(None, [notice.alert, notice.previous])
    return any(takes(monitor, channel, alert.kind, alert.severity) for alert in alerts)


def routed(monitor: Monitor, channel: Channel) -> str:
    """What a channel gets, in words."""
    if channel.type == "heartbeat":
        return "a ping after each good run"
    kinds = [kind for kind in _SEVERITIES if _hears(monitor, channel, kind)]
    parts = [f"{', '.join(kinds)} alerts" if kinds else "no alerts"]
    if channel.type == "email" and channel.digest != "never":
        parts.append(f"the report, {channel.digest.replace('_', ' ')}")
    return "; ".join(parts)


def unheard(monitor: Monitor) -> list[str]:
    """The kinds of alert that every channel's own settings rule out, at some severity."""

    def is_heard(kind: str, severity: str) -> bool:
        return any(takes(monitor, channel, kind, severity) for channel in listeners(monitor))

    return [
        kind
        for kind, severities in _SEVERITIES.items()
        if not all(is_heard(kind, severity) for severity in severities)
    ]


def _hears(monitor: Monitor, channel: Channel, kind: str) -> bool:
    return any(takes(monitor, channel, kind, severity) for severity in _SEVERITIES[kind])


def _reluctance(channel: Channel, kind: str, severity: str) -> int | None:
    """0 if the channel asks for the alert, and None if its `kinds` or `severities` rule it out.

    Otherwise only a default leaves it out, and operations' pager comes before sales' email.
    """
    if channel.kinds is not None and kind not in channel.kinds:
        return None
    if channel.severities is not None and severity not in channel.severities:
        return None
    if channel.type == "pagerduty" and channel.severities is None and severity == "ticket":
        return 1
    return 0 if kind in channel.topics else 2
