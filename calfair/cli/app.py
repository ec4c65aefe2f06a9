"""The `calfair` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from calfair.errors import CalfairError

_COMMANDS = {
    "Start": ["demo.demo", "init.init", "check.check", "train.train"],
    "Monitor": ["run.run", "run.replay", "status.status", "status.history", "report.report"],
    "Serve": ["score.score", "score.explain", "serving.rollback", "serving.approve", "serving.cut"],
    "Respond": ["incidents.accept", "incidents.silence", "notify.notify_test", "metrics.metrics"],
    "Stored leads": ["leads.set_aside", "leads.forget"],
    "Analyse": ["audit.audit", "study.study", "mitigate.mitigate"],
}

app = typer.Typer(
    help="Monitor a scoring model's fairness and calibration. Start with `calfair demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for panel, commands in _COMMANDS.items():
    for command in commands:
        module, function = command.split(".")
        if find_spec(f"calfair.cli.{module}"):
            app.command()(getattr(import_module(f"calfair.cli.{module}"), function))


def main() -> None:
    try:
        app()
    except CalfairError as error:
        sys.exit(f"Error: {error}")
