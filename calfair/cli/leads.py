"""`calfair set-aside` and `calfair forget`."""

from pathlib import Path
from typing import Annotated

import typer

from calfair.cli.shared import AsJson, By, MonitorFile, load, who

_SHOWN = 30


def set_aside(
    monitor: MonitorFile,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write them all to a file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the rows that are set aside, and why.

    Correct one in the source, and the next run takes it in.

    \b
    Example:
      calfair set-aside monitor.yml --out bad-rows.csv
    """
    from calfair.monitor.operations import lookup
    from calfair.report.export import write_csv
    from calfair.report.terminal import say

    rows = lookup.set_aside(load(monitor))
    if out:
        write_csv(rows, out)
    if as_json:
        print(rows.to_json(orient="records"))
        return
    for row in rows.fillna({"id": "blank", "value": ""}).tail(0 if out else _SHOWN).itertuples():
        say(
            f"{row.source}:{row.line}, id {row.id}: {row.reason}"
            + f" ({row.value})" * bool(row.value)
        )
    rest = f"; they are in {out}" if out else "; --out writes them all" * (len(rows) > _SHOWN)
    say(f"Rows set aside: {len(rows):,}{rest}.")


def forget(
    monitor: MonitorFile,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="The leads' ids.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", metavar="FILE", help="A table of more ids, under the monitor's id column."
        ),
    ] = None,
    by: By = None,
) -> None:
    """Erase leads from the store, and never take them in again.

    \b
    Examples:
      calfair forget monitor.yml L0001234 L0001240
      calfair forget monitor.yml --file erasure-requests.csv
    """
    if not ids and not file:
        raise typer.BadParameter("give at least one id, or --file.")
    settings = load(monitor)
    from calfair.monitor.operations import erase
    from calfair.sources.parsing.cells import to_text
    from calfair.sources.parsing.files import read_table

    column = settings.columns.id
    listed = to_text(read_table(file, columns=[column])[column]).dropna() if file else []
    wanted = {*(ids or ()), *listed}
    found = erase.forget(settings, list(wanted), by=who(by))
    print(f"Erased {found:,} of {len(wanted):,} ids from the store. None will be taken in again.")
