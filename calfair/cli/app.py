"""The `calfair` command."""

import atexit
import gc
import os
import sys
from typing import Any, cast

import typer

from calfair.cli import (
    audit,
    check,
    compare,
    demo,
    export,
    incidents,
    init,
    leads,
    metrics,
    mitigate,
    notify,
    rebuild,
    report,
    run,
    score,
    serving,
    status,
    study,
    train,
)
from calfair.cli.help import CommandsByJob, OptionsByJob
from calfair.cli.once import EachOptionOnce
from calfair.errors import CalfairError

_JOBS: dict[str, list[Any]] = {
    "Set up": [demo.demo, init.init, check.check, train.train, notify.notify_test],
    "Run": [run.run, run.replay, score.score],
    "Read the results": [
        *(status.status, status.history, report.report, score.explain),
        *(export.export, metrics.metrics),
    ],
    "Answer a page": [
        *(incidents.accept, incidents.silence, compare.compare, mitigate.mitigate),
        *(serving.rollback, serving.approve, serving.cut),
    ],
    "Look after the store": [leads.set_aside, leads.forget, rebuild.rebuild],
    "Analyse a table": [audit.audit, study.study],
}


class _Command(EachOptionOnce, OptionsByJob):
    pass


app = typer.Typer(
    cls=CommandsByJob,
    help="Monitor a model's fairness and calibration. Start with `calfair demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for job, commands in _JOBS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=job)(command)


def main() -> None:
    # JSON is UTF-8 whatever the locale, and a pipe on Windows cannot otherwise take "ΔP".
    cast(Any, sys.stdout).reconfigure(encoding="utf-8")
    # The libraries make a million lasting objects. Searching them for cycles, as they are
    # imported and again at exit, takes a third of a short run.
    gc.set_threshold(50_000, 5, 10)
    atexit.register(gc.freeze)
    # The matrices here are small. Idle BLAS threads spin, and so starve XGBoost's own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except CalfairError as error:
        sys.exit(f"Error: {error}")
