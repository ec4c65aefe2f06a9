"""Name the causes of the open incidents, from the stored leads."""

import shlex
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from calfair import words
from calfair.diagnosis.diagnose import diagnose
from calfair.diagnosis.gap import Gap, Trials, follow_up, visibility
from calfair.diagnosis.influence import TRAIN_WITHOUT, diagnose_influence
from calfair.diagnosis.leads import RATES, groups_in, hits_and_trials, regions_among, sides
from calfair.diagnosis.releases import Release
from calfair.metrics.counting import as_known, days_of
from calfair.metrics.influence import SUMS, influence_terms
from calfair.metrics.labels import instant, instants, won_in_time
from calfair.metrics.tally import PENDING
from calfair.monitor.incidents.releases import releases
from calfair.monitor.period.measure import Measurement
from calfair.monitor.score_gap import mislogged
from calfair.results.causes import Cause, Diagnosis
from calfair.results.incidents import Incident
from calfair.schedule import day_of, start_of
from calfair.schema import ATTRIBUTE, FEATURE, INFLUENCE, OUTCOME, SEGMENT
from calfair.store.store import Store

_COLUMNS = ["group", "raw", "selected", "bunch", *OUTCOME]
_OF_INFLUENCE = ["probability", "dp", "weight"]
_ENOUGH = 600
"""Selected leads on each side of a gap's start. More sharpen no diagnosis, so are not read."""
_SHORTEST, _LONGEST = 28, 364
"""In days, for either side."""
_FOR_REMEDIES = 30
_WINS = "base_rate"
_STRONGER = 1.1
"""Young leads are counted only if they raise the gap's z by this factor."""


def with_causes(
    store: Store,
    measured: Measurement,
    incidents: list[Incident],
    before: list[Incident],
) -> list[Incident]:
    """Give each incident that has opened or escalated its `causes` and `diagnosis`."""
    if not measured.views:
        return incidents
    as_of, known = measured.span.end, {each.key: each for each in before}
    due = [each for each in incidents if is_due(each, known.get(each.key), as_of)]
    found = _diagnoses(store, measured, due) if due else {}
    news = {
        key: {"causes": causes, "diagnosis": diagnosis.model_copy(update={"at": as_of})}
        for key, (causes, diagnosis) in found.items()
    }
    return [
        _with_possible_step(measured, each.model_copy(update=news.get(each.key)))
        for each in incidents
    ]


def _diagnoses(
    store: Store, measured: Measurement, due: list[Incident]
) -> dict[str, tuple[list[Cause], Diagnosis]]:
    shipped = releases(store, measured)
    found = {each.key: _of_model(each) for each in due if each.kind == "model"}
    rest = [each for each in due if each.key not in found]
    spans = [(each, span) for each in rest if (span := _span(measured, each, shipped))]
    if spans:
        start, end = min(span[0] for _, span in spans), max(span[1] for _, span in spans)
        stored = _StoredLeads(store, measured, [each for each, _ in spans], start, end)
        for incident, (first, last) in spans:
            within = [each for each in shipped if first < each.at < last]
            if diagnosed := stored.diagnose(incident, first, last, within):
                found[incident.key] = diagnosed
    return found


def is_due(incident: Incident, before: Incident | None, as_of: datetime) -> bool:
    """Whether to diagnose an incident, given how the last run left it.

    An unsettled diagnosis is made again for a page, and each time the incident's age has doubled.
    """
    known = incident.diagnosis
    if incident.state != "open":
        return False
    if not (known and known.at and before) or before.escalations != incident.escalations:
        return True
    has_doubled = as_of - known.at >= known.at - incident.opened_at + timedelta(6)
    return not known.settled and (has_doubled or incident.severity != before.severity)


def _with_possible_step(measured: Measurement, incident: Incident) -> Incident:
    """Suggest remedies only if the live model has enough outcomes, on both sides of its cut."""
    if not incident.next_step.startswith("calfair mitigate "):
        return incident
    live = measured.main[measured.main["model"].isin(measured.models()[-1:])]
    outcomes = [live[list(cells)].to_numpy().sum() for cells in (("tp", "fn"), ("fp", "tn"))]
    if measured.observed_for == "all" and min(outcomes) >= _FOR_REMEDIES:
        return incident
    step = shlex.join(["calfair", "report", str(measured.monitor.file)])
    return incident.model_copy(update={"next_step": step})


