"""Which model, calibrator and cut were live at each moment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, Protocol

import numpy as np
from scipy.special import expit

from calfair.calibration.calibrator import Calibrator
from calfair.config import Monitor
from calfair.errors import ConfigError
from calfair.metrics.labels import instant
from calfair.results.deployments import ApprovalRequest, Deployment, StoredCalibrator
from calfair.results.run import Event
from calfair.results.serving import Serving
from calfair.schedule import BEGINNING

Deployed = Literal["model", "calibrator", "cut"]


Record = Deployment | Event | StoredCalibrator


class Calibrators(Protocol):
    """Where the calibrators on record are looked up."""

    def calibrators(self, **equal: Any) -> list[StoredCalibrator]: ...

    def newest_calibrator(self) -> int: ...


class Timeline:
    """The deployments so far, with the records that the next commit will save."""

    def __init__(self, deployments: Iterable[Deployment], calibrators: Calibrators) -> None:
        self._on_record = calibrators
        self._deployments: dict[tuple[Deployed, str | None], list[Deployment]] = defaultdict(list)
        self._starts: dict[tuple[Deployed, str | None], list[np.datetime64]] = defaultdict(list)
        self._calibrators = {0: Calibrator.identity()}
        self._added: dict[int, StoredCalibrator] = {}
        self._newest: int | None = None
        self._unsaved: list[Record] = []
        self.add(*deployments)
        self._unsaved = []

    def add(self, *records: Record) -> None:
        self._unsaved += records
        for record in records:
            if isinstance(record, Deployment):
                self._deployments[record.what, None].append(record)
                self._deployments[record.what, record.model].append(record)
            elif isinstance(record, StoredCalibrator):
                self._added[record.version] = record

    def take_unsaved(self) -> list[Record]:
        records, self._unsaved = self._unsaved, []
        return records

    def deployments(self, what: Deployed, model: str | None = None) -> Sequence[Deployment]:
        return self._deployments[what, model]

    def cut_changed_at(self, by: datetime) -> datetime | None:
        """When a person last gave the cut another value."""
        cuts = [each.as_stated() for each in self.deployments("cut")]
        times = [
            new.live_from
            for old, new in pairwise(cuts)
            if new.decided_by in ("threshold", "command") and new.cut != old.cut
        ]
        return max((at for at in times if at and at <= by), default=None)

    def live(
        self, what: Deployed, model: str | None = None, at: datetime | None = None
    ) -> Deployment:
        """The newest deployment, or the newest by `at`. Before any: the identity, and no cut."""
        for each in reversed(self.deployments(what, model)):
            if at is None or (each.live_from or BEGINNING) <= at:
                return each
        return _nothing(what, model)

    def at(
        self, what: Deployed, model: str | None, times: np.ndarray
    ) -> Iterator[tuple[Deployment, np.ndarray]]:
        """Yield each deployment that served some of `times`, with the positions of those."""
        deployments, known = self.deployments(what, model), self._starts[what, model]
        known += [instant(each.live_from or BEGINNING) for each in deployments[len(known) :]]
        # A deployment also replaces earlier ones that were due to start after it.
        starts = np.minimum.accumulate(np.array(known[::-1], "datetime64[us]"))[::-1]
        which = np.searchsorted(starts, times, side="left") - 1
        for index in np.unique(which):
            served = deployments[index] if index >= 0 else _nothing(what, model)
            yield served, np.flatnonzero(which == index)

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
        if version in self._added:
            return self._added[version]
        found = self._on_record.calibrators(version=version)
        if not found:
            newest = self._on_record.newest_calibrator()
            raise ConfigError(f"There is no calibrator {version}. The versions are 0 to {newest}.")
        return found[0]

    def new_version(self, calibrator: Calibrator) -> int:
        """Number a calibrator, so that it can be tried before it is added."""
        self._newest = (self._newest or self._on_record.newest_calibrator()) + 1
        self._calibrators[self._newest] = calibrator
        return self._newest

    def on_record(self, model: str, state: str) -> list[StoredCalibrator]:
        return self._on_record.calibrators(model=model, state=state)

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
        cuts = {
            model: found[-1]
            for (what, model), found in self._deployments.items()
            if what == "cut" and model is not None and found
        }
        return {
            model: cut.limit.request
            for model, cut in cuts.items()
            if cut.limit and cut.limit.request and not self.is_retired(monitor, model)
        }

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


def cut_deployment(
    monitor: Monitor, model: str, live_from: datetime | None, **cut: object
) -> Deployment:
    fields = {"what": "cut", "model": model, "live_from": live_from}
    return Deployment.model_validate(fields | {"applies_to": monitor.applies_to} | cut)


def _nothing(what: Deployed, model: str | None) -> Deployment:
    return Deployment(what=what, model=model or "", live_from=None)
