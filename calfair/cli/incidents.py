"""`calfair accept` and `calfair silence`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from calfair.cli.shared import By, MonitorFile, load, who

Name = Annotated[
    str,
    typer.Argument(metavar="INCIDENT", help="Its key, or its group if that has only one."),
]
Reason = Annotated[
    str, typer.Option(metavar="TEXT", help="Why, for the record.", show_default=False)
]
Until = Annotated[
    str | None,
    typer.Option(metavar="END", help="The last day, such as 2027-03-31, or a span such as 2w."),
]
Undo = Annotated[bool, typer.Option("--undo", help="End it now instead.")]


def accept(
    monitor: MonitorFile,
    incident: Name,
    reason: Reason = "",
    until: Until = None,
    undo: Undo = False,
    by: By = None,
) -> None:
    """Accept a known disparity, on the record.

    It stays in reports, and pages if it gets worse.

    \b
    Example:
      calfair accept monitor.yml leads/breach/ppv/Serbia --reason "New market"
    """
    _waive(monitor, "accept", incident, reason, until, undo, by)


def silence(
    monitor: MonitorFile,
    incident: Name,
    reason: Reason = "",
    until: Until = None,
    undo: Undo = False,
    by: By = None,
) -> None:
    """Send nothing about an incident for a while.

    It still counts as open.

    \b
    Example:
      calfair silence monitor.yml Serbia --until 6w --reason "Fix shipped"
    """
    _waive(monitor, "silence", incident, reason, until, undo, by)


def _waive(
    file: Path,
    action: Literal["accept", "silence"],
    name: str,
    reason: str,
    until: str | None,
    undo: bool,
    by: str | None,
) -> None:
    from calfair.monitor.operations.waive import end_of, waive
    from calfair.words import printable

    monitor = load(file)
    end = end_of(monitor, until) if until else None
    event = waive(monitor, action, name, by=who(by), reason=reason, until=end, undo=undo)
    print(printable(event.summary))