def _of_model(incident: Incident) -> tuple[list[Cause], Diagnosis]:
    """Influence is a fact about one model, so no leads need be read."""
    summary = f"Model {incident.model} has learned this from the leads that it was trained on."
    if incident.baseline is None:
        return [], Diagnosis(summary=summary, advice=TRAIN_WITHOUT)
    cause = Cause(
        kind="release",
        column="model",
        value=incident.model,
        share=1.0,
        before=incident.baseline,
        after=incident.ratio,
        summary=f"With model {incident.model}, the influence ratio for {incident.group} went from "
        f"{words.decimal(incident.baseline)} to {words.decimal(incident.ratio)}.",
    )
    advice = f"Go back to the model before it, unless the change was meant. {TRAIN_WITHOUT}"
    return [cause], Diagnosis(summary=summary, advice=advice)


def _span(
    measured: Measurement, incident: Incident, shipped: list[Release]
) -> tuple[datetime, datetime] | None:
    """The times of the leads to read, found in the count table. None if leads explain nothing."""
    monitor = measured.monitor
    counts = measured.views.get(incident.view or monitor.columns.group)
    if incident.metric not in (*RATES, "influence") or incident.since is None or counts is None:
        return None
    own, _ = sides(incident, counts["group"])
    column = {"tpr": "tp", "influence": INFLUENCE("leads")}.get(incident.metric, "selected")
    hits, day = counts[column].to_numpy()[own], counts["day"].to_numpy()[own]
    since = day_of(monitor, incident.since)
    first = since - (0 if incident.kind == "breach" else days_for_enough(since - 1 - day, hits))
    # What escalated it may lie in the newest leads, and what follows a fix no longer shows it.
    last = start_of(monitor, since + days_for_enough(day - since, hits))
    fixes = [each.at for each in shipped if each.at >= incident.opened_at]
    ends = [] if incident.escalations else [last, *fixes]
    return start_of(monitor, first), min([measured.span.end, *ends])


def days_for_enough(distance: np.ndarray, hits: np.ndarray) -> int:
    """How many days from a gap's start hold enough of the `hits`, each `distance` days from it."""
    by_day = np.bincount(distance[distance >= 0], hits[distance >= 0], _LONGEST)
    return int(np.clip(np.searchsorted(by_day.cumsum(), _ENOUGH) + 1, _SHORTEST, _LONGEST))


