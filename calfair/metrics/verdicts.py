"""Turn a comparison's arrays into `Metric` results, each undefined one with its reason."""

from collections.abc import Mapping, Sequence
from math import erfc, isfinite

import numpy as np

from calfair.metrics.intervals import divide, wilson
from calfair.metrics.ratios import Comparison, verdicts, within_band
from calfair.results.assessment import Estimate, Metric

NO_MODEL = "No lead was explained: ΔP needs the model itself, not only its scores or decisions."

_REFERENCE_AT_ZERO = "The reference's rate is 0, so there is no ratio to it."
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
    columns = _columns(comparison, names, band, favourable, no_reference)
    # Written out, since this is three times as fast as `dict(zip(...))`.
    fields = [
        {
            "value": value, "low": low, "high": high, "count": count, "denominator": denominator,
            "ratio": ratio, "ratio_low": ratio_low, "ratio_high": ratio_high,
            "within_band": inside, "verdict": verdict, "reason": reason, "p_value": p_value,
            "disadvantaged": worse,
        }
        for (
            value, low, high, count, denominator, ratio, ratio_high, p_value,
            ratio_low, inside, verdict, reason, worse,
        ) in zip(*(column.ravel().tolist() for column in columns), strict=True)
    ]  # fmt: skip
    flat = Metric.construct_many(fields)
    withheld = {name: Metric(reason=reason) for name, reason in unknowable.items()}
    return [
        dict(zip(names, flat[start : start + len(names)], strict=True)) | withheld
        for start in range(0, len(flat), len(names))
    ]


def estimates(names: Sequence[str], count: np.ndarray, total: np.ndarray) -> dict[str, Estimate]:
    """Rates with their Wilson intervals, by name."""
    rows = nullable(np.array([divide(count, total), *wilson(count, total)])).T.tolist()
    fields = [{"value": value, "low": low, "high": high} for value, low, high in rows]
    return dict(zip(names, Estimate.construct_many(fields), strict=True))


def finite(number: float) -> float | None:
    return number if isfinite(number) else None


def nullable(numbers: np.ndarray) -> np.ndarray:
    """As objects, with None for NaN and infinity."""
    return _only_where(np.isfinite(numbers), numbers)


def _only_where(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(known, values, np.array(None))


def _columns(
    found: Comparison, names: Sequence[str], band: float, favourable: bool, no_reference: str | None
) -> list[np.ndarray]:
    """The fields of `Metric` as arrays of objects, in the order that `to_metrics` takes."""
    verdict = verdicts(found.ratio, found.ratio_low, found.ratio_high, band)
    has_ratio, breach = np.isfinite(found.ratio), verdict == "breach"
    inside = within_band(found.ratio, band)
    worse = (found.value < found.base) == [_higher_is_better(name, favourable) for name in names]
    p_value = np.full(breach.shape, np.nan)
    p_value[breach] = [erfc(z) / 2 for z in np.sqrt(found.deviance[breach] / 2).tolist()]
    own = (found.value, found.low, found.high, found.hits, found.denominator)
    return [
        *nullable(np.array([*own, found.ratio, found.ratio_high, p_value])),
        _only_where(has_ratio | breach, found.ratio_low),
        _only_where(has_ratio, inside),
        verdict,
        _reasons(found, names, no_reference),
        _only_where(breach | (has_ratio & ~inside), worse),
    ]


def _reasons(found: Comparison, names: Sequence[str], no_reference: str | None) -> np.ndarray:
    of_reference = np.array(
        [no_reference or "The reference has no such rate.", _REFERENCE_AT_ZERO], object
    )[np.isfinite(found.base).astype(int)]
    own = np.array([_NOTHING_TO_COUNT[name] for name in names], object)
    return _only_where(np.isnan(found.ratio), np.where(np.isnan(found.value), own, of_reference))


def _higher_is_better(name: str, favourable: bool) -> bool:
    if name in _LEANS:
        return (_LEANS[name] > 0) == favourable
    return name not in _ERROR_RATES
