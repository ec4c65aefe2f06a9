"""Say in the terminal why one lead was or was not selected."""

from calfair.report.terminal import say, show_table
from calfair.results.explanation import Explanation

_CUTS = {
    "threshold": "the threshold",
    "top": "the cut that filled that period's capacity,",
    "f2": "the F2-best cut",
    "command": "the cut set by command,",
}


def show_explanation(lead: Explanation) -> None:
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


def _why(lead: Explanation) -> str:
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
