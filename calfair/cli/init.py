"""`calfair init`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from calfair.sources.infer.proposal import Proposal

Role = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Use this column instead of a proposed one.")
]


def init(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An export of leads.")],
    wins: Annotated[
        Path | None, typer.Argument(metavar="[WINS]", help="Their outcomes, if kept apart.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The monitor file to write.")] = Path("monitor.yml"),
    name: Annotated[str | None, typer.Option(help="Default: from the file's name.")] = None,
    id: Role = None,
    time: Role = None,
    group: Role = None,
    outcome: Role = None,
    score: Role = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read 03/04/2026.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="How to read 1,234.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If not Unicode or cp1252.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Propose a monitor file and an expectation suite from a data file.

    \b
    Examples:
      calfair init leads.csv
      calfair init leads.xlsx wins.csv --group country
    """
    from calfair.sources.infer.proposal import propose
    from calfair.sources.infer.writing import write
    from calfair.words import printable

    given = _set(id=id, time=time, group=group, outcome=outcome, score=score)
    formats = _set(date_order=date_order, decimal=decimal, encoding=encoding, sheet=sheet)
    proposal = propose(file, wins, given=given, formats=formats)
    out = out / "monitor.yml" if out.is_dir() else out
    suite = write(proposal, out, name=name, force=force)
    print(printable(f"Read {proposal.rows:,} rows. Wrote {out} and {suite}."))
    for line in _summary(proposal, shlex.quote(str(out))):
        print(printable(line))


def _set(**options: str | None) -> dict[str, str]:
    return {key: value for key, value in options.items() if value}


def _summary(proposal: "Proposal", monitor: str) -> Iterator[str]:
    yield from [*proposal.notes, ""]
    yield from (f"  {role:<14} {column}" for role, column in proposal.roles.items())
    for setting, choice in proposal.choices.items():
        value = str(choice.value).lower() if isinstance(choice.value, bool) else choice.value
        yield f"  {setting.rpartition('.')[2]:<14} {value}  ({choice.why})"
    if proposal.doubts:
        yield from ["", "The data could not decide these:", *(f"  - {d}" for d in proposal.doubts)]
    if proposal.features:
        yield from ["", "There are no scores, so fit a model first:", f"  calfair train {monitor}"]
    yield from ["", "Next:", f"  calfair check {monitor}", f"  calfair run {monitor}"]
