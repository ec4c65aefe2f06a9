"""A study as a page and in the terminal."""

from collections.abc import Mapping
from typing import Any

from calfair.report.rendering import render
from calfair.report.terminal import say, show_table
from calfair.results.assessment import Estimate
from calfair.results.study import Data, Study
from calfair.words import ABSENT, decimal, interval, plural

SIGNS = {"held": ("pass", "✓"), "not held": ("breach", "✕"), "unclear": ("inconclusive", "?")}
MEASURES = {
    "ece": ("ECE", 4, 1),
    "brier_positive": ("Brier, positives", 4, 1),
    "brier_negative": ("Brier, negatives", 4, 1),
    "log_loss": ("Log loss", 4, 1),
    "f2": ("F2", 3, 1),
    "ppv_gap": ("PPV gap", 2, 1),
    "delta_p_fp": ("|ΔP| in points, false positives", 2, 100),
    "delta_p_fn": ("|ΔP| in points, false negatives", 2, 100),
}
"""Each one's name, its decimal places, and the factor that gives its unit."""


def render_study(study: Study) -> str:
    return render(
        "study.html",
        study=study,
        headline=headline(study),
        written=written,
        SIGNS=SIGNS,
        MEASURES=MEASURES,
    )


def show_study(study: Study) -> None:
    say(headline(study), "bold")
    show_data(study.data)
    say()
    rows = ([m.title, decimal(m.train.value), ranged(m.cv), ranged(m.test)] for m in study.models)
    show_table(["F2", "Train", "Cross-validated", "Test"], rows)
    say()
    names = ["ece", "brier_positive", "log_loss", "f2"]
    rows = (
        [
            each.title,
            *(decimal(each.measures[name].value, MEASURES[name][1]) for name in names),
            decimal(each.same_rows.ece if each.same_rows else None, 4),
        ]
        for each in study.calibrators
    )
    show_table(["Test rows", *(MEASURES[name][0] for name in names), "ECE, same rows"], rows)
    say()
    for claim in study.claims:
        say(f"{SIGNS[claim.verdict][1]} {claim.claim}: {claim.verdict}. {claim.evidence}")
    say()
    for note in study.notes:
        say(f"Note: {note}")
    say(f"Model: {study.model}")
    say(f"Report: {study.report}")


def headline(study: Study) -> str:
    winner = next(each for each in study.models if each.family == study.winner)
    verdicts = [claim.verdict for claim in study.claims]
    tally = ", ".join(f"{verdicts.count(each)} {each}" for each in SIGNS if each in verdicts)
    search = f"{winner.title} won the search."
    if not study.beats_everyone:
        search = f"No model clearly beats selecting everyone (F2 {decimal(study.everyone_f2, 3)})."
    return f"{search} The paper's {len(verdicts)} claims: {tally}."


def show_data(data: Data) -> None:
    say(
        f"{plural(data.rows, 'row')}, {data.positives:,} positive; {data.test_rows:,} held out. "
        f"Features: {', '.join(data.features)}.",
        "dim",
    )
    if data.left_out:
        say(f"Left out: {'; '.join(map(' '.join, data.left_out.items()))}.", "dim")


def ranged(estimate: Estimate) -> str:
    if estimate.value is None:
        return ABSENT
    return f"{decimal(estimate.value)} ({interval(estimate.low, estimate.high)})"


def written(setting: Mapping[str, Any]) -> str:
    text = ", ".join(f"{name} {value:g}" for name, value in setting.items())
    return text.replace("_", " ").replace("l2", "L2")
