"""A run's judgement: which incidents open, go on or end, and what could have been seen."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calfair.config import Monitor
from calfair.drift.ages import AgedWins
from calfair.drift.base_rates import SelectedPerWin
from calfair.drift.panel import Panel
from calfair.drift.scan import WARM_UP_WEEKS, Rule
from calfair.drift.sensitivity import detectable
from calfair.drift.slides import first_year
from calfair.drift.watched import PPV, TPR, WATCHED, WatchedRate
from calfair.drift.weeks import WEEKS, YEAR, weeks_since
from calfair.memory.drift import DriftMemory, Episode, FirstYear
from calfair.metrics.ratios import RULES, choose_reference
from calfair.metrics.totals import ObservedFor
from calfair.monitor.incidents.aged import Arrivals, wins_by_age
from calfair.monitor.incidents.early import EarlyIncidents
from calfair.monitor.incidents.influence import InfluenceIncidents
from calfair.monitor.incidents.lifecycle import resolved, with_live_waivers, with_page_times
from calfair.monitor.incidents.models import judge_models
from calfair.monitor.incidents.order import in_order
from calfair.monitor.incidents.performance import Performance
from calfair.monitor.incidents.rates import RateIncidents
from calfair.monitor.incidents.shared import join, split
from calfair.monitor.incidents.views import View
from calfair.results.incidents import Incident, Sensitivity
from calfair.results.run import WinsByAge
from calfair.results.serving import Serving
from calfair.schedule import day_of

LOOKBACK_DAYS = 7 * WEEKS


@dataclass(frozen=True)
class Judgement:
    incidents: list[Incident]
    """All that are open, the headline first, and then those that this run resolved."""
    sensitivity: list[Sensitivity]
    wins_by_age: list[WinsByAge]
    warming_up: bool
    memory: DriftMemory


def judge(
    *,
    monitor: Monitor,
    as_of: datetime,
    counts: dict[str, pd.DataFrame],
    reference: dict[str, str | None],
    mature_through_day: int,
    settled_through_day: int,
    open_incidents: list[Incident],
    memory: DriftMemory,
    serving: Serving,
    missing: dict[str, set[str]] | None = None,
    observed_for: ObservedFor = "all",
    outcomes_through: NDArray | None = None,
) -> Judgement:
    """Open, follow and resolve the fairness incidents.

    Only whole days count, so a second run on the same day sees the same leads. `missing` names the
    main view's groups whose leads or outcomes are not arriving, by rate. `outcomes_through` is the
    last day of complete outcomes for each row of that view.
    """
    first = next(iter(counts))
    views = {name: View(None if name == first else name, table) for name, table in counts.items()}
    main, mature = views[first], min(mature_through_day, settled_through_day)
    arrivals = None
    if outcomes_through is not None:
        arrivals = Arrivals.of(monitor, main, settled_through_day, outcomes_through)
    current = split(monitor, [with_live_waivers(incident, as_of) for incident in open_incidents])
    budget = monitor.alerts.budget / len(views)
    run = _Run(
        monitor, as_of, budget, mature, settled_through_day, current, memory, observed_for, arrivals
    )
    ppv = run.judge_rates(first, main, reference.get(first), missing or {})
    run.judge_performance(ppv)
    run.judge_influence(main, reference.get(first), ppv.panel.named, serving.model)
    for name in list(views)[1:]:
        run.judge_rates(name, views[name], reference.get(name), {})

    judged = {incident.key for incident in run.incidents}
    changed = "Closed: the comparison that it was about has been changed or removed."
    closed = [resolved(each, as_of, changed) for each in current if each.key not in judged]
    leads = {
        (view.name, group): count
        for view in views.values()
        for group, count in zip(view.groups, view.leads(settled_through_day), strict=True)
    }
    incidents = with_page_times(run.incidents, current, as_of)
    by_size = sorted(incidents + closed, key=lambda e: -leads.get((e.view, e.group or ""), 0))
    tickets = join(monitor, as_of, by_size, open_incidents)
    return Judgement(
        incidents=in_order(tickets, leads),
        sensitivity=_sensitivity(ppv),
        wins_by_age=run.wins_by_age(main),
        warming_up=not _is_warm(main, mature if monitor.has_outcomes else settled_through_day),
        memory=DriftMemory(
            last_day=settled_through_day,
            references=reference,
            episodes={name: each for name, each in run.episodes.items() if each},
            first_years=run.first_years,
        ),
    )


@dataclass
class _Run:
    """Gathers one run's incidents, and what the next run must know."""

    monitor: Monitor
    as_of: datetime
    budget: float
    """Of each view."""
    mature: int
    settled: int
    """The last days of mature and of decided leads."""
    current: list[Incident]
    past: DriftMemory
    observed_for: ObservedFor
    arrivals: Arrivals | None
    incidents: list[Incident] = field(default_factory=list)
    first_years: dict[str, FirstYear] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.episodes = {
            name: [each for each in episodes if each.last_day > self.mature - LOOKBACK_DAYS]
            for name, episodes in self.past.episodes.items()
        }

    def judge_rates(
        self, name: str, view: View, wanted: str | None, missing: dict[str, set[str]]
    ) -> RateIncidents:
        """Judge every watched rate of one view, and return the watch on PPV."""
        # A reference that was replaced for having no leads left is nobody's decision.
        before = self.past.references.get(name, wanted)
        same_terms = before in (wanted, None) or before not in (*view.groups, *RULES)
        watches = {
            rate: self._watch(view, rate, wanted, missing.get(rate.name, set()))
            for rate in WATCHED.values()
        }
        sees_misses = self.observed_for == "all" and view["fn"].any()
        for rate, watch in watches.items():
            key = f"{rate.name}/{name}"
            if not same_terms:
                self.episodes.pop(key, None)
            elif rate is not TPR or sees_misses:
                causes = (self.episodes.get(f"{other}/{name}", []) for other in rate.follows)
                watch.recall(self.episodes.get(key, []), [*chain.from_iterable(causes)])
                mine = [
                    e
                    for e in self.current
                    if e.group in view.groups and (e.view, e.metric) == (view.name, rate.name)
                ]
                watch.note_open(mine, self.incidents)
                if rate.follows_base_rate:
                    self._weigh_base_rates(watch, watches if sees_misses else None)
                    self._recall_first_year(watch, key)
                self.incidents += self._judge_rate(watch, mine)
                self.episodes[key] = watch.episodes
        return watches[PPV]

    def judge_performance(self, ppv: RateIncidents) -> None:
        if self.arrivals:
            aged, last_day = self.arrivals.selected, self.settled
        else:
            aged, last_day = AgedWins.at_maturity(ppv.panel.weekly), self.mature
        ended = max((each.last_day for each in self.episodes.get("performance", [])), default=None)
        watch = Performance(self.monitor, self.as_of, aged, ppv.panel, last_day, self.mature, ended)
        current = next((each for each in self.current if each.kind == "performance"), None)
        if self.monitor.has_outcomes and ppv.view.groups:
            self.incidents += watch.judge(current, may_open=_is_warm(ppv.view, self.mature))
        if watch.ended is not None:
            self.episodes["performance"] = [Episode("", 0, watch.ended)]

    def judge_influence(
        self, view: View, wanted: str | None, reference: int | None, live: str | None
    ) -> None:
        monitor, episodes = self.monitor, self.episodes.setdefault("influence", [])
        mine = [each for each in self.current if each.metric == "influence"]
        drifts = []
        if monitor.model:
            watch = InfluenceIncidents(
                monitor, self.as_of, view, live, reference, self.settled, episodes
            )
            drifts = watch.judge([e for e in mine if e.kind == "drift" and e.group in view.groups])
        # The leads of a drift have their own incident, and say nothing of the version as released.
        ongoing = [
            Episode(each.group or "", day_of(monitor, each.since), self.settled + LOOKBACK_DAYS)
            for each in drifts
            if each.since and each.state == "open"
        ]
        drifted = view.within([*episodes, *ongoing])
        if drifted.any():
            drifted &= view.served_by(live)
        self.incidents += drifts + judge_models(
            monitor,
            self.as_of,
            View(None, view.counts[~drifted]) if drifted.any() else view,
            reference=wanted,
            live=live,
            current=[each for each in mine if each.kind == "model"],
        )

    def wins_by_age(self, view: View) -> list[WinsByAge]:
        if not self.arrivals:
            return []
        began, standing = {}, []
        for each in self.incidents:
            is_own = (each.state, each.metric, each.view) == ("open", PPV.name, None)
            if is_own and each.group in view.groups and each.since:
                group = view.groups.index(each.group)
                if each.kind == "drift":
                    began[group] = weeks_since(day_of(self.monitor, each.since), self.settled)
                else:
                    standing.append(group)
        return wins_by_age(self.arrivals.selected, view.groups, began, standing)

    def _watch(
        self, view: View, rate: WatchedRate, wanted: str | None, missing: set[str]
    ) -> RateIncidents:
        monitor, last_day = self.monitor, self.mature if rate.needs_outcomes else self.settled
        gap = 7 if self.past.last_day is None else self.settled - self.past.last_day
        aged = self.arrivals.selected if self.arrivals and rate is PPV and not view.name else None
        band, favourable = monitor.fairness.band, monitor.outcomes.favourable
        rule = Rule(rate, band, self.budget, gap, favourable, beside_early=aged is not None)
        leads = view.leads(last_day)
        _, position = choose_reference(view.groups, leads, wanted)
        unspent = np.zeros((WEEKS, len(view.groups)), bool)
        parts = leads / max(leads.sum(), 1)
        panel = Panel(view.weekly(rate, last_day), rule, parts, position, unspent)
        panel.missing = {i for i, group in enumerate(view.groups) if group in missing}
        return RateIncidents(monitor, self.as_of, view, panel, last_day, aged)

    def _judge_rate(self, watch: RateIncidents, current: list[Incident]) -> list[Incident]:
        is_warm = _is_warm(watch.view, watch.last_day)
        early, arrivals = None, self.arrivals
        if watch.aged and arrivals:
            early = EarlyIncidents(watch, watch.aged, lambda: arrivals.unselected, self.settled)
        watch.could_be_slower = early.could_be_slower if early else None
        incidents = [watch.follow(incident) for incident in current]
        if early:
            incidents = [early.follow(incident) for incident in incidents]
            # Young leads show how large a new fall is, where the mature ones hold only its start.
            incidents += early.open_new() if is_warm else []
        incidents = watch.merged(incidents + (watch.open_new() if is_warm else []))
        watch.could_be_slower = None  # As a cycle, the two would keep each period's tables alive.
        return incidents

    def _weigh_base_rates(
        self, watch: RateIncidents, watches: dict[WatchedRate, RateIncidents] | None
    ) -> None:
        """Without `watches`, outcomes cannot show base rates, so they explain no gap."""
        panel = watch.panel
        if self.monitor.has_outcomes and not _is_warm(watch.view, self.mature):
            return
        if watches is None:
            panel.unexplained = np.ones((2, len(panel.parts)), bool)
        else:
            ppv, tpr = (watches[rate].panel.weekly for rate in (PPV, TPR))
            watch.per_win = SelectedPerWin.of(ppv, tpr, panel.named, panel.pool)
            panel.unexplained = watch.per_win.unexplained(panel.rule.band)
        if panel.named is not None:
            panel.unexplained[:, panel.named] = False

    def _recall_first_year(self, watch: RateIncidents, key: str) -> None:
        """Fix each group's first year once it is over, and anew if the reference is replaced."""
        panel, groups = watch.panel, watch.view.groups
        known, weeks = self.past.first_years.get(key), int(watch.view.weeks_until(watch.last_day))
        reference = None if panel.reference is None else groups[panel.reference]
        is_away = reference is None and panel.wanted != "rest"
        if weeks < YEAR or is_away:
            self.first_years |= {key: known} if known else {}
            return
        ratios = dict(known.ratios) if known and known.reference == reference else {}
        oldest = panel.weekly.trials[min(weeks, WEEKS) - YEAR : weeks]
        for group, figures in enumerate(np.transpose(first_year(panel.windows(), weeks)).tolist()):
            if np.count_nonzero(oldest[:, group]) >= YEAR // 2:
                ratios.setdefault(groups[group], (figures[0], figures[1]))
        self.first_years[key] = FirstYear(reference=reference, ratios=ratios)
        ratio, log_variance = np.transpose([ratios.get(name, (1, np.inf)) for name in groups])
        panel.first_year = ratio, log_variance


def _is_warm(view: View, last_day: int) -> bool:
    return bool(view.weeks_until(last_day) >= WARM_UP_WEEKS)


def _sensitivity(watch: RateIncidents) -> list[Sensitivity]:
    view = watch.view
    if not (view["fp"] + view["tn"]).any():
        return []  # Until some lead is known to be lost, there is no PPV to watch.
    columns = detectable(watch.panel, view.weeks_until(watch.last_day))
    return [
        Sensitivity(
            group=group,
            selected_per_week=volume,
            detectable_ratio=None if math.isnan(ratio) else ratio,
            weeks_to_detect_half=None if math.isnan(weeks) else weeks,
        )
        for group, (volume, ratio, weeks) in zip(
            view.groups, np.transpose(columns).tolist(), strict=True
        )
    ]
