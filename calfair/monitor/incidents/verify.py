"""Say of each incident whether a release has fixed it."""

from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd

from calfair import words
from calfair.diagnosis.leads import recovery_edge, sides
from calfair.diagnosis.paired import ratio_of
from calfair.diagnosis.releases import Release
from calfair.diagnosis.verdict import days_to_tell, verdict
from calfair.drift.evidence import RatePair
from calfair.drift.watched import WATCHED, WatchedRate
from calfair.metrics.assess import influence
from calfair.monitor.incidents.releases import model_releases
from calfair.monitor.period.measure import Measurement
from calfair.results.incidents import Incident
from calfair.results.verification import Verification
from calfair.schedule import day_of, period_around, start_of
from calfair.schema import INFLUENCE
from calfair.store.store import Store

_WEEK = timedelta(weeks=1)
_VOLUME_DAYS = 91
_OPENINGS = {"fixed": "Fixed by", "not_fixed": "Not fixed by", "too_early": "Too early to judge"}


def with_verifications(
    store: Store,
    measured: Measurement,
    incidents: list[Incident],
    before: list[Incident],
) -> list[Incident]:
    """Give each incident its `verification`, if a model was released while it was open."""
    if not (incidents and measured.views):
        return incidents
    shipped = model_releases(store, measured)[-1:]
    if live := store.timeline.live("model") if store.monitor.model else None:
        known = {each.key: each for each in before}
        incidents = [
            _as_ticket(each, known.get(each.key))
            if live.in_place_of and (each.kind, each.model) == ("model", live.model)
            else each
            for each in incidents
        ]
    return [
        each.model_copy(update={"verification": _verification(measured, each, shipped[0])})
        if shipped and _may_fix(shipped[0], each)
        else each
        for each in incidents
    ]


def _as_ticket(incident: Incident, known: Incident | None) -> Incident:
    """Whoever rolled back knows the model that they chose, so its influence pages nobody."""
    if known:
        kept = {name: getattr(known, name) for name in ("severity", "escalations", "accepted")}
        return incident.model_copy(update=kept)
    return incident.model_copy(update={"severity": "ticket"})


def _may_fix(release: Release, incident: Incident) -> bool:
    """Late outcomes can open an incident on leads from before a fix that has already shipped."""
    if incident.model:
        return incident.model != release.version
    blamed = any(
        (each.kind, each.value) == ("release", release.version) for each in incident.causes
    )
    began_before = incident.since is not None and incident.since + _WEEK < release.at
    return release.at >= incident.opened_at or (began_before and not blamed)


def _verification(
    measured: Measurement, incident: Incident, release: Release
) -> Verification | None:
    if incident.metric == "influence":
        return _of_influence(measured, incident, release)
    monitor, as_of = measured.monitor, measured.span.end
    counts = measured.views.get(incident.view or monitor.columns.group)
    rate = WATCHED.get(incident.metric or "")
    if rate is None or counts is None or incident.since is None:
        return None
    day, is_new = counts["day"].to_numpy(), (counts["model"] == release.version).to_numpy()
    first, released = day_of(monitor, incident.since), day_of(monitor, release.at)
    wait = max(monitor.decision.settles_after, monitor.outcomes.matures_after * rate.needs_outcomes)
    judged = day_of(monitor, as_of - wait)
    rates = partial(_rates, counts, rate, incident, day < first)
    before = ratio_of(rates((day >= first) & (day <= released) & ~is_new))
    after = rates((day >= released) & is_new)
    usual = rates((day <= min(released, judged)) & (day > min(released, judged) - _VOLUME_DAYS))
    band, days = monitor.fairness.band, min(_VOLUME_DAYS, max(min(released, judged) - day.min(), 1))
    side, edge = recovery_edge(incident, band)
    needed = days_to_tell(usual, days, side=side, edge=edge, band=band)
    closed, progress = incident.state == "resolved", (judged - released) / needed
    found, ratio = verdict(after, side=side, edge=edge, progress=progress), ratio_of(after)
    if before is None:
        # An incident can open and close on wins as they arrive, before its leads are mature.
        before = incident.verification.before if incident.verification else incident.ratio
    if closed:
        ratio = incident.ratio if ratio is None else ratio
        is_inside = ratio is not None and side * (ratio - edge) < 0
        if not is_inside or as_of - release.at < 2 * _WEEK:
            return None
        found = "fixed"
    due = start_of(monitor, released + needed) + wait
    until = period_around(monitor, max(due, as_of))[1] if found == "too_early" else None
    return _worded(incident, release, found, before, ratio, until)


def _rates(
    counts: pd.DataFrame, rate: WatchedRate, incident: Incident, past: np.ndarray, cells: np.ndarray
) -> RatePair:
    """The incident's two rates in some cells. Everyone's is set against its own `past`."""
    own, other = sides(incident, counts["group"])
    pairs = []
    for side in (own & cells, other & cells if incident.group else past):
        hits, trials, bunched = (
            counts.filter(list(names)).to_numpy()[side].sum()
            for names in (rate.hits, rate.trials, rate.bunched)
        )
        pairs.append((hits / max(trials, 1), trials**2 / max(bunched, trials, 1)))
    return RatePair(*np.ravel(pairs))


def _of_influence(
    measured: Measurement, incident: Incident, release: Release
) -> Verification | None:
    """Influence needs no outcomes, so a model's first leads decide."""
    monitor, counts = measured.monitor, measured.main
    cells = counts.loc[
        counts["model"] == release.version, ["group", "n", *INFLUENCE.columns(counts)]
    ]
    reference = measured.references.get(monitor.columns.group)
    now = influence(cells, reference=reference, band=monitor.fairness.band).get(
        incident.group or ""
    )
    before = incident.verification.before if incident.verification else incident.ratio
    if now and now.verdict in ("pass", "breach"):
        found = "fixed" if now.verdict == "pass" else "not_fixed"
        return _worded(incident, release, found, before, now.ratio, None)
    if incident.state == "resolved":
        return None
    until = period_around(monitor, measured.span.end)[1]
    return _worded(incident, release, "too_early", before, now.ratio if now else None, until)


def _worded(
    incident: Incident,
    release: Release,
    found: str,
    before: float | None,
    after: float | None,
    until: datetime | None,
) -> Verification:
    since = (
        "no lead since can be judged yet"
        if after is None
        else f"is {words.decimal(after)} in the leads since"
    )
    summary = (
        f"{_OPENINGS[found]} model {release.version}, live from {words.day(release.at)}: the "
        f"{words.metric_name(incident.metric or '')} ratio was {words.decimal(before)} before it, "
        f"and {since}."
    )
    if found == "fixed" and incident.state == "open":
        summary += " The incident closes when the monitor's own test has seen enough of them."
    if until:
        summary += f" Expect a verdict by {words.day(until.astimezone(release.at.tzinfo))}."
    figures = {"verdict": found, "until": until, "before": before, "after": after}
    return Verification(model=release.version, released_at=release.at, summary=summary, **figures)
