"""The one email that a channel gets from a run: what changed, the digest, the report."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

from jinja2.filters import do_striptags

from calfair.config.notify import OPERATIONAL, Channel
from calfair.connections import Connect
from calfair.errors import StoreError
from calfair.notify.channels.mail import EmailContent
from calfair.notify.routing import takes
from calfair.notify.wording import MessageContext, is_web
from calfair.report.clock import local
from calfair.report.incident_chart import Series
from calfair.report.ranking import is_waived
from calfair.report.reading import validated_by
from calfair.report.rendering import render
from calfair.report.verdict import Summary, verdict_without_faults
from calfair.results.run import History, Run
from calfair.store.files import Files
from calfair.store.ledger import Ledger

_Record = TypeVar("_Record", Run, History)
_LARGEST_ATTACHMENT = 7_000_000
"""Postfix refuses a message over 10 MB by default, and base64 adds a third."""


def write_email(context: MessageContext, channel: Channel, connect: Connect) -> EmailContent:
    """Write the email. A channel that asks for data faults or failures is given commands."""
    message, monitor = context.message, context.monitor
    context = replace(context, on_call=any(topic in channel.topics for topic in OPERATIONAL))
    if not (message.digest or (message.report and channel.attach)):
        return _alert(context)
    run, history, series, validated = _stored(context, connect)
    hears_of_data = takes(monitor, channel, "data", "ticket")
    attach = channel.attach and (hears_of_data or not run.stopped)
    attachments = _report(context, run, history, series, validated) if attach else {}
    context = replace(context, attached=bool(attachments))
    verdict = None
    if not hears_of_data:
        verdict = verdict_without_faults(local(run, run))
        run, history = _without_data_incidents(run), _without_data_incidents(history)
    content = _digest(context, run, history, series, verdict) if message.digest else _alert(context)
    return replace(content, attachments=attachments)


def _stored(context: MessageContext, connect: Connect) -> tuple[Run, History, Series, Run]:
    """The run, its history, its incidents' charts, and the run that checked its rows."""
    from calfair.report.series import incident_series
    from calfair.store.readable_counts import counts_if_readable

    monitor, as_of = context.monitor, context.message.as_of
    with Ledger.open(monitor, connect) as ledger:
        run = ledger.run_at(as_of)
        if run is None:
            raise StoreError(f"The store has no run as of {as_of:%Y-%m-%d %H:%M}.")
        counts = partial(counts_if_readable, ledger, partial(Files.open, monitor, connect))
        history, series = ledger.history(as_of), incident_series(monitor, run, counts)
        return run, history, series, validated_by(run, history, ledger.run_at)


def _alert(context: MessageContext) -> EmailContent:
    text, html = _render("alert.txt", context), _render("alert.html", context)
    return EmailContent(context.message.key, context.subject, text, html)


def _digest(
    context: MessageContext, run: Run, history: History, series: Series, verdict: Summary | None
) -> EmailContent:
    from calfair.report.mail import render_digest

    write = partial(
        render_digest,
        run,
        history,
        templates=context.monitor.report.templates,
        link=context.report if is_web(context.report) else None,
        since=context.message.last_digest,
        series=series,
        attached=context.attached,
        on_call=context.on_call,
        verdict=verdict,
    )
    digest = write()
    content = EmailContent(
        context.message.key, digest.subject, digest.text, digest.html, digest.images
    )
    if not context.message.notices:
        return content
    block = _render("alert_block.html", replace(context, beside=do_striptags(digest.html)))
    more = _render("alert.txt", replace(context, beside=digest.text))
    html = write(alerts=block).html
    return replace(
        content,
        subject=digest.subject if _verdict_is_the_news(context, run) else context.subject,
        text=f"{digest.text.rstrip()}\n\n{more}",
        html=html if block in html else html + block,  # A user's template may have no place for it.
    )


def _without_data_incidents(record: _Record) -> _Record:
    kept = [incident for incident in record.incidents if incident.kind != "data"]
    return record.model_copy(update={"incidents": kept})


def _verdict_is_the_news(context: MessageContext, run: Run) -> bool:
    """Whether every incident that is not waived is new, or the verdict would be an old subject."""
    news = {notice.alert.key for notice in context.message.notices if notice.change == "opened"}
    active = {incident.key for incident in run.incidents if not is_waived(incident)}
    return run.status == "alert" and news == active


def _report(
    context: MessageContext, run: Run, history: History, series: Series, validated: Run
) -> dict[str, str]:
    """The report by its file name, unless it is too large to attach."""
    from calfair.report.page import render_run

    templates = context.monitor.report.templates
    page = render_run(run, history, templates=templates, series=series, validated=validated)
    fits = len(page.encode()) <= _LARGEST_ATTACHMENT
    return {f"{run.monitor}-{local(run.as_of, run):%Y-%m-%d}.html": page} if fits else {}


def _render(name: str, context: MessageContext) -> str:
    templates = context.monitor.report.templates
    return render(name, templates=templates, briefing=context, is_web=is_web)
