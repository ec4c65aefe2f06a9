"""The commands that change what serves: rollbacks, approvals and a new cut."""

from dataclasses import replace
from datetime import datetime

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError
from calfair.memory.cursor import Cursor
from calfair.monitor.calibrator_file import current_version, write_calibrators
from calfair.monitor.incidents.approvals import approval_incidents
from calfair.monitor.period import stored
from calfair.monitor.period.measure import Measurement, first_day_measured
from calfair.monitor.period.recalibrate import f2_cut
from calfair.monitor.period.selection import Selection
from calfair.monitor.release import current_model
from calfair.results.calibration import Refit
from calfair.results.deployments import Deployment, ShareLimit, StoredCalibrator
from calfair.results.run import Event
from calfair.results.serving import Serving
from calfair.schedule import now
from calfair.scoring.stated import keep_held
from calfair.scoring.timeline import Timeline, cut_deployment
from calfair.store.ledger import Ledger
from calfair.store.store import Store


def rollback(
    monitor: Monitor, version: int | None = None, *, by: str, connect: Connect = from_environment
) -> int:
    """Restore a calibrator; by default, the one that was live before the current one."""
    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()
        model, timeline = current_version(store), store.timeline
        if timeline.is_pinned(monitor, model):
            raise ConfigError("`calibration.pin` decides the calibrator. Change or remove it.")
        version = _previous(store, model) if version is None else version
        found = timeline.stored(version) if version else None
        if found and found.model != model:
            raise _of_another_model(found, model)
        event = Event(
            at=now(), kind="calibrator", by=by, summary=f"Rolled back to calibrator {version}"
        )
        if found and found.evidence.held and timeline.live("cut", model).follows_calibrator:
            # Its selection was never served, and going back to it is no approval.
            selection = _selection(store, model)
            selection.follow(version, selection.limit_before(version), event.at)
            timeline.set_calibrator(version, model, event.at, event)
        else:
            timeline.choose_calibrator(version, model, event.at, event)
        _publish(store, event.at)
    return version


def rollback_model(
    monitor: Monitor, version: str, *, by: str, connect: Connect = from_environment
) -> Serving:
    """Serve a stored model again, with its last calibrator and cut, until `model.path` changes.

    Like any release, it serves the leads after the last run.
    """
    at_path = current_model(monitor)
    if at_path is None:
        raise ConfigError("The monitor has no `model`. Roll back where its scores are made.")
    with Store.open(monitor, connect) as store:
        store.ledger.stored_run()
        timeline, copies = store.timeline, store.models.versions()
        served = {
            each.model: each for each in timeline.deployments("model") if each.model in copies
        }
        if version not in served:
            raise ConfigError(
                f"No stored model has the version {version!r}. Oldest first, there are: "
                f"{', '.join(served) or 'none'}."
            )
        live = timeline.live("model")
        if live.model != version or at_path.version not in (version, live.in_place_of):
            store.models.load(version)  # A copy that cannot serve is refused here, not at a run.
            start = max(
                filter(None, [store.state.head, served[version].trained_through]), default=None
            )
            again = {"live_from": start, "in_place_of": at_path.version}
            summary, detail = f"Rolled back to model {version}", {"version": version}
            event = Event(at=start or now(), kind="model", by=by, summary=summary, detail=detail)
            timeline.add(served[version].model_copy(update=again), event)
            _publish(store, now())
        return timeline.serving(monitor, version)


def _of_another_model(found: StoredCalibrator, live: str) -> ConfigError:
    return ConfigError(
        f"Calibrator {found.version} was fitted for model {found.model or '(no version)'}, and "
        f"model {live or '(no version)'} is live. A calibrator fits only its own model's scores."
    )


def _previous(store: Store, model: str) -> int:
    live = store.timeline.live("calibrator", model).calibrator
    if not live:
        raise ConfigError("Calibrator 0, the identity, is live. There is none before it.")
    served = [
        deployment.calibrator for deployment in store.timeline.deployments("calibrator", model)
    ]
    return max((version for version in served if version < live), default=0)


def waiting(monitor: Monitor, connect: Connect = from_environment) -> list[tuple[int, Refit]]:
    """The calibrators that wait for a person, and the live ones whose selection does (`held`)."""
    with Ledger.open(monitor, connect) as ledger:
        timeline = Timeline(ledger.deployments(), ledger)
        held = [
            (each.version, timeline.stored(each.version).evidence.model_copy(update=dict(each)))
            for each in timeline.requests(monitor).values()
        ]
        return held + [
            (each.version, each.evidence)
            for each in ledger.calibrators(state="waiting")
            if not timeline.is_retired(monitor, each.model)
        ]


