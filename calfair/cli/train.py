"""`calfair train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calfair.cli.shared import MonitorFile, load, progress

if TYPE_CHECKING:
    from calfair.config import Monitor
    from calfair.study.train import Training


def train(
    monitor: MonitorFile,
    until: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Use leads up to this day. Default: all mature leads."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save it here as a candidate, which does not go live."),
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="FEATURE", help="Leave this feature out.")
    ] = None,
) -> None:
    """Fit an XGBoost model on the monitor's mature leads.

    It uses the columns under `model.features`, and is saved at `model.path`. The monitor judges
    only leads that come after the last one trained on.

    \b
    Examples:
      calfair train monitor.yml --until 2025-06-30
      calfair train monitor.yml --until 2025-06-30 --without country --out new
    """
    settings = load(monitor)
    from calfair.study.train import train
    from calfair.words import printable

    with progress() as show:
        show("Training", 0, None)
        training = train(settings, until=until, out=out, without=without or ())
    for line in _summary(training, settings, out):
        print(printable(line))
    if out:
        print(printable(f"Next: {shlex.join(['calfair', 'compare', str(monitor), str(out)])}"))


def _summary(training: "Training", monitor: "Monitor", out: Path | None) -> list[str]:
    model = training.model
    assert monitor.model and model.trained_through
    through = model.trained_through.astimezone(monitor.zone)
    fate = "can judge it" if out else "will be monitored"
    return [
        f"Saved model {model.version} in {out or monitor.model.path}",
        f"{training.trees} trees, fitted on {training.leads:,} mature leads with "
        f"{training.wins:,} wins. Leads after {through:%Y-%m-%d %H:%M %Z} {fate}.",
        f"Out of fold: AUC {training.auc:.3f}. The F2-best cut, {model.cut:.3g}, selects "
        f"{training.selected:.1%} of leads, with PPV {training.precision:.2f}, "
        f"TPR {training.recall:.2f} and F2 {training.f2:.2f}.",
        *(f"Warning: {warning}" for warning in training.warnings),
    ]
