"""`calfair score` and `calfair explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calfair.cli.shared import AsJson, MonitorFile, load
from calfair.errors import ConfigError

if TYPE_CHECKING:
    from calfair.results.explanation import Explanation

_CUTS = {
    "threshold": "the threshold",
    "top": "the cut that filled that period's capacity,",
    "f2": "the F2-best cut",
    "command": "the cut set by command,",
}


def score(
    monitor: MonitorFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The leads to score.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write them.")],
) -> None:
    """Add `probability` and `selected` to a file of leads, with the live calibrator and cut.

    \b
    Example:
      calfair score monitor.yml today.csv --out calls.csv
    """
    settings = load(monitor)
    if out.resolve() in (file.resolve(), monitor.resolve()):
        raise ConfigError(f"--out would overwrite {out}. Name another file.")
    from calfair.monitor.operations.score import score_file
    from calfair.report.export import write_csv

    table = score_file(settings, file)
    write_csv(table, out)
    for note in table.attrs["notes"]:
        print(f"Note: {note}", file=sys.stderr)
    print(f"Wrote {len(table):,} leads to {out}; {table['selected'].sum():,} are selected.")


def explain(
    monitor: MonitorFile,
    lead: Annotated[str, typer.Argument(metavar="ID", help="The lead's id.")],
    as_json: AsJson = False,
) -> None:
    """Say why one lead was or was not selected.

    \b
    Example:
      calfair explain monitor.yml L0001234
    """
    from calfair.monitor.operations import lookup

    found = lookup.explain(load(monitor), lead)
    if as_json:
        print(found.model_dump_json())
    else:
        _show(found)


def _show(lead: "Explanation") -> None:
    from calfair.report.terminal import say, show_table

    decided = {True: "was selected", False: "was not selected", None: "has no decision"}
    say(f"Lead {lead.id} {decided[lead.selected]}: {_why(lead)}.", "bold")
    say(f"{lead.group}, {lead.time:%Y-%m-%d %H:%M} UTC. Outcome: {lead.outcome}.")
    if lead.probability is not None:
        model = f"Model {lead.model}" if lead.model else "The score"
        calibrated = f"calibrator {lead.calibrator} made it {lead.probability:.4g}"
        say(f"{model} gave {lead.raw:.4g}; {calibrated}.")
    if lead.contributions:
        rows = (
            [each.feature, _value(each.value), f"{each.delta_p:+.4f}"]
            for each in lead.contributions
        )
        show_table(["Feature", "Value", "ΔP"], rows)
        say("ΔP is how much of the probability would go without the feature's SHAP value.", "dim")


def _why(lead: "Explanation") -> str:
    if lead.decided_by == "log":
        return (
            "the decision log has none yet" if lead.selected is None else "the decision log says so"
        )
    if lead.selected is None or lead.cut is None:
        return (
            "no cut had been chosen at its time" if lead.cut is None else "it has not settled yet"
        )
    what = "calibrated probability" if lead.applies_to == "calibrated" else "score"
    side = "at or above" if lead.selected else "below"
    cut = "the cut that held the selection," if lead.held else _CUTS[lead.decided_by]
    return f"its {what}, {lead.compared:.6g}, is {side} {cut} {lead.cut:.6g}"


def _value(value: float | str | None) -> str:
    return f"{value:g}" if isinstance(value, float) else value or "blank"
