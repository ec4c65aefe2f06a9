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
from calfair.cli.once import EachOptionOnce
from calfair.errors import CalfairError

app = typer.Typer(
    help="Monitor a scoring model's fairness and calibration. Start with `calfair demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS: list[Any] = [
    *(demo.demo, init.init, check.check, train.train),
    *(run.run, run.replay, status.status, status.history, report.report, metrics.metrics),
    *(incidents.accept, incidents.silence, notify.notify_test),
    *(score.score, score.explain, serving.rollback, serving.approve, serving.cut),
    *(leads.set_aside, leads.forget, rebuild.rebuild),
    *(*compare.COMMANDS, *export.COMMANDS),
    *(audit.audit, study.study, mitigate.mitigate),
]
for command in _COMMANDS:
    app.command(cls=EachOptionOnce)(command)


def main() -> None:
    # JSON is UTF-8 whatever the locale, and a pipe on Windows cannot otherwise take "ΔP".
    cast(Any, sys.stdout).reconfigure(encoding="utf-8")
    # The libraries make a million lasting objects. Searching them for cycles, as they are
    # imported and again at exit, took a third of a short run.
    gc.set_threshold(50_000, 5, 10)
    atexit.register(gc.freeze)
    # The matrices here are small. Idle BLAS threads spin, and so starve XGBoost's own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except CalfairError as error:
        sys.exit(f"Error: {error}")
