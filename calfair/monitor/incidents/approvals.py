"""The ticket that stays open while a change of who is selected waits for approval."""

import shlex
from datetime import datetime

from calfair.config import Monitor
from calfair.monitor.incidents.lifecycle import incident_key, resolved, with_live_waivers
from calfair.results.deployments import ApprovalRequest
from calfair.results.incidents import Incident
from calfair.scoring.timeline import Timeline


def approval_incidents(
    monitor: Monitor, timeline: Timeline, current: list[Incident], as_of: datetime
) -> list[Incident]:
    """Open, carry on or resolve the `approval` incidents, after this run's refits."""
    earlier = {each.model or "": each for each in current}
    tickets = [
        _ticket(monitor, model, request, earlier.pop(model, None), as_of)
        for model, request in timeline.requests(monitor).items()
    ]
    over = "No change of who is selected waits for approval any more."
    return [*(resolved(each, as_of, over) for each in earlier.values()), *tickets]


def _ticket(
    monitor: Monitor,
    model: str,
    request: ApprovalRequest,
    current: Incident | None,
    as_of: datetime,
) -> Incident:
    summary = (
        f"Calibrator {request.version} would take the share of leads selected from "
        f"{request.share_before:.1%} to {request.share_after:.1%}. Its probabilities are served, "
        "but the selection stays as it is until someone approves."
    )
    command = shlex.join(["calfair", "approve", str(monitor.file), str(request.version)])
    if current:
        update = {"summary": summary, "next_step": command}
        return with_live_waivers(current, as_of).model_copy(update=update)
    return Incident(
        key=incident_key(monitor, "approval", *filter(None, [model])),
        kind="approval",
        model=model or None,
        opened_at=as_of,
        since=as_of,
        summary=summary,
        next_step=command,
    )
