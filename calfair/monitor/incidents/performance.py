"""The ticket that stays open while PPV has fallen for everyone."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from calfair import words
from calfair.config import Monitor
from calfair.drift.ages import AgedWins
from calfair.drift.course import recovered_for
from calfair.drift.early import Likelihood
from calfair.drift.evidence import CHOSEN_WINDOW
from calfair.drift.panel import Panel
from calfair.drift.performance import WINDOWS, against_past, fall
from calfair.drift.scan import WARM_UP_WEEKS
from calfair.drift.weeks import WEEKS, YEAR, between, weeks_since
from calfair.metrics.intervals import Z
from calfair.monitor.incidents.lifecycle import escalated, incident_key, next_step, resolved
from calfair.results.incidents import Incident, RecoveryBounds
from calfair.schedule import day_of, start_of


@dataclass
class Performance:
    monitor: Monitor
    as_of: datetime
    aged: AgedWins
    panel: Panel
    """That of PPV in the main view."""
    last_day: int
    ended: int | None
    """The last day of leads behind an earlier ticket, which must not open another."""

    def judge(self, current: Incident | None, *, may_open: bool) -> list[Incident]:
        if current:
            return [self._follow(current)]
        opened = self._open() if may_open else None
        found = self._follow(opened) if opened else None
        return [found] if found and found.state == "open" else []

    def _open(self) -> Incident | None:
        weeks = self._fallen_for(WEEKS)
        if not weeks:
            return None
        marks = self._announcement(weeks, weeks)
        return Incident(
            key=incident_key(self.monitor, "performance", "ppv"),
            kind="performance",
            metric="ppv",
            opened_at=self.as_of,
            since=start_of(self.monitor, marks.first_day),
            summary="",
            baseline=1,
            next_step=next_step(self.monitor, "performance", paged=False),
            marks=marks,
        )

    def _fallen_for(self, oldest: int) -> int | None:
        """For how many weeks PPV has been down, if it has fallen within the last `oldest`."""
        panel = self.panel
        pool = panel.without("drift")
        z = fall(self.aged, pool, panel.parts, panel.rule, oldest)
        if self.ended is not None:
            z *= self.last_day - self.ended >= 7 * WINDOWS
        if not z.any():
            return None
        every = np.arange(1, WINDOWS[z > 0].max() + 2)
        before = between(every, np.minimum(every + YEAR, oldest))
        return int(against_past(self.aged, pool, between(0, every), before).z(1).argmin()) + 1

    def _announcement(self, weeks: int, began: int) -> RecoveryBounds:
        mildest = self._since(np.array([weeks]), began)[0].interval(Z, Z)[1]
        first_day = self.last_day + 1 - 7 * weeks
        return RecoveryBounds(side=-1, target=1, mildest=mildest, first_day=first_day)

    def _follow(self, incident: Incident) -> Incident:
        marks, band, since = incident.marks, self.panel.rule.band, incident.since
        assert marks and since
        weeks, began = map(self._weeks_from, (marks.first_day, day_of(self.monitor, since)))
        if began > WEEKS - WARM_UP_WEEKS:
            gone = "Closed: the leads from before the fall are now too old to compare with."
            return resolved(incident, self.as_of, gone)
        recent = self._since(np.arange(1, min(weeks, YEAR) + 1), began)
        if not recent.moments()[0][:, -1].any():
            return incident
        if back := recovered_for(recent, side=-1, edge=band, mildest=marks.mildest):
            self.ended = self.last_day - 7 * back
            incident = _with_figures(incident, recent[back - 1], Z)
            text = f"PPV for all groups together is back to {_figures(incident)}."
            return resolved(incident, self.as_of, text)
        if worse := self._fallen_for(weeks):
            ticket = {"marks": self._announcement(worse, began), "severity": incident.severity}
            incident, weeks = escalated(incident).model_copy(update=ticket), worse
        incident = _with_figures(incident, recent[min(weeks, YEAR) - 1], CHOSEN_WINDOW)
        day = words.day(since.astimezone(self.monitor.zone))
        further = f" and further in the newest {words.plural(weeks, 'week')}," * (weeks < began)
        text = f"PPV for all groups together has fallen in leads since about {day},{further} to "
        text += f"{_figures(incident)}. The ratios between groups cannot show this."
        return incident.model_copy(update={"summary": text})

    def _weeks_from(self, day: int) -> int:
        return max(weeks_since(day, self.last_day), 1)

    def _since(self, lengths: NDArray, weeks: int) -> Likelihood:
        """The newest leads against the year before the fall, which began `weeks` ago."""
        before = between(weeks, np.array([weeks + YEAR]))
        return against_past(self.aged, self.panel.without("drift"), between(0, lengths), before)


def _with_figures(incident: Incident, found: Likelihood, mild_z: float) -> Incident:
    low, high = found.interval(Z, mild_z)
    figures = {"ratio": float(found.ratio), "ratio_low": low, "ratio_high": high}
    return incident.model_copy(update=figures)


def _figures(incident: Incident) -> str:
    interval = words.interval(incident.ratio_low, incident.ratio_high)
    return f"{words.decimal(incident.ratio)} times what it was (95% interval {interval})"
