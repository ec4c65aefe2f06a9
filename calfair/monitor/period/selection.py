"""Limit how far new calibrators move the share selected by a cut on the calibrated probability."""

from datetime import datetime

import numpy as np
import pandas as pd

from calfair.calibration.share import cut_for_share, score_cut, within_band
from calfair.config import Monitor
from calfair.results.deployments import ApprovalRequest, Deployment, ShareLimit
from calfair.results.run import Event
from calfair.scoring.timeline import Timeline


class Selection:
    """One model's cut, and what each calibrator would select of the model's newest leads."""

    def __init__(
        self, monitor: Monitor, timeline: Timeline, model: str, newest: pd.DataFrame
    ) -> None:
        self._monitor, self._timeline, self._model, self._leads = monitor, timeline, model, newest

    def shares(self, version: int, limit: ShareLimit) -> tuple[float, float]:
        """The share that is selected now, and the one that calibrator `version` would select."""
        assert limit.held is not None
        return self._share(limit.held, limit.cut), self._share(version, limit.cut)

    def limit_before(self, version: int) -> ShareLimit:
        """The limit that `version` must keep to, with the selection that it would replace."""
        deployment = self._timeline.live("cut", self._model)
        live = self._timeline.live("calibrator", self._model).calibrator
        is_first = not self._timeline.deployments("calibrator", self._model)
        assert deployment.cut is not None
        limit = deployment.limit or ShareLimit(
            cut=deployment.cut, anchor=version if is_first else live
        )
        return limit if limit.held is not None else limit.model_copy(update={"held": live})

    def follow(self, version: int, limit: ShareLimit, at: datetime) -> bool:
        """From `at`, select by calibrator `version` if `limit` allows it, and say whether it does.

        If not, the selection stays that of calibrator `limit.held`.
        """
        assert limit.held is not None
        live, band = self._timeline.live("cut", self._model), self._monitor.fairness.band
        before, after = self.shares(version, limit)

        def is_near(other: int) -> bool:
            return within_band(after, self._share(other, limit.cut), band)

        state: dict[str, ApprovalRequest | None]
        if allowed := is_near(limit.anchor):
            deployment, state = live.as_stated(), {"held": None, "request": None}
        else:
            request = ApprovalRequest(version=version, share_before=before, share_after=after)
            asks = not any(map(is_near, limit.rejected))
            deployment = self._held_cut(live, limit.held, version, limit.cut)
            state = {"request": request if asks else None}
        deployment = deployment.model_copy(update={"limit": limit.model_copy(update=state)})
        if deployment != live:
            self._timeline.add(deployment.model_copy(update={"live_from": at}))
        if deployment.is_held != live.is_held:
            summary = (
                f"The selection follows calibrator {version}, and goes from {before:.1%} of leads "
                f"to {after:.1%}"
                if allowed
                else f"The selection is held at {before:.1%} of leads: calibrator {version} would "
                f"make it {after:.1%}"
            )
            detail = {"version": deployment.cut, "model": self._model}
            self._timeline.add(Event(at=at, kind="cut", summary=summary, detail=detail))
        return allowed

    def _held_cut(self, live: Deployment, held: int, version: int, cut: float) -> Deployment:
        """A plain cut, so that a service that reads `calibrator.json` holds the selection too.

        No one cut on the score selects what group factors did, so with those the share is kept.
        """
        old, new = map(self._timeline.calibrator, (held, version))
        if old.group_odds or new.group_odds:
            kept = cut_for_share(self._probability(version), self._share(held, cut))
            return live.model_copy(update={"cut": kept, "applies_to": "calibrated"})
        kept = score_cut(old, cut, self._monitor.score_range)
        return live.model_copy(update={"cut": kept, "applies_to": "score"})

    def _share(self, version: int, cut: float) -> float:
        return float((self._probability(version) >= cut).sum() / max(len(self._leads), 1))

    def _probability(self, version: int) -> np.ndarray:
        return self._timeline.calibrator(version).apply(self._leads["raw"], self._leads["group"])