@dataclass
class _StoredLeads:
    """The leads of all the incidents that are due, read once."""

    store: Store
    measured: Measurement
    incidents: list[Incident]
    start: datetime
    end: datetime

    def diagnose(
        self, incident: Incident, first: datetime, last: datetime, shipped: list[Release]
    ) -> tuple[list[Cause], Diagnosis] | None:
        """Ask the mature leads and, if they settle nothing, the young ones with them."""
        if self._leads.empty:
            return None
        gap = self._gap(incident, first, last)
        if gap.metric == "influence":
            has_leads = len(gap.tried(gap.base)) and len(gap.tried(gap.now))
            return diagnose_influence(gap) if has_leads else None
        if shipped and gap.metric == "ppv" and self.measured.observed_for == "all":
            gap = replace(gap, wins=self._trials(_WINS))
        found = diagnose(gap, shipped)
        if found[1].settled or gap.metric == "selection_rate":
            return found
        wins = gap.wins and self._trials(_WINS, gap)
        early = replace(gap, trials=self._trials(gap.metric, gap), wins=wins, is_early=True)
        return diagnose(early, shipped) if abs(early.z) > _STRONGER * abs(gap.z) else found

    def _gap(self, incident: Incident, first: datetime, last: datetime) -> Gap:
        monitor, leads, time = self.store.monitor, self._leads, instants(self._leads["time"])
        assert incident.since and incident.metric
        groups = groups_in(monitor, leads, incident.view, self._regions)
        inside = (time >= instant(first)) & (time <= instant(last))
        if incident.model:
            inside &= (leads["model"] == incident.model).to_numpy()
        own, other = (side & inside for side in sides(incident, groups))
        recent = time >= instant(incident.since)
        compared = monitor.views[incident.view or monitor.columns.group] if incident.group else []
        columns = {
            name: leads[column]
            for name, column in self._candidates.items()
            if name not in compared and column in leads
        }
        return Gap(
            metric=incident.metric,
            who=incident.group or "everyone",
            rival=incident.compared_with or "the other groups",
            is_change=incident.kind != "breach",
            own=own,
            other=other,
            recent=recent,
            time=time,
            score=leads["raw"].to_numpy(float),
            trials=self._trials(incident.metric),
            columns=columns,
            features=frozenset(name for name in columns if self._candidates[name] in FEATURE),
            mislogged=mislogged(monitor, leads),
        )

    def _trials(self, metric: str, early: Gap | None = None) -> Trials:
        """With `early`, whose earlier leads show how soon wins come, young leads count too."""
        leads, now = self._leads, instant(self.measured.span.end)
        bunch = leads.get("bunch", pd.Series(1.0, leads.index)).fillna(1).to_numpy(float)
        if metric == "influence":
            sample = leads.reindex(columns=_OF_INFLUENCE).astype(float)
            weight = (sample["weight"] * sample["dp"].notna()).fillna(0).to_numpy()
            served, dp = sample[["probability", "dp"]].fillna(0).to_numpy().T
            terms = influence_terms(served, dp, weight)
            return Trials(terms[SUMS.index("without")], terms[SUMS.index("with")], bunch)
        label = leads.get("label", pd.Series(PENDING, leads.index)).to_numpy(copy=True)
        weight, seen = np.ones((2, len(leads)))
        if early is not None:
            time, happened = instants(leads["time"]), instants(leads["outcome_time"])
            young, outcomes = label == PENDING, self.store.monitor.outcomes
            # A win with no time shows at maturity.
            delays = np.fmin(happened - time, np.timedelta64(outcomes.matures_after))
            if metric != "tpr":
                won = ~early.recent & (label == 1)
                weight[young] = follow_up(now - time[young], delays[won])
                seen[won] = visibility(delays[won], now - time[early.now])
            label[young] = (won_in_time(leads, outcomes) & (happened <= now))[young]
        label[self._is_held] = PENDING
        if metric == _WINS:
            hit, tried = label == 1, label >= 0
        else:
            hit, tried = hits_and_trials(metric, leads["selected"].to_numpy(), label)
        return Trials(weight * tried, hit * (weight > 0) * seen, bunch)

    @cached_property
    def _candidates(self) -> dict[str, str]:
        """The stored column of each segment, attribute and feature, by its name in the source."""
        monitor, timeline = self.store.monitor, self.store.timeline
        versions = {timeline.live("model", at=at).model for at in (self.start, self.end)}
        copies = sorted(versions & self.store.models.versions()) if monitor.model else []
        features = [name for each in copies for name in self.store.models.load(each).features]
        return (
            {name: SEGMENT(name) for name in monitor.columns.segments}
            | {name: ATTRIBUTE(name) for name in monitor.other_attributes}
            | {name: FEATURE(name) for name in features}
            | {monitor.columns.group: "group"}
        )

    @cached_property
    def _leads(self) -> pd.DataFrame:
        columns = [*_COLUMNS, *self._candidates.values()]
        if self.store.monitor.columns.score:
            columns += ["score", "margin"]
        if any(each.model for each in self.incidents):
            columns += ["model"]
        if any(each.metric == "influence" for each in self.incidents):
            columns += _OF_INFLUENCE
        rows = self.store.leads.between(self.start - timedelta(seconds=1), self.end, columns)
        return as_known(self.store.monitor, rows, self.measured.span.end) if len(rows) else rows

    @cached_property
    def _regions(self) -> dict[str, str]:
        return regions_among(self.store.monitor, self._leads["group"])

    @cached_property
    def _is_held(self) -> np.ndarray:
        days = days_of(self.store.monitor, self._leads["time"])
        return self.measured.is_held(days, self._leads["group"])
