"""Deploy what the monitor file states: its cut and its pinned calibrator."""

from collections.abc import Iterable
from datetime import datetime

from calfair.calibration.share import score_cut
from calfair.config import Monitor
from calfair.results.deployments import Deployment
from calfair.results.run import Event
from calfair.results.serving import Basis
from calfair.scoring.timeline import Timeline, cut_deployment


def follow_settings(
    timeline: Timeline, monitor: Monitor, models: Iterable[str], head: datetime | None, at: datetime
) -> None:
    """Bring each model's cut and pin in line with the monitor file, for leads after `head`."""
    for model in models:
        if not timeline.deployments("model", model):
            timeline.add_model(Deployment(what="model", model=model, live_from=None), at)
        _follow_cut(timeline, monitor, model, head, at)
        if monitor.calibration.method == "none":
            _restore(timeline, 0, model, head, at, "calibration.method is none")
        elif timeline.is_pinned(monitor, model):
            _restore(timeline, monitor.calibration.pin or 0, model, head, at, "pinned")


def _restore(
    timeline: Timeline, version: int, model: str, head: datetime | None, at: datetime, why: str
) -> None:
    if timeline.live("calibrator", model).calibrator != version:
        event = Event(at=at, kind="calibrator", summary=f"Calibrator {version} restored: {why}")
        timeline.choose_calibrator(version, model, head, event)


def _follow_cut(
    timeline: Timeline, monitor: Monitor, model: str, head: datetime | None, at: datetime
) -> None:
    live, threshold = timeline.live("cut", model), monitor.decision.threshold
    wanted = cut_deployment(monitor, model, head if timeline.deployments("cut", model) else None)
    if threshold is not None:
        stated = wanted.model_copy(update={"cut": threshold, "decided_by": "threshold"})
        if live.as_stated().model_copy(update={"live_from": stated.live_from}) != stated:
            timeline.set_cut(stated, at, "the threshold in the monitor file")
            keep_held(timeline, monitor, live, stated)
    elif monitor.decision.top:
        return
    elif live.decided_by in ("f2", "command"):
        basis = monitor.f2_applies_to if live.decided_by == "f2" else monitor.applies_to
        if live.as_stated().applies_to != basis:
            starts = (head, live.live_from, timeline.live("calibrator", model).live_from)
            start = max(filter(None, starts), default=None)
            moved = _on_scale(timeline, monitor, live, basis).model_copy(
                update={"live_from": start}
            )
            scale = "raw score" if basis == "score" else "calibrated probability"
            timeline.set_cut(moved, max(at, start or at), f"the same cut, on the {scale}")
    elif (trained := timeline.live("model", model).cut) is not None:
        low, high = monitor.score_range
        raw = {"cut": low + trained * (high - low), "decided_by": "f2", "applies_to": "score"}
        chosen = _on_scale(timeline, monitor, wanted.model_copy(update=raw), monitor.f2_applies_to)
        timeline.set_cut(chosen, at, "F2-best when the model was trained")
    elif live.cut is not None:
        timeline.add(wanted)


def keep_held(timeline: Timeline, monitor: Monitor, old: Deployment, stated: Deployment) -> None:
    """Have a newly stated cut select by the held calibrator, since a new cut is no approval."""
    limit = old.limit
    if not (limit and limit.held is not None and stated.follows_calibrator):
        return
    assert stated.cut is not None
    if old.applies_to == "score":
        cut = score_cut(timeline.calibrator(limit.held), stated.cut, monitor.score_range)
    else:
        # With group factors only the share is held, by a cut that moves with the stated one.
        cut = min((old.cut or 0) * stated.cut / max(limit.cut, 1e-9), 1)
    held = {"cut": cut, "applies_to": old.applies_to}
    timeline.add(
        stated.model_copy(update=held | {"limit": limit.model_copy(update={"cut": stated.cut})})
    )


def _on_scale(
    timeline: Timeline, monitor: Monitor, deployment: Deployment, basis: Basis
) -> Deployment:
    """The cut on `basis` that selects the same leads under the live calibrator's curve."""
    assert deployment.cut is not None
    calibrator = timeline.calibrator(timeline.live("calibrator", deployment.model).calibrator)
    low, high = monitor.score_range
    if basis == deployment.applies_to:
        cut = deployment.cut
    elif basis == "score":
        cut = score_cut(calibrator, deployment.cut, (low, high))
    else:
        cut = float(calibrator.apply((deployment.cut - low) / (high - low)))
    return deployment.model_copy(update={"cut": cut, "applies_to": basis, "limit": None})
