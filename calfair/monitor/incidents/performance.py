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
from calfair.drift.weeks import WEEKS, YEAR, between
from calfair.metrics.intervals import Z
from calfair.monitor.incidents.lifecycle import incident_key, next_step, resolved
from calfair.results.incidents import Incident, RecoveryBounds
from calfair.schedule import start_of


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
        panel = self.panel
        pool = panel.without("drift")
        z = fall(self.aged, pool, panel.parts, panel.rule)
        if self.ended is not None:
            z *= self.last_day - self.ended >= 7 * WINDOWS
        if not z.any():
            return None
        every = np.arange(1, WINDOWS[z > 0].max() + 2)
        found = against_past(self.aged, pool, between(0, every), between(every, every + YEAR))
        best = int(found.z(1).argmin())
        marks = RecoveryBounds(
            side=-1,
            target=1,
            mildest=found[best].interval(Z, Z)[1],
            first_day=self.last_day + 1 - 7 * int(every[best]),
        )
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

    def _follow(self, incident: Incident) -> Incident:
        marks, band = incident.marks, self.panel.rule.band
        assert marks
        weeks = max(-((marks.first_day - self.last_day - 1) // 7), 1)
        if weeks > WEEKS - WARM_UP_WEEKS:
            gone = "Closed: the leads from before the fall are now too old to compare with."
            return resolved(incident, self.as_of, gone)
        recent = self._since(np.arange(1, min(weeks, YEAR) + 1), weeks)
        if not recent.moments()[0][:, -1].any():
            return incident
        if back := recovered_for(recent, side=-1, edge=band, mildest=marks.mildest):
            self.ended = self.last_day - 7 * back
            incident = _with_figures(incident, recent[back - 1], Z)
            text = f"PPV for all groups together is back to {_figures(incident)}."
            return resolved(incident, self.as_of, text)
        incident = _with_figures(incident, recent[-1], CHOSEN_WINDOW)
        since = words.day(start_of(self.monitor, marks.first_day).astimezone(self.monitor.zone))
        text = f"PPV for all groups together has fallen in leads since {since}, to "
        text += f"{_figures(incident)}. The ratios between groups cannot show this."
        return incident.model_copy(update={"summary": text})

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
