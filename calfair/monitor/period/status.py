"""Give a run its status, from its incidents and the evidence in its table."""

import numpy as np

from calfair.monitor.incidents.judge import Judgement
from calfair.results.assessment import Assessment
from calfair.results.incidents import Incident
from calfair.results.run import Status

_WATCHED_SHARE = 0.9
_WATCHED_WEEKS = 13


def is_alert(incidents: list[Incident]) -> bool:
    """Whether any of these open incidents is about fairness and has not been accepted."""
    return any(
        each.kind in ("drift", "breach", "model") and not each.accepted for each in incidents
    )


def status_of(
    table: Assessment, judgement: Judgement, *, has_outcomes: bool, has_fault: bool
) -> Status:
    """`ok` needs evidence: nine leads in ten must be in groups where a real gap would show."""
    incidents = [each for each in judgement.incidents if each.state == "open"]
    if is_alert(incidents):
        return "alert"
    if has_fault:
        return "no_data"
    if judgement.warming_up:
        return "warming_up"
    watched = {
        each.group
        for each in judgement.sensitivity
        if (each.weeks_to_detect_half or np.inf) <= _WATCHED_WEEKS
    }
    accepted = {each.group for each in incidents}
    cleared = set()
    for group in table.groups:
        metric = group.metrics["ppv" if has_outcomes else "selection_rate"]
        if (
            group.group in accepted
            or metric.verdict == "pass"
            or (metric.within_band and group.group in watched)
        ):
            cleared.add(group.group)
        elif metric.verdict == "breach":
            return "inconclusive"
    others = [group for group in table.groups if group.group != table.reference]
    covered = sum(group.n for group in others if group.group in cleared)
    return (
        "ok"
        if covered and covered >= _WATCHED_SHARE * sum(group.n for group in others)
        else "inconclusive"
    )
