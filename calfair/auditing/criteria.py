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


def criteria(table: Assessment) -> list[Criterion]:
    return [_judge(name, metrics, table) for name, metrics in CRITERIA.items()]


def _compared(table: Assessment) -> list[Group]:
    """The groups that stand against a reference other than themselves."""
    others = [group for group in table.groups if group.group != table.reference]
    return others if len(table.groups) > 1 else []


def _distance(metric: Metric) -> float:
    """How far a ratio is from parity, the same in both directions."""
    return abs(log(metric.ratio)) if metric.ratio else inf


def base_rates(groups: Sequence[Group]) -> dict[str, Estimate]:
    """Each group's share of positive outcomes, where the outcomes of all its leads are seen."""
    known = [group for group in groups if group.metrics["accuracy"].value is not None]
    return estimates([group.group for group in known], *_wins_and_sizes(known))


def lucky_breaches(table: Assessment) -> Iterator[str]:
    """The note for groups that breach by their own interval, but count against no criterion."""
    groups, used = _compared(table), {name for names in CRITERIA.values() for name in names}
    breaches = {
        group.group: [
            group.metrics[name] for name in used if group.metrics[name].verdict == "breach"
        ]
        for group in groups
    }
    weak = [
        name
        for name, metrics in breaches.items()
        if metrics and not any(_is_proven(metric, len(groups)) for metric in metrics)
    ]
    if weak:
        yield (
            f"{listing(weak)}: a ratio breaches the band, but among {len(table.groups):,} groups "
            "that could be chance, so it counts against no criterion."
        )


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


def _judge(name: str, names: list[str], table: Assessment) -> Criterion:
    groups = _compared(table)
    found = [(group.group, group.metrics[metric]) for group in groups for metric in names]
    if table.reference == "highest":
        # Only a blank or pooled group can be above the highest, and it sets no standard.
        found = [pair for pair in found if (pair[1].ratio or 0) <= 1 or pair[1].disadvantaged]
    outside = [pair for pair in found if pair[1].disadvantaged is not None]
    outside.sort(key=lambda pair: -_distance(pair[1]))
    breached = [group for group, metric in outside if _is_proven(metric, len(groups))]
    defined = any(metric.within_band is not None for _, metric in found)
    return Criterion(
        name=name,
        metrics=names,
        within_band=not outside if defined or outside else None,
        verdict="breach" if breached else _short_of_breach({own.verdict for _, own in found}),
        outside=list(dict.fromkeys(group for group, _ in outside)),
        breached=list(dict.fromkeys(breached)),
    )


def _is_proven(metric: Metric, groups: int) -> bool:
    """Bonferroni's rule: among 178 fair countries, some tiny one nearly always breaches."""
    return metric.verdict == "breach" and (groups == 1 or (metric.p_value or 0) * groups <= _LEVEL)


def _short_of_breach(verdicts: set[Verdict]) -> Verdict:
    if verdicts <= {"undefined"}:
        return "undefined"
    return "pass" if verdicts == {"pass"} else "inconclusive"
