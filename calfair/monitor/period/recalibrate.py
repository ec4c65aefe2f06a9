"""Refitting each live model's calibrator on its own hold-out, and choosing its cut once."""

from datetime import datetime
from typing import Literal

import pandas as pd

from calfair.calibration.cut import best_cut
from calfair.calibration.refit import refit
from calfair.monitor.period.holdout import read_holdout
from calfair.monitor.period.measure import Measurement
from calfair.monitor.period.selection import Selection
from calfair.results.calibration import Refit
from calfair.results.run import Event
from calfair.scoring.predict import compared_with_cut
from calfair.scoring.timeline import cut_deployment
from calfair.store.records import Deployment, StoredCalibrator
from calfair.store.store import Store


def recalibrate(store: Store, measured: Measurement, model: str, *, is_last: bool) -> Refit:
    """What is decided here serves the leads after this run."""
    monitor, as_of = store.monitor, measured.span.end
    if not monitor.has_outcomes or not (monitor.model or monitor.columns.score):
        return Refit(decision="skipped", reason="Calibration needs scores and outcomes.")
    holdout = read_holdout(store, measured, model)
    if holdout.empty:
        return Refit(decision="skipped", reason="No lead of this model has matured yet.")
    skipped = _why_not(store, holdout, model, as_of, is_last)
    result = skipped or _refit(store, measured, holdout, model)
    chooses_cut = not (monitor.columns.decision or monitor.decision.top)
    needs_cut = chooses_cut and store.timeline.live("cut", model).cut is None
    if needs_cut and (deployment := f2_cut(store, holdout, model, as_of)):
        store.timeline.set_cut(deployment, as_of, f"F2-best on {len(holdout):,} mature leads")
    return result


def f2_cut(store: Store, holdout: pd.DataFrame, model: str, at: datetime) -> Deployment | None:
    """The F2-best cut, to serve from `at`. None until the hold-out has enough of both outcomes."""
    labels = holdout["label"].to_numpy()
    if min(labels.sum(), (1 - labels).sum()) < store.monitor.calibration.min_wins:
        return None
    live = store.timeline.calibrator(store.timeline.live("calibrator", model).calibrator)
    holdout = holdout.assign(probability=live.apply(holdout["raw"].to_numpy(), holdout["group"]))
    basis = store.monitor.f2_applies_to
    cut = best_cut(compared_with_cut(holdout, basis), labels)
    return cut_deployment(store.monitor, model, at, cut=cut, decided_by="f2", applies_to=basis)


def _why_not(
    store: Store, holdout: pd.DataFrame, model: str, as_of: datetime, is_last: bool
) -> Refit | None:
    monitor = store.monitor
    if monitor.calibration.method == "none":
        return Refit(decision="skipped", reason="`calibration.method` is none.")
    if store.timeline.is_pinned(monitor, model):
        return Refit(decision="skipped", reason=f"Calibrator {monitor.calibration.pin} is pinned.")
    if monitor.calibration.approval:
        if waiting := store.ledger.calibrators(model=model, state="waiting"):
            return waiting[0].evidence
        if not is_last:
            return Refit(decision="skipped", reason="Only the latest period asks for approval.")
    elif (changed := _last_change(store, model)) and changed > as_of:
        reason = (
            f"A command set what is served on {changed:%Y-%m-%d %H:%M} UTC, after this run's time. "
            "A refit would undo it, so refits go on from then."
        )
        return Refit(decision="skipped", reason=reason)
    elif (through := _fitted_through(store, model)) and holdout["time"].iloc[-1] <= through:
        return Refit(decision="skipped", reason="No lead has matured since the last refit.")
    return None


def _fitted_through(store: Store, model: str) -> datetime | None:
    """The newest lead that a served calibrator has seen. Outcomes may come long after maturity."""
    served = [each.calibrator for each in store.timeline.deployments("calibrator", model)]
    return store.timeline.stored(max(served)).evidence.through if any(served) else None


def _last_change(store: Store, model: str) -> datetime | None:
    """When the calibrator last changed, or a cut that depends on it."""
    cut = store.timeline.live("cut", model)
    deployments = [store.timeline.live("calibrator", model), *[cut] * cut.follows_calibrator]
    return max((each.live_from for each in deployments if each.live_from), default=None)


def _refit(store: Store, measured: Measurement, holdout: pd.DataFrame, model: str) -> Refit:
    monitor, timeline, as_of = store.monitor, store.timeline, measured.span.end
    reference = measured.references[monitor.columns.group]
    live, cut = timeline.live("calibrator", model).calibrator, timeline.live("cut", model)
    decides = cut.follows_calibrator and not monitor.columns.decision
    result, candidate = refit(
        holdout,
        live=timeline.calibrator(live),
        settings=monitor.calibration,
        cut=cut.as_stated().cut if decides else None,
        floor=_floor(store, measured, holdout),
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
        selection = Selection(store, model, as_of)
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


def _floor(store: Store, measured: Measurement, holdout: pd.DataFrame) -> float | None:
    """The raw probability below which no outcome is seen; None leaves it to the refit to find."""
    outcomes = store.monitor.outcomes
    if outcomes.observed_for == "all" and "observed_for" in outcomes.model_fields_set:
        return 0.0
    return float(holdout["raw"].min()) if measured.observed_for == "selected" else None
