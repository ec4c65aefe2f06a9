"""A comparison of remedies as a page and in the terminal."""

import json
from pathlib import Path

from calfair.report.labels import place_labels
from calfair.report.rendering import render
from calfair.report.study import ranged, show_data, written
from calfair.report.terminal import say, show_table
from calfair.results.assessment import Estimate
from calfair.results.remedies import Candidate, Mitigation
from calfair.words import metric_name, points, upper_first


def render_mitigation(result: Mitigation) -> str:
    return render(
        "mitigate.html",
        result=result,
        unit="row",
        place_labels=place_labels,
        written=written,
        cutoffs=cutoffs,
        loss=loss,
        settings=monitor_lines(result),
    )


def show_mitigation(result: Mitigation) -> None:
    say(result.headline, "bold")
    show_data(result.data)
    say(f"Baseline: {result.baseline}.", "dim")
    say()
    performance = upper_first(metric_name(result.performance))
    rows = (
        [
            each.method + " *" * each.uses_attribute,
            ranged(loss(each)) + " †" * bool(each.undefined_ratios),
            ranged(each.performance),
            points(each.cost.value),
        ]
        for each in result.candidates
    )
    show_table(["On held-out rows", "Total loss", performance, "Cost"], rows)
    say(f"* Uses {result.data.attribute} in every decision. Cost is in points.", "dim")
    if any(each.undefined_ratios for each in result.candidates):
        say("† Some ratios are undefined, and missing from the sum.", "dim")
    say()
    for note in result.notes:
        say(f"Note: {note}")
    if result.saved and (own := cutoffs(result.candidate(result.saved))):
        say(f"Cutoffs on {result.score or 'the unadjusted probability'}: {own}.")
    if result.saved:
        say(f"Saved {result.saved}. To run it, merge these into the monitor file:")
        for line in monitor_lines(result):
            say(f"  {line}")
    else:
        say("Nothing was saved. --save METHOD saves any remedy of the table.")
    say(f"Report: {result.report}")


def loss(candidate: Candidate) -> Estimate:
    ends = {"low": candidate.total_loss_low, "high": candidate.total_loss_high}
    return Estimate(value=candidate.total_loss, **ends)


def monitor_lines(result: Mitigation) -> list[str]:
    """The settings that run a saved remedy. Its cut is on the score, which no refit moves."""
    if not (result.saved and result.model):
        return []
    path = json.dumps(str(Path(result.model).absolute()), ensure_ascii=False)
    cut = result.candidate(result.saved).cut
    lines = [f"model: {{path: {path}}}", f"decision: {{threshold: {cut!r}, applies_to: score}}"]
    # A history of logged scores cannot be continued with a model's.
    fresh = ["columns: {score: null, model_version: null}", "store: {path: .calfair/remedied}"]
    return lines + fresh * bool(result.score)


def cutoffs(candidate: Candidate) -> str:
    return ", ".join(f"{group} {cutoff:.4g}" for group, cutoff in candidate.cutoffs.items())
