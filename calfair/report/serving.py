"""What was served, and what calibration had to do with it, in sentences."""

from calfair.results.assessment import BeforeAfter
from calfair.results.calibration import Refit
from calfair.results.run import Run
from calfair.results.serving import Serving
from calfair.words import count, day, decimal, percent, sentence

_CUT_ORIGINS = {
    "threshold": "the stated threshold",
    "top": "set by call capacity",
    "f2": "chosen once, for the best F2",
    "command": "set by command",
}
_REFITS = {
    "promoted": "promoted",
    "refused": "refused",
    "skipped": "skipped",
    "waiting": "held for approval",
}
_NO_REAL_CHANGE = 0.005


def decision_rule(serving: Serving) -> str:
    if serving.decided_by == "log":
        return "as logged in the source"
    if serving.cut is None or serving.decided_by == "nothing":
        return "the top leads, by call capacity" if serving.decided_by == "top" else "no cut yet"
    origin = "which holds the selection" if serving.held else _CUT_ORIGINS[serving.decided_by]
    return f"{scale_name(serving)} of {serving.cut:.4g} or more ({origin})"


def scale_name(serving: Serving) -> str:
    return "calibrated probability" if serving.applies_to == "calibrated" else "score"


def share_selected(run: Run) -> str:
    """The share of the window's decided leads that were selected; empty if none is decided."""
    share = run.overall.get("selection_rate")
    if share is None or share.value is None:
        return ""
    since = f" since {day(run.span.start)}" if run.span else ""
    return f"Share selected: {percent(share.value)} of the leads decided{since}."


def share_line(refit: Refit) -> str:
    """What a calibrator does to the share selected; empty if the cut does not depend on it."""
    if refit.share_before is None or refit.share_after is None:
        return ""
    shares = f"from {percent(refit.share_before)} to {percent(refit.share_after)}"
    if refit.held:
        return f"The selection is held: on the same leads, the share selected would go {shares}."
    verb = "would go" if refit.decision == "waiting" else "goes"
    return f"On the same leads, the share selected {verb} {shares}."


def request_line(version: int, refit: Refit) -> str:
    return " ".join(filter(None, [f"{version}:", share_line(refit), refit.reason]))


def calibration_story(run: Run) -> list[str]:
    lines = [_served(run.serving)]
    if run.calibration is None:
        lines.append("No lead in the window has both a score and an outcome to measure it by.")
    elif run.calibration.calibrated and run.calibration.calibrated != run.calibration.raw:
        lines += [_effect(run.calibration), _reach(run)]
    return lines + (_refit(run.refit) if run.refit else [])


def _served(serving: Serving) -> str:
    if serving.decided_by == "log":
        return "Decisions are those that the source logged, whatever the calibrator gave."
    if serving.held:
        return (
            f"Calibrator {serving.calibrator} gives the probabilities. It would move the share "
            "selected too far, so the selection stays as it is unless someone approves."
        )
    if serving.applies_to == "score":
        return "The cut applies to the raw score, so no refit changes who is selected."
    if not serving.calibrator:
        return "The raw probability is served, as no calibrator is live."
    return (
        f"The calibrated probability is served, now by calibrator {serving.calibrator}. "
        "The cut applies to it, so refits can change how many leads are selected, within the band."
    )


def _effect(both: BeforeAfter) -> str:
    raw, calibrated = both.raw, both.calibrated or both.raw
    gain = 1 - calibrated.log_loss / raw.log_loss if raw.log_loss else 0.0
    effect = "made the probabilities " + ("better" if gain > 0 else "worse")
    return (
        f"On {count(raw.n)} leads that it had not seen, calibration "
        f"{'made little difference' if abs(gain) < _NO_REAL_CHANGE else effect}: "
        f"log loss went from {decimal(raw.log_loss, 4)} to {decimal(calibrated.log_loss, 4)}, and "
        f"the mean calibration error (ECE) from {percent(raw.ece)} to {percent(calibrated.ece)}."
    )


def _reach(run: Run) -> str:
    if run.settings.get("calibration", {}).get("by_group"):
        return "The group-aware layer is on: it uses the attribute, and can reorder leads."
    return (
        "It did not reorder leads. One map for everyone changes a group's PPV only as moving "
        "the cut would, so it is no remedy for a gap between groups."
    )


def _refit(refit: Refit) -> list[str]:
    lines = [f"This run's refit was {_REFITS[refit.decision]}. {sentence(refit.reason)}"]
    if share := share_line(refit):
        lines.append(share)
    if refit.group_aware_gain is not None and refit.group_aware_gain >= _NO_REAL_CHANGE:
        lines.append(
            f"A group-aware layer lowers log loss on unseen leads by a further "
            f"{percent(refit.group_aware_gain)}, but uses the attribute at decision time."
        )
    elif refit.group_aware_gain is not None:
        lines.append("A group-aware layer would gain next to nothing on unseen leads.")
    return lines
