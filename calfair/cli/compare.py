"""`calfair compare`."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from calfair.cli.shared import FINDING, AsJson, MonitorFile, load, progress, write_page


def compare(
    monitor: MonitorFile,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The candidate's folder or file.")],
    as_json: AsJson = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the page here.")] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="worse|incident|breach",
            help="Exit with 3 if the candidate opens an incident or surely catches fewer wins, "
            "or no win is mature yet; if any incident may be open with it; or if its table has a "
            "breach. Can be repeated.",
        ),
    ] = None,
    trained_through: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The day of its last training lead, if it does not say."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Use only leads from this day on.")
    ] = None,
) -> None:
    """Try a candidate model on the stored leads, beside the live one.

    \b
    Example:
      calfair compare monitor.yml candidate --html compare.html --fail-on worse
    """
    from calfair.results.comparison import ComparisonGate

    gates: Any = fail_on or []
    if set(gates) - set(known := get_args(ComparisonGate)):
        raise typer.BadParameter(f"choose from {', '.join(known)}.", param_hint="--fail-on")
    settings = load(monitor)
    from calfair.monitor.operations.compare import compare
    from calfair.report.compare import render_comparison, show_comparison

    with progress() as show:
        show("Scoring the stored leads", 0, None)
        result = compare(settings, model, trained_through=trained_through, since=since)
    if html:
        write_page(html, render_comparison(result))
    if as_json:
        print(result.model_dump_json())
    else:
        show_comparison(result)
    if result.fails(gates):
        raise typer.Exit(FINDING)
