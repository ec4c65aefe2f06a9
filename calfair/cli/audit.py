"""`calfair audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from calfair.cli.shared import FINDING, AsJson, Encoding, Sheet, write_page
from calfair.errors import ConfigError

# `alert` is what `calfair run --fail-on` calls the status that a breach gives.
_GATES: dict[str, Any] = {
    "breach": "breach",
    "alert": "breach",
    "outside": "outside",
    "inconclusive": "inconclusive",
}


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def _gates(given: str | None) -> str | None:
    if given is not None and not set(given.split(",")) <= set(_GATES):
        raise typer.BadParameter("choose breach, outside or inconclusive.")
    return given


def audit(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines.")
    ],
    group: Annotated[
        list[str],
        _option("COLUMN", "The attribute. Repeat it to add others and their intersection."),
    ],
    outcome: Annotated[str | None, _option("COLUMN", "What really happened.")] = None,
    score: Annotated[
        list[str] | None, _option("COLUMN", "A model's score. Repeat it to compare models.")
    ] = None,
    threshold: Annotated[
        list[float] | None, _option("X", "The lowest selected score: one for all, or one each.")
    ] = None,
    decision: Annotated[str | None, _option("COLUMN", "The decision really taken.")] = None,
    model: Annotated[
        list[Path] | None, _option("PATH", "Score with this model, which gives ΔP. Repeatable.")
    ] = None,
    reference: Annotated[
        list[str] | None, _option("GROUP", "A group, `highest` or `rest`. Default: the largest.")
    ] = None,
    positive: Annotated[
        list[str] | None, _option("VALUE", "A positive outcome. Can be repeated.")
    ] = None,
    selected: Annotated[
        list[str] | None, _option("VALUE", "A decision that means selected. Can be repeated.")
    ] = None,
    unfavourable: Annotated[
        bool, typer.Option("--unfavourable", "--unfavorable", help="Being selected does harm.")
    ] = False,
    band: Annotated[float, _option("X", "The lowest acceptable ratio. Default: 0.8.")] = 0.8,
    score_range: Annotated[
        tuple[float, float] | None, _option("LOW HIGH", "The scores that mean 0% and 100%.")
    ] = None,
    blank_means: Annotated[str | None, _option("lost|unknown", "What a blank outcome is.")] = None,
    observed_for: Annotated[
        str | None, _option("all|selected", "Whose outcomes can be seen.")
    ] = None,
    bunch: Annotated[
        str | None, _option("COLUMN", "Rows that share this value are not independent.")
    ] = None,
    region: Annotated[
        list[str] | None, _option("NAME=A,B", "Merge groups under one name. Can be repeated.")
    ] = None,
    bands: Annotated[
        list[str] | None, _option("COLUMN=X,Y", "Group a numeric attribute at these values.")
    ] = None,
    min_size: Annotated[int, _option("N", "Merge groups of fewer rows into (other).")] = 0,
    segment: Annotated[
        list[str] | None, _option("COLUMN", "Split gaps into mix and rate by it. Can be repeated.")
    ] = None,
    proxies: Annotated[
        bool, typer.Option("--proxies", help="Find the features that give the group away.")
    ] = False,
    individual: Annotated[
        bool, typer.Option("--individual", help="Check that similar leads are treated alike.")
    ] = False,
    feature: Annotated[
        list[str] | None,
        _option(
            "COLUMN[=ENCODING]",
            "A feature for --proxies and --individual or, with an encoding, for --model.",
            "--feature",
            "--features",
        ),
    ] = None,
    criterion: Annotated[
        list[str] | None, _option("NAME", "Judge only these, such as equal_opportunity.")
    ] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(
            metavar="breach|outside|inconclusive",
            callback=_gates,
            help="Exit with 3 on a proven breach, on a ratio outside the band, or short of a pass.",
        ),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, _option("FILE", "Also write a self-contained page.")] = None,
    decimal: Annotated[str | None, _option(".|,", "The file's decimal mark.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    missing: Annotated[
        str | None, _option("NUMBER|blank", "What stood for a missing value in training.")
    ] = None,
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Load a pickled model, which can run any code.")
    ] = False,
) -> None:
    """Check one table's fairness, with no monitor file or store.

    \b
    Examples:
      calfair audit a.csv --group country --outcome won --score p --threshold 0.3
      calfair audit calls.xlsx --group country --decision called --fail-on breach
    """
    if html and html.resolve() == file.resolve():
        raise ConfigError("--html names the file that is audited. Choose another name.")
    regions = _lists(region, "--region", "Balkans=Serbia,Croatia")
    edges: Any = _lists(bands, "--bands", "age=25,40,60")
    from calfair.auditing.audit import audit

    result = audit(
        file, group=group, outcome=outcome, score=score, threshold=threshold, decision=decision,
        model=model, reference=reference, positive=positive, selected=selected,
        favourable=not unfavourable, band=band, score_range=score_range, blank_means=blank_means,
        observed_for=observed_for, regions=regions, min_size=min_size, proxies=proxies,
        individual=individual, features=_features(feature), criteria=criterion, decimal=decimal,
        encoding=encoding, sheet=sheet, allow_pickle=allow_pickle, bunch=bunch, bands=edges,
        segments=segment, missing=missing,
    )  # fmt: skip
    if html:
        write_page(html, result.html())
    if as_json:
        print(result.model_dump_json())
    else:
        from calfair.report.split import show_splits
        from calfair.report.terminal import show_audit

        show_audit(result)
        show_splits(result)
    if fail_on and any(result.fails(_GATES[gate]) for gate in fail_on.split(",")):
        raise typer.Exit(FINDING)


def _lists(given: list[str] | None, option: str, example: str) -> dict[str, list[str]]:
    import csv

    lists: dict[str, list[str]] = {}
    for text in given or ():
        name, _, items = text.partition("=")
        if not (name.strip() and items.strip()):
            raise typer.BadParameter(f"write it like {example}.", param_hint=option)
        lists.setdefault(name.strip(), []).extend(next(csv.reader([items])))
    return lists


def _features(given: list[str] | None) -> dict[str, Any]:
    """`plan=category`, or `plan={encoding: category, baseline: free}` as in a monitor file."""
    from calfair.config.loading import parse_yaml

    parts = [text.partition("=") for text in given or ()]
    if len({name for name, _, _ in parts}) < len(parts):
        raise typer.BadParameter("it names a column twice.", param_hint="--feature")
    return {
        name: parse_yaml(text, f"--feature {name}") if text else None for name, _, text in parts
    }
