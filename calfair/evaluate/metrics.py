"""A comparison's arrays to `Metric` results, each undefined one with its reason."""

from collections.abc import Mapping, Sequence
from math import erfc, isfinite, sqrt
from typing import Any

from calfair.fairness.ratios import Comparison, verdicts, within_band
from calfair.results.assessment import Metric

NO_MODEL = "No lead was explained: ΔP needs the model itself, not only its scores or decisions."

_NOTHING_TO_COUNT = {
    "selection_rate": "No lead has a decision yet.",
    "accuracy": "No lead has a known outcome.",
    "influence": "No lead of this group was explained.",
    **dict.fromkeys(("ppv", "fdr"), "No selected lead has a known outcome."),
    **dict.fromkeys(("npv", "for"), "No unselected lead has a known outcome."),
    **dict.fromkeys(("tpr", "fnr"), "No lead has a positive outcome."),
    **dict.fromkeys(("fpr", "tnr"), "No lead has a negative outcome."),
    **dict.fromkeys(("f1", "f2", "threat_score"), "No lead was selected or positive."),
}
# These rise as more of a group gets the positive decision (1) or the negative one (-1).
_LEANS = {"selection_rate": 1, "tpr": 1, "fpr": 1, "influence": 1, "tnr": -1, "fnr": -1}
_ERROR_RATES = ("fdr", "for")


def to_metrics(
    comparison: Comparison,
    names: Sequence[str],
    *,
    band: float,
    favourable: bool,
    unknowable: Mapping[str, str],
    no_reference: str | None,
) -> list[dict[str, Metric]]:
    """Each group's metrics by name. `unknowable` gives the reason for those that no group has."""
    verdict = verdicts(comparison.ratio, comparison.ratio_low, comparison.ratio_high, band)
    arrays = comparison._asdict() | {"verdict": verdict}
    arrays["inside"] = within_band(comparison.ratio, band)
    withheld = {name: Metric(reason=reason) for name, reason in unknowable.items()}
    table = []
    for group in zip(*(array.tolist() for array in arrays.values()), strict=True):
        cells = (dict(zip(arrays, cell, strict=True)) for cell in zip(*group, strict=True))
        table.append(
            {
                name: withheld.get(name) or _metric(name, cell, favourable, no_reference)
                for name, cell in zip(names, cells, strict=True)
            }
        )
    return table


def finite(number: float) -> float | None:
    return number if isfinite(number) else None


def _metric(name: str, cell: dict[str, Any], favourable: bool, no_reference: str | None) -> Metric:
    has_ratio, breach = isfinite(cell["ratio"]), cell["verdict"] == "breach"
    outside = breach or (has_ratio and not cell["inside"])
    is_lower = cell["value"] < cell["base"]
    return Metric(
        value=finite(cell["value"]),
        low=finite(cell["low"]),
        high=finite(cell["high"]),
        count=finite(cell["hits"]),
        denominator=cell["denominator"],
        ratio=finite(cell["ratio"]),
        ratio_low=finite(cell["ratio_low"]) if has_ratio or breach else None,
        ratio_high=finite(cell["ratio_high"]),
        within_band=cell["inside"] if has_ratio else None,
        verdict=cell["verdict"],
        reason=None if has_ratio else _why_no_ratio(name, cell, no_reference),
        p_value=finite(erfc(sqrt(cell["deviance"] / 2)) / 2) if breach else None,
        disadvantaged=is_lower == _higher_is_better(name, favourable) if outside else None,
    )


def _why_no_ratio(name: str, cell: dict[str, Any], no_reference: str | None) -> str:
    if not isfinite(cell["value"]):
        return _NOTHING_TO_COUNT[name]
    if no_reference:
        return no_reference
    if isfinite(cell["base"]):
        return "The reference's rate is 0, so there is no ratio to it."
    return "The reference has no such rate."


def _higher_is_better(name: str, favourable: bool) -> bool:
    if name in _LEANS:
        return (_LEANS[name] > 0) == favourable
    return name not in _ERROR_RATES
