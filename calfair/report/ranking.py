"""Which groups a reader sees first, and which are folded away."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from calfair.results.assessment import Assessment, Group, Metric
from calfair.results.incidents import Incident

WATCHED = ("ppv", "selection_rate", "tpr", "influence")
"""The ratios that a monitor opens incidents for."""
CHECKED = ("ppv", "selection_rate", "tpr", "fpr", "accuracy")
"""The ratios of an audit, which make up total loss."""
_LARGEST_KEPT = 3
_SMALL = 30
_WIDEST_GAP = math.log(10)


class Ranking(NamedTuple):
    shown: list[Group]
    folded: list[Group]


def metric_of(group: Group, metric: str) -> Metric:
    return group.metrics.get(metric) or Metric()


def is_reference(assessment: Assessment, group: Group, metric: str) -> bool:
    """Whether the group is the reference. Under `highest`, each metric has its own."""
    if assessment.reference == "highest":
        own = metric_of(group, metric)
        return own.ratio_low == own.ratio_high == 1
    return group.group == assessment.reference


def measured(assessment: Assessment, metrics: Sequence[str]) -> list[str]:
    """Those of `metrics` that have a value for some group."""
    groups = assessment.groups
    return [name for name in metrics if any(metric_of(g, name).value is not None for g in groups)]


def featured(assessment: Assessment, incidents: Sequence[Incident] = ()) -> list[str]:
    """Choose the watched ratios that get a table.

    TPR mostly repeats selection rate, so it needs an incident, or a breach that only it shows.
    """
    breaches = with_verdict(assessment.groups, "breach", ["tpr"])
    is_news = any(each.metric == "tpr" and each.state == "open" for each in incidents) or any(
        metric_of(group, "selection_rate").verdict != "breach" for group in breaches
    )
    return [name for name in WATCHED if name != "tpr" or is_news]


def with_verdict(groups: Sequence[Group], verdict: str, metrics: Sequence[str]) -> list[Group]:
    return [g for g in groups if any(metric_of(g, name).verdict == verdict for name in metrics)]


def rank(
    assessment: Assessment,
    incidents: Sequence[Incident] = (),
    *,
    metrics: Sequence[str] = WATCHED,
    most: int = 10,
) -> Ranking:
    """Groups with an open incident, then sure gaps weighted by size, then the rest by size.

    The reference and the largest groups stay in view however many others are worse. The
    reference comes last.
    """
    own = [each for each in open_first(incidents) if each.state == "open" and not each.view]
    severity = {name: each.severity for each in reversed(own) for name in each.groups}

    def concern(group: Group) -> tuple[float, ...]:
        gap = max((proven_gap(metric_of(group, name)) for name in metrics), default=0)
        urgency = {"page": 2, "ticket": 1, None: 0}[severity.get(group.group)]
        return urgency, group.n >= _SMALL, min(gap, _WIDEST_GAP) * math.sqrt(group.n), group.n

    ordered = sorted(assessment.groups, key=concern, reverse=True)
    largest = sorted(ordered, key=lambda g: (g.group == assessment.reference, g.n), reverse=True)
    kept = list(dict.fromkeys(g.group for g in [*largest[:_LARGEST_KEPT], *ordered]))[:most]
    shown = [group for group in ordered if group.group in kept]
    shown.sort(key=lambda group: group.group == assessment.reference)
    return Ranking(shown, [group for group in ordered if group.group not in kept])


def open_first(incidents: Sequence[Incident]) -> list[Incident]:
    """Put first what needs a person: open, not accepted or silenced, and about fairness.

    Incidents that are alike in these keep the order that the run gave them.
    """
    return sorted(
        incidents,
        key=lambda i: (
            i.state != "open",
            is_waived(i),
            i.kind in ("data", "approval"),
        ),
    )


def is_waived(incident: Incident) -> bool:
    return bool(incident.accepted or incident.silenced)


def proven_gap(metric: Metric) -> float:
    """For a ratio outside the band, how far its interval stays from parity, so noise ranks low."""
    low, high = metric.ratio_low, metric.ratio_high
    if metric.within_band or low is None:
        return 0.0
    if high is not None and high < 1:
        return -math.log(high) if high else math.inf
    return math.log(max(low, 1))
