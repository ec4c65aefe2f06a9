"""The drift and breach incidents of one rate in one view: opened, followed and resolved."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from calfair.config import Monitor
from calfair.drift.course import recovered_for, worse_for
from calfair.drift.evidence import RatePair
from calfair.drift.findings import Finding, next_finding
from calfair.drift.panel import Panel
from calfair.drift.scan import SELDOM
from calfair.drift.windows import Windows
from calfair.memory.drift import Episode
from calfair.monitor.incidents.lifecycle import escalated, incident_key, next_step, resolved
from calfair.monitor.incidents.summaries import (
    Figures,
    describe,
    describe_crossing,
    describe_recovery,
)
from calfair.monitor.incidents.views import View
from calfair.results.incidents import Incident, RecoveryBounds
from calfair.schedule import day_of, start_of


@dataclass
class RateIncidents:
    monitor: Monitor
    as_of: datetime
    view: View
    panel: Panel
    last_day: int
    episodes: list[Episode] = field(default_factory=list)

    def remember(self, episode: Episode) -> None:
        self.episodes.append(episode)
        if episode.group in self.view.groups:
            newest, oldest = ((self.last_day - day) // 7 for day in (episode[2], episode[1]))
            group = self.view.groups.index(episode.group)
            self.panel.spent[max(newest, 0) : max(oldest + 1, 0), group] = True

    def follow_all(self, incidents: list[Incident]) -> list[Incident]:
        for incident in incidents:
            if incident.group in self.view.groups:
                group = self.view.groups.index(incident.group)
                self.panel.opened.add(("drift" if incident.kind == "drift" else "breach", group))
        return [self._follow(incident) for incident in incidents]

    def open_new(self) -> list[Incident]:
        incidents = []
        while finding := next_finding(self.panel):
            self.panel.opened.add((finding.kind, finding.group))
            incidents.append(self._follow(self._open(finding)))
        # A gap that was over before it was seen, as in data that arrived late, wakes nobody.
        return [incident for incident in incidents if incident.state == "open"]

    def _open(self, finding: Finding) -> Incident:
        group, rate = self.view.groups[finding.group], self.panel.rule.rate.name
        subject = group if self.view.name is None else f"{self.view.name}={group}"
        key = incident_key(self.monitor, finding.kind, rate, subject)
        drift = finding.kind == "drift"
        side = -1 if finding.now.ratio < finding.baseline else 1
        marks = RecoveryBounds(
            side=side,
            target=_target(finding, side, self.panel.rule.band),
            apart=[self.view.groups[other] for other in finding.apart],
            **self._announcement(finding.now, finding.weeks, side),
        )
        return Incident(
            key=key,
            kind=finding.kind,
            metric=rate,
            group=group,
            view=self.view.name,
            compared_with=None if finding.against is None else self.view.groups[finding.against],
            severity="page" if drift else "ticket",
            opened_at=self.as_of,
            summary="",
            since=start_of(self.monitor, marks.first_day),
            baseline=finding.baseline if drift else None,
            next_step=next_step(self.monitor, finding.kind, paged=drift),
            marks=marks,
        )

    def _follow(self, incident: Incident) -> Incident:
        """With nothing to compare, it stays as it is: missing data is no evidence of recovery."""
        groups, marks = self.view.groups, incident.marks
        group = groups.index(incident.group) if incident.group in groups else None
        if group is None or marks is None:
            return incident
        windows = self._since_announced(incident, group, marks)
        if windows is None or not windows.now.own_size[-1]:
            return incident
        recent, side, edge = windows.now, marks.side, self._edge(incident, marks)
        if weeks := recovered_for(recent, side=side, edge=edge, mildest=marks.mildest):
            return self._resolve(incident, recent[weeks - 1], weeks, marks)
        # A breach that gets worse opens a drift instead.
        rule, part = self.panel.rule, self.panel.parts[group]
        if incident.kind == "drift" and (weeks := worse_for(windows, rule, side=side, part=part)):
            marks = marks.model_copy(update=self._announcement(recent[weeks - 1], weeks, side))
            news = {"marks": marks}
            incident, recent = escalated(incident).model_copy(update=news), recent[:weeks]
        incident, reading = self._read(incident, recent[-1], len(recent.own))
        outside = side * (recent[-1].ratio - edge) > 0
        summary = describe(incident, reading, low=side < 0, outside=bool(outside))
        return incident.model_copy(update={"summary": summary})

    def _since_announced(
        self, incident: Incident, group: int, marks: RecoveryBounds
    ) -> Windows | None:
        """Against the comparator that it opened with, or None while a part of that is missing."""
        groups, named = self.view.groups, incident.compared_with
        pool = np.array([name not in marks.apart for name in groups])
        if named is not None and named not in groups:
            return None
        if named is None and any(pool[other] for other in self.panel.missing - {group}):
            return None
        against = None if named is None else groups.index(named)
        weeks = max((self.last_day + 1 - marks.first_day) // 7, 1)
        return self.panel.against(against, pool, every=True).only(group, weeks)

    def _resolve(
        self, incident: Incident, rates: RatePair, weeks: int, marks: RecoveryBounds
    ) -> Incident:
        side = marks.side
        began = incident.since if incident.kind == "drift" else None
        first_day = day_of(self.monitor, began) if began else 0
        self.remember(Episode(incident.group or "", first_day, self.last_day - 7 * weeks))
        crossed = -side * np.log(rates.ratio) > -np.log(self.panel.rule.band)
        # A group that began on the far side of parity has only gone back there.
        crossed &= -side * np.log(rates.ratio / marks.target) > -np.log(self.panel.rule.band)
        read = self._read(incident, rates, weeks)
        recovery = (describe_crossing if crossed else describe_recovery)(*read, low=side < 0)
        return resolved(incident, self.as_of, recovery)

    def _read(self, incident: Incident, rates: RatePair, weeks: int) -> tuple[Incident, Figures]:
        low, high = (_finite(end) for end in rates.interval())
        figures = {"ratio": _ratio(rates), "ratio_low": low, "ratio_high": high}
        zone, wanted = self.monitor.zone, self.panel.wanted
        reading = Figures(
            who=self.view.label(incident.group or ""),
            own=float(rates.own),
            other=float(rates.other),
            start=start_of(self.monitor, self._first_day(weeks)).astimezone(zone),
            is_reference=isinstance(wanted, int) and self.view.groups[wanted] == incident.group,
        )
        return incident.model_copy(update=figures), reading

    def _announcement(self, rates: RatePair, weeks: int, side: int) -> dict[str, Any]:
        low, high = rates.interval()
        return {"mildest": float(high if side < 0 else low), "first_day": self._first_day(weeks)}

    def _first_day(self, weeks: int) -> int:
        return max(self.last_day + 1 - 7 * weeks, int(self.view.days.min()))

    def _edge(self, incident: Incident, marks: RecoveryBounds) -> float:
        """The ratio that a recovery must be inside of."""
        if incident.kind == "breach" and self.panel.rule.rate.follows_base_rate:
            return SELDOM
        return marks.target * self.panel.rule.band**-marks.side


def _target(finding: Finding, side: int, band: float) -> float:
    """The baseline, or parity if the ratio crossed that on its way out of the band."""
    crossed = side * np.log(finding.baseline) < 0 and side * np.log(finding.now.ratio) > -np.log(
        band
    )
    return 1.0 if crossed else finding.baseline


def _ratio(rates: RatePair) -> float | None:
    return float(rates.own / rates.other) if rates.other > 0 else None


def _finite(value: np.ndarray) -> float | None:
    return float(value) if math.isfinite(value) else None
