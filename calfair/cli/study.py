"""`calfair study`, and the options that it shares with `calfair mitigate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from calfair.cli.shared import AsJson, Decimal, Encoding, Sheet, progress

Positive = Annotated[
    list[str] | None, typer.Option(metavar="VALUE", help="A positive outcome. Can be repeated.")
]
BlankMeans = Annotated[
    Literal["lost", "unknown"] | None,
    typer.Option(help="What a blank outcome is. Unknown rows are left out."),
]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Not a feature. Can be repeated.")
]
Only = Annotated[
    list[str] | None, typer.Option(metavar="GROUP", help="Use only these groups. Repeat it.")
]
ReferenceOption = Annotated[
    str | None,
    typer.Option(metavar="GROUP", help="A group, `highest` or `rest`. Default: the largest."),
]
MaxRows = Annotated[
    int, typer.Option(metavar="N", min=100, help="A longer table is sampled down to this.")
]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, max=2**31 - 1, help="Decides every random choice.")
]
OutOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Where the report, JSON and model go.")
]


def study(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines.")
    ],
    group: Annotated[str, typer.Option(metavar="COLUMN", help="The sensitive attribute.")],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="What really happened.")],
    out: OutOption = Path("calfair-study"),
    as_json: AsJson = False,
    positive: Positive = None,
    blank_means: BlankMeans = None,
    exclude: Exclude = None,
    only: Only = None,
    reference: ReferenceOption = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="One cut for every model. Default: each one's F2-best."),
    ] = None,
    max_rows: MaxRows = 50_000,
    search_rows: Annotated[
        int | None,
        typer.Option(metavar="N", min=50, help="Rows to search on. Default: 5,000 to 20,000."),
    ] = None,
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Search 88 models, calibrate the best, and test its fairness.

    The other columns are the features, but for ids, dates and free text. The winner is saved for a
    monitor to use.

    \b
    Example:
      calfair study leads.csv --group country --outcome won --out study/
    """
    from calfair.models.folder import check_replaceable
    from calfair.report.study import render_study, show_study
    from calfair.study import paper
    from calfair.study.output import Output
    from calfair.study.table import find_reference, read

    table = read(
        file, group=group, outcome=outcome, positive=positive, blank_means=blank_means,
        exclude=exclude or (), only=only or (), decimal=decimal, encoding=encoding, sheet=sheet,
    )  # fmt: skip
    design = paper.Design(
        reference=find_reference(table, reference), threshold=threshold, max_rows=max_rows,
        search_rows=search_rows, seed=seed,
    )  # fmt: skip
    output, folder = Output(out, "study", file), out / "model"
    check_replaceable(folder)
    with progress() as show:
        result, model = paper.study(table, design, show)
    model.save(folder)
    result = output.write(result.model_copy(update={"model": str(folder)}), render_study)
    if as_json:
        print(result.model_dump_json())
    else:
        show_study(result)
