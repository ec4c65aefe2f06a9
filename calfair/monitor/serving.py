"""What serves: publishing the calibrator, and the commands that change it or the cut."""

import json
from datetime import datetime

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError
from calfair.monitor.holdout import read_holdout
from calfair.monitor.measure import Measurement
from calfair.monitor.periods import now, period_around
from calfair.monitor.recalibrate import f2_cut
from calfair.monitor.timeline import cut_switch
from calfair.monitor.workspace import Workspace
from calfair.results.calibration import Refit
from calfair.results.run import Event
from calfair.store.ledger import Ledger
from calfair.store.records import StoredCalibrator


def write_calibrators(work: Workspace) -> None:
    """`calibrator.json` is the live one; `calibrators/` keeps each that has been published."""
    monitor = work.monitor
    serving = work.timeline.serving(monitor, current_version(work))
    document = work.timeline.calibrator(serving.calibrator).to_dict() | {
        "monitor": monitor.name,
        "version": serving.calibrator,
        "model": serving.model,
        "cut": serving.cut,
        "applies_to": serving.applies_to,
        "score_range": monitor.columns.score_range,
    }
    content = json.dumps(document, allow_nan=False).encode()
    if not work.files.exists("calibrator.json") or work.files.read("calibrator.json") != content:
        work.files.write(f"calibrators/{serving.calibrator}.json", content)
        work.files.write("calibrator.json", content)


def current_version(work: Workspace) -> str:
    """The newest model file, or the `model_version` of the newest leads."""
    run = None if work.monitor.model else work.ledger.latest()
    return (run.serving.model or "") if run else work.timeline.live("model").model


def rollback(
    monitor: Monitor, version: int | None = None, *, by: str, connect: Connect = from_environment
) -> int:
    """Restore a calibrator; by default, the one that was live before the current one."""
    with Workspace.open(monitor, connect) as work:
        work.ledger.stored_run()
        model = work.timeline.stored(version).model if version else current_version(work)
        if work.timeline.is_pinned(monitor, model):
            raise ConfigError("`calibration.pin` decides the calibrator. Change or remove it.")
        if version is None:
            version = _previous(work, model)
        event = Event(
            at=_takes_effect(work),
            kind="calibrator",
            by=by,
            summary=f"Rolled back to calibrator {version}",
        )
        work.timeline.set_calibrator(version, model, event.at, event)
        _publish(work)
    return version


def _previous(work: Workspace, model: str) -> int:
    live = work.timeline.live("calibrator", model).calibrator
    if not live:
        raise ConfigError("Calibrator 0, the identity, is live. There is none before it.")
    served = [switch.calibrator for switch in work.timeline.switches("calibrator", model)]
    return max((version for version in served if version < live), default=0)


def waiting(monitor: Monitor, connect: Connect = from_environment) -> list[tuple[int, Refit]]:
    with Ledger.open(monitor, connect) as ledger:
        return [(each.version, each.evidence) for each in ledger.calibrators(state="waiting")]


def approve(
    monitor: Monitor, version: int, *, by: str, approved: bool, connect: Connect = from_environment
) -> None:
    """Decide on a waiting calibrator. Repeating a decision changes nothing."""
    with Workspace.open(monitor, connect) as work:
        found = work.timeline.stored(version)
        decided = StoredCalibrator(
            version, found.model, "promoted" if approved else "rejected", found.evidence, found.body
        )
        if found.state == decided.state:
            return
        if found.state != "waiting":
            raise ConfigError(f"Calibrator {version} is not waiting: it was {found.state}.")
        summary = f"Calibrator {version} {'approved' if approved else 'rejected'}"
        event = Event(at=_takes_effect(work), kind="calibrator", by=by, summary=summary)
        work.timeline.add(decided)
        if approved:
            work.timeline.set_calibrator(version, found.model, event.at, event)
        else:
            work.timeline.add(event.model_copy(update={"detail": {"rejected": version}}))
        _publish(work)


def set_cut(
    monitor: Monitor, cut: float | None = None, *, by: str, connect: Connect = from_environment
) -> float:
    """Set the cut to a value, or choose the F2-best one on today's hold-out."""
    if monitor.decision.threshold is not None or monitor.decision.top:
        raise ConfigError("The monitor file's `decision` sets the cut. Change it there.")
    low, high = monitor.cut_range
    if cut is not None and not low <= cut <= high:
        raise ConfigError(f"The cut must be from {low:g} to {high:g}, not {cut:g}.")
    with Workspace.open(monitor, connect) as work:
        as_of, model = work.ledger.stored_run().as_of, current_version(work)
        why = "set by command" if cut is not None else "F2-best, chosen again by command"
        cut = _best_cut(work, work.state.head or as_of, model) if cut is None else cut
        at = _takes_effect(work)
        work.timeline.set_cut(
            cut_switch(monitor, model, at, cut=cut, decided_by="command"), at, why, by
        )
        _publish(work)
    return cut


def _best_cut(work: Workspace, as_of: datetime, model: str) -> float:
    measured = Measurement(work, as_of, work.state.cursors.get("leads", {}))
    if measured.observed_for == "selected":
        raise ConfigError("Outcomes are seen only for selected leads, so no best cut can be found.")
    holdout = read_holdout(work, measured, model) if measured.views else None
    cut = None if holdout is None or holdout.empty else f2_cut(work, holdout, model)
    if cut is None:
        raise ConfigError("The hold-out has too few mature wins to choose a cut. Give a value.")
    return cut


def _takes_effect(work: Workspace) -> datetime:
    """Now; but in a monitor that is being stepped through the past, at its last run."""
    head = work.state.head
    return head if head and now() > period_around(work.monitor, head)[1] else now()


def _publish(work: Workspace) -> None:
    with work.commit():
        pass
    write_calibrators(work)
