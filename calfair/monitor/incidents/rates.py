"""The drift and breach incidents of one rate in one view: opened, followed and resolved."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calfair import words
from calfair.config import Monitor
from calfair.drift.ages import AgedWins, slower_than_others
from calfair.drift.base_rates import SelectedPerWin
from calfair.drift.campaigns import beyond_campaign
from calfair.drift.course import has_lasted, recovered_for, worse_for
from calfair.drift.evidence import RatePair
from calfair.drift.findings import Finding, next_finding
from calfair.drift.panel import FindingKind, Panel
from calfair.drift.scan import SELDOM
from calfair.drift.watched import Interval, accounts_for
from calfair.drift.weeks import YEAR, between, reach_back, weeks_since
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
from calfair.monitor.incidents.summaries import (
    Figures,
    describe,
    describe_crossing,
    describe_explained,
    describe_recovery,
)
from calfair.monitor.incidents.views import View
from calfair.report.ranking import is_waived
from calfair.results.incidents import Incident, RecoveryBounds
from calfair.schedule import day_of, start_of

_DATING_ERROR = 14
"""The days by which the start or end of an incident may be off."""
_MERGED = "Closed: the gap is not over, but the drift of the same rate now tells it."
_STEP = 21
"""With this many days left out on each side of a step, no two neighbouring blocks straddle it."""


@dataclass
class RateIncidents:
    monitor: Monitor
    as_of: datetime
    view: View
    panel: Panel
    last_day: int
    aged: AgedWins | None = None
    """The wins by age, where this is the watch on PPV in the main view."""
    could_be_slower: Callable[[int], bool] | None = None
    """Whether those leave it open that a group's wins only come later."""
    per_win: SelectedPerWin | None = None
    """What outcomes say of base rates, where this rate follows them."""
    episodes: list[Episode] = field(default_factory=list)
    _upstream: dict[int, list[Incident]] = field(default_factory=lambda: defaultdict(list))
    """Each group's open incidents on the rates that this one follows."""
    _inherited: list[Episode] = field(default_factory=list)
    _begun: list[tuple[str, int]] = field(default_factory=list)
    """The group and the first day of each open drift that has paged."""

    def recall(self, own: list[Episode], inherited: list[Episode]) -> None:
        """Set aside the leads behind resolved incidents, on this rate and on those it follows."""
        self.episodes = list(own)
        self._inherited = inherited
        self._set_aside()

    def remember(self, incident: Incident, first_day: int, last_day: int) -> None:
        """Set aside the leads behind an incident that resolves."""
        paged = incident.severity == "page"
        caught_up = incident.qualifier == "early"
        self.episodes.append(Episode(incident.group or "", first_day, last_day, paged, caught_up))
        self._set_aside()

    def spent(self, last_day: int) -> NDArray[np.bool_]:
        """The weeks × groups behind resolved incidents, counting back from `last_day`."""
        return self._weeks_of([*self.episodes, *map(_widened, self._inherited)], last_day)

    def note_open(self, own: list[Incident], others: list[Incident]) -> None:
        """Tell the panel of this rate's open incidents, and of those on the rates it follows."""
        groups, follows = self.view.groups, self.panel.rule.rate.follows
        for each in own:
            if each.group in groups:
                kind: FindingKind = "drift" if each.kind == "drift" else "breach"
                self.panel.opened.add((kind, groups.index(each.group)))
        for each in others:
            is_followed = each.view == self.view.name and each.metric in follows
            if is_followed and each.state == "open" and each.group in groups:
                self._upstream[groups.index(each.group)].append(each)
        self._begun = [
            (each.group, day_of(self.monitor, each.since))
            for each in chain(own, *self._upstream.values())
            if each.severity == "page" and each.group and each.since
        ]
        self._set_aside()
        if self._upstream:
            low, high = self.panel.windows().now[-1].interval()
            for group, incidents in self._upstream.items():
                gaps = [(each.ratio_low, each.ratio_high) for each in incidents]
                ratio = _finite(low[group]), _finite(high[group])
                if accounts_for(gaps, ratio, self.panel.rule.band):
                    self.panel.told.add(group)

    def open_new(self) -> list[Incident]:
        incidents = []
        while finding := next_finding(self.panel):
            self.panel.opened.add((finding.kind, finding.group))
            if not self._is_told(finding):
                incidents.append(self.follow(self._open(finding)))
        # A gap that was over before it was seen, as in data that arrived late, wakes nobody.
        return [incident for incident in incidents if incident.state == "open"]

    def merged(self, incidents: list[Incident]) -> list[Incident]:
        """End each breach whose leads all belong to an open drift, unless someone has waived it."""
        live = [each for each in incidents if each.state == "open" and each.marks and each.since]
        drifts = {each.group: each for each in live if each.kind == "drift"}

        def is_told(each: Incident) -> bool:
            drift = drifts.get(each.group)
            if each.kind != "breach" or drift is None or each not in live or is_waived(each):
                return False
            assert each.marks and each.since and drift.marks and drift.since
            return each.marks.side == drift.marks.side and each.since >= drift.since

        return [
            resolved(each, self.as_of, _MERGED) if is_told(each) else each for each in incidents
        ]

    def incident(
        self,
        kind: FindingKind,
        group: int,
        against: int | None,
        marks: RecoveryBounds,
        baseline: float,
    ) -> Incident:
        """A new ticket, which following it gives its figures and severity."""
        name, rate = self.view.groups[group], self.panel.rule.rate.name
        subject = name if self.view.name is None else f"{self.view.name}={name}"
        return Incident(
            key=incident_key(self.monitor, kind, rate, subject),
            kind=kind,
            metric=rate,
            group=name,
            view=self.view.name,
            compared_with=None if against is None else self.view.groups[against],
            opened_at=self.as_of,
            summary="",
            since=start_of(self.monitor, marks.first_day),
            baseline=baseline if kind == "drift" else None,
            next_step=next_step(self.monitor, kind, paged=False),
            marks=marks,
        )

    def follow(self, incident: Incident) -> Incident:
        """With nothing to compare, it stays as it is: missing data is no evidence of recovery."""
        marks, comparator = incident.marks, self.comparator(incident)
        if marks is None or comparator is None or self.is_early(incident):
            return incident
        group, against, pool = comparator
        length = max((self.last_day + 1 - marks.first_day) // 7, 1)
        windows = self.panel.against(against, pool, every=True).only(group, length)
        recent, side, edge = windows.now, marks.side, self._edge(incident, group, marks)
        if not recent.own_size[-1]:
            return incident
        if weeks := recovered_for(recent, side=side, edge=edge, mildest=marks.mildest):
            counted = reach_back(windows.pair.weight[:weeks])
            return self._resolve(incident, recent[weeks - 1], counted, marks)
        if self._is_explained(incident, group, marks):
            return resolved(
                incident, self.as_of, describe_explained(self.view.label(incident.group or ""))
            )
        # A breach that gets worse opens a drift instead.
        if incident.kind == "drift":
            rule, part = self.panel.rule, self.panel.parts[group]
            if weeks := worse_for(windows, rule, side=side, part=part):
                marks = marks.model_copy(update=self._announcement(recent[weeks - 1], weeks, side))
                worse = {"marks": marks, "severity": incident.severity}
                incident, recent = escalated(incident).model_copy(update=worse), recent[:weeks]
            if incident.severity == "ticket" and self._must_page(incident, group, recent, marks):
                incident = paged(self.monitor, incident)
        weeks = len(recent.own)
        chosen = ((marks.last_day or self.last_day) + 1 - self._first_day(weeks)) / (7 * weeks)
        incident, reading = self._read(incident, recent[-1], weeks, side, chosen)
        if self.aged and side < 0:
            reading = self._with_slowdown(reading, self.aged, group, float(recent[-1].ratio / edge))
        outside = side * (recent[-1].ratio - edge) > 0
        summary = describe(incident, reading, low=side < 0, outside=bool(outside))
        qualifier = "slower" if reading.slower > 1 else None if outside else "receding"
        return incident.model_copy(update={"summary": summary, "qualifier": qualifier})

    def is_early(self, incident: Incident) -> bool:
        """Whether the leads that it opened on are not all mature yet."""
        until = incident.marks and incident.marks.early_until
        return bool(until and self.last_day < until)

    def comparator(self, incident: Incident) -> tuple[int, int | None, NDArray[np.bool_]] | None:
        """Its group, and the reference or pool that it opened with. None while one is missing."""
        groups, named = self.view.groups, incident.compared_with
        if incident.marks is None or incident.group not in groups or named not in (*groups, None):
            return None
        group = groups.index(incident.group)
        pool = np.array([name not in incident.marks.apart for name in groups])
        if named is None and any(pool[other] for other in self.panel.missing - {group}):
            return None
        return group, None if named is None else groups.index(named), pool

    def ratio_before(self, group: int, against: int | None, day: int) -> float | None:
        """A group's ratio in the year of leads before `day`, or None if that has no leads."""
        pair = self.panel.against(against, self.panel.pool, every=False).pair
        weeks = max(weeks_since(day, self.last_day), 0)
        rates = pair.rates(between(weeks, np.array([weeks + YEAR])))[0, group]
        return float(np.divide(*rates.smoothed())) if rates.own_size else None

    def names(self, chosen: NDArray[np.bool_]) -> list[str]:
        return [self.view.groups[group] for group in np.flatnonzero(chosen)]

    def reading(self, incident: Incident, own: float, other: float, weeks: int) -> Figures:
        zone, wanted = self.monitor.zone, self.panel.wanted
        group = self.view.groups.index(incident.group or "")
        return Figures(
            who=self.view.label(incident.group or ""),
            own=own,
            other=other,
            since=(incident.since or incident.opened_at).astimezone(zone),
            start=start_of(self.monitor, self._first_day(weeks)).astimezone(zone),
            weeks=weeks,
            is_reference=wanted == group,
            is_partial=bool(self.panel.spent[:weeks, group].any()),
            sees_base_rates=self.per_win is not None,
            wins=f"{words.win(self.monitor.outcomes.favourable)}s",
        )

    def _set_aside(self) -> None:
        self.panel.spent = self.spent(self.last_day)
        ended = (each for each in (*self.episodes, *self._inherited) if each.paged)
        days = [(each.group, day) for each in ended for day in (each.first_day, each.last_day)]
        if steps := [Episode(name, day - _STEP, day + _STEP) for name, day in days + self._begun]:
            self.panel.steps = self._weeks_of(steps, self.last_day)

    def _weeks_of(self, episodes: list[Episode], last_day: int) -> NDArray[np.bool_]:
        inside, groups = np.zeros_like(self.panel.spent), self.view.groups
        for each in episodes:
            if each.group in groups:
                oldest, newest = ((last_day - day) // 7 for day in (each.first_day, each.last_day))
                inside[max(newest, 0) : max(oldest + 1, 0), groups.index(each.group)] = True
        return inside

    def _is_told(self, finding: Finding) -> bool:
        """Whether the group's drifts in the rates that this one follows account for this drift."""
        side = -1 if finding.now.ratio < finding.baseline else 1
        drifts = [each for each in self._upstream[finding.group] if each.kind == "drift"]
        if finding.kind != "drift" or not any(e.marks and e.marks.side == side for e in drifts):
            return False
        moves = [_over(each.ratio_low, each.ratio_high, each.baseline or 1) for each in drifts]
        low, high = (_finite(end) for end in finding.now.interval())
        return accounts_for(moves, _over(low, high, finding.baseline), self.panel.rule.band)

    def _open(self, finding: Finding) -> Incident:
        side = -1 if finding.now.ratio < finding.baseline else 1
        marks = RecoveryBounds(
            side=side,
            target=_target(finding, side, self.panel.rule.band),
            apart=[self.view.groups[other] for other in finding.apart],
            **self._announcement(finding.now, finding.weeks, side),
        )
        if finding.kind == "drift":
            marks = marks.model_copy(update={"first_day": self._start(finding.group, marks)})
        return self.incident(finding.kind, finding.group, finding.against, marks, finding.baseline)

    def _start(self, group: int, marks: RecoveryBounds) -> int:
        """One change has one start date: that of the drift which this one follows from."""
        for each in self._upstream[group]:
            if each.kind == "drift" and each.since and each.marks and each.marks.side == marks.side:
                day = day_of(self.monitor, each.since)
                if abs(day - marks.first_day) <= _DATING_ERROR and day <= self._first_day(1):
                    return day
        return marks.first_day

    def _must_page(
        self, incident: Incident, group: int, recent: RatePair, marks: RecoveryBounds
    ) -> bool:
        """Whether a drift is too large or too long for a campaign, and is not another's effect."""
        panel, side = self.panel, marks.side
        if any(not each.accepted for each in self._upstream[group]):
            return False
        edge = side * max(side * marks.target, side) * panel.rule.band**-side
        weeks = self._weeks_that_may_page(incident)
        lasted = min(weeks_open(incident, self.as_of), weeks)
        if has_lasted(recent, weeks_open=lasted, side=side, edge=edge):
            return True
        if side < 0 and self.could_be_slower and self.could_be_slower(group):
            return False
        weekly, pool = panel.weekly.without(panel.spent), panel.without("drift")
        leads, rate = self.view.weekly_leads(self.last_day), panel.rule.rate
        return bool(beyond_campaign(weekly, leads, rate, pool, panel.parts, side, weeks)[group])

    def _weeks_that_may_page(self, incident: Incident) -> int:
        """A rate that follows selection shows a model's faults late, perhaps after their fix."""
        if not self.panel.rule.rate.follows:
            return YEAR
        released = self.view.last_release(day_of(self.monitor, incident.opened_at))
        return YEAR if released is None else (self.last_day - released) // 7

    def _is_explained(self, incident: Incident, group: int, marks: RecoveryBounds) -> bool:
        if incident.kind != "breach" or self.per_win is None or marks.mildest < SELDOM:
            return False
        return self.per_win.explains(group, marks.side, self.panel.rule.band)

    def _with_slowdown(self, reading: Figures, aged: AgedWins, group: int, gap: float) -> Figures:
        """Call a group slower if that accounts for the `gap` to its edge."""
        weeks = reading.weeks + int(aged.ends[-1]) // 7
        found = slower_than_others(aged, np.array([group]), weeks)
        slower, in_time = found.factor.item(), found.in_time.item()
        return replace(reading, slower=slower) if slower > 1 and gap >= in_time else reading

    def _resolve(
        self, incident: Incident, rates: RatePair, weeks: int, marks: RecoveryBounds
    ) -> Incident:
        side = marks.side
        began = incident.since if incident.kind == "drift" else None
        first_day = day_of(self.monitor, began) if began else 0
        crossed = -side * np.log(rates.ratio) > -np.log(self.panel.rule.band)
        # A group that began on the far side of parity has only gone back there.
        crossed &= -side * np.log(rates.ratio / marks.target) > -np.log(self.panel.rule.band)
        crossed &= -side * rates.z(1.0) > Z
        read = self._read(incident, rates, weeks, -side, chosen=0)
        self.remember(incident, first_day, self.last_day - 7 * weeks)
        recovery = (describe_crossing if crossed else describe_recovery)(*read, low=side < 0)
        return resolved(incident, self.as_of, recovery)

    def _read(
        self, incident: Incident, rates: RatePair, weeks: int, side: int, chosen: float
    ) -> tuple[Incident, Figures]:
        """The figures of a window, of which a share was `chosen` for a move to this side."""
        low, high = (_finite(end) for end in rates.chosen_interval(side, chosen))
        figures = {"ratio": _ratio(rates), "ratio_low": low, "ratio_high": high}
        reading = self.reading(incident, float(rates.own), float(rates.other), weeks)
        return incident.model_copy(update=figures), reading

    def _announcement(self, rates: RatePair, weeks: int, side: int) -> dict[str, Any]:
        low, high = rates.interval()
        days = {"first_day": self._first_day(weeks), "last_day": self.last_day}
        return {"mildest": float(high if side < 0 else low), **days}

    def _first_day(self, weeks: int) -> int:
        return max(self.last_day + 1 - 7 * weeks, int(self.view.days.min()))

    def _edge(self, incident: Incident, group: int, marks: RecoveryBounds) -> float:
        """The ratio that a recovery must be inside of."""
        unexplained, follows = self.panel.unexplained, self.panel.rule.rate.follows_base_rate
        hardly_ever = incident.kind == "breach" and follows and marks.mildest < SELDOM
        if hardly_ever and (unexplained is None or not unexplained[0, group]):
            return SELDOM
        return marks.target * self.panel.rule.band**-marks.side


def _widened(episode: Episode) -> Episode:
    first_day, last_day = episode.first_day - _DATING_ERROR, episode.last_day + _DATING_ERROR
    return episode._replace(first_day=first_day, last_day=last_day)


def _over(low: float | None, high: float | None, baseline: float) -> Interval:
    return low and low / baseline, high and high / baseline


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
