"""The one email that a channel gets from a run: what changed, the digest, the report."""

import re
from dataclasses import replace

from calfair.config.notify import Channel
from calfair.connections import Connect
from calfair.errors import StoreError
from calfair.notify.mail import Letter
from calfair.notify.wording import Briefing, is_web
from calfair.report.rendering import render
from calfair.results.run import History, Run
from calfair.store.ledger import Ledger

_BODY_TAG = re.compile(r"<body[^>]*>|\A(?!.*<body)", re.DOTALL)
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
    is_for_others = run.stopped and "data" not in channel.topics
    if is_for_others or not channel.attach:
        return letter
    return _with_report(letter, briefing, run, history)


def _alert(briefing: Briefing) -> Letter:
    text, html = _render("alert.txt", briefing), _render("alert.html", briefing)
    return Letter(briefing.message.key, briefing.subject, text, html)


def _digest(briefing: Briefing, channel: Channel, run: Run, history: History) -> Letter:
    from calfair.report.mail import render_digest

    incidents = [each for each in run.incidents if each.kind != "data" or "data" in channel.topics]
    digest = render_digest(
        run.model_copy(update={"incidents": incidents}),
        history,
        templates=briefing.monitor.report.templates,
        link=briefing.report if is_web(briefing.report) else None,
        since=briefing.message.last_digest,
    )
    letter = Letter(briefing.message.key, digest.subject, digest.text, digest.html, digest.images)
    if not briefing.message.notices:
        return letter
    briefing = replace(briefing, beside=digest.text)
    block = _render("alert_block.html", briefing)
    return replace(
        letter,
        subject=briefing.subject,
        text=f"{_render('alert.txt', briefing)}\n\n{'-' * 72}\n\n{digest.text}",
        html=_BODY_TAG.sub(lambda tag: tag[0] + block, digest.html, count=1),
    )


def _with_report(letter: Letter, briefing: Briefing, run: Run, history: History) -> Letter:
    from calfair.report.page import render_run

    page = render_run(run, history, templates=briefing.monitor.report.templates)
    if len(page.encode()) > _LARGEST_ATTACHMENT:
        return letter
    return replace(letter, attachments={f"{run.monitor}-{run.as_of:%Y-%m-%d}.html": page})


def _render(name: str, briefing: Briefing) -> str:
    templates = briefing.monitor.report.templates
    return render(name, templates=templates, briefing=briefing, is_web=is_web)
