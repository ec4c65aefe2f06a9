"""`calfair score` and `calfair explain`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from calfair.cli.shared import AsJson, MonitorFile, load
from calfair.errors import ConfigError


def score(
    monitor: MonitorFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The leads to score.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write them.")],
) -> None:
    """Score a file of leads with the live calibrator and cut.

    It adds the columns `probability` and `selected`.

    \b
    Example:
      calfair score monitor.yml today.csv --out calls.csv
    """
    settings = load(monitor)
    if out.resolve() in (file.resolve(), monitor.resolve()):
        raise ConfigError(f"--out would overwrite {out}. Name another file.")
    from calfair.monitor.operations.score import score_file
    from calfair.report.export import write_csv

    table = score_file(settings, file)
    write_csv(table, out)
    for note in table.attrs["notes"]:
        print(f"Note: {note}", file=sys.stderr)
    print(f"Wrote {len(table):,} leads to {out}; {table['selected'].sum():,} are selected.")


def explain(
    monitor: MonitorFile,
    lead: Annotated[str, typer.Argument(metavar="ID", help="The lead's id.")],
    as_json: AsJson = False,
) -> None:
    """Say why one lead was or was not selected.

    \b
    Example:
      calfair explain monitor.yml L0001234
    """
    from calfair.monitor.operations import lookup

    found = lookup.explain(load(monitor), lead)
    if as_json:
        print(found.model_dump_json())
    else:
        from calfair.report.explanation import show_explanation

        show_explanation(found)
