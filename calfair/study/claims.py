"""The paper's findings, each checked against one study's test rows."""

from collections.abc import Sequence
from typing import Any

from calfair.results.study import Calibrated, Claim, Finalist, Level
from calfair.words import decimal

_PAPERS_WORST_DROP = 0.04
"""Of F2, under the strongest noise or corruption."""


def check(
    models: Sequence[Finalist],
    calibrators: Sequence[Calibrated],
    levels: Sequence[Level],
    *,
    thin: bool,
    useful: bool,
) -> list[Claim]:
    """Give each of the paper's claims a verdict.

    On `thin` test rows, one that has no interval behind it is unclear. So is which model is
    best, unless one is `useful`: clearly better than selecting everyone.
    """
    pair = _Pair(*calibrators[:2])
    same_rows = pair.after.same_rows and decimal(pair.after.same_rows.ece, 4)
    at_half = f"{decimal(pair.before.f2_at_half)} to {decimal(pair.after.f2_at_half)}"
    return [
        _unless(not useful, _best_model(models)),
        pair.claim(
            "Isotonic calibration lowers ECE",
            {"ece": "ECE"},
            f" Fitted on the test rows, as in the paper: {same_rows}.",
        ),
        _unless(thin, _best_calibrator(calibrators[1:4])),
        pair.claim(
            "It lowers both classes' Brier scores",
            {"brier_positive": "Positives", "brier_negative": "Negatives"},
        ),
        pair.claim("It raises F2", {"f2": "F2"}, f" At a cut of 0.5: {at_half}."),
        pair.claim(
            "It halves the attribute's ΔP",
            {"delta_p_fp": "False positives", "delta_p_fn": "False negatives"},
            by=0.5,
        ),
        pair.claim("It narrows the gap in PPV between groups", {"ppv_gap": "Highest minus lowest"}),
        _unless(thin, _robust(levels)),
    ]


class _Pair:
    def __init__(self, before: Calibrated, after: Calibrated) -> None:
        self.before, self.after = before, after

    def claim(self, text: str, measures: dict[str, str], more: str = "", by: float = 0) -> Claim:
        """Held if the bootstrap's interval shows it for every measure, not held if against any."""
        verdicts = {self._verdict(name, by) for name in measures}
        verdict: Any = next(each for each in ("not held", "unclear", "held") if each in verdicts)
        evidence = " ".join(f"{label}: {self._moved(name)}." for name, label in measures.items())
        return Claim(claim=text, verdict=verdict, evidence=evidence + more)

    def _verdict(self, name: str, by: float) -> str:
        change, before = self.after.changes[name], self.before.measures[name].value
        if change.low is None or change.high is None or (by and not before):
            return "unclear"
        least, most = (change.low, change.high) if name == "f2" else (-change.high, -change.low)
        needed = by * (before or 0)
        return "held" if least > needed else "not held" if most <= needed else "unclear"

    def _moved(self, name: str) -> str:
        values = (each.measures[name].value for each in (self.before, self.after))
        scale, unit = (100, " points") if name.startswith("delta_p") else (1, "")
        places = 2 if unit or name in ("f2", "ppv_gap") else 4
        shown = ("undefined" if v is None else decimal(scale * v, places) for v in values)
        return " to ".join(shown) + unit


def _best_model(models: Sequence[Finalist]) -> Claim:
    first, second = sorted(models, key=lambda each: -(each.cv.value or 0))[:2]
    other = (
        second if first.family == "xgboost" else next(m for m in models if m.family == "xgboost")
    )
    scores = ", ".join(f"{each.title} {decimal(each.cv.value, 3)}" for each in (first, other))
    return _fact(
        "XGBoost is the best model", first.family == "xgboost", f"Cross-validated F2: {scores}."
    )


def _best_calibrator(three: Sequence[Calibrated]) -> Claim:
    best = min(three, key=lambda each: each.quality.ece)
    errors = ", ".join(f"{each.title} {decimal(each.quality.ece, 4)}" for each in three)
    return _fact(
        "It is the best of the three calibrators", best.method == "isotonic", f"ECE: {errors}."
    )


def _robust(levels: Sequence[Level]) -> Claim:
    clean, *disturbed = (each.measures["f2"] or 0 for each in levels if each.kind != "missing")
    return _fact(
        f"Noise and corruption cost at most {_PAPERS_WORST_DROP} of F2",
        clean - min(disturbed) <= _PAPERS_WORST_DROP,
        f"F2 is {decimal(clean, 3)} on clean rows and {decimal(min(disturbed), 3)} at its worst.",
    )


def _unless(doubted: bool, claim: Claim) -> Claim:
    return claim.model_copy(update={"verdict": "unclear"}) if doubted else claim


def _fact(text: str, true: bool, evidence: str) -> Claim:
    return Claim(claim=text, verdict="held" if true else "not held", evidence=evidence)
