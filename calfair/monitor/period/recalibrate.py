"""Refitting each live model's calibrator on its own hold-out, and choosing its cut once."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

import pandas as pd

from calfair.calibration.cut import best_cut
from calfair.calibration.refit import refit
from calfair.config import Monitor
from calfair.monitor.period.measure import Measurement
from calfair.monitor.period.selection import Selection
from calfair.results.calibration import Refit
from calfair.results.deployments import Deployment, StoredCalibrator
from calfair.results.run import Event
from calfair.scoring.decide import compared_with_cut
from calfair.scoring.timeline import Timeline, cut_deployment

Leads = Callable[[], pd.DataFrame]


def recalibrate(
    timeline: Timeline,
    measured: Measurement,
    model: str,
    *,
    read_holdout: Leads,
    read_newest: Leads,
    is_last: bool,
) -> Refit:
    """Refit a model's calibrator, and add to the timeline what serves the leads after this run."""
    monitor, as_of = measured.monitor, measured.span.end
    if not monitor.has_outcomes or not (monitor.model or monitor.columns.score):
        return Refit(decision="skipped", reason="Calibration needs scores and outcomes.")
    holdout = read_holdout()
    if holdout.empty:
        return Refit(decision="skipped", reason="No lead of this model has matured yet.")
    skipped = _why_not(monitor, timeline, holdout, model, as_of, is_last)
    result = skipped or _refit(timeline, measured, holdout, model, read_newest)
    chooses_cut = not (monitor.columns.decision or monitor.decision.top)
    needs_cut = chooses_cut and timeline.live("cut", model).cut is None
    if needs_cut and (deployment := f2_cut(monitor, timeline, holdout, model, as_of)):
        timeline.set_cut(deployment, as_of, f"F2-best on {len(holdout):,} mature leads")
    return result


def f2_cut(
    monitor: Monitor, timeline: Timeline, holdout: pd.DataFrame, model: str, at: datetime
) -> Deployment | None:
    """The F2-best cut, to serve from `at`. None until the hold-out has enough of both outcomes."""
    labels = holdout["label"].to_numpy()
    if min(labels.sum(), (1 - labels).sum()) < monitor.calibration.min_wins:
        return None
    live = timeline.calibrator(timeline.live("calibrator", model).calibrator)
    holdout = holdout.assign(probability=live.apply(holdout["raw"].to_numpy(), holdout["group"]))
    basis = monitor.f2_applies_to
    cut = best_cut(compared_with_cut(holdout, basis), labels)
    return cut_deployment(monitor, model, at, cut=cut, decided_by="f2", applies_to=basis)


def _why_not(
    monitor: Monitor,
    timeline: Timeline,
    holdout: pd.DataFrame,
    model: str,
    as_of: datetime,
    is_last: bool,
) -> Refit | None:
    if monitor.calibration.method == "none":
        return Refit(decision="skipped", reason="`calibration.method` is none.")
    if timeline.is_pinned(monitor, model):
        return Refit(decision="skipped", reason=f"Calibrator {monitor.calibration.pin} is pinned.")
    if monitor.calibration.approval:
        if waiting := timeline.on_record(model, "waiting"):
            return waiting[0].evidence
        asked = [each.evidence.through for each in timeline.on_record(model, "rejected")]
        if any(through and holdout["time"].iloc[-1] <= through for through in asked):
            return Refit(decision="skipped", reason="No lead has matured since the rejected refit.")
        if not is_last:
            return Refit(decision="skipped", reason="Only the latest period asks for approval.")
    elif (changed := _last_change(timeline, model)) and changed > as_of:
        reason = (
            f"A command set what is served on {changed:%Y-%m-%d %H:%M} UTC, after this run's time. "
            "A refit would undo it, so refits go on from then."
        )
        return Refit(decision="skipped", reason=reason)
    elif (through := _fitted_through(timeline, model)) and holdout["time"].iloc[-1] <= through:
        return Refit(decision="skipped", reason="No lead has matured since the last refit.")
    return None


def _fitted_through(timeline: Timeline, model: str) -> datetime | None:
    """The newest lead that a served calibrator has seen. Outcomes may come long after maturity."""
    served = [each.calibrator for each in timeline.deployments("calibrator", model)]
    return timeline.stored(max(served)).evidence.through if any(served) else None


def _last_change(timeline: Timeline, model: str) -> datetime | None:
    """When the calibrator last changed, or a cut that depends on it."""
    cut = timeline.live("cut", model)
    deployments = [timeline.live("calibrator", model)]
    if cut.follows_calibrator:
        deployments.append(cut)
    return max((each.live_from for each in deployments if each.live_from), default=None)


def _refit(
    timeline: Timeline, measured: Measurement, holdout: pd.DataFrame, model: str, read_newest: Leads
) -> Refit:
    monitor, as_of = measured.monitor, measured.span.end
    reference = measured.references[monitor.columns.group]
    live, cut = timeline.live("calibrator", model).calibrator, timeline.live("cut", model)
    decides = cut.follows_calibrator and not monitor.columns.decision
    result, candidate = refit(
        holdout,
        live=timeline.calibrator(live),
        settings=monitor.calibration,
        cut=cut.as_stated().cut if decides else None,
        floor=_floor(measured, holdout),
        band=monitor.fairness.band,
        reference=None if reference in monitor.fairness.regions else reference,
    )
    through = holdout["time"].iloc[-1].to_pydatetime()
    result = result.model_copy(update={"live": live, "through": through})
    if result.decision != "promoted" or candidate is None:
        return result
    state: Literal["waiting", "promoted"] = (
        "waiting" if monitor.calibration.approval else "promoted"
    )
    version = timeline.new_version(candidate)
    result = result.model_copy(update={"decision": state, "version": version})
    if cut.follows_calibrator:
        selection = Selection(monitor, timeline, model, read_newest())
        limit = selection.limit_before(version)
        before, after = selection.shares(version, limit)
        held = state == "promoted" and not selection.follow(version, limit, as_of)
        result = result.model_copy(
            update={"share_before": before, "share_after": after, "held": held}
        )
    timeline.add(StoredCalibrator(version, model, state, result, candidate.to_dict()))
    if state == "promoted":
        event = Event(at=as_of, kind="calibrator", summary=f"Calibrator {version} went live")
        timeline.set_calibrator(version, model, as_of, event)
    return result


def _floor(measured: Measurement, holdout: pd.DataFrame) -> float | None:
    """The raw probability below which no outcome is seen; None leaves it to the refit to find."""
    outcomes = measured.monitor.outcomes
    if outcomes.observed_for == "all" and "observed_for" in outcomes.model_fields_set:
        return 0.0
    return float(holdout["raw"].min()) if measured.observed_for == "selected" else None
