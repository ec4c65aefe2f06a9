"""The digest: a run's verdict and main ratios, in the HTML that mail programs can show."""

from dataclasses import dataclass
from datetime import datetime
from textwrap import shorten

from calfair.report.incident_chart import Series, incident_chart
from calfair.report.incidents import by_group
from calfair.report.page import run_context
from calfair.report.png import HEIGHT, WIDTH, incident_png, trend_png
from calfair.report.ranking import WATCHED, measured, rank
from calfair.report.rendering import render
from calfair.report.verdict import Summary
from calfair.results.run import History, Run

_MOST_GROUPS = 6
_MOST_TOLD = 3
"""Groups whose incidents are told in full."""
_MOST_CHARTS = 2


@dataclass(frozen=True)
class Mail:
    subject: str
    text: str
    html: str
    images: dict[str, bytes]
    """PNGs by the Content-ID, without angle brackets, that `html` refers to."""


def render_digest(
    run: Run,
    history: History,
    *,
    templates: str | None = None,
    link: str | None = None,
    since: datetime | None = None,
    alerts: str = "",
    series: Series | None = None,
    attached: bool = False,
    on_call: bool = False,
    verdict: Summary | None = None,
) -> Mail:
    """Write the digest. Changes are told from `since`, or from the run before.

    The full report is at `link`, or `attached`, or both.
    A reader who is `on_call` gets each incident's own summary, and others get plain words.
    `alerts` is HTML, already escaped, that follows the verdict and its charts.
    """
    context = run_context(run, history, since, series, verdict)
    trends, told = context["trends"], by_group(context["run"])[:_MOST_TOLD]
    drawn = [incident_chart(context["run"], together[0], context["series"]) for together in told]
    claims = {f"incident-{i}@calfair": c for i, c in enumerate(drawn[:_MOST_CHARTS]) if c}
    subjects = _first_ranked(run) if trends and not told else []
    charts = {f"trend-{i}@calfair": subject for i, subject in enumerate(subjects)}
    context |= {
        "ranking": rank(run, run.incidents, most=_MOST_GROUPS),
        "told": told,
        "link": link,
        "attached": attached,
        "on_call": on_call,
        "alerts": alerts,
        "charts": charts,
        "incident_charts": claims,
        "chart_size": (WIDTH, HEIGHT),
    }
    images = {cid: trend_png(trends, *subject, run.band) for cid, subject in charts.items()}
    images |= {cid: incident_png(chart) for cid, chart in claims.items()}
    html = render("digest.html", templates=templates, **context)
    subject = f"[{run.monitor}] {context['verdict'].line}".rstrip(".")
    return Mail(
        subject=shorten(subject, 200, placeholder="…"),
        text=render("digest.txt", templates=templates, **context),
        html=html,
        images={cid: png for cid, png in images.items() if cid in html},
    )


def _first_ranked(run: Run) -> list[tuple[str, str]]:
    """The group and metric whose trend a digest without incidents shows, if there is one."""
    others = [group.group for group in rank(run).shown if group.group != run.reference]
    return list(zip(others, measured(run, WATCHED)[:1], strict=False))