def approve(
    monitor: Monitor, version: int, *, by: str, approved: bool, connect: Connect = from_environment
) -> str:
    """Decide on a waiting calibrator or selection, and say what came of it.

    Repeating a decision changes nothing.
    """
    with Store.open(monitor, connect) as store:
        found = store.timeline.stored(version)
        if approved and store.timeline.is_retired(monitor, found.model):
            raise _of_another_model(found, current_version(store))
        summary = f"Calibrator {version} {'approved' if approved else 'rejected'}"
        event = Event(at=now(), kind="calibrator", by=by, summary=summary)
        if found.state == "waiting":
            outcome = _decide_calibrator(store, found, event, approved)
        elif _selection_waits(store, found):
            outcome = _decide_selection(store, found, event, approved)
        elif found.state == ("promoted" if approved else "rejected"):
            return f"Calibrator {version} was {found.state} already. Nothing changed."
        else:
            raise ConfigError(f"Calibrator {version} is not waiting: it was {found.state}.")
        _publish(store, event.at)
    return outcome


def _decide_calibrator(store: Store, found: StoredCalibrator, event: Event, approved: bool) -> str:
    store.timeline.add(replace(found, state="promoted" if approved else "rejected"))
    if approved:
        store.timeline.choose_calibrator(found.version, found.model, event.at, event)
        return f"Calibrator {found.version} is live."
    store.timeline.add(event.model_copy(update={"detail": {"rejected": found.version}}))
    return f"Calibrator {found.version} was rejected."


def _selection_waits(store: Store, found: StoredCalibrator) -> bool:
    """Refits go on during a hold, so the answer may be about an earlier one of them."""
    limit = store.timeline.live("cut", found.model).limit
    if limit is None or limit.held is None:
        return False
    is_live = store.timeline.live("calibrator", found.model).calibrator == found.version
    return is_live or (found.evidence.held and found.version > limit.held)


def _decide_selection(store: Store, found: StoredCalibrator, event: Event, approved: bool) -> str:
    """What is approved is this calibrator's share. The live one must be within the band of it."""
    timeline, version = store.timeline, found.version
    live = timeline.live("calibrator", found.model).calibrator
    selection = _selection(store, found.model)
    limit = selection.limit_before(live)
    if approved:
        limit = ShareLimit(cut=limit.cut, anchor=version, held=version)
    elif version in limit.rejected:
        return f"The selection of calibrator {version} was rejected already. Nothing changed."
    else:
        limit = limit.model_copy(update={"rejected": [*limit.rejected, version]})
    summary = f"{event.summary} for the selection"
    detail = {"approved" if approved else "rejected": version, "model": found.model}
    follows = selection.follow(live, limit, event.at)
    timeline.add(event.model_copy(update={"summary": summary, "detail": detail}))
    held, free = selection.shares(live, limit)
    outcome = f"{summary}. The cut selects {free if follows else held:.1%} of recent leads."
    if found.model in timeline.requests(store.monitor):
        outcome += f" Calibrator {live} would select {free:.1%}, which waits for approval."
    return outcome


def set_cut(
    monitor: Monitor, cut: float | None = None, *, by: str, connect: Connect = from_environment
) -> Serving:
    """Set the cut to a value, or choose the F2-best one on today's hold-out."""
    if monitor.decision.threshold is not None or monitor.decision.top:
        raise ConfigError("The monitor file's `decision` sets the cut. Change it there.")
    low, high = monitor.cut_range
    if cut is not None and not low <= cut <= high:
        raise ConfigError(f"The cut must be from {low:g} to {high:g}, not {cut:g}.")
    with Store.open(monitor, connect) as store:
        as_of, model, at = store.ledger.stored_run().as_of, current_version(store), now()
        if cut is None:
            deployment = _best_cut(store, store.state.head or as_of, model, at)
            store.timeline.set_cut(deployment, at, "F2-best, chosen again by command", by)
        else:
            deployment = cut_deployment(monitor, model, at, cut=cut, decided_by="command")
            before = store.timeline.live("cut", model)
            store.timeline.set_cut(deployment, at, "set by command", by)
            keep_held(store.timeline, monitor, before, deployment)
        _publish(store, at)
        return store.timeline.serving(monitor, model)


def _best_cut(store: Store, as_of: datetime, model: str, at: datetime) -> Deployment:
    counts = store.counts.since(first_day_measured(store.monitor, as_of))
    cursor = store.state.cursors.get("leads", Cursor())
    measured = Measurement(store.monitor, counts, store.state, as_of, cursor)
    if measured.observed_for == "selected":
        raise ConfigError("Outcomes are seen only for selected leads, so no best cut can be found.")
    holdout = stored.holdout(store, measured, model) if measured.views else None
    cut = (
        None
        if holdout is None or holdout.empty
        else f2_cut(store.monitor, store.timeline, holdout, model, at)
    )
    if cut is None:
        raise ConfigError("The hold-out has too few mature wins to choose a cut. Give a value.")
    return cut


def _selection(store: Store, model: str) -> Selection:
    newest = stored.newest_leads(store, model, store.state.head or now())
    return Selection(store.monitor, store.timeline, model, newest)


def _publish(store: Store, at: datetime) -> None:
    """Commit a command, with what it makes of the tickets that wait for approval."""
    tickets = [each for each in store.ledger.open_incidents() if each.kind == "approval"]
    with store.commit() as change:
        change.put_incidents(approval_incidents(store.monitor, store.timeline, tickets, at))
    write_calibrators(store)
