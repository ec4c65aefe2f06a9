"""`calfair mitigate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from calfair.cli import study as options
from calfair.cli.shared import AsJson, Decimal, Encoding, Sheet, load, progress
from calfair.errors import ConfigError

if TYPE_CHECKING:
    from calfair.study.table import Table


def mitigate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A labelled table, or a monitor file (.yml).")
    ],
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The table's sensitive attribute.")
    ] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The table's outcome.")
    ] = None,
    out: options.OutOption = Path("calfair-mitigate"),
    as_json: AsJson = False,
    save: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="The remedy to save. Default: the recommended one."),
    ] = None,
    allow_attribute: Annotated[
        bool,
        typer.Option("--allow-attribute", help="Recommend even a remedy that decides by group."),
    ] = False,
    max_cost: Annotated[
        float, typer.Option(metavar="X", help="The most performance that a remedy may cost.")
    ] = 0.03,
    performance: Annotated[
        Literal["tpr", "accuracy", "f2"] | None,
        typer.Option(help="Default: tpr, the wins caught at the same share selected."),
    ] = None,
    learner: Annotated[
        Literal["logistic", "boosted", "forest"] | None,
        typer.Option(help="The kind of model to train. Default: the better of the first two."),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="METHOD", help="optimized_preprocessing or adversarial_debiasing."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="The baseline's cut. Every remedy selects as many rows."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Use a monitor's leads from this day on.")
    ] = None,
    reference: options.ReferenceOption = None,
    only: options.Only = None,
    exclude: options.Exclude = None,
    positive: options.Positive = None,
    blank_means: options.BlankMeans = None,
    max_rows: options.MaxRows = 50_000,
    seed: options.Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Compare remedies on held-out rows, and save the best.

    \b
    Examples:
      calfair mitigate leads.csv --group country --outcome won
      calfair mitigate monitor.yml --save reweighting
    """
    table, terms, serving = _read(
        file, only or [], since, group=group, outcome=outcome, exclude=exclude, positive=positive,
        blank_means=blank_means, decimal=decimal, encoding=encoding, sheet=sheet,
    )  # fmt: skip
    from calfair.report.mitigate import render_mitigation, show_mitigation
    from calfair.study.mitigate import Question, mitigate
    from calfair.study.output import Output
    from calfair.study.table import find_reference

    if reference:
        terms["reference"] = find_reference(table, reference)
    question = Question(
        threshold=threshold, learner=learner, performance=performance, max_cost=max_cost,
        allow_attribute=allow_attribute, also=also or (), max_rows=max_rows, seed=seed, **terms,
    )  # fmt: skip
    methods = [recipe.method for recipe in question.recipes]
    if save not in (None, *methods):
        raise ConfigError(f"--save is {save!r}, which is none of {', '.join(methods)}.")
    can_save = question.serves_groups or not question.score
    if save and not can_save:
        raise ConfigError(f"--save does not apply: a saved model cannot band {table.attribute}.")
    output = Output(out, "mitigate", file)
    if serving and serving.resolve().parent == out.resolve():
        raise ConfigError(f"The monitor's model is in {out}, and could be replaced. Change --out.")
    with progress() as show:
        result, models = mitigate(table, question, show)
    if can_save and (method := save or result.recommended):
        models[method].save(out / method)
        result = result.model_copy(update={"saved": method, "model": str(out / method)})
    result = output.write(result, render_mitigation)
    if as_json:
        print(result.model_dump_json())
    else:
        show_mitigation(result)


def _read(
    file: Path, only: list[str], since: str | None, **given: Any
) -> tuple["Table", dict[str, Any], Path | None]:
    """The rows, the terms that a monitor sets, and the path of the model that it runs."""
    given = {name: value for name, value in given.items() if value is not None}
    if file.suffix.lower() not in (".yml", ".yaml"):
        if not {"group", "outcome"} <= set(given):
            raise typer.BadParameter("a table needs --group and --outcome.", param_hint="FILE")
        if since:
            raise typer.BadParameter("it needs a monitor file.", param_hint="--since")
        from calfair.study.table import read

        return read(file, only=only, **given), {}, None
    for name in given:
        option = f"--{name.replace('_', '-')}"
        raise typer.BadParameter("a monitor file settles this itself.", param_hint=option)
    from calfair.study.stored import read_monitor

    monitor = load(file)
    serving = Path(monitor.model.path) if monitor.model else None
    return *read_monitor(monitor, only=only, since=since), serving
