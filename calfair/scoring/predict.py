"""Scoring leads and deciding on them with what was live at their own time."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.metrics.labels import instants
from calfair.models.model import Model
from calfair.store.models import stored_model
from calfair.store.store import Store

Remarks = Counter[str]
"""What is true of some leads, and of how many, so that periods add up."""

UNDECIDED = -1
_ROLES = {"id", "time", "group", "outcome", "outcome_time", "score", "decision", "model"}


def lead_columns(rows: pd.DataFrame) -> list[str]:
    """The columns that came from the source, as against those that calfair adds."""
    return [name for name in rows if name in _ROLES or name.startswith(("x:", "group:"))]


def by_value(values: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    """Each distinct value with its positions."""
    codes, distinct = values.factorize()
    for code, value in enumerate(distinct):
        yield value, np.flatnonzero(codes == code)


def model_inputs(rows: pd.DataFrame, model: Model) -> pd.DataFrame:
    return rows[[f"x:{name}" for name in model.features]].set_axis(list(model.features), axis=1)


def blank_features(rows: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    """The problem of each row with a blank in a feature that the model needs."""
    reason = pd.Series(None, rows.index, "str")
    for name in required:
        reason = reason.mask(rows[f"x:{name}"].isna(), f"{name} is blank, and the model needs it")
    return reason.dropna().to_frame("reason").assign(value="")


def with_raw(store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    """Add `model`, `raw` (the probability before calibration) and, with a model file, `margin`."""
    if store.monitor.model:
        return _with_margins(store, rows)
    low, high = store.monitor.columns.score_range
    return rows.assign(
        model=rows["model"].fillna("") if "model" in rows else "",
        raw=(rows["score"] - low) / (high - low) if "score" in rows else np.nan,
    )


def _with_margins(store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    margin = (
        rows["margin"].to_numpy(float, copy=True)
        if "margin" in rows
        else np.full(len(rows), np.nan)
    )
    versions = np.empty(len(rows), object)
    for deployment, positions in store.timeline.at("model", None, instants(rows["time"])):
        versions[positions] = deployment.model
        unscored = positions[np.isnan(margin[positions])]
        if not (len(unscored) and deployment.model):
            continue
        model = stored_model(store, deployment.model)
        # A late lead of an earlier model stays undecided if its features are no longer read.
        if all(f"x:{name}" in rows for name in model.features):
            margin[unscored] = model.margins(model_inputs(rows.iloc[unscored], model))
    return rows.assign(model=pd.array(versions, "str"), margin=margin, raw=expit(margin))


def unseen_values(store: Store, rows: pd.DataFrame) -> Remarks:
    remarks = Remarks()
    for version, positions in by_value(rows["model"].where(rows["margin"].notna())):
        model = stored_model(store, version)
        for name, count in model.unseen(model_inputs(rows.iloc[positions], model)).items():
            what = f"{name} has a value that model {version} was not trained on."
            remarks[f"{what} It was scored as an unknown value."] = count
    return remarks


def as_notes(remarks: Remarks) -> list[str]:
    return [f"For {count:,} of the new leads, {what}" for what, count in remarks.items()]


def with_probability(store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    """Add `calibrator` and `probability`."""
    times, raw = instants(rows["time"]), rows["raw"].to_numpy()
    probability, version = np.full(len(rows), np.nan), np.zeros(len(rows), np.int32)
    for model, of_model in by_value(rows["model"]):
        of_model = of_model[~np.isnan(raw[of_model])]
        for deployment, positions in store.timeline.at("calibrator", model, times[of_model]):
            served = of_model[positions]
            calibrator = store.timeline.calibrator(deployment.calibrator)
            probability[served] = calibrator.apply(raw[served], rows["group"].iloc[served])
            version[served] = deployment.calibrator
    return rows.assign(calibrator=version, probability=probability)


def compared_with_cut(rows: pd.DataFrame, applies_to: str) -> np.ndarray:
    name = "probability" if applies_to == "calibrated" else "score" if "score" in rows else "raw"
    return rows[name].to_numpy()


def cuts_of(store: Store, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The cut of each lead's time, and whether it applied to the calibrated probability."""
    times = instants(rows["time"])
    cut, calibrated = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for model, of_model in by_value(rows["model"]):
        for deployment, positions in store.timeline.at("cut", model, times[of_model]):
            cut[of_model[positions]] = np.nan if deployment.cut is None else deployment.cut
            calibrated[of_model[positions]] = deployment.applies_to == "calibrated"
    return cut, calibrated


def with_decision(store: Store, rows: pd.DataFrame, *, logs_refusals: bool) -> pd.DataFrame:
    """Add `cut` and `selected`. A logged decision wins; in a log with no noes, a blank is a no."""
    cut, calibrated = cuts_of(store, rows)
    value = np.where(calibrated, rows["probability"], compared_with_cut(rows, "score"))
    selected = np.where(np.isnan(cut + value), UNDECIDED, value >= cut)
    if "decision" in rows:
        logged = rows["decision"].to_numpy()
        unlogged = selected if store.monitor.decision.threshold is not None else UNDECIDED
        selected = np.where(np.isnan(logged), unlogged if logs_refusals else 0, logged)
    return rows.assign(cut=cut, selected=selected.astype(np.int8))


def top_cut(values: np.ndarray, capacity: int) -> float | None:
    """The lowest value among the best `capacity`. Leads that tie with it are selected too."""
    values = np.sort(values[~np.isnan(values)])
    return float(values[-min(capacity, len(values))]) if capacity and len(values) else None
