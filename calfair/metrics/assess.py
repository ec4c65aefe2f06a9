"""A count table to the table of groups that runs, audits and studies share."""

from typing import Any, Literal

import numpy as np

from calfair.metrics.count_table import CountTable
from calfair.metrics.influence import compare_influence
from calfair.metrics.intervals import divide
from calfair.metrics.notes import notes
from calfair.metrics.quality import by_bin
from calfair.metrics.rates import RATES, rates, rates_using
from calfair.metrics.ratios import RULES, choose_reference, compare, parity_losses, total_losses
from calfair.metrics.totals import Counts, ObservedFor, Totals
from calfair.metrics.verdicts import NO_MODEL, estimates, finite, nullable, to_metrics
from calfair.results.assessment import Assessment, Estimate, Group, Metric

_COUNTS = (
    *("n", "tp", "fp", "fn", "tn", "pending", "unresolved"),
    *("blank", "late_wins", "selected", "pending_selected"),
)
_MANY_EXPECTED = 10
"""By chance, none of this many expected wins turns up once in 22,000 times."""


def assess(
    counts: Counts,
    *,
    attribute: str = "",
    reference: str | None = None,
    band: float = 0.8,
    favourable: bool = True,
    observed_for: ObservedFor = "all",
    blank_means: Literal["lost", "unknown"] = "lost",
) -> Assessment:
    """Every rate, ratio and verdict of `counts`, summed over all key columns but `group`.

    `reference` is a group, "highest", "rest", or None for the largest group.
    """
    totals = Totals(counts, observed_for)
    reference, position = choose_reference(totals.groups, totals["n"], reference)
    heading = Assessment(attribute=attribute, reference=reference, band=band, favourable=favourable)
    if not totals.groups:
        return heading
    no_losses = blank_means == "unknown" and _only_wins_and_blanks(totals)
    unknowable = _unknowable(observed_for, no_losses)
    comparison = compare(totals.cells, position, totals.bunches, band)
    ratios = np.where([name in unknowable for name in RATES], np.nan, comparison.others)
    metrics = to_metrics(comparison, RATES, unknowable=unknowable, **_terms(totals, heading))
    for own, metric in zip(metrics, _influence(totals, heading), strict=True):
        own["influence"] = metric
    *by_group, overall = [None] * (len(metrics) + 1) if no_losses else totals.calibration()
    table = heading.model_copy(
        update={
            "groups": _groups(totals, metrics, by_group),
            "overall": _overall(totals, unknowable),
            "total_loss": finite(float(total_losses(ratios))),
            "parity_loss": dict(zip(RATES, nullable(parity_losses(ratios)), strict=True)),
            "calibration": overall,
            "delta_p": {feature: totals.delta_p(feature) for feature in totals.features},
        }
    )
    found = [*dict.fromkeys(unknowable.values()), *notes(table, totals, blank_means)]
    return table.model_copy(update={"notes": found})


def influence(counts: Counts, *, reference: str | None, band: float) -> dict[str, Metric]:
    """Each group's influence, from the counts of one model version."""
    totals = Totals(counts)
    if not totals.groups:
        return {}
    reference, _ = choose_reference(totals.groups, totals["n"], reference)
    metrics = _influence(totals, Assessment(reference=reference, band=band))
    return dict(zip(totals.groups, metrics, strict=True))


def unobserved_below_cut(counts: Counts) -> bool:
    """Whether no unselected lead ever won, though their scores promised many wins."""
    if (isinstance(counts, CountTable) or "fn" in counts) and counts["fn"].sum():
        return False
    totals = Totals(counts)
    if not totals.total("tp") or not totals.total("fp"):
        return False
    # A calibrator fitted on such outcomes has learned to expect nothing, so raw scores decide.
    below, above = (by_bin(totals.quality_sums("raw", side).sum(0)) for side in ("below", "above"))
    if np.count_nonzero(below[0] > 0.5) < 2:
        return False  # One score for all unselected leads is a label, and promises nothing.
    kept_promise = min(1.0, above[1].sum() / max(above[2].sum(), 1))
    return bool(below[2].sum() * kept_promise >= _MANY_EXPECTED)


def _only_wins_and_blanks(totals: Totals) -> bool:
    """A win that came too late counts as a loss, but does not show that losses are recorded."""
    return totals.total("blank") > 0 and totals.total("fp", "tn") <= totals.total("late_wins")


def _unknowable(observed_for: ObservedFor, no_losses: bool) -> dict[str, str]:
    reasons: dict[str, str] = {}
    if no_losses:
        reason = "Outcomes hold only wins and blanks, so rates that need losses are undefined."
        reasons |= dict.fromkeys(rates_using("fp", "tn"), reason)
    if observed_for == "selected":
        reason = "Only selected leads have outcomes, so rates that need the others' are undefined."
        reasons |= dict.fromkeys(rates_using("fn", "tn"), reason)
    return reasons


def _terms(totals: Totals, heading: Assessment) -> dict[str, Any]:
    absent = heading.reference not in (*totals.groups, *RULES)
    return {
        "band": heading.band,
        "favourable": heading.favourable,
        "no_reference": f"The reference, {heading.reference}, has no leads." if absent else None,
    }


def _influence(totals: Totals, heading: Assessment) -> list[Metric]:
    if not totals.total("influence:leads"):
        return [Metric(reason=NO_MODEL)] * len(totals.groups)
    _, position = choose_reference(totals.groups, totals["n"], heading.reference)
    comparison = compare_influence(totals.influence_sums, position)
    table = to_metrics(comparison, ["influence"], unknowable={}, **_terms(totals, heading))
    return [metrics["influence"] for metrics in table]


def _groups(totals: Totals, metrics: list[dict[str, Metric]], calibration: list) -> list[Group]:
    counts = np.array([totals[name] for name in _COUNTS]).round().astype(int).tolist()
    explained = totals["influence:leads"] + totals["fp_n:dp"] + totals["fn_n:dp"] > 0.5
    expected = divide(totals["pending_expected"], totals["pending_scored"].round())
    changed = divide(totals["flips"], totals["flips_weight"].round(6)).clip(0, 1)
    columns = {
        "group": totals.groups,
        **dict(zip(_COUNTS, counts, strict=True)),
        "expected_ppv": nullable(expected).tolist(),
        "metrics": metrics,
        "calibration": calibration,
        "delta_p": [totals.delta_p(group=at) if has else None for at, has in enumerate(explained)],
        "decisions_changed": nullable(changed).tolist(),
    }
    rows = zip(*columns.values(), strict=True)
    return Group.construct_many([dict(zip(columns, row, strict=True)) for row in rows])


def _overall(totals: Totals, unknowable: dict[str, str]) -> dict[str, Estimate]:
    whole = rates(totals.cells.sum(axis=0), totals.bunches.sum(axis=0))
    found = estimates(RATES, whole.value * whole.effective, whole.effective)
    return found | dict.fromkeys(unknowable, Estimate())
