"""A run's judgement: which incidents open, go on or end, and what could have been seen."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.drift.panel import Panel
from calfair.drift.scan import WARM_UP_WEEKS, Rule
from calfair.drift.sensitivity import detectable
from calfair.drift.watched import WATCHED
from calfair.drift.weeks import WEEKS
from calfair.memory.drift import DriftMemory, Episode
from calfair.metrics.ratios import RULES, choose_reference
from calfair.monitor.incidents.lifecycle import resolved, with_live_waivers
from calfair.monitor.incidents.models import judge_models
from calfair.monitor.incidents.rates import RateIncidents
from calfair.monitor.incidents.views import View
from calfair.results.incidents import Incident, Sensitivity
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
    serving: Serving,
    missing: dict[str, set[str]] | None = None,
) -> Judgement:
    """Open, follow and resolve the fairness incidents.

    Only whole days count, so a second run on the same day sees the same leads. `missing` names the
    main view's groups whose leads or outcomes are not arriving.
    """
    past, main = memory, next(iter(counts))
    views = {name: View(None if name == main else name, table) for name, table in counts.items()}
    mature_through_day = min(mature_through_day, settled_through_day)
    gap = 7 if past.last_day is None else settled_through_day - past.last_day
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
        for rate, watched in WATCHED.items():
            last_day = mature_through_day if watched.needs_outcomes else settled_through_day
            rule = Rule(watched, monitor.fairness.band, budget, gap, monitor.outcomes.favourable)
            panel = _panel(view, rule, wanted, last_day)
            if missing and name == main:
                panel.missing = {i for i, group in enumerate(view.groups) if group in missing[rate]}
            watch = RateIncidents(monitor, as_of, view, panel, last_day)
            watches[f"{rate}/{name}"] = watch
            mine = [each for each in current if (each.view, each.metric) == (view.name, rate)]
            if same_terms:
                incidents += _judge_rate(watch, mine, past.episodes.get(f"{rate}/{name}", []))

    judged = {incident.key for incident in incidents}
    changed = "Closed: the comparison that it was about has been changed or removed."
    incidents += [resolved(each, as_of, changed) for each in current if each.key not in judged]
    slowest = mature_through_day if monitor.has_outcomes else settled_through_day
    episodes = {name: watch.episodes for name, watch in watches.items() if watch.episodes}
    kept = DriftMemory(last_day=settled_through_day, references=reference, episodes=episodes)
    return Judgement(
        incidents=sorted(incidents, key=_urgency),
        sensitivity=_sensitivity(watches[f"ppv/{main}"]),
        warming_up=bool(views[main].weeks_until(slowest) < WARM_UP_WEEKS),
        memory=kept,
    )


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


def _urgency(incident: Incident) -> tuple:
    return incident.state != "open", incident.severity != "page", incident.opened_at, incident.key
