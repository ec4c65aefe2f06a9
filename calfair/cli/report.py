"""`calfair report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calfair.cli.shared import MonitorFile, load, write_page
from calfair.errors import ConfigError

if TYPE_CHECKING:
    from calfair.config import Monitor


def report(
    monitor: MonitorFile,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The last run up to this day or time. Default: latest."),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The record's first day.")
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", metavar="DATE", help="The record's last day. Default: today."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: NAME-DATE.html in the current folder."),
    ] = None,
) -> None:
    """Rebuild a run's report, or give a period's compliance record.

    \b
    Examples:
      calfair report monitor.yml --as-of 2026-03-02 --out march.html
      calfair report monitor.yml --from 2026-01-01 --to 2026-06-30
    """
    if as_of and (start or end):
        raise typer.BadParameter("--as-of names one run, and --from and --to a period. Use one.")
    if end and not start:
        raise typer.BadParameter("--to needs --from.")
    settings = load(monitor)
    dates, page = _record(settings, start, end) if start else _one_run(settings, as_of)
    file = out or Path(f"{settings.name}-{dates}.html")
    write_page(file, page)
    typer.echo(file)


def _one_run(monitor: "Monitor", as_of: str | None) -> tuple[str, str]:
    from calfair.monitor.reports import render_report, report_context
    from calfair.schedule import to_moment

    context = report_context(monitor, to_moment(monitor, as_of, end_of_day=True) if as_of else None)
    return f"{context['run'].as_of:%Y-%m-%d}", render_report(monitor, context)


def _record(monitor: "Monitor", first: str, last: str | None) -> tuple[str, str]:
    from calfair.report.record import render_record
    from calfair.schedule import now, period_around, to_moment
    from calfair.store.ledger import Ledger

    start = to_moment(monitor, first)
    end = min(now(), to_moment(monitor, last, end_of_day=True)) if last else now()
    if start >= end:
        raise ConfigError(f"--from {first} must be before --to, and not in the future.")
    with Ledger.open(monitor) as ledger:
        page = render_record(
            ledger.stored_run(end),
            ledger.history(end),
            start=start,
            end=end,
            next_run=lambda moment: period_around(monitor, moment)[1],
            run_at=ledger.run_at,
            templates=monitor.report.templates,
        )
    days = (f"{moment.astimezone(monitor.zone):%Y-%m-%d}" for moment in (start, end))
    return "-to-".join(days), page
