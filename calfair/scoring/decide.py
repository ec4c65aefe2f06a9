"""Decide which leads are selected: by a logged decision, a cut, or a call capacity."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from calfair.metrics.labels import instant, instants
from calfair.metrics.tally import UNDECIDED
from calfair.schedule import BEGINNING

if TYPE_CHECKING:
    from calfair.scoring.scorer import Scorer


class Capacity(NamedTuple):
    """Select the best `size` of the leads after a moment, and any that tie with the last."""

    size: int
    after: datetime | None = None

    def covers(self, rows: pd.DataFrame) -> np.ndarray:
        return instants(rows["time"]) > instant(self.after or BEGINNING)


def reaches(values: np.ndarray, cut: np.ndarray | float) -> np.ndarray:
    """Whether each is at or above the cut. A float32 0.7 widened to 0.699999988079071 is at 0.7."""
    with np.errstate(over="ignore"):
        return (values >= cut) | (values == np.asarray(cut, np.float32).astype(float))


def with_decision(
    scorer: "Scorer", rows: pd.DataFrame, *, logs_refusals: bool, capacity: Capacity | None = None
) -> pd.DataFrame:
    """Add `cut` and `selected`. A logged decision wins; in a log with no noes, a blank is a no."""
    monitor = scorer.monitor
    cut, calibrated = cuts_of(scorer, rows)
    if capacity:
        covered = capacity.covers(rows)
        cut[covered] = _top_cut(compared_with_cut(rows, monitor.applies_to)[covered], capacity.size)
        calibrated[covered] = monitor.applies_to == "calibrated"
    value = np.where(calibrated, rows["probability"], compared_with_cut(rows, "score"))
    selected = np.where(np.isnan(cut + value), UNDECIDED, reaches(value, cut))
    if "decision" in rows:
        logged = rows["decision"].to_numpy()
        unlogged = selected if monitor.decision.threshold is not None else UNDECIDED
        selected = np.where(np.isnan(logged), unlogged if logs_refusals else 0, logged)
    return rows.assign(cut=cut, selected=selected.astype(np.int8))


def compared_with_cut(rows: pd.DataFrame, applies_to: str) -> np.ndarray:
    """Each lead's calibrated probability, or else its logged score or its model's raw one."""
    if applies_to == "calibrated":
        return rows["probability"].to_numpy()
    return (rows["score"].fillna(rows["raw"]) if "score" in rows else rows["raw"]).to_numpy()


def cuts_of(scorer: "Scorer", rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The cut of each lead's time, and whether it applied to the calibrated probability."""
    times, (codes, models) = instants(rows["time"]), rows["model"].factorize()
    cut, calibrated = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for code, model in enumerate(models):
        of_model = np.flatnonzero(codes == code)
        for deployment, positions in scorer.timeline.at("cut", model, times[of_model]):
            cut[of_model[positions]] = np.nan if deployment.cut is None else deployment.cut
            calibrated[of_model[positions]] = deployment.applies_to == "calibrated"
    return cut, calibrated


def _top_cut(values: np.ndarray, size: int) -> float:
    values = np.sort(values[~np.isnan(values)])
    return float(values[-min(size, len(values))]) if len(values) else np.nan
