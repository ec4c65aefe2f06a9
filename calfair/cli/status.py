"""`calfair status` and `calfair history`, which read the ledger alone."""

import typer

from calfair.cli.run import FailOn, show
from calfair.cli.shared import FINDING, AsJson, MonitorFile, load


def status(monitor: MonitorFile, as_json: AsJson = False, fail_on: FailOn = None) -> None:
    """Show the latest run and the open incidents.

    An overdue run is named first, and counts as no_data for --fail-on.

    \b
    Example:
      calfair status monitor.yml --json
    """
    from calfair.monitor.current import current_run
    from calfair.monitor.overdue import as_it_stands, overdue
    from calfair.store.ledger import Ledger

    settings = load(monitor)
    with Ledger.open(settings) as ledger:
        result = current_run(ledger)
    statuses = {result.status}
    if late := overdue(settings, result):
        statuses.add("no_data")
        warning = f"! Overdue. {late} The last result is out of date."
        typer.secho(warning, fg="yellow", bold=True, err=as_json)
    show(as_it_stands(settings, result) if as_json else result, as_json)
    if fail_on and (result.stopped or statuses & set(fail_on.split(","))):
        raise typer.Exit(FINDING)


def history(monitor: MonitorFile, as_json: AsJson = False) -> None:
    """List every run, oldest first.

    With --json, each line is one whole result.

    \b
    Example:
      calfair history monitor.yml --json
    """
    from calfair.store.ledger import Ledger

    with Ledger.open(load(monitor)) as ledger:
        if as_json:
            for line in ledger.runs_as_json():
                print(line)
        else:
            from calfair.report.terminal import show_history

            show_history(ledger.points())
