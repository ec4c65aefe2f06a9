"""Which model, calibrator and cut were live at each moment."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Literal

import numpy as np
from scipy.special import expit

from calfair.calibration.calibrator import Calibrator
from calfair.calibration.share import score_cut
from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.metrics.labels import instant
from calfair.results.run import Event
from calfair.results.serving import Basis, Serving
from calfair.schedule import BEGINNING
from calfair.store.ledger import Ledger
from calfair.store.records import ApprovalRequest, Deployment, StoredCalibrator
from calfair.store.transaction import Transaction

Deployed = Literal["model", "calibrator", "cut"]


class Timeline:
    """The stored switches and journal, plus those that the next commit will save."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._deployments = ledger.deployments()
        self._calibrators = {0: Calibrator.identity()}
        self._unsaved: list[Deployment | Event | StoredCalibrator] = []

    def add(self, *records: Deployment | Event | StoredCalibrator) -> None:
        self._unsaved += records
        for record in records:
            if isinstance(record, Deployment):
                self._deployments.append(record)

    def save(self, change: Transaction) -> None:
        for record in self._unsaved:
            if isinstance(record, Deployment):
                change.add_deployment(record)
            elif isinstance(record, Event):
                change.record(record)
            else:
                change.put_calibrator(record)
        self._unsaved = []

    def unsaved_events(self) -> list[Event]:
        return [record for record in self._unsaved if isinstance(record, Event)]

    def deployments(self, what: Deployed, model: str | None = None) -> list[Deployment]:
        return [
            each for each in self._deployments if each.what == what and model in (None, each.model)
        ]

    def live(
        self, what: Deployed, model: str | None = None, at: datetime | None = None
    ) -> Deployment:
        """The newest switch, or the newest by `at`. Before any: the identity, and no cut."""
        started = [
            each
            for each in self.deployments(what, model)
            if at is None or (each.live_from or BEGINNING) <= at
        ]
        return started[-1] if started else _nothing(what, model)

    def at(
        self, what: Deployed, model: str | None, times: np.ndarray
    ) -> Iterator[tuple[Deployment, np.ndarray]]:
        """Each switch that served some of `times`, with the positions of those."""
        deployments = [_nothing(what, model), *self.deployments(what, model)]
        starts = np.array([instant(each.live_from or BEGINNING) for each in deployments])
        # A switch also replaces earlier ones that were due to start after it.
        starts = np.minimum.accumulate(starts[::-1])[::-1]
        which = np.searchsorted(starts, times, side="left") - 1
        for index in np.unique(which):
            yield deployments[index], np.flatnonzero(which == index)

    def calibrator(self, version: int) -> Calibrator:
        if version not in self._calibrators:
            self._calibrators[version] = Calibrator.from_dict(self.stored(version).body)
        return self._calibrators[version]

    def served(self, version: int, group: str) -> Callable[[np.ndarray], np.ndarray]:
        """The map from a margin to the probability that a calibrator serves to one group."""
        calibrator = self.calibrator(int(version))
        groups = [group] if calibrator.group_odds else None
        return lambda margin: calibrator.apply(expit(margin), groups)

    def stored(self, version: int) -> StoredCalibrator:
        found = self._ledger.calibrators(version=version)
        if not found:
            newest = self._ledger.newest_calibrator()
            raise ConfigError(f"There is no calibrator {version}. The versions are 0 to {newest}.")
        return found[0]

    def new_version(self, calibrator: Calibrator) -> int:
        """Number a calibrator, so that it can be tried before it is added."""
        version = max(self._ledger.newest_calibrator(), *self._calibrators) + 1
        self._calibrators[version] = calibrator
        return version

    def serving(self, monitor: Monitor, model: str, at: datetime | None = None) -> Serving:
        """What is live now, or what was at `at`."""
        cut = self.live("cut", model, at)
        if cut.cut is None and (stated := monitor.decision.threshold) is not None:
            cut = cut_deployment(monitor, model, None, cut=stated, decided_by="threshold")
        return Serving(
            model=model or None,
            calibrator=self.live("calibrator", model, at).calibrator,
            cut=cut.cut,
            applies_to=monitor.f2_applies_to if cut.cut is None else cut.applies_to,
            decided_by="log" if monitor.columns.decision else cut.decided_by,
            held=cut.is_held,
        )

    def is_retired(self, monitor: Monitor, model: str) -> bool:
        """Whether a newer model file has replaced it. Logged versions may serve side by side."""
        return monitor.model is not None and model != self.live("model").model

    def requests(self, monitor: Monitor) -> dict[str, ApprovalRequest]:
        """By model, each change of who is selected that waits for approval."""
        cuts = {each.model: each for each in self.deployments("cut")}
        return {
            model: cut.limit.request
            for model, cut in cuts.items()
            if cut.limit and cut.limit.request and not self.is_retired(monitor, model)
        }

    def follow_settings(
        self, monitor: Monitor, models: Iterable[str], head: datetime | None, at: datetime
    ) -> None:
        """Bring each model's cut and pin in line with the monitor file, for leads after `head`."""
        for model in models:
            if not self.deployments("model", model):
                self.add_model(Deployment(what="model", model=model, live_from=None), at)
            self._follow_cut(monitor, model, head, at)
            if monitor.calibration.method == "none":
                self._restore(0, model, head, at, "calibration.method is none")
            elif self.is_pinned(monitor, model):
                self._restore(monitor.calibration.pin or 0, model, head, at, "pinned")

    def add_model(self, deployment: Deployment, at: datetime) -> None:
        self.add(deployment)
        if deployment.model:
            summary = f"Model {deployment.model} went live"
            detail = {"version": deployment.model}
            self.add(
                Event(at=deployment.live_from or at, kind="model", summary=summary, detail=detail)
            )

    def is_pinned(self, monitor: Monitor, model: str) -> bool:
        """A pin holds only the model that its calibrator was fitted for."""
        pin = monitor.calibration.pin
        return pin is not None and (pin == 0 or self.stored(pin).model == model)

    def set_calibrator(
        self, version: int, model: str, live_from: datetime | None, event: Event
    ) -> None:
        deployment = Deployment(
            what="calibrator", model=model, live_from=live_from, calibrator=version
        )
        detail = event.detail | {"version": version, "model": model}
        self.add(deployment, event.model_copy(update={"detail": detail}))

    def choose_calibrator(
        self, version: int, model: str, live_from: datetime | None, event: Event
    ) -> None:
        """Serve a calibrator that a person chose. Its selection is the limit's new anchor."""
        self.set_calibrator(version, model, live_from, event)
        if (cut := self.live("cut", model)).limit:
            self.add(cut.as_stated().model_copy(update={"live_from": live_from}))

    def set_cut(self, deployment: Deployment, at: datetime, why: str, by: str = "calfair") -> None:
        summary = f"Cut set to {deployment.cut:.4g}: {why}"
        detail = {"version": deployment.cut, "model": deployment.model}
        self.add(deployment, Event(at=at, kind="cut", summary=summary, by=by, detail=detail))

    def _restore(
        self, version: int, model: str, head: datetime | None, at: datetime, why: str
    ) -> None:
        if self.live("calibrator", model).calibrator != version:
            event = Event(at=at, kind="calibrator", summary=f"Calibrator {version} restored: {why}")
            self.choose_calibrator(version, model, head, event)

    def _follow_cut(
        self, monitor: Monitor, model: str, head: datetime | None, at: datetime
    ) -> None:
        live, threshold = self.live("cut", model), monitor.decision.threshold
        wanted = cut_deployment(monitor, model, head if self.deployments("cut", model) else None)
        if threshold is not None:
            stated = wanted.model_copy(update={"cut": threshold, "decided_by": "threshold"})
            if live.as_stated().model_copy(update={"live_from": stated.live_from}) != stated:
                self.set_cut(stated, at, "the threshold in the monitor file")
        elif monitor.decision.top:
            return
        elif live.decided_by in ("f2", "command"):
            basis = monitor.f2_applies_to if live.decided_by == "f2" else monitor.applies_to
            if live.as_stated().applies_to != basis:
                starts = (head, live.live_from, self.live("calibrator", model).live_from)
                start = max(filter(None, starts), default=None)
                moved = self._on_scale(monitor, live, basis).model_copy(update={"live_from": start})
                scale = "raw score" if basis == "score" else "calibrated probability"
                self.set_cut(moved, max(at, start or at), f"the same cut, on the {scale}")
        elif (trained := self.live("model", model).cut) is not None:
            raw = {"cut": trained, "decided_by": "f2", "applies_to": "score"}
            chosen = self._on_scale(monitor, wanted.model_copy(update=raw), monitor.f2_applies_to)
            self.set_cut(chosen, at, "F2-best when the model was trained")
        elif live.cut is not None:
            self.add(wanted)

    def _on_scale(self, monitor: Monitor, deployment: Deployment, basis: Basis) -> Deployment:
        """The cut on `basis` that selects the same leads under the live calibrator's curve."""
        assert deployment.cut is not None
        calibrator = self.calibrator(self.live("calibrator", deployment.model).calibrator)
        low, high = monitor.columns.score_range
        if basis == deployment.applies_to:
            cut = deployment.cut
        elif basis == "score":
            cut = score_cut(calibrator, deployment.cut, (low, high))
        else:
            cut = float(calibrator.apply((deployment.cut - low) / (high - low)))
        return deployment.model_copy(update={"cut": cut, "applies_to": basis, "limit": None})


def cut_deployment(
    monitor: Monitor, model: str, live_from: datetime | None, **cut: object
) -> Deployment:
    fields = {"what": "cut", "model": model, "live_from": live_from}
    return Deployment.model_validate(fields | {"applies_to": monitor.applies_to} | cut)


def _nothing(what: Deployed, model: str | None) -> Deployment:
    return Deployment(what=what, model=model or "", live_from=None)
