"""Say which incidents a candidate would close and which it would open."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal

from scipy.special import ndtri

from calfair.diagnosis.leads import recovery_edge
from calfair.diagnosis.paired import Cells, Contrast
from calfair.drift.watched import WATCHED
from calfair.metrics.intervals import Z
from calfair.results.assessment import Assessment, Metric
from calfair.results.comparison import Outlook
from calfair.results.incidents import Incident
from calfair.words import decimal, metric_name

Kind = Literal["closes", "stays", "unsure", "opens"]
_ONE_SIDED = 1.645
_FALSE_ALARM = 0.05
"""The chance that noise alone foretells a new incident, over all groups and metrics of a view."""
_VERBS = {
    "closes": "would close",
    "stays": "would stay open",
    "unsure": "may or may not close",
    "opens": "would open",
}


def of_rate(incident: Incident, contrast: Contrast, band: float, *, knowable: bool) -> Outlook:
    """Judge the candidate against the edge that the incident must come back inside."""
    (side, edge), rates = recovery_edge(incident, band), contrast.rates(candidate=True)
    outside = side * float(rates.z(edge)) if knowable and rates.own_size and rates.other_size else 0
    kind: Kind = "unsure" if abs(outside) < _ONE_SIDED else "stays" if outside > 0 else "closes"
    return _outlook(kind, incident, contrast.metric, *_ratios(contrast))


def despite_score_gap(found: Outlook) -> Outlook:
    """Where production does not score as the model file does, no file's scores foretell much."""
    if found.outlook != "closes":
        return found
    summary = found.summary.replace(_VERBS["closes"], _VERBS["unsure"]) + (
        " Production's scores for these leads are not its model's, so the candidate's may not be "
        "either."
    )
    return found.model_copy(update={"outlook": "unsure", "summary": summary})


def of_performance(incident: Incident, everyone: Cells, band: float, *, knowable: bool) -> Outlook:
    """Everyone's rate against its past, moved by what the candidate changes."""
    metric, ratio = incident.metric or "", incident.ratio
    if not (knowable and ratio):
        return _outlook("unsure", incident, metric, ratio, None)
    change, variance = everyone.log_change(metric)
    inside = (math.log(ratio / band) + change) / math.sqrt(variance)
    kind: Kind = "unsure" if abs(inside) < _ONE_SIDED else "closes" if inside > 0 else "stays"
    return _outlook(kind, incident, metric, ratio, ratio * math.exp(change))


def of_influence(incident: Incident, live: Assessment, candidate: Assessment) -> Outlook:
    before, after = (_influence(each).get(incident.group, Metric()) for each in (live, candidate))
    kinds: dict[str, Kind] = {"pass": "closes", "breach": "stays"}
    kind = kinds.get(after.verdict, "unsure")
    return _outlook(kind, incident, "influence", before.ratio, after.ratio)


def new_drifts(
    contrasts: Mapping[tuple[str, str], Contrast], view: str | None, band: float
) -> Iterator[Outlook]:
    """Each ratio that surely moves, by more than the band, and away from parity to outside it."""
    limit, width = -ndtri(_FALSE_ALARM / 2 / max(len(contrasts), 1)), -math.log(band)
    told: set[tuple[str, str]] = set()
    for (group, metric), contrast in contrasts.items():
        if any((group, other) in told for other in WATCHED[metric].follows):
            continue
        (change, error), rates = contrast.log_change(), contrast.rates(candidate=True)
        if abs(change) < max(width, limit * error) or not (rates.own_size and rates.other_size):
            continue
        side = math.copysign(1, change)
        if side * math.log(rates.ratio) > width and side * rates.z(1.0) > Z:
            told.add((group, metric))
            yield _outlook("opens", (group, view), metric, *_ratios(contrast))


def new_influence(live: Assessment, candidate: Assessment) -> Iterator[Outlook]:
    before = _influence(live)
    for group, metric in _influence(candidate).items():
        was = before.get(group, Metric())
        if group and metric.verdict == "breach" and was.verdict != "breach":
            yield _outlook("opens", (group, None), "influence", was.ratio, metric.ratio)


def _influence(table: Assessment) -> dict[str | None, Metric]:
    return {each.group: each.metrics["influence"] for each in table.groups}


def _ratios(contrast: Contrast) -> tuple[float | None, float | None]:
    return contrast.ratio(candidate=False), contrast.ratio(candidate=True)


def _outlook(
    kind: Kind,
    about: Incident | tuple[str, str | None],
    metric: str,
    live: float | None,
    candidate: float | None,
) -> Outlook:
    is_open = isinstance(about, Incident)
    group, view = (about.group, about.view) if isinstance(about, Incident) else about
    reason = (
        "these leads cannot show its ratio"
        if live is None and candidate is None
        else f"the ratio is {decimal(live)} with the live model and {decimal(candidate)} with the "
        "candidate"
    )
    summary = (
        f"{'The' if is_open else 'An'} incident on {metric_name(metric)} for {group or 'everyone'} "
        f"{_VERBS[kind]}: {reason}."
    )
    figures = {"metric": metric, "live": live, "candidate": candidate, "summary": summary}
    key = about.key if isinstance(about, Incident) else None
    return Outlook(outlook=kind, key=key, group=group, view=view, **figures)
