"""Open and follow drifts in a group's influence within the live model version."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from calfair import words
from calfair.config import Monitor
from calfair.drift.course import has_lasted, recovered_for
from calfair.drift.evidence import CHOSEN_WINDOW
from calfair.drift.influence import (
    FEWEST_LEADS,
    InfluenceRatio,
    InfluenceWeeks,
    drift,
    has_baseline,
)
from calfair.drift.weeks import YEAR, between, by_week
from calfair.drift.windows import EVERY
from calfair.memory.drift import Episode
from calfair.metrics.intervals import Z
from calfair.monitor.incidents.lifecycle import (
    escalated,
    incident_key,
    next_step,
    paged,
    resolved,
    weeks_open,
)
from calfair.monitor.incidents.views import View
from calfair.results.incidents import Incident, RecoveryBounds
from calfair.schedule import day_of, start_of
from calfair.schema import INFLUENCE

_PROVEN = 4.0


@dataclass
class InfluenceIncidents:
    monitor: Monitor
    as_of: datetime
    view: View
    version: str | None
    reference: int | None
    last_day: int
    episodes: list[Episode]

    def judge(self, current: list[Incident]) -> list[Incident]:
        incidents = [self._follow(incident) for incident in current]
        if not self._weeks.leads.any():
            return incidents
        known = {each.group for each in incidents if each.model == self.version}
        earlier = between(EVERY, EVERY + YEAR)
        now, before = (self._ratio(self.reference, span) for span in (between(0, EVERY), earlier))
        z, past_half = drift(now, before, self.monitor.fairness.band)
        z *= (past_half > _PROVEN) & has_baseline(self._weeks, earlier)
        for group in np.flatnonzero(z.any(0)).tolist():
            # A start that was moved back to gather enough leads would dilute the figure for good.
            any_size = self._ratio(self.reference, between(0, EVERY), fewest=1)
            dating = drift(any_size, before, self.monitor.fairness.band)[0]
            best = int((dating * has_baseline(self._weeks, earlier))[:, group].argmax())
            if self.view.groups[group] not in known and z[best, group]:
                opened = self._open(group, best + 1, now[best, group], before[best, group])
                incidents += [each for each in [self._follow(opened)] if each.state == "open"]
        return incidents

    def _open(
        self, group: int, weeks: int, now: InfluenceRatio, before: InfluenceRatio
    ) -> Incident:
        name, baseline = self.view.groups[group], float(np.exp(before.log_ratio))
        side = -1 if now.log_ratio < 0 else 1
        marks = self._announcement(now, weeks, side, baseline if side * before.log_ratio > 0 else 1)
        against = None if self.reference in (None, group) else self.reference
        return Incident(
            key=incident_key(self.monitor, "drift", "influence", name),
            kind="drift",
            metric="influence",
            group=name,
            compared_with=None if against is None else self.view.groups[against],
            model=self.version,
            opened_at=self.as_of,
            since=start_of(self.monitor, marks.first_day),
            summary="",
            baseline=baseline,
            next_step=next_step(self.monitor, "drift", paged=False),
            marks=marks,
        )

    def _announcement(
        self, now: InfluenceRatio, weeks: int, side: int, target: float
    ) -> RecoveryBounds:
        mildest = float(np.exp(now.log_ratio - side * Z * np.sqrt(now.variance)))
        first_day = self.last_day + 1 - 7 * weeks
        return RecoveryBounds(side=side, target=target, mildest=mildest, first_day=first_day)

    def _follow(self, incident: Incident) -> Incident:
        groups, marks, band = self.view.groups, incident.marks, self.monitor.fairness.band
        assert marks and incident.group and incident.since
        if incident.model != self.version and self._weeks.leads.any():
            return resolved(
                incident, self.as_of, f"Model {incident.model} is no longer the live model."
            )
        if not {incident.group, incident.compared_with} <= {*groups, None}:
            return incident
        against = groups.index(incident.compared_with) if incident.compared_with else None
        lengths = EVERY[: max((self.last_day + 1 - marks.first_day) // 7, 1)]
        group = groups.index(incident.group)
        recent = self._ratio(against, between(0, lengths))[:, group]
        if np.isinf(recent.variance[-1]):
            return incident
        side, edge = marks.side, marks.target * band**-marks.side
        if weeks := recovered_for(recent, side=side, edge=edge, mildest=marks.mildest):
            began = day_of(self.monitor, incident.since)
            self.episodes.append(Episode(incident.group, began, self.last_day - 7 * weeks))
            return resolved(self._describe(incident, recent[weeks - 1], over=True), self.as_of)
        if weeks := self._worse_for(recent, group, against, side):
            worse = self._announcement(recent[weeks - 1], weeks, side, marks.target)
            incident = escalated(incident).model_copy(update={"marks": worse})
            recent = recent[:weeks]
        steep = side * (recent.log_ratio[-1] - np.log(marks.target)) > -2 * np.log(band)
        if steep and incident.accepted and incident.severity == "ticket":
            incident = escalated(incident)
        if steep or has_lasted(
            recent, weeks_open=weeks_open(incident, self.as_of), side=side, edge=edge
        ):
            incident = paged(self.monitor, incident)
        return self._describe(incident, recent[-1], over=False)

    def _worse_for(
        self, recent: InfluenceRatio, group: int, against: int | None, side: int
    ) -> int | None:
        """For how many weeks it has been drifting on from the incident's own earlier weeks."""
        lengths = EVERY[: len(recent.variance)]
        earlier = between(lengths, np.full(len(lengths), len(lengths)))
        before = self._ratio(against, earlier)[:, group]
        z, past_half = drift(recent, before, self.monitor.fairness.band)
        z *= (past_half > _PROVEN) & (side * recent.log_ratio > 0)
        z *= has_baseline(self._weeks, earlier)[:, group]
        return int(z.argmax()) + 1 if z.any() else None

    def _describe(self, incident: Incident, found: InfluenceRatio, *, over: bool) -> Incident:
        assert incident.marks and incident.since
        mild = Z if over else CHOSEN_WINDOW
        reach = np.array([-Z, 0, mild] if incident.marks.side < 0 else [-mild, 0, Z])
        low, ratio, high = np.exp(found.log_ratio + reach * np.sqrt(found.variance)).tolist()
        since = f"about {words.day(incident.since.astimezone(self.monitor.zone))}"
        when = "As before" if over else f"In leads since {since}"
        if not over and incident.marks.first_day > day_of(self.monitor, incident.since):
            weeks = words.plural((self.last_day + 1 - incident.marks.first_day) // 7, "week")
            when = f"Influence has drifted in leads since {since}. In the newest {weeks}"
        summary = (
            f"{when}, {self.monitor.columns.group} alone "
            f"multiplies the probability of leads from {incident.group} by {words.decimal(ratio)} "
            f"(95% interval {words.interval(low, high)}), relative to "
            f"{incident.compared_with or 'the other groups'}."
        )
        if not over:
            summary += (
                f" It was {words.decimal(incident.baseline)} in the same model, {self.version}."
            )
        figures = {"ratio": ratio, "ratio_low": low, "ratio_high": high, "summary": summary}
        return incident.model_copy(update=figures)

    def _ratio(
        self, reference: int | None, spans: NDArray[np.bool_], fewest: int = FEWEST_LEADS
    ) -> InfluenceRatio:
        return InfluenceRatio.of(self._weeks, reference, spans, fewest)

    @cached_property
    def _weeks(self) -> InfluenceWeeks:
        view = self.view
        kept = view.served_by(self.version) & ~view.within(self.episodes)
        columns = [view[INFLUENCE(name)] * kept for name in ("leads", "with", "without")]
        return InfluenceWeeks(
            *by_week(self.last_day - view.days, view.codes, len(view.groups), columns)
        )
