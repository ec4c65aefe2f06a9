"""Post to chat services. A group's name must never become a mention, a link or markup."""

import json
import re
from dataclasses import replace
from html import escape
from typing import Any

import httpx

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.errors import ConfigError
from calfair.notify.channels.endpoints import endpoint, endpoint_at
from calfair.notify.channels.transport import Endpoint, UnavailableError, urls_unlogged
from calfair.notify.wording import MessageContext, is_web, line

_SLACK = "https://hooks.slack.com/services"
_SHOWN = 10
_PARAGRAPH_BYTES = 1600
"""As JSON. Ten paragraphs fit Teams' 28 KB, and each fits a Slack section's 3,000 characters."""


def slack(context: MessageContext, channel: Channel, connection: Connection) -> None:
    blocks: list[dict[str, Any]] = []
    for paragraph in _paragraphs(context):
        text = _clip(escape("\n".join(paragraph), quote=False))
        plain = {"type": "plain_text", "text": text, "emoji": False}
        blocks.append({"type": "section", "text": plain})
    if links := _links(context):
        anchors = [f"<{escape(url, quote=False)}|{name}>" for name, url in links.items()]
        element = {"type": "mrkdwn", "text": " · ".join(anchors), "verbatim": True}
        blocks.append({"type": "context", "elements": [element]})
    preview = escape(context.subject, quote=False)
    service = replace(slack_endpoint(channel, connection), explain=_slack_reason)
    service.post({"text": preview, "mrkdwn": False, "blocks": blocks})


def slack_endpoint(channel: Channel, connection: Connection) -> Endpoint:
    """The password of Airflow's Slack connection may be only the end of the URL."""
    if not connection.password or is_web(connection.password):
        return endpoint(channel, connection)
    host = connection.host or _SLACK
    base = host if is_web(host) else f"{connection.schema or 'https'}://{host}"
    return endpoint_at(f"{base.rstrip('/')}/{connection.password.lstrip('/')}", connection)


def _slack_reason(reply: httpx.Response) -> str:
    """Slack's error code, such as `channel_is_archived`."""
    return reply.text if re.fullmatch(r"[a-z]+(_[a-z]+)+", reply.text) else ""


def teams(context: MessageContext, channel: Channel, connection: Connection) -> None:
    """A TextRun, unlike a TextBlock, is not read as Markdown."""
    body = []
    for paragraph in _paragraphs(context):
        for number, text in enumerate(_clip("\n".join(paragraph)).split("\n")):
            run = {"type": "TextRun", "text": text, "weight": "default" if number else "bolder"}
            spacing = "none" if number else "medium"
            body.append({"type": "RichTextBlock", "inlines": [run], "spacing": spacing})
    links = _links(context).items()
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": name, "url": url} for name, url in links],
        "msteams": {"width": "Full"},
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    endpoint(channel, connection).post({"type": "message", "attachments": [attachment]})


def apprise(context: MessageContext, channel: Channel, connection: Connection) -> None:
    from apprise import Apprise, NotifyFormat, NotifyType

    services = apprise_services(channel, connection)
    all_clear = all(notice.closes for notice in context.message.notices)
    with urls_unlogged():
        sent = Apprise(services).notify(
            title=_inert(context.subject),
            body=_inert(context.text(_SHOWN)),
            body_format=NotifyFormat.TEXT,
            notify_type=NotifyType.SUCCESS if all_clear else NotifyType.WARNING,
        )
    if not sent:
        names = " or ".join(dict.fromkeys(str(service.service_name) for service in services))
        raise UnavailableError(f"{names} did not take the message")


def apprise_services(channel: Channel, connection: Connection) -> list[Any]:
    from apprise import Apprise, OverflowMode

    services = Apprise()
    with urls_unlogged():
        urls = _apprise_urls(channel, connection)
        if not urls or not all(url and services.add(url) for url in urls):
            raise ConfigError(
                "Apprise cannot read its `url`, or its connection's `config` or password"
            )
    for service in services:
        service.overflow_mode = OverflowMode.SPLIT
    return list(services)


def _apprise_urls(channel: Channel, connection: Connection) -> list[str | None]:
    """Airflow's Apprise connection has one `{"path": URL}` in `config`, or a list of them."""
    if config := connection.nested("config"):
        entries = config if isinstance(config, list) else [config]
        return [entry.get("path") if isinstance(entry, dict) else None for entry in entries]
    return [channel.url.get_secret_value() if channel.url else connection.password]


def _inert(text: str) -> str:
    """Apprise passes on @everyone, <at> and some [links](). A zero-width space breaks them."""
    return re.sub(r"[@<]|\](?=\()", "\\g<0>\u200b", text)


def _paragraphs(context: MessageContext) -> list[list[str]]:
    entries = context.entries
    shown = [
        [f"[{context.message.monitor}] {entry.title}", *entry.lines] for entry in entries[:_SHOWN]
    ]
    footer = context.footer(len(entries) - len(shown))
    return [*shown, footer] if footer else shown


def _links(context: MessageContext) -> dict[str, str]:
    links = {"Report": context.report, "Runbook": context.entries[0].runbook}
    return {name: url for name, url in links.items() if url and is_web(url)}


def _clip(paragraph: str) -> str:
    """Shorten the longest lines first, so that the command and the runbook stay in."""
    lines, limit = paragraph.split("\n"), _PARAGRAPH_BYTES
    while len(json.dumps(paragraph)) > _PARAGRAPH_BYTES:
        limit = limit * 3 // 4
        paragraph = "\n".join(line(text, limit) for text in lines)
    return paragraph
