"""The Jinja environment: our templates, a user's overrides, and what both may call."""

import traceback
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zlib import crc32

import jinja2

from calfair import words
from calfair.bundled import bundled
from calfair.errors import ConfigError
from calfair.report import early, incident_chart, incidents, plots, ranking, sheets

_FILTERS = (
    words.accounting,
    words.count,
    words.day,
    words.decimal,
    words.listing,
    words.metric_name,
    words.minute,
    words.percent,
    words.plural,
    words.points,
    words.printable,
    words.reference_name,
    words.upper_first,
    incidents.incident_name,
    sheets.csv_link,
    sheets.in_points,
    incidents.incident_title,
    incidents.gap,
)
_FUNCTIONS = (
    early.pace,
    incident_chart.incident_chart,
    incidents.advice,
    incidents.by_group,
    incidents.certainty,
    incidents.comparator,
    incidents.covered,
    incidents.fixed_by,
    incidents.in_trouble,
    incidents.is_early,
    incidents.plain_summary,
    incidents.reasons,
    incidents.severity,
    incidents.shares_diagnosis,
    incidents.spelled_out,
    incidents.standing,
    incidents.start,
    incidents.who,
    plots.Plot,
    plots.linear_axis,
    plots.merged_bins,
    plots.path,
    plots.probability_axis,
    plots.ratio_axis,
    plots.spokes,
    ranking.featured,
    ranking.is_reference,
    ranking.measured,
    ranking.metric_of,
    ranking.rank,
    ranking.with_verdict,
    sheets.group_sheet,
    words.interval,
    words.win,
    zip,
)


def render(name: str, *, templates: str | None = None, **context: Any) -> str:
    """Render the template `name`, from the folder `templates` if that has one of the name."""
    if templates and not Path(templates).is_dir():
        raise ConfigError(f"`report.templates` is {templates}, which is not a folder.")
    try:
        return _environment(templates).get_template(name).render(context)
    except Exception as error:
        # A user's template is a program, and can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if templates and Path(f.filename).is_relative_to(templates)]
        if not theirs:
            raise
        where = f"{theirs[-1].filename}, line {theirs[-1].lineno}"
        raise ConfigError(f"{where}: {type(error).__name__}: {error}") from None


@cache
def _environment(templates: str | None) -> jinja2.Environment:
    ours = jinja2.FileSystemLoader(bundled("templates"))
    theirs = jinja2.FileSystemLoader(templates or [])
    environment = jinja2.Environment(
        # The prefix lets an override extend the template that it replaces.
        loader=jinja2.ChoiceLoader([theirs, ours, jinja2.PrefixLoader({"calfair": ours})]),
        autoescape=jinja2.select_autoescape(disabled_extensions=["txt"], default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
        bytecode_cache=_compiled(),
    )
    environment.filters.update({function.__name__: function for function in _FILTERS})
    environment.globals.update({function.__name__: function for function in _FUNCTIONS})
    environment.globals.update(
        METRICS=words.METRICS,
        VERDICTS=words.VERDICTS,
        FIRST_STEPS=incidents.FIRST_STEPS,
        WATCHED=ranking.WATCHED,
        CHECKED=ranking.CHECKED,
        unit="lead",  # What a row is. Pages about any table pass "row".
    )
    return environment


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiled templates, which take ten times as long to make as a report takes to render."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # The disk is full, or the folder was cleared away.
            super().dump_bytecode(bucket)


def _compiled() -> _Compiled | None:
    """Jinja's private temporary folder for this user, unless there can be none.

    Jinja notices a changed template, but not its own upgrade or a change to this environment.
    """
    environment = crc32(Path(__file__).read_bytes())
    try:
        return _Compiled(pattern=f"calfair-{version('jinja2')}-{environment:08x}-%s.cache")
    except (OSError, RuntimeError):
        return None
