"""One incident for each model version whose influence is outside the band."""

import math
from datetime import datetime

import numpy as np

from calfair import words
from calfair.config import Monitor
from calfair.metrics.assess import influence
from calfair.monitor.incidents.lifecycle import escalated, incident_key, next_step, resolved
from calfair.monitor.incidents.views import View
from calfair.report.ranking import proven_gap
from calfair.results.assessment import Metric
from calfair.results.incidents import Incident
from calfair.schedule import start_of
from calfair.schema import INFLUENCE

_FEWEST_LEADS = 10
"""The mean over fewer says more about those leads than about their group."""


def judge_models(
    monitor: Monitor,
    as_of: datetime,
    view: View,
    *,
    reference: str | None,
    live: str | None,
    current: list[Incident],
) -> list[Incident]:
    """An incident ends when its version is replaced by one with leads, or clearly passes."""
    now = _influence(monitor, view, live, reference) if monitor.model else {}
    if monitor.model and not now:
        return current
    incidents = [
        resolved(old, as_of, f"Model {old.model} is no longer the live model.")
        for old in current
        if old.model != live or not now
    ]
    known = next((each for each in current if now and each.model == live), None)
    outside = {
        group: metric
        for group, metric in now.items()
        if metric.verdict == "breach" and (metric.denominator or 0) >= _FEWEST_LEADS
    }
    if outside and live:
        previous = _previous(view, live)
        worse = _worsened(monitor, outside, _influence(monitor, view, previous, reference))
        incident = known or _open(monitor, as_of, view, live, paged=bool(worse))
        if worse and incident.severity == "ticket":
            incident = escalated(incident)
        incidents.append(_describe(monitor, incident, outside, worse, reference, previous))
    elif known and now.get(known.group or "", Metric()).verdict == "pass":
        fine = f"The influence of {monitor.columns.group} on model {live} is no longer a breach."
        incidents.append(resolved(known, as_of, fine))
    elif known:
        incidents.append(known)
    return incidents


def _influence(
    monitor: Monitor, view: View, version: str | None, reference: str | None
) -> dict[str, Metric]:
    """Over all of a version's leads: influence is a fact about the model, so none grow stale."""
    needed, served = INFLUENCE.columns(view.counts), view.served_by(version)
    if not (needed and served.any()):
        return {}
    cells = view.counts[["group", "n", *needed]][served]
    return influence(cells, reference=reference, band=monitor.fairness.band)


def _previous(view: View, live: str) -> str | None:
    others = np.flatnonzero(~view.served_by(live))
    return view.counts["model"].iloc[others[view.days[others].argmax()]] if len(others) else None


def _worsened(
    monitor: Monitor, outside: dict[str, Metric], before: dict[str, Metric]
) -> dict[str, float]:
    """The earlier ratio of each group that is now surely a whole band further from parity."""
    band = _distance(monitor.fairness.band)
    earlier = {group: before[group].ratio for group in outside if group in before}
    return {
        group: ratio
        for group, ratio in earlier.items()
        if ratio and proven_gap(outside[group]) > _farthest(before[group]) + band
    }


def _distance(ratio: float | None) -> float:
    return abs(math.log(ratio)) if ratio else math.inf


def _weight(metric: Metric) -> float:
    """A large gap for a handful of leads should not hide a smaller one for thousands."""
    return proven_gap(metric) * math.sqrt(metric.denominator or 0)


def _farthest(metric: Metric) -> float:
    return max(_distance(metric.ratio_low), _distance(metric.ratio_high))


def _open(monitor: Monitor, as_of: datetime, view: View, version: str, *, paged: bool) -> Incident:
    key = incident_key(monitor, "model", "influence", version)
    first_day = view.days[view.served_by(version)].min()
    return Incident(
        key=key,
        kind="model",
        metric="influence",
        model=version,
        severity="page" if paged else "ticket",
        opened_at=as_of,
        since=start_of(monitor, first_day),
        summary="",
    )


def _describe(
    monitor: Monitor,
    incident: Incident,
    outside: dict[str, Metric],
    worse: dict[str, float],
    reference: str | None,
    previous: str | None,
) -> Incident:
    ranked = sorted(outside, key=lambda name: (name not in worse, -_weight(outside[name])))
    group, metric = ranked[0], outside[ranked[0]]
    rules = {"highest": "the most favoured group", "rest": "the other groups"}
    rival = rules.get(reference or "", reference or "the largest group")
    summary = (
        f"In model {incident.model}, {monitor.columns.group} alone multiplies the probability of "
        f"leads from {group} by {words.decimal(metric.ratio)}, relative to {rival}."
    )
    if group in worse:
        summary += f" In model {previous} it was {words.decimal(worse[group])}."
    if len(ranked) > 1:
        summary += f" Also outside the band: {words.listing(ranked[1:])}."
    return incident.model_copy(
        update=metric.model_dump(include={"ratio", "ratio_low", "ratio_high"})
        | {"group": group, "baseline": worse.get(group), "summary": summary}
        | {"next_step": next_step(monitor, "model", paged=incident.severity == "page")}
        | {"compared_with": None if reference in rules else reference}
    )
