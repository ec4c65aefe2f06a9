"""`calfair init`."""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from calfair.cli.shared import Decimal, Encoding, Sheet
from calfair.errors import CalfairError, DataError

if TYPE_CHECKING:
    from calfair.config import Monitor
    from calfair.config.source import Source
    from calfair.sources.infer.proposal import NotMonitorableError, Proposal

Role = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Use this column instead of a proposed one.")
]


def init(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="An export of leads.")] = None,
    wins: Annotated[
        Path | None, typer.Argument(metavar="WINS", help="Their outcomes, if kept apart.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="A database table, in place of FILE.")
    ] = None,
    query: Annotated[str | None, typer.Option(metavar="SQL", help="Or a query.")] = None,
    conn_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The database, from AIRFLOW_CONN_<ID>.")
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Or its URL, with no password.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The monitor file to write.")] = Path(
        "monitor.yml"
    ),
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The monitor's. Default: from the file's."),
    ] = None,
    id: Role = None,
    time: Role = None,
    group: Role = None,
    outcome: Role = None,
    score: Role = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read 03/04/2026.")
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Propose a monitor file and a suite from a file, table or query.

    \b
    Examples:
      calfair init leads.csv
      calfair init leads.xlsx wins.csv --group country
      calfair init --table leads --conn-id crm
    """
    from calfair.sources.infer.proposal import NotMonitorableError, propose
    from calfair.sources.infer.writing import write
    from calfair.words import printable

    given = _set(id=id, time=time, group=group, outcome=outcome, score=score)
    formats = _set(date_order=date_order, decimal=decimal, encoding=encoding, sheet=sheet)
    source = _source(file, _set(table=table, query=query, conn_id=conn_id, url=url))
    try:
        proposal = propose(source, wins, given=given, formats=formats)
    except NotMonitorableError as error:
        advice = _single_look(error, file, formats) if file else error.guesses
        raise DataError("\n".join(map(printable, [str(error), *advice]))) from None
    out = out / "monitor.yml" if out.is_dir() else out
    suite, runs = write(proposal, out, partial(_trial, rows=proposal.rows), name=name, force=force)
    print(printable(f"Read {proposal.rows:,} rows. Wrote {out} and {suite}."))
    for line in [*_summary(proposal), *_next_steps(proposal, shlex.quote(str(out)), runs=runs)]:
        print(printable(line))


def _trial(monitor: "Monitor", rows: int) -> tuple[list[str], bool]:
    """Try the source's start and, unless it is large, all of it as `check` does."""
    from calfair.monitor.operations.check import first_run_failure
    from calfair.sources.infer.doubts import trial
    from calfair.sources.infer.sample import ROWS_READ

    found, runs = trial(monitor)
    if runs and rows < ROWS_READ and (failure := first_run_failure(monitor)):
        return [*found, f"A run would stop: {failure}"], False
    return found, runs


def _source(file: Path | None, database: dict[str, str]) -> "Source":
    from urllib.parse import urlsplit

    from calfair.config.source import Source

    if file and not database:
        return Source(path=str(file))
    halves = [database.keys() & pair for pair in ({"table", "query"}, {"conn_id", "url"})]
    if file or any(len(half) != 1 for half in halves):
        raise typer.BadParameter("give FILE, or --table or --query with --conn-id or --url.")
    url = urlsplit(database.get("url", ""))
    if url.password or re.search("(?i)pass|pwd|token|secret", url.query):
        raise typer.BadParameter(
            "it would be written to the monitor file, password and all. Put it in "
            "AIRFLOW_CONN_CRM, and give --conn-id crm.",
            param_hint="--url",
        )
    return Source.model_validate(database)


def _single_look(error: "NotMonitorableError", file: Path, formats: dict[str, str]) -> list[str]:
    """The guesses, and an audit or a study of the file if trying it shows that it works."""
    options = error.options | {key: formats[key] for key in formats if key != "date_order"}
    command = "audit" if options.keys() & {"score", "decision"} else "study"
    if "group" not in options or (command == "study" and "outcome" not in options):
        return error.guesses
    try:
        findings = _try(command, file, options)
    except CalfairError as failure:
        return [*error.guesses, f"`calfair {command}` cannot use the file either: {failure}"]
    words = ["calfair", command, str(file)]
    for option, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            words += [f"--{option}", f"{value:g}" if isinstance(value, float) else value]
    return [*error.guesses, *findings, "For a single look at it, run:", f"  {shlex.join(words)}"]


def _try(command: str, file: Path, options: dict[str, Any]) -> list[str]:
    if command == "study":
        from calfair.study.table import read

        return read(file, **options).notes
    from calfair.auditing.audit import audit

    result = audit(file, **options)
    findings = [
        f"An audit sets aside {rows:,} of {result.rows.read:,} rows, where {reason}."
        for reason, rows in result.set_aside.items()
    ]
    if result.status == "invalid_data":
        findings.append("That is too many for a verdict, so fill them in or remove them first.")
    return findings


def _set(**options: str | None) -> dict[str, str]:
    return {key: value for key, value in options.items() if value}


def _summary(proposal: "Proposal") -> Iterator[str]:
    yield from [*proposal.notes, ""]
    yield from (f"  {role:<14} {column}" for role, column in proposal.roles.items())
    for setting, choice in proposal.choices.items():
        value = str(choice.value).lower() if isinstance(choice.value, bool) else choice.value
        yield f"  {setting.rpartition('.')[2]:<14} {value}  ({choice.why})"
    for setting, columns in {"segments": proposal.segments, "features": proposal.features}.items():
        if columns:
            yield f"  {setting:<14} {', '.join(columns)}"
    if proposal.left_out:
        yield from ["", "Left out:", *(f"  - {n} {why}" for n, why in proposal.left_out.items())]
    if proposal.doubts:
        yield from ["", "The data could not decide these:", *(f"  - {d}" for d in proposal.doubts)]


def _next_steps(proposal: "Proposal", monitor: str, *, runs: bool) -> Iterator[str]:
    yield from ["", "Next:" if runs else "Correct the data or the monitor file first. Then:"]
    if proposal.features:
        yield f"  calfair train {monitor}  # there are no scores, so fit a model first"
    yield from [f"  calfair check {monitor}", f"  calfair run {monitor}"]
