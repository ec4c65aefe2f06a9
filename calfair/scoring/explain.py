"""ΔP for the leads that matter: every error, and a seeded sample of the rest."""

import numpy as np
import pandas as pd
from scipy.special import expit

from calfair.errors import ModelError
from calfair.metrics.labels import won_in_time
from calfair.scoring.delta_p import delta_p
from calfair.scoring.predict import UNDECIDED, Remarks, by_value, cuts_of, model_inputs
from calfair.scoring.sampling import sample_weights
from calfair.store.models import stored_model
from calfair.store.store import Store


def influence_weights(rows: pd.DataFrame) -> np.ndarray:
    """The draw comes from the id's hash, so a lead is drawn in any process and any replay."""
    uniform = (rows["key"].to_numpy().view(np.uint64) >> np.uint64(11)) / 2.0**53
    scored = rows["margin"].notna().to_numpy()
    weights = np.zeros(len(rows))
    weights[scored] = sample_weights(
        rows["group"][scored].to_numpy(),
        rows["probability"].to_numpy()[scored],
        rows["selected"].to_numpy()[scored],
        uniform[scored],
    )
    return weights


def with_contributions(store: Store, rows: pd.DataFrame) -> tuple[pd.DataFrame, Remarks]:
    """Add `phi:<feature>` where it will be needed and is missing, and remark on each failure."""
    missing = _to_explain(store, rows) & ~_has(rows, "phi:")
    found, failures = [rows.filter(regex="^phi:")[_has(rows, "phi:")]], Remarks()
    for version, positions in by_value(rows["model"].where(missing)):
        model = stored_model(store, version)
        try:
            phi = model.contributions(model_inputs(rows.iloc[positions], model))
        except ModelError as error:
            failures[f"ΔP is missing. {error}"] += len(positions)
        else:
            found.append(phi.add_prefix("phi:").set_axis(rows.index[positions]))
    return rows.drop(columns=found[0].columns).join(pd.concat(found).astype(float)), failures


def with_delta_p(store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    """Turn φ into ΔP, raw and through the calibrator that served each lead."""
    phi = rows.filter(regex="^phi:").rename(columns=lambda name: name.removeprefix("phi:"))
    explained = _has(rows, "phi:") & _to_explain(store, rows)
    versions = rows["calibrator"][explained].unique()
    by_group = any(store.timeline.calibrator(int(each)).group_odds for each in versions)
    keys = ["calibrator", "group"] if by_group else ["calibrator"]
    found = [
        _delta_p(store, served, phi.loc[served.index])
        for _, served in rows[explained].groupby(keys)
    ]
    kept = rows.filter(regex="^(dp|flips)")
    table = pd.concat([kept[_has(rows, "dp")], *found]).astype(float)
    rows = rows.drop(columns=[*phi.add_prefix("phi:"), *kept]).join(table)
    return rows.assign(weight=np.where(_has(rows, "dp"), rows["weight"], 0.0))


def _delta_p(store: Store, rows: pd.DataFrame, phi: pd.DataFrame) -> pd.DataFrame:
    """For leads that share a calibrator and, if it is group-aware, a group."""
    served = store.timeline.served(rows["calibrator"].iloc[0], rows["group"].iloc[0])
    margin, values = rows["margin"].to_numpy(), phi.to_numpy()
    columns = {}
    for prefix, scale in (("dp", served), ("dp_raw", expit)):
        change = dict(zip(phi, delta_p(margin, np.nan_to_num(values), scale).T, strict=True))
        columns[prefix] = change.get(store.monitor.columns.group, np.zeros(len(rows)))
        columns |= {f"{prefix}:{name}": value for name, value in change.items()}
    cut, calibrated = cuts_of(store, rows)
    value = np.where(calibrated, rows["probability"], rows["raw"])
    without = value - np.where(calibrated, columns["dp"], columns["dp_raw"])
    columns["flips"] = np.where(np.isnan(cut), np.nan, (value >= cut) != (without >= cut))
    return pd.DataFrame(columns, index=rows.index)


def _to_explain(store: Store, rows: pd.DataFrame) -> np.ndarray:
    """A selected lead counts as an error until its win arrives."""
    selected = rows["selected"].to_numpy()
    error = (selected != UNDECIDED) & (selected != won_in_time(rows, store.monitor.outcomes))
    wanted = error | (rows["weight"].to_numpy() > 0)
    return wanted & rows["margin"].notna().to_numpy() & ~_has(rows, "dp")


def _has(rows: pd.DataFrame, prefix: str) -> np.ndarray:
    values = rows[[name for name in rows if name.startswith(prefix)]].to_numpy(float)
    return ~np.isnan(values).all(axis=1)
