"""Score a file of leads with what is live now. The store is only read."""

from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import DataError
from calfair.metrics.tally import UNDECIDED
from calfair.monitor.release import model_to_serve
from calfair.schedule import now
from calfair.schema import FEATURE
from calfair.scoring.decide import Capacity
from calfair.scoring.predict import blank_features, model_versions, predict, unseen_values
from calfair.scoring.scorer import as_notes
from calfair.scoring.stated import follow_settings
from calfair.sources.parsing.files import read_table
from calfair.sources.reader import to_leads
from calfair.store.store import Store
from calfair.words import plural

_ADDED = ("probability", "selected", "problem")
_AFTER_EVERY_DEPLOYMENT = datetime(9999, 1, 1, tzinfo=UTC)


def score_file(
    monitor: Monitor, path: str | Path, connect: Connect = from_environment
) -> pd.DataFrame:
    """The file's table with `probability` and `selected`, and `problem` if a row has one.

    `attrs["notes"]` lists what the caller should be told.
    """
    if not (monitor.model or monitor.columns.score):
        raise DataError("Scoring needs a `model` section or `columns.score` in the monitor file.")
    table = read_table(path, encoding=monitor.source.encoding, sheet=monitor.source.sheet)
    with Store.open(monitor, connect) as store:
        leads, problems = _read(store, table)
        scored = _serve(store, leads)
        notes = as_notes(unseen_values(store.scorer, scored)) if monitor.model else []
        features = leads[FEATURE.columns(leads)]
        if monitor.scores_leads and (empty := int(features.isna().all(axis="columns").sum())):
            notes.append(f"Every feature is blank in {plural(empty, 'row')}, scored all the same.")
    selected = scored["selected"].astype("Int8").mask(scored["selected"] == UNDECIDED)
    table = table.rename(columns={name: f"{name} (input)" for name in _ADDED})
    table = table.assign(probability=scored["probability"], selected=selected)
    if selected.isna().any():
        notes.append("`selected` is blank where no cut is live yet. Set `decision.threshold`.")
    if len(problems):
        table["problem"] = problems
        notes.append(f"{len(problems):,} rows could not be scored; the column `problem` says why.")
    table.attrs["notes"] = [*table.attrs.get("notes", []), *notes]
    return table


def _read(store: Store, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that can be scored, and the reason for each that cannot."""
    model, deployment = model_to_serve(store)
    if model and deployment:
        store.models.remember(model)
        store.timeline.add_model(deployment, now())
    leads, problems = to_leads(
        table,
        store.monitor,
        features=model.features if model else {},
        cursor=store.state.cursors.get("leads"),
        roles=["score", "model", *["group"] * store.monitor.calibration.by_group],
    )
    needed = model.needs_values if model and store.monitor.scores_leads else []
    problems = pd.concat([problems, blank_features(leads, needed)])
    reasons = problems["reason"][~problems.index.duplicated()]
    if len(reasons) == len(leads) > 0:
        raise DataError(f"No row can be scored. In the first, {reasons.iloc[0]}.")
    leads = leads.drop(reasons.index).assign(time=pd.Timestamp(_AFTER_EVERY_DEPLOYMENT))
    return leads.assign(group=leads.get("group", "")), reasons


def _serve(store: Store, leads: pd.DataFrame) -> pd.DataFrame:
    monitor, scorer = store.monitor, store.scorer
    versions = model_versions(scorer, leads).unique()
    follow_settings(store.timeline, monitor, versions, store.state.head, now())
    capacity = Capacity(monitor.decision.top) if monitor.decision.top else None
    return predict(scorer, leads, logs_refusals=False, capacity=capacity)
