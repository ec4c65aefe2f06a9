"""Score, calibrate and decide on leads, with what was live at each one's own time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from calfair.dtypes import TEXT
from calfair.metrics.labels import instants
from calfair.models.model import Model
from calfair.schema import FEATURE
from calfair.scoring.decide import Capacity, with_decision
from calfair.scoring.scorer import Remarks, Scorer, by_value


def predict(
    scorer: Scorer, leads: pd.DataFrame, *, logs_refusals: bool, capacity: Capacity | None = None
) -> pd.DataFrame:
    """Add what each lead is served: `model`, `raw`, `probability`, `cut` and `selected`."""
    rows = _with_probability(scorer, with_raw(scorer, leads))
    return with_decision(scorer, rows, logs_refusals=logs_refusals, capacity=capacity)


def model_versions(scorer: Scorer, leads: pd.DataFrame) -> pd.Series:
    """The version that serves each lead: the model file of its time, or the one that is logged."""
    if not scorer.monitor.model:
        return leads.get("model", pd.Series("", leads.index, TEXT)).fillna("")
    versions = np.empty(len(leads), object)
    for deployment, positions in scorer.timeline.at("model", None, instants(leads["time"])):
        versions[positions] = deployment.model
    return pd.Series(versions, leads.index, TEXT)


def with_raw(scorer: Scorer, leads: pd.DataFrame) -> pd.DataFrame:
    """Add `model`, `raw` (the probability before calibration) and, with a model file, `margin`.

    A logged score is what the lead was served, so it gives `raw` even beside a model file.
    """
    monitor, rows = scorer.monitor, leads.assign(model=model_versions(scorer, leads))
    if monitor.model:
        rows["margin"] = _margins(scorer, rows)
    if monitor.scores_leads:
        return rows.assign(raw=expit(rows["margin"]))
    scale = monitor.columns.score_range
    return rows.assign(raw=scaled(rows["score"], scale) if "score" in rows else np.nan)


def _margins(scorer: Scorer, rows: pd.DataFrame) -> np.ndarray:
    margin = rows.get("margin", pd.Series(np.nan, rows.index)).to_numpy(float, copy=True)
    unscored = rows["model"].where(np.isnan(margin) & (rows["model"] != ""))
    for version, positions in by_value(unscored):
        model = scorer.model(version)
        # A late lead of an earlier model stays undecided if its features are no longer read.
        if all(FEATURE(name) in rows for name in model.features):
            inputs = model_inputs(rows.iloc[positions], model)
            whole = inputs[model.needs_values].notna().all(axis=1).to_numpy()
            margin[positions[whole]] = model.margins(inputs[whole])
    return margin


def served_margins(rows: pd.DataFrame) -> np.ndarray:
    """The log-odds that ΔP is measured from: those of the logged score, or else the model's."""
    margin = rows["margin"].to_numpy()
    if "score" not in rows:
        return margin
    return np.where(rows["score"].notna(), logit(rows["raw"].clip(1e-6, 1 - 1e-6)), margin)


def scaled(score: pd.Series | np.ndarray, score_range: tuple[float, float]) -> np.ndarray:
    """The raw probability that a score stands for."""
    low, high = score_range
    return (np.asarray(score) - low) / (high - low)


def _with_probability(scorer: Scorer, rows: pd.DataFrame) -> pd.DataFrame:
    times, raw = instants(rows["time"]), rows["raw"].to_numpy()
    probability, version = np.full(len(rows), np.nan), np.zeros(len(rows), np.int32)
    for model, of_model in by_value(rows["model"]):
        of_model = of_model[~np.isnan(raw[of_model])]
        for deployment, positions in scorer.timeline.at("calibrator", model, times[of_model]):
            served = of_model[positions]
            calibrator = scorer.timeline.calibrator(deployment.calibrator)
            probability[served] = calibrator.apply(raw[served], rows["group"].iloc[served])
            version[served] = deployment.calibrator
    return rows.assign(calibrator=version, probability=probability)


def model_inputs(rows: pd.DataFrame, model: Model) -> pd.DataFrame:
    return rows[list(map(FEATURE, model.features))].set_axis(list(model.features), axis=1)


def blank_features(rows: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    """The problem of each row with a blank in a feature that the model needs."""
    reason = pd.Series(None, rows.index, TEXT)
    for name in required:
        reason = reason.mask(rows[FEATURE(name)].isna(), f"{name} is blank, and the model needs it")
    return reason.dropna().to_frame("reason").assign(value="").astype(TEXT)


def unseen_values(scorer: Scorer, rows: pd.DataFrame) -> Remarks:
    """Count the scored leads with a category that their model was not trained on."""
    remarks = Remarks()
    for version, positions in by_value(rows["model"].where(rows["margin"].notna())):
        model = scorer.model(version)
        for name, count in model.unseen(model_inputs(rows.iloc[positions], model)).items():
            what = f"{name} has a value that model {version} was not trained on."
            remarks[f"{what} It was scored as an unknown value."] = count
    return remarks
