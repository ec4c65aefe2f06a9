"""Judge the named fairness criteria, and say when they cannot all hold."""

from collections.abc import Iterator, Sequence
from math import inf, log

import numpy as np

from calfair.errors import ConfigError
from calfair.metrics.intervals import Z, wilson
from calfair.metrics.verdicts import estimates
from calfair.results.assessment import Assessment, Estimate, Group, Metric, Verdict
from calfair.results.audit import Criterion
from calfair.words import listing

CRITERIA = {
    "Demographic parity": ["selection_rate"],
    "Equal opportunity": ["tpr"],
    "Predictive equality": ["fpr"],
    "Equalized odds": ["tpr", "fpr"],
    "Predictive parity": ["ppv"],
    "Accuracy equality": ["accuracy"],
}
_LEVEL = 0.025
"""One tail of a 95% interval."""


def criterion_named(text: str) -> str:
    """The criterion that `equal-opportunity`, `Equal opportunity` or `tpr` stands for."""
    wanted = text.strip().lower().replace("-", "_").replace(" ", "_").replace("ised", "ized")
    keys = {name.lower().replace(" ", "_"): name for name in CRITERIA}
    for key, name in keys.items():
        if wanted == key or [wanted] == CRITERIA[name]:
            return name
    raise ConfigError(f"{text!r} is not a criterion. Choose from {', '.join(keys)}.")


def criteria(table: Assessment) -> tuple[list[Criterion], list[str]]:
    """Each criterion, and a note for groups that breach by their own interval but against none."""
    compared = {group.group: group.metrics for group in table.groups}
    if len(compared) == 1:
        compared = {}
    compared.pop(table.reference or "", None)
    rates = {rate for names in CRITERIA.values() for rate in names}
    breaches = [
        (group, rate, own[rate].p_value or 0)
        for group, own in compared.items()
        for rate in rates
        if own[rate].verdict == "breach"
    ]
    # Bonferroni's rule: among 178 fair countries, some tiny one nearly always breaches.
    count = len(compared)
    proven = {(group, rate) for group, rate, p in breaches if count == 1 or p * count <= _LEVEL}
    judged = [_judge(name, compared, proven, table.reference) for name in CRITERIA]
    strong = {group for group, _ in proven}
    if not (weak := list(dict.fromkeys(group for group, *_ in breaches if group not in strong))):
        return judged, []
    return judged, [
        f"{listing(weak)}: a ratio breaches the band, but among {len(table.groups):,} groups "
        "that could be chance, so it counts against no criterion."
    ]


def base_rates(groups: Sequence[Group]) -> dict[str, Estimate]:
    """Each group's share of positive outcomes, where the outcomes of all its leads are seen."""
    known = [group for group in groups if group.metrics["accuracy"].value is not None]
    return estimates([group.group for group in known], *_wins_and_sizes(known))


def impossibility(table: Assessment) -> Iterator[str]:
    """The note for when base rates differ by more than chance would explain."""
    known = [group for group in table.groups if group.metrics["accuracy"].value is not None]
    wins, sizes = _wins_and_sizes(known)
    if len(known) < 2:
        return
    low, high = wilson(wins, sizes)
    top, bottom = int(low.argmax()), int(high.argmin())
    rate = wins / sizes
    pooled = wins[[top, bottom]].sum() / sizes[[top, bottom]].sum()
    error = np.sqrt(pooled * (1 - pooled) * (1 / sizes[top] + 1 / sizes[bottom]))
    # The extremes of many groups differ by chance, so the bar rises with their number.
    if rate[top] - rate[bottom] > error * (Z + np.sqrt(2 * np.log(len(known) / 2))):
        yield (
            f"Base rates differ: {rate[top]:.1%} of {known[top].group} have a positive outcome, "
            f"against {rate[bottom]:.1%} of {known[bottom].group}. So a useful model that makes "
            "false positives cannot meet equalized odds exactly together with predictive parity, "
            "nor together with demographic parity. Choose the criterion whose errors matter here."
        )


def _wins_and_sizes(groups: Sequence[Group]) -> tuple[np.ndarray, np.ndarray]:
    wins = np.array([group.tp + group.fn for group in groups])
    return wins, wins + np.array([group.fp + group.tn for group in groups])


def _judge(
    name: str,
    compared: dict[str, dict[str, Metric]],
    proven: set[tuple[str, str]],
    reference: str | None,
) -> Criterion:
    """`compared` holds each group's metrics, and `proven` the groups and rates in sure breach."""
    rates = CRITERIA[name]
    found = {(group, rate): own[rate] for group, own in compared.items() for rate in rates}
    if reference == "highest":
        # Only a blank or pooled group can be above the highest, and it sets no standard.
        found = {at: own for at, own in found.items() if (own.ratio or 0) <= 1 or own.disadvantaged}
    from_parity = {
        at: abs(log(own.ratio)) if own.ratio else inf
        for at, own in found.items()
        if own.disadvantaged is not None
    }
    outside = sorted(from_parity, key=from_parity.__getitem__, reverse=True)
    breached = [group for group, rate in outside if (group, rate) in proven]
    defined = any(metric.within_band is not None for metric in found.values())
    return Criterion(
        name=name,
        metrics=rates,
        within_band=not outside if defined or outside else None,
        verdict="breach" if breached else _short_of_breach({own.verdict for own in found.values()}),
        outside=list(dict.fromkeys([group for group, _ in outside])),
        breached=list(dict.fromkeys(breached)),
    )


def _short_of_breach(verdicts: set[Verdict]) -> Verdict:
    if verdicts <= {"undefined"}:
        return "undefined"
    return "pass" if verdicts == {"pass"} else "inconclusive"
