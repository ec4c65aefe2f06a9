"""`calfair metrics`."""

from pathlib import Path
from typing import Annotated

import typer

from calfair.cli.shared import load


def metrics(
    files: Annotated[list[Path], typer.Argument(metavar="MONITOR", help="Monitor files.")],
) -> None:
    """Print the latest runs in Prometheus's text format.

    \b
    Example:
      calfair metrics monitor.yml > calfair.tmp && mv calfair.tmp calfair.prom
    """
    from calfair.monitor.current import current_run
    from calfair.monitor.overdue import as_it_stands
    from calfair.report.prometheus import exposition
    from calfair.store.ledger import Ledger

    runs = []
    for file in files:
        with Ledger.open(monitor := load(file)) as ledger:
            runs.append(as_it_stands(monitor, current_run(ledger)))
    typer.echo(exposition(runs), nl=False)
