"""Refitting each live model's calibrator on its own hold-out, and choosing its cut once."""

from typing import Literal

import pandas as pd

from calfair.calibration.cut import best_cut
from calfair.calibration.refit import refit
from calfair.monitor.holdout import read_holdout
from calfair.monitor.leads.scoring import compared_with_cut
from calfair.monitor.measure import Measurement
from calfair.monitor.timeline import cut_switch
from calfair.monitor.workspace import Workspace
from calfair.results.calibration import Refit
from calfair.results.run import Event
from calfair.store.records import StoredCalibrator


def recalibrate(work: Workspace, measured: Measurement, model: str, *, is_last: bool) -> Refit:
    """What is decided here serves the leads after this run."""
    monitor, as_of = work.monitor, measured.span.end
    if not monitor.has_outcomes or not (monitor.model or monitor.columns.score):
        return Refit(decision="skipped", reason="Calibration needs scores and outcomes.")
    holdout = read_holdout(work, measured, model)
    if holdout.empty:
        return Refit(decision="skipped", reason="No lead of this model has matured yet.")
    held = _why_held(work, holdout, model, is_last)
    result = held or _refit(work, measured, holdout, model)
    chooses_cut = not (monitor.columns.decision or monitor.decision.top)
    needs_cut = chooses_cut and work.timeline.live("cut", model).cut is None
    if needs_cut and (cut := f2_cut(work, holdout, model)) is not None:
        switch = cut_switch(monitor, model, as_of, cut=cut, decided_by="f2")
        work.timeline.set_cut(switch, as_of, f"F2-best on {len(holdout):,} mature leads")
    return result


def f2_cut(work: Workspace, holdout: pd.DataFrame, model: str) -> float | None:
    """None until the hold-out has enough of both outcomes."""
    labels = holdout["label"].to_numpy()
    if min(labels.sum(), (1 - labels).sum()) < work.monitor.calibration.min_wins:
        return None
    live = work.timeline.calibrator(work.timeline.live("calibrator", model).calibrator)
    holdout = holdout.assign(probability=live.apply(holdout["raw"].to_numpy(), holdout["group"]))
    return float(best_cut(compared_with_cut(holdout, work.monitor.applies_to), labels))


def _why_held(work: Workspace, holdout: pd.DataFrame, model: str, is_last: bool) -> Refit | None:
    monitor, head = work.monitor, work.state.head
    if monitor.calibration.method == "none":
        return Refit(decision="skipped", reason="`calibration.method` is none.")
    if work.timeline.is_pinned(monitor, model):
        return Refit(decision="skipped", reason=f"Calibrator {monitor.calibration.pin} is pinned.")
    if monitor.calibration.approval:
        if waiting := work.ledger.calibrators(model=model, state="waiting"):
            return waiting[0].evidence
        if not is_last:
            return Refit(decision="skipped", reason="Only the latest period asks for approval.")
    elif head and holdout["time"].iloc[-1] + monitor.outcomes.matures_after <= head:
        return Refit(decision="skipped", reason="No lead has matured since the last run.")
    return None


def _refit(work: Workspace, measured: Measurement, holdout: pd.DataFrame, model: str) -> Refit:
    monitor, timeline = work.monitor, work.timeline
    reference = measured.references[monitor.columns.group]
    result, candidate = refit(
        holdout,
        live=timeline.calibrator(timeline.live("calibrator", model).calibrator),
        settings=monitor.calibration,
        cut=timeline.live("cut", model).cut if monitor.calibrator_moves_decisions else None,
        floor=float(holdout["raw"].min()) if measured.observed_for == "selected" else None,
        band=monitor.fairness.band,
        reference=None if reference in monitor.fairness.regions else reference,
    )
    if result.decision != "promoted" or candidate is None:
        return result
    state: Literal["waiting", "promoted"] = (
        "waiting" if monitor.calibration.approval else "promoted"
    )
    version, as_of = timeline.next_version(), measured.span.end
    result = result.model_copy(update={"decision": state, "version": version})
    timeline.add(StoredCalibrator(version, model, state, result, candidate.to_dict()))
    if state == "promoted":
        event = Event(at=as_of, kind="calibrator", summary=f"Calibrator {version} went live")
        timeline.set_calibrator(version, model, as_of, event)
    return result
