"""A run's judgement: which incidents open, go on or end, and what could have been seen."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.drift.panel import Panel
from calfair.drift.scan import WARM_UP_WEEKS, Rate, Rule
from calfair.drift.sensitivity import detectable
from calfair.drift.weeks import WEEKS
from calfair.memory.drift import DriftMemory, Episode
from calfair.metrics.ratios import RULES, choose_reference
from calfair.monitor.incidents.lifecycle import resolved, with_live_waivers
from calfair.monitor.incidents.models import judge_models
from calfair.monitor.incidents.rates import RateIncidents
from calfair.monitor.incidents.views import View
from calfair.results.incidents import Incident, Sensitivity
from calfair.results.run import Event
from calfair.results.serving import Serving

LOOKBACK_DAYS = 7 * WEEKS


@dataclass(frozen=True)
class Judgement:
    incidents: list[Incident]
    """All that are open, and those that this run resolved."""
    sensitivity: list[Sensitivity]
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
    events: list[Event],
    serving: Serving,
    missing: dict[Rate, set[str]] | None = None,
) -> Judgement:
    """Open, follow and resolve the fairness incidents.

    Only whole days count, so a second run on the same day sees the same leads. `missing` names the
    main view's groups whose leads or outcomes are not arriving.
    """
    past, main = memory, next(iter(counts))
    views = {name: View(None if name == main else name, table) for name, table in counts.items()}
    last_days: dict[Rate, int] = {
        "ppv": min(mature_through_day, settled_through_day),
        "selection_rate": settled_through_day,
    }
    gap = 7 if past.last_day is None else settled_through_day - past.last_day
    events = _changes(events, as_of)
    current = [with_live_waivers(incident, as_of) for incident in open_incidents]
    incidents = judge_models(
        monitor,
        as_of,
        views[main],
        reference=reference.get(main),
        live=serving.model,
        current=[incident for incident in current if incident.kind == "model"],
    )
    watches, budget = {}, monitor.alerts.budget / len(views)
    for name, view in views.items():
        wanted = reference.get(name)
        # A reference that was replaced for having no leads left is nobody's decision.
        before = past.references.get(name, wanted)
        same_terms = before in (wanted, None) or before not in (*view.groups, *RULES)
        for rate, last_day in last_days.items():
            rule = Rule(rate, monitor.fairness.band, budget, gap, monitor.outcomes.favourable)
            panel = _panel(view, rule, wanted, last_day)
            if missing and name == main:
                panel.missing = {i for i, group in enumerate(view.groups) if group in missing[rate]}
            watch = RateIncidents(monitor, as_of, view, panel, last_day, events)
            watches[f"{rate}/{name}"] = watch
            mine = [each for each in current if (each.view, each.metric) == (view.name, rate)]
            if same_terms:
                incidents += _judge_rate(watch, mine, past.episodes.get(f"{rate}/{name}", []))

    judged = {incident.key for incident in incidents}
    changed = "Closed: the comparison that it was about has been changed or removed."
    incidents += [resolved(each, as_of, changed) for each in current if each.key not in judged]
    slowest = last_days["ppv" if monitor.has_outcomes else "selection_rate"]
    episodes = {name: watch.episodes for name, watch in watches.items() if watch.episodes}
    kept = DriftMemory(last_day=settled_through_day, references=reference, episodes=episodes)
    return Judgement(
        incidents=sorted((_dated(monitor, each, events) for each in incidents), key=_urgency),
        sensitivity=_sensitivity(watches[f"ppv/{main}"]),
        warming_up=bool(views[main].weeks_until(slowest) < WARM_UP_WEEKS),
        memory=kept,
    )


def _changes(events: list[Event], as_of: datetime) -> list[Event]:
    """The journal so far. A monitor's first model replaced nothing."""
    first = next((event for event in events if event.kind == "model"), None)
    return [event for event in events if event.at <= as_of and event is not first]


def _panel(view: View, rule: Rule, wanted: str | None, last_day: int) -> Panel:
    leads = view.leads(last_day)
    _, position = choose_reference(view.groups, leads, wanted)
    unspent = np.zeros((WEEKS, len(view.groups)), bool)
    return Panel(
        view.weekly(rule.rate, last_day), rule, leads / max(leads.sum(), 1), position, unspent
    )


def _judge_rate(
    watch: RateIncidents, current: list[Incident], episodes: list[Episode]
) -> list[Incident]:
    for episode in episodes:
        if episode.last_day > watch.last_day - LOOKBACK_DAYS:
            watch.remember(episode)
    incidents = watch.follow_all(current)
    if watch.view.weeks_until(watch.last_day) >= WARM_UP_WEEKS:
        incidents += watch.open_new()
    return incidents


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


def _dated(monitor: Monitor, incident: Incident, events: list[Event]) -> Incident:
    """A model that shipped after the incident's first evidence may be the fix.

    Nothing can be said of it until its first leads have their outcomes or decisions.
    """
    if incident.marks is None or incident.state == "resolved":
        return incident
    wait = monitor.decision.settles_after
    if incident.metric == "ppv":
        wait = max(wait, monitor.outcomes.matures_after)
    shipped = [event.at + wait for event in events if event.kind == "model"]
    fixes = [moment for moment in shipped if moment >= incident.opened_at]
    return incident.model_copy(update={"verifiable_from": max(fixes, default=None)})


def _urgency(incident: Incident) -> tuple:
    return incident.state != "open", incident.severity != "page", incident.opened_at, incident.key
