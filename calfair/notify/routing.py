"""Which channel hears of what."""

from calfair.config import Monitor
from calfair.config.notify import OPERATIONAL, Channel
from calfair.notify.message import Notice

_SEVERITIES = {
    "drift": ["page"],
    "breach": ["ticket"],
    "approval": ["ticket"],
    "model": ["page", "ticket"],
    "data": ["ticket"],
    "failure": ["ticket"],
}
"""What each kind of alert can be."""


def listeners(monitor: Monitor) -> list[Channel]:
    return [channel for channel in monitor.notify if channel.type != "heartbeat"]


def takes(monitor: Monitor, channel: Channel, kind: str, severity: str) -> bool:
    """PagerDuty takes only pages, and the news that the monitor is blind if nobody else does."""
    if _asks_for(channel, kind, severity):
        return True
    return (
        kind in OPERATIONAL
        and kind in channel.topics
        and channel.severities is None
        and not any(_asks_for(other, kind, severity) for other in listeners(monitor))
    )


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
    channels = listeners(monitor)
    return [
        kind for kind in _SEVERITIES if not any(_hears(monitor, each, kind) for each in channels)
    ]


def _hears(monitor: Monitor, channel: Channel, kind: str) -> bool:
    return any(takes(monitor, channel, kind, severity) for severity in _SEVERITIES[kind])


def _asks_for(channel: Channel, kind: str, severity: str) -> bool:
    default = ["page"] if channel.type == "pagerduty" else ["page", "ticket"]
    severities = default if channel.severities is None else channel.severities
    return kind in channel.topics and severity in severities
