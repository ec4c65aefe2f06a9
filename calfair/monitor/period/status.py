"""Give a run its status, from its incidents and the evidence in its table."""

import numpy as np

from calfair.drift.watched import WATCHED, accounts_for
from calfair.metrics.notes import base_rates_explain
from calfair.monitor.incidents.judge import Judgement
from calfair.results.assessment import Assessment
from calfair.results.incidents import Incident
from calfair.results.run import Status

_WATCHED_SHARE = 0.9
_WATCHED_WEEKS = 13


def is_alert(incidents: list[Incident]) -> bool:
    """Whether any of these open incidents is about fairness and has not been accepted."""
    return any(
        each.kind in ("drift", "breach", "model", "performance") and not each.accepted
        for each in incidents
    )


def status_of(
    tables: list[Assessment], judgement: Judgement, *, has_outcomes: bool, has_fault: bool
) -> Status:
    """`ok` needs evidence: nine leads in ten must be in groups where a real gap would show."""
    incidents = [each for each in judgement.incidents if each.state == "open"]
    if is_alert(incidents):
        return "alert"
    if has_fault:
        return "no_data"
    if judgement.warming_up:
        return "warming_up"
    table = tables[0]
    views = [(None, table), *((each.attribute, each) for each in tables[1:])]
    if any(_has_unanswered_breach(view, each, incidents) for view, each in views):
        return "inconclusive"
    watched = {
        each.group
        for each in judgement.sensitivity
        if (each.weeks_to_detect_half or np.inf) <= _WATCHED_WEEKS
    }
    accepted = {name for each in incidents for name in each.groups}
    cleared = set()
    for group in table.groups:
        metric = group.metrics["ppv" if has_outcomes else "selection_rate"]
        if (
            group.group in accepted
            or metric.verdict in ("pass", "breach")
            or (metric.within_band and group.group in watched)
        ):
            cleared.add(group.group)
    others = [group for group in table.groups if group.group != table.reference]
    covered = sum(group.n for group in others if group.group in cleared)
    return (
        "ok"
        if covered and covered >= _WATCHED_SHARE * sum(group.n for group in others)
        else "inconclusive"
    )


def _has_unanswered_breach(view: str | None, table: Assessment, accepted: list[Incident]) -> bool:
    """Whether a watched ratio is proven outside the band, with no acceptance or explanation."""
    for name in (*WATCHED, "influence"):
        rate = WATCHED.get(name)
        metrics = (name, *(rate.follows if rate else ()))
        own = [
            each for each in accepted if each.group and each.view == view and each.metric in metrics
        ]
        # A model's incident is about all its groups, and the reference's moves every ratio.
        if any(each.kind == "model" or each.group == table.reference for each in own):
            continue
        members = [each for ticket in own for each in (ticket, *ticket.joined)]
        for group in table.groups:
            metric = group.metrics.get(name)
            if not metric or metric.verdict != "breach":
                continue
            mine = [each for each in members if each.group == group.group]
            gaps = [(each.ratio_low, each.ratio_high) for each in mine]
            if not (
                any(each.metric == name for each in mine)
                or (gaps and accounts_for(gaps, (metric.ratio_low, metric.ratio_high), table.band))
                or (rate and rate.follows_base_rate and base_rates_explain(group, table))
            ):
                return True
    return False
