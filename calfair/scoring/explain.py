"""Add ΔP to the leads that need it: every error, and a seeded sample of the rest."""

import numpy as np
import pandas as pd

from calfair.errors import ModelError
from calfair.metrics.labels import won_in_time
from calfair.metrics.tally import UNDECIDED
from calfair.schema import EXPLANATION, SHAP
from calfair.scoring.decide import compared_with_cut, cuts_of, reaches
from calfair.scoring.delta_p import delta_p_columns
from calfair.scoring.predict import model_inputs, served_margins
from calfair.scoring.sampling import sample_weights
from calfair.scoring.scorer import Remarks, Scorer, by_value


def with_weights(rows: pd.DataFrame) -> pd.DataFrame:
    """Draw the sample, by each id's hash, so that a lead is drawn in any process and any replay."""
    uniform = (rows["key"].to_numpy().view(np.uint64) >> np.uint64(11)) / 2.0**53
    scored = _is_explainable(rows)
    weights = np.zeros(len(rows))
    weights[scored] = sample_weights(
        rows["group"][scored],
        rows["probability"].to_numpy()[scored],
        rows["selected"].to_numpy()[scored],
        uniform[scored],
    )
    return rows.assign(weight=weights)


def explain(scorer: Scorer, rows: pd.DataFrame) -> tuple[pd.DataFrame, Remarks]:
    """Add ΔP where it is needed and missing, and remark on each failure."""
    if "margin" not in rows:
        return rows, Remarks()
    rows, failures = with_shap(scorer, rows)
    phi = rows[SHAP.columns(rows)].rename(columns=SHAP.name)
    explained = _has(phi) & _needs_delta_p(scorer, rows)
    versions = rows["calibrator"][explained].unique()
    by_group = any(scorer.timeline.calibrator(int(each)).group_odds for each in versions)
    alike = rows[explained].groupby(["calibrator", "group"] if by_group else ["calibrator"])
    found = [_delta_p(scorer, served, phi.loc[served.index]) for _, served in alike]
    kept = rows[EXPLANATION.columns(rows)]
    table = pd.concat([kept[_has(kept)], *found]).astype(float)
    rows = rows.drop(columns=[*SHAP.columns(rows), *kept]).join(table)
    has_delta_p = rows.index.isin(table.index[_has(table)])
    return rows.assign(weight=np.where(has_delta_p, rows["weight"], 0.0)), failures


def with_shap(scorer: Scorer, rows: pd.DataFrame) -> tuple[pd.DataFrame, Remarks]:
    """Add SHAP values where ΔP will need them, and remark on each failure."""
    known = rows[SHAP.columns(rows)]
    missing = _needs_delta_p(scorer, rows) & ~_has(known)
    found, failures = [known[_has(known)]], Remarks()
    for version, positions in by_value(rows["model"].where(missing)):
        try:
            model = scorer.model(version)
            phi = model.contributions(model_inputs(rows.iloc[positions], model))
        except ModelError as error:
            failures[f"ΔP is missing. {error}"] += len(positions)
        else:
            found.append(phi.rename(columns=SHAP).set_axis(rows.index[positions]))
    return rows.drop(columns=known.columns).join(pd.concat(found).astype(float)), failures


def _delta_p(scorer: Scorer, rows: pd.DataFrame, phi: pd.DataFrame) -> pd.DataFrame:
    """ΔP of leads that share a calibrator and, if it is group-aware, a group."""
    served = scorer.timeline.served(rows["calibrator"].iloc[0], rows["group"].iloc[0])
    attribute = [scorer.monitor.columns.group]
    columns = delta_p_columns(served_margins(rows), phi.fillna(0), served, attribute)
    cut, calibrated = rows["cut"].to_numpy(), cuts_of(scorer, rows)[1]
    low, high = scorer.monitor.score_range
    value = np.where(calibrated, rows["probability"], compared_with_cut(rows, "score"))
    without = value - np.where(calibrated, columns["dp"], columns["dp_raw"] * (high - low))
    flips = reaches(value, cut) != reaches(without, cut)
    return columns.assign(flips=np.where(np.isnan(cut), np.nan, flips))


def _needs_delta_p(scorer: Scorer, rows: pd.DataFrame) -> np.ndarray:
    """Which leads lack ΔP and are sampled or wrong. A selected one is wrong until it is won."""
    selected = rows["selected"].to_numpy()
    error = (selected != UNDECIDED) & (selected != won_in_time(rows, scorer.monitor.outcomes))
    wanted = error | (rows["weight"].to_numpy() > 0)
    return wanted & _is_explainable(rows) & ~_has(rows.filter(["dp"]))


def _is_explainable(rows: pd.DataFrame) -> np.ndarray:
    return (rows["margin"].notna() & rows["raw"].notna()).to_numpy()


def _has(columns: pd.DataFrame) -> np.ndarray:
    return ~np.isnan(columns.to_numpy(float)).all(axis=1)
