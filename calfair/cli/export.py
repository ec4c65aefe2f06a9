"""`calfair export`."""

from typing import Annotated

import typer

from calfair.cli.shared import MonitorFile, load
from calfair.errors import ConfigError


def export(
    monitor_file: MonitorFile,
    to: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder, here or in an object store, for the files."),
    ] = None,
    parquet: Annotated[bool, typer.Option("--parquet", help="Write Parquet, not CSV.")] = False,
    conn_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="The connection of a database or, with --to, of the object store."
        ),
    ] = None,
    leads: Annotated[
        bool, typer.Option("--leads", help="Add each lead's probability and decision.")
    ] = False,
) -> None:
    """Write runs, metrics and incidents as tables for a BI tool.

    With neither --to nor --conn-id, they go where the monitor file's `export` says.

    \b
    Examples:
      calfair export monitor.yml --to tables
      calfair export monitor.yml --conn-id warehouse --leads
    """
    from calfair.config.export import ExportSettings
    from calfair.monitor.operations import export as operation

    monitor = load(monitor_file)
    settings = monitor.export
    if to or conn_id:
        settings = ExportSettings.model_validate({"path": to or None, "conn_id": conn_id})
    if settings and parquet:
        if not settings.path:
            raise ConfigError("--parquet is for files. Give their folder with --to.")
        settings = settings.model_copy(update={"format": "parquet"})
    if settings and leads:
        settings = settings.model_copy(update={"leads": True})
    for name, rows in operation.export(monitor, settings).items():
        typer.echo(f"{name}: {rows:,} {'row' if rows == 1 else 'rows'}")
