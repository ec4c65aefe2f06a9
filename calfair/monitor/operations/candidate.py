"""Load a candidate model, and find what it and the live model make of a monitor's stored leads."""

from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.config.model import ModelSettings
from calfair.diagnosis.paired import select_as_many
from calfair.errors import ConfigError, DataError, ModelError
from calfair.metrics.counting import as_known
from calfair.metrics.tally import PENDING
from calfair.models.loading import load_model
from calfair.models.model import Model
from calfair.monitor.operations.leads import from_source
from calfair.results.deployments import Deployment
from calfair.schema import CORRECTABLE, EXPLANATION, FEATURE, PREDICTION, SCORING, Schema
from calfair.scoring.explain import explain, with_weights
from calfair.scoring.predict import model_inputs, with_raw
from calfair.scoring.scorer import Scorer
from calfair.scoring.timeline import Timeline
from calfair.store.rows import keys_of
from calfair.store.store import Store

_ENCODING = {"encoding", "equals", "separator", "private_domains"}
_COMPARED = Schema("what is compared", ("key", "bunch", CORRECTABLE, SCORING, PREDICTION))
_ROWS_AT_ONCE = 100_000


def load_candidate(monitor: Monitor, path: str | Path, trained_through: datetime | None) -> Model:
    """A file is read with those of `model.features` that it has; a folder describes itself."""
    if not Path(path).exists():
        raise ModelError(f"There is no model at {path}. `calfair train --out DIR` makes one.")
    own = {"path": str(path), "trained_through": trained_through}
    settings = (monitor.model or ModelSettings(path="")).model_copy(update=own)
    attributes = [monitor.columns.group, *monitor.other_attributes]
    model = load_model(settings, attributes=attributes, drop_unused=True)
    if model.trained_through is None:
        raise ConfigError(
            f"{path} does not say which leads it was trained on, and it must not be judged on "
            "those. Give the day of the last one, as --trained-through DATE."
        )
    return model


def stored_leads(store: Store, after: datetime, through: datetime) -> pd.DataFrame:
    """The leads of a span. Reading makes several copies, so it is done a stretch at a time."""
    size = sum(file.rows for file in store.leads.overlapping(after, through))
    span = (moment.astimezone(UTC) for moment in (after, through))
    parts = []
    for start, end in pairwise(pd.date_range(*span, periods=2 + size // _ROWS_AT_ONCE, unit="us")):
        if len(rows := store.leads.between(start, end)):
            parts.append(rows[_COMPARED.columns(rows)])
        store.leads.release()
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def with_features(store: Store, rows: pd.DataFrame, model: Model) -> tuple[pd.DataFrame, list[str]]:
    """The leads with a model's features, and which of those had to be read from the source."""
    served = [store.models.load(each) for each in rows["model"].unique() if each in _copies(store)]

    def is_stored(name: str) -> bool:
        wanted = model.features[name].model_dump(include=_ENCODING)
        return len(served) == rows["model"].nunique() and all(
            name in each.features and each.features[name].model_dump(include=_ENCODING) == wanted
            for each in served
        )

    lacking = {name: each for name, each in model.features.items() if not is_stored(name)}
    if not lacking:
        return rows, []
    source = from_source(store.monitor, lacking, store.connect)
    found = source[list(map(FEATURE, lacking))].set_axis(keys_of(source["id"]))
    if gone := int((~rows["key"].isin(found.index)).sum()):
        raise DataError(
            f"Model {model.version} needs {', '.join(lacking)}, which the store does not hold, and "
            f"{gone:,} of the {len(rows):,} leads are no longer in the source. Use --since."
        )
    return rows.assign(**found.loc[rows["key"]].set_axis(rows.index)), list(lacking)


def _copies(store: Store) -> set[str]:
    return store.models.versions() if store.monitor.model else set()


def served_by(store: Store, rows: pd.DataFrame, model: Model, as_of: datetime) -> pd.DataFrame:
    """The leads as `model` would have served them, had it selected as many as were selected.

    Mature and pending leads are ranked apart, so that wins are compared at equal work.
    """
    columns = store.monitor.columns.model_copy(update={"score": None, "decision": None})
    monitor = store.monitor.model_copy(update={"columns": columns, "model": ModelSettings(path="")})
    model = model.with_background(model_inputs(rows, model))
    timeline = Timeline(
        [Deployment(what="model", model=model.version, live_from=None)], store.ledger
    )
    scorer = Scorer(monitor, timeline, lambda _: model)
    stale = ["margin", "score", *EXPLANATION.columns(rows)]
    rows = with_raw(scorer, rows.drop(columns=stale, errors="ignore"))
    selected = rows["selected"].to_numpy(copy=True)
    label = as_known(monitor, rows, as_of).get("label", pd.Series(0, rows.index)).to_numpy()
    for stratum in (label == PENDING, label != PENDING):
        margin, key = (rows[name].to_numpy()[stratum] for name in ("margin", "key"))
        selected[stratum] = select_as_many(margin, selected[stratum], key)
    rows = rows.assign(selected=selected, probability=rows["raw"], calibrator=0, cut=np.nan)
    return explain(scorer, with_weights(rows))[0]
