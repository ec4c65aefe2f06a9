"""`calfair train`."""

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
) -> None:
    """Fit an XGBoost model on the monitor's mature leads and save it at `model.path`.

    It uses the columns under `model.features`. The monitor judges only leads that come after the
    last one trained on.

    \b
    Example:
      calfair train monitor.yml --until 2025-06-30
    """
    settings = load(monitor)
    from calfair.study.train import train
    from calfair.words import printable

    with progress() as show:
        show("Training", 0, None)
        training = train(settings, until=until)
    for line in _summary(training, settings):
        print(printable(line))


def _summary(training: "Training", monitor: "Monitor") -> list[str]:
    model = training.model
    assert monitor.model and model.trained_through
    through = model.trained_through.astimezone(monitor.zone)
    return [
        f"Saved model {model.version} in {monitor.model.path}",
        f"{training.trees} trees, fitted on {training.leads:,} mature leads with "
        f"{training.wins:,} wins. Leads after {through:%Y-%m-%d %H:%M %Z} will be monitored.",
        f"Out of fold: AUC {training.auc:.3f}. The F2-best cut, {model.cut:.3g}, selects "
        f"{training.selected:.1%} of leads, with PPV {training.precision:.2f}, "
        f"TPR {training.recall:.2f} and F2 {training.f2:.2f}.",
        *(f"Warning: {warning}" for warning in training.warnings),
    ]
