"""`calfair demo`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from calfair.cli.shared import progress


def demo(
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Where to put it. An unchanged demo there is replaced."),
    ] = Path("demo-output"),
    fair: Annotated[
        bool, typer.Option("--fair", help="Use the same leads with nothing going wrong.")
    ] = False,
) -> None:
    """Run the whole job on generated leads, with two faults in them.

    Trains a model and replays eight months, in which a page names a broken feature and a
    candidate is compared, shipped and verified. The last week is an Airflow DAG run that sends its
    email and alert to servers on this machine.

    \b
    Example:
      calfair demo --out demo-output
    """
    with progress() as draw:
        steps: set[str] = set()

        def show(what: str, done: int, total: int | None) -> None:
            draw(what, done, total)
            if what not in steps and not sys.stderr.isatty():
                steps.add(what)
                typer.echo(f"{what}...", err=True)

        show("Loading calfair", 0, None)
        from calfair.demo.tour import tour
        from calfair.report.terminal import show_run

        seen = tour(out, fair=fair, progress=show)
    for line in seen.repair:
        typer.echo(f"{line}\n")
    show_run(seen.run)
    typer.echo(f"\nThe leads are generated. {seen.story}\n")
    typer.echo(f"Report   {seen.report}")
    typer.echo(f"Email    {seen.email} (as received: email.eml)")
    typer.echo(f"Alert    {seen.alert or 'none was sent'}")
    if seen.repair:
        typer.echo(f"Earlier  {seen.report.with_name('first-page.html')}, and comparison.html")
    typer.echo(f"Monitor  {seen.monitor}")
    typer.echo(f"\nNext: calfair status {shlex.quote(str(seen.monitor))}")
    typer.echo("With your own leads: calfair init FILE")
