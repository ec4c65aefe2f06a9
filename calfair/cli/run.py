"""`calfair run` and `calfair replay`."""

from typing import TYPE_CHECKING, Annotated

import typer

from calfair.cli.shared import FINDING, AsJson, By, MonitorFile, load, progress
from calfair.errors import DataError, DeliveryError

if TYPE_CHECKING:
    from calfair.results.run import Run

_STATUSES = ("alert", "inconclusive", "warming_up", "no_data")


def _statuses(given: str | None) -> str | None:
    if given and not set(given.split(",")) <= set(_STATUSES):
        raise typer.BadParameter(f"choose from {', '.join(_STATUSES)}, separated by commas.")
    return given


FailOn = Annotated[
    str | None,
    typer.Option(
        metavar="STATUS,...",
        callback=_statuses,
        help=f"Exit with 3 on these: {', '.join(_STATUSES)}.",
    ),
]


def run(
    monitor: MonitorFile,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Run as of this moment. Default: now.")
    ] = None,
    accept_changes: Annotated[
        bool,
        typer.Option(
            "--accept-changes", help="Take this export as the truth, though it rewrites history."
        ),
    ] = False,
    by: By = None,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Take in what is new, judge it, write the report and deliver.

    Periods missed since the last run are made up in order.

    \b
    Examples:
      calfair run monitor.yml
      calfair run monitor.yml --as-of 2026-03-02T06:00 --json
    """
    settings = load(monitor)
    from calfair.monitor.current import current_run
    from calfair.monitor.run import run
    from calfair.store.ledger import Ledger

    try:
        with progress() as display:
            result = run(
                settings, as_of=as_of, progress=display, accept_changes=accept_changes, by=by
            )
    except DeliveryError:
        with Ledger.open(settings) as ledger:
            show(current_run(ledger), as_json)
        raise
    conclude(result, as_json, fail_on)


def replay(
    monitor: MonitorFile,
    start: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day.")],
    end: Annotated[str, typer.Option("--to", metavar="DATE", help="The last day.")],
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Make each scheduled run of a past span, sending nothing.

    \b
    Example:
      calfair replay monitor.yml --from 2026-01-01 --to 2026-06-30
    """
    settings = load(monitor)
    from calfair.monitor.run import replay

    with progress() as display:
        result = replay(settings, start=start, end=end, progress=display)
    conclude(result, as_json, fail_on)


def show(result: "Run", as_json: bool) -> None:
    if as_json:
        print(result.model_dump_json())
    else:
        from calfair.report.terminal import show_run

        show_run(result)


def conclude(result: "Run", as_json: bool, fail_on: str | None) -> None:
    if result.stopped:
        if as_json:
            show(result, as_json)
        raise DataError(
            f"{result.stopped}\nNo rows were taken in. Correct the cause and run again."
        )
    show(result, as_json)
    if fail_on and result.status in fail_on.split(","):
        raise typer.Exit(FINDING)
