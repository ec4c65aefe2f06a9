"""The digest: a run's verdict and main ratios, in the HTML that mail programs can show."""

from dataclasses import dataclass
from datetime import datetime
from textwrap import shorten

from calfair.report.page import run_context
from calfair.report.png import HEIGHT, WIDTH, trend_png
from calfair.report.ranking import WATCHED, measured, open_first, rank
from calfair.report.rendering import render
from calfair.report.trends import Trends
from calfair.report.verdict import headline
from calfair.results.run import History, Run

_MOST_GROUPS = 6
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
) -> Mail:
    """`link` leads to the full report. Changes are told from `since`, or from the run before.

    `alerts` is HTML, already escaped, that follows the verdict and its charts.
    """
    context = run_context(run, history, since)
    trends = context["trends"]
    charts = {
        f"trend-{i}@calfair": each for i, each in enumerate(_charted(run, trends) if trends else [])
    }
    context |= {
        "ranking": rank(run, run.incidents, most=_MOST_GROUPS),
        "link": link,
        "alerts": alerts,
        "charts": charts,
        "chart_size": (WIDTH, HEIGHT),
    }
    return Mail(
        subject=shorten(f"[{run.monitor}] {headline(run)}".rstrip("."), 200, placeholder="…"),
        text=render("digest.txt", templates=templates, **context),
        html=render("digest.html", templates=templates, **context),
        images={cid: trend_png(trends, *subject, run.band) for cid, subject in charts.items()},
    )


def _charted(run: Run, trends: Trends) -> list[tuple[str, str]]:
    """The groups and metrics of open incidents, or else of the group that ranks first."""
    others = [group.group for group in rank(run).shown if group.group != run.reference]
    troubled = [
        (each.group, each.metric)
        for each in open_first(run.incidents)
        if each.state == "open" and each.group and each.metric and trends.shows(each)
    ]
    first = list(zip(others, measured(run, WATCHED)[:1], strict=False))
    return list(dict.fromkeys(troubled))[:_MOST_CHARTS] or first
