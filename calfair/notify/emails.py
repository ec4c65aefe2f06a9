"""The one email that a channel gets from a run: what changed, the digest, the report."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

from calfair.config.notify import Channel
from calfair.connections import Connect
from calfair.errors import StoreError
from calfair.notify.channels.mail import EmailContent
from calfair.notify.routing import takes
from calfair.notify.wording import MessageContext, is_web
from calfair.report.rendering import render
from calfair.results.run import History, Run
from calfair.store.ledger import Ledger

_Record = TypeVar("_Record", Run, History)
_LARGEST_ATTACHMENT = 7_000_000
"""Postfix refuses a message over 10 MB by default, and base64 adds a third."""


def write_email(context: MessageContext, channel: Channel, connect: Connect) -> EmailContent:
    message = context.message
    if not (message.digest or (message.report and channel.attach)):
        return _alert(context)
    with Ledger.open(context.monitor, connect) as ledger:
        run, history = ledger.run_at(message.as_of), ledger.history(message.as_of)
    if run is None:
        raise StoreError(f"The store has no run as of {message.as_of:%Y-%m-%d %H:%M}.")
    content = _digest(context, channel, run, history) if message.digest else _alert(context)
    is_for_others = run.stopped and not takes(context.monitor, channel, "data", "ticket")
    if is_for_others or not channel.attach:
        return content
    return _with_report(content, context, run, history)


def _alert(context: MessageContext) -> EmailContent:
    text, html = _render("alert.txt", context), _render("alert.html", context)
    return EmailContent(context.message.key, context.subject, text, html)


def _digest(context: MessageContext, channel: Channel, run: Run, history: History) -> EmailContent:
    from calfair.report.mail import render_digest

    if not takes(context.monitor, channel, "data", "ticket"):
        run, history = _without_data_incidents(run), _without_data_incidents(history)
    write = partial(
        render_digest,
        run,
        history,
        templates=context.monitor.report.templates,
        link=context.report if is_web(context.report) else None,
        since=context.message.last_digest,
    )
    digest = write()
    content = EmailContent(
        context.message.key, digest.subject, digest.text, digest.html, digest.images
    )
    if not context.message.notices:
        return content
    context = replace(context, beside=digest.text)
    block = _render("alert_block.html", context)
    html = write(alerts=block).html
    return replace(
        content,
        subject=digest.subject if _verdict_is_the_news(context, run) else context.subject,
        text=f"{digest.text.rstrip()}\n\n{_render('alert.txt', context)}",
        html=html if block in html else html + block,  # A user's template may have no place for it.
    )


def _without_data_incidents(record: _Record) -> _Record:
    kept = [incident for incident in record.incidents if incident.kind != "data"]
    return record.model_copy(update={"incidents": kept})


def _verdict_is_the_news(context: MessageContext, run: Run) -> bool:
    """With an older incident open, the verdict would be last week's subject again."""
    news = {notice.alert.key for notice in context.message.notices if notice.change == "opened"}
    return run.status == "alert" and news == {incident.key for incident in run.incidents}


def _with_report(
    content: EmailContent, context: MessageContext, run: Run, history: History
) -> EmailContent:
    from calfair.report.page import render_run

    page = render_run(run, history, templates=context.monitor.report.templates)
    if len(page.encode()) > _LARGEST_ATTACHMENT:
        return content
    return replace(content, attachments={f"{run.monitor}-{run.as_of:%Y-%m-%d}.html": page})


def _render(name: str, context: MessageContext) -> str:
    templates = context.monitor.report.templates
    return render(name, templates=templates, context=context, is_web=is_web)
