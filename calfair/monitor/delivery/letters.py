"""The one email that a channel gets from a run: what changed, the digest, the report."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

from calfair.config.notify import Channel
from calfair.connections import Connect
from calfair.errors import StoreError
from calfair.notify.mail import Letter
from calfair.notify.routing import takes
from calfair.notify.wording import Briefing, is_web
from calfair.report.rendering import render
from calfair.results.run import History, Run
from calfair.store.ledger import Ledger

_Record = TypeVar("_Record", Run, History)
_LARGEST_ATTACHMENT = 7_000_000
"""Postfix refuses a message over 10 MB by default, and base64 adds a third."""


def write_letter(briefing: Briefing, channel: Channel, connect: Connect) -> Letter:
    message = briefing.message
    if not (message.digest or (message.report and channel.attach)):
        return _alert(briefing)
    with Ledger.open(briefing.monitor, connect) as ledger:
        run, history = ledger.run_at(message.as_of), ledger.history(message.as_of)
    if run is None:
        raise StoreError(f"The store has no run as of {message.as_of:%Y-%m-%d %H:%M}.")
    letter = _digest(briefing, channel, run, history) if message.digest else _alert(briefing)
    is_for_others = run.stopped and not takes(briefing.monitor, channel, "data", "ticket")
    if is_for_others or not channel.attach:
        return letter
    return _with_report(letter, briefing, run, history)


def _alert(briefing: Briefing) -> Letter:
    text, html = _render("alert.txt", briefing), _render("alert.html", briefing)
    return Letter(briefing.message.key, briefing.subject, text, html)


def _digest(briefing: Briefing, channel: Channel, run: Run, history: History) -> Letter:
    from calfair.report.mail import render_digest

    if not takes(briefing.monitor, channel, "data", "ticket"):
        run, history = _without_data_incidents(run), _without_data_incidents(history)
    write = partial(
        render_digest,
        run,
        history,
        templates=briefing.monitor.report.templates,
        link=briefing.report if is_web(briefing.report) else None,
        since=briefing.message.last_digest,
    )
    digest = write()
    letter = Letter(briefing.message.key, digest.subject, digest.text, digest.html, digest.images)
    if not briefing.message.notices:
        return letter
    briefing = replace(briefing, beside=digest.text)
    block = _render("alert_block.html", briefing)
    html = write(alerts=block).html
    return replace(
        letter,
        subject=digest.subject if _verdict_is_the_news(briefing, run) else briefing.subject,
        text=f"{digest.text.rstrip()}\n\n{_render('alert.txt', briefing)}",
        html=html if block in html else html + block,  # A user's template may have no place for it.
    )


def _without_data_incidents(record: _Record) -> _Record:
    kept = [incident for incident in record.incidents if incident.kind != "data"]
    return record.model_copy(update={"incidents": kept})


def _verdict_is_the_news(briefing: Briefing, run: Run) -> bool:
    """With an older incident open, the verdict would be last week's subject again."""
    news = {notice.alert.key for notice in briefing.message.notices if notice.change == "opened"}
    return run.status == "alert" and news == {incident.key for incident in run.incidents}


def _with_report(letter: Letter, briefing: Briefing, run: Run, history: History) -> Letter:
    from calfair.report.page import render_run

    page = render_run(run, history, templates=briefing.monitor.report.templates)
    if len(page.encode()) > _LARGEST_ATTACHMENT:
        return letter
    return replace(letter, attachments={f"{run.monitor}-{run.as_of:%Y-%m-%d}.html": page})


def _render(name: str, briefing: Briefing) -> str:
    templates = briefing.monitor.report.templates
    return render(name, templates=templates, briefing=briefing, is_web=is_web)
