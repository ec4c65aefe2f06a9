"""`calfair rollback`, `calfair approve` and `calfair cut`."""

from typing import Annotated

import typer

from calfair.cli.shared import By, MonitorFile, load, who


def rollback(
    monitor: MonitorFile,
    to: Annotated[
        int | None,
        typer.Option(
            metavar="VERSION",
            min=0,
            help="The version; 0 is the identity. Default: the one before.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Serve this stored model again instead."),
    ] = None,
    by: By = None,
) -> None:
    """Restore an earlier calibrator, or an earlier model.

    \b
    Examples:
      calfair rollback monitor.yml --to 12
      calfair rollback monitor.yml --model 3f9c1a7be204
    """
    if model is not None and to is not None:
        raise typer.BadParameter("a model comes back with its own calibrator.", param_hint="--to")
    from calfair.monitor.operations import deploy

    if model is not None:
        live = deploy.rollback_model(load(monitor), model, by=who(by))
        print(
            f"Model {model} is live, with calibrator {live.calibrator}, until `model.path` changes."
        )
        return
    version = deploy.rollback(load(monitor), to, by=who(by))
    print(f"Calibrator {version} is live. To stop refits, set `calibration.pin: {version}`.")


def approve(
    monitor: MonitorFile,
    version: Annotated[
        int | None,
        typer.Argument(metavar="VERSION", help="Without it, the waiting calibrators are listed."),
    ] = None,
    reject: Annotated[bool, typer.Option("--reject", help="Turn it down instead.")] = False,
    by: By = None,
) -> None:
    """Approve or reject a calibrator, or the selection it would make.

    \b
    Example:
      calfair approve monitor.yml 13
    """
    from calfair.monitor.operations import deploy
    from calfair.report.serving import request_line

    if version is None:
        waiting = deploy.waiting(load(monitor))
        print("\n".join(request_line(*each) for each in waiting) or "None is waiting.")
    else:
        print(deploy.approve(load(monitor), version, by=who(by), approved=not reject))


def cut(
    monitor: MonitorFile,
    to: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="The new cut, on the scale of `decision.threshold`. Default: the F2-best today.",
        ),
    ] = None,
    by: By = None,
) -> None:
    """Change the cut of a monitor that states no threshold.

    \b
    Example:
      calfair cut monitor.yml --to 0.2
    """
    from calfair.monitor.operations import deploy
    from calfair.report.serving import scale_name

    live = deploy.set_cut(load(monitor), to, by=who(by))
    print(f"The cut is now {live.cut:.4g}. It applies to the {scale_name(live)}.")
