"""Open and follow drifts in PPV on wins as they arrive, until their leads are mature."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from calfair.drift.ages import AgedWins, slower_than_others
from calfair.drift.course import is_back
from calfair.drift.early import EarlyScan, Likelihood, against_baseline
from calfair.drift.evidence import CHOSEN_WINDOW
from calfair.drift.weeks import YEAR, Weekly, reach_back, weeks_since
from calfair.metrics.intervals import Z
from calfair.monitor.incidents.lifecycle import paged, resolved
from calfair.monitor.incidents.rates import RateIncidents
from calfair.monitor.incidents.summaries import describe_catching_up, describe_early
from calfair.results.incidents import Incident, RecoveryBounds


@dataclass
class EarlyIncidents:
    """Shares its keys, and who already has an incident, with the watch on `mature` leads."""

    mature: RateIncidents
    aged: AgedWins
    unselected: Callable[[], AgedWins]
    last_day: int
    _scans: dict[bytes, EarlyScan] = field(default_factory=dict)

    def follow(self, incident: Incident) -> Incident:
        """Any incident that is not judged early, or has nothing to go by, stays as it is."""
        watch, marks = self.mature, incident.marks
        if incident.state != "open" or marks is None or not watch.is_early(incident):
            return incident
        comparator, baseline = watch.comparator(incident), incident.baseline
        if comparator is None or baseline is None:
            return incident
        group, against, pool = comparator
        weeks = np.array([min(weeks_since(marks.first_day, self.last_day), YEAR)])
        found = against_baseline(self.aged, self._banded, against, pool, weeks)[0, group]
        wins, due = self.aged.wins_and_due(group, int(weeks[0]), self._spent[:, group])
        if not found.moments()[0].any():
            return incident
        found = found.inflated(watch.panel.windows().dispersion[:, group].mean())
        low, high = (baseline * end for end in found.interval(Z, CHOSEN_WINDOW))
        if incident.opened_at == watch.as_of or self._scan().margins[:, group].max() > 0:
            # The rest, and the unselected leads, prove more than the reference alone does.
            high = min(high, baseline * max(float(found.ratio), 1))
        figures = {"ratio": baseline * float(found.ratio), "ratio_low": low}
        incident = incident.model_copy(update=figures | {"ratio_high": high})
        reading = watch.reading(incident, wins, due, int(weeks[0]))
        reading = replace(reading, is_partial=bool(self._spent[: weeks[0], group].any()))
        edge, mildest = watch.panel.rule.band, marks.mildest / baseline
        if is_back(found, side=-1, edge=edge, mildest=mildest):
            watch.remember(incident, marks.first_day, self.last_day)
            return resolved(incident, watch.as_of, describe_catching_up(reading))
        # Wins that have been late before may be so again, and only mature leads can tell.
        was_late = any(each.caught_up and each.group == incident.group for each in watch.episodes)
        may_page = incident.severity == "ticket" and not was_late
        if may_page and self._scan().beyond_campaign[:, group].any():
            incident = paged(watch.monitor, incident)
        pace = slower_than_others(self.aged, np.array([group]), int(weeks[0]))
        if pace.kept >= edge * min(baseline, 1):
            reading = replace(reading, slower=pace.factor.item())
        told = {
            "summary": describe_early(incident, reading, was_late=was_late),
            "qualifier": "early",
        }
        return incident.model_copy(update=told)

    def could_be_slower(self, group: int) -> bool:
        return bool(self._scan().could_be_slower[group])

    def open_new(self) -> list[Incident]:
        panel, incidents = self.mature.panel, []
        ignored = {*panel.missing, *(group for kind, group in panel.opened if kind == "drift")}
        while len(ignored) < len(panel.parts):
            scan = self._scan()
            margins = scan.margins.copy()
            margins[:, list(ignored)] = -np.inf
            if margins.max() <= 0:
                break
            group = int(margins.max(0).argmax())
            ignored.add(group)
            if incident := self._open(group):
                panel.opened.add(("drift", group))
                incidents.append(self.follow(incident))
        return [incident for incident in incidents if incident.state == "open"]

    def _open(self, group: int) -> Incident | None:
        """Date the fall to the week. None if it leaves the group inside the band."""
        watch, panel = self.mature, self.mature.panel
        against = None if group == panel.reference else panel.reference
        every = np.arange(1, self._scan().weeks[-1] + 1)
        best = int(self._against(None, every)[:, group].z(1).argmin())
        first_day = self.last_day + 1 - 7 * reach_back(~self._spent[: every[best], group])
        baseline = watch.ratio_before(group, against, first_day)
        found = self._against(against, every[[best]])[0, group]
        if baseline is None or max(baseline, 1) * found.ratio >= panel.rule.band:
            return None
        marks = RecoveryBounds(
            side=-1,
            target=min(baseline, 1),
            mildest=baseline * found.interval(Z, Z)[1],
            first_day=first_day,
            last_day=self.last_day,
            apart=[] if against is not None else watch.names(~panel.pool),
            early_until=self.last_day,
        )
        return watch.incident("drift", group, against, marks, baseline)

    def _against(self, reference: int | None, weeks: np.ndarray) -> Likelihood:
        return against_baseline(self.aged, self._banded, reference, self.mature.panel.pool, weeks)

    def _scan(self) -> EarlyScan:
        panel = self.mature.panel
        if (key := panel.pool.tobytes() + self._spent.tobytes()) not in self._scans:
            self._scans[key] = EarlyScan(
                self.aged,
                self.unselected,
                self._spent,
                self.mature.view.weekly_leads(self.last_day),
                replace(panel.rule, beside_early=False),
                panel.pool,
                panel.parts,
                panel.windows().dispersion,
            )
        return self._scans[key]

    @property
    def _spent(self) -> NDArray[np.bool_]:
        return self.mature.spent(self.last_day)

    @property
    def _banded(self) -> Weekly:
        return self.aged.banded.without(self._spent[:, None])
