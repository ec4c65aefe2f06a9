"""The ticket that stays open while PPV has fallen for everyone."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from calfair import words
from calfair.config import Monitor
from calfair.drift.ages import AgedWins, slower_than_before
from calfair.drift.course import recovered_for
from calfair.drift.early import Likelihood
from calfair.drift.evidence import CHOSEN_WINDOW
from calfair.drift.panel import Panel
from calfair.drift.performance import WINDOWS, against_past, fall
from calfair.drift.scan import WARM_UP_WEEKS
from calfair.drift.weeks import WEEKS, YEAR, between, weeks_since
from calfair.metrics.intervals import Z
from calfair.monitor.incidents.lifecycle import escalated, incident_key, next_step, resolved
from calfair.monitor.incidents.summaries import only_slower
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
    mature_day: int
    """The last day of mature leads. It is `last_day` where wins carry no time."""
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
        return RecoveryBounds(
            side=-1, target=1, mildest=mildest, first_day=first_day, early_until=self.last_day
        )

    def _follow(self, incident: Incident) -> Incident:
        marks, band = incident.marks, self.panel.rule.band
        assert marks
        weeks, began = self._spans(incident)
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
        return self._described(incident, recent[min(weeks, YEAR) - 1])

    def _described(self, incident: Incident, found: Likelihood) -> Incident:
        """Young leads give a forecast, until those that it was announced on are mature."""
        assert incident.marks
        is_early = self.mature_day < (incident.marks.early_until or 0)
        (weeks, began), slower = self._spans(incident), 1.0
        if self.mature_day < self.last_day:
            pace = slower_than_before(self.aged, self.panel.without("drift"), began)
            slower = pace.factor.item() if pace.kept >= self.panel.rule.band else 1.0
            if not is_early:
                aged = AgedWins.at_maturity(self.panel.weekly)
                mature = replace(self, aged=aged, last_day=self.mature_day)
                weeks, began = mature._spans(incident)
                found = mature._since(np.array([min(weeks, YEAR)]), began)[0]
        qualifier = "early" if is_early else "slower" if slower > 1 else None
        incident = _with_figures(incident, found, CHOSEN_WINDOW)
        incident = incident.model_copy(update={"qualifier": qualifier})
        summary = self._summary(incident, slower, weeks if weeks < began else None)
        return incident.model_copy(update={"summary": summary})

    def _summary(self, incident: Incident, slower: float, worse_for: int | None) -> str:
        assert incident.since
        wins, figures = f"{words.win(self.monitor.outcomes.favourable)}s", _figures(incident)
        when = f"in leads since about {words.day(incident.since.astimezone(self.monitor.zone))}"
        if worse_for:
            when += f", and further in the newest {words.plural(worse_for, 'week')}"
        if incident.qualifier == "early":
            text = f"In all groups together, {wins} are late or missing {when}. "
            text += f"If they do not come, PPV falls to {figures}."
            text += only_slower(slower, "before") * (slower > 1)
        elif incident.qualifier == "slower":
            text = (
                f"All groups together are slower, not worse: {when}, {wins} take about "
                f"{words.decimal(slower, 1)} times as long as before, so more come too late to "
                f"count. PPV is {figures}."
            )
        else:
            text = f"PPV for all groups together has fallen {when}, to {figures}."
        return f"{text} The ratios between groups cannot show this."

    def _spans(self, incident: Incident) -> tuple[int, int]:
        """The weeks since the leads that it was last announced on, and since it began."""
        assert incident.marks and incident.since
        days = incident.marks.first_day, day_of(self.monitor, incident.since)
        weeks, began = (max(weeks_since(day, self.last_day), 1) for day in days)
        return weeks, began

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
