"""A monitor's stored leads as a table, and what it serves as the baseline for remedies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.config.model import Feature
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError, DataError
from calfair.metrics.assess import unobserved_below_cut
from calfair.metrics.groups import region_of
from calfair.metrics.labels import label
from calfair.metrics.tally import tally
from calfair.models.model import Model
from calfair.monitor.operations.leads import from_store
from calfair.results.run import Run
from calfair.schedule import to_moment
from calfair.scoring.predict import model_inputs
from calfair.spelling import Spellings
from calfair.store.store import Store
from calfair.study.recipes import learner_named, train
from calfair.study.table import Table, only_groups


@dataclass(frozen=True, kw_only=True)
class _GroupedTable(Table):
    """Its groups are kept apart from the attribute's column, which the live model reads as is."""

    members: pd.Series

    @property
    def groups(self) -> pd.Series:
        return self.members

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), members=self.members.iloc[rows].reset_index(drop=True))


def read_monitor(
    monitor: Monitor,
    *,
    only: Sequence[str] = (),
    since: str | None = None,
    connect: Connect = from_environment,
) -> tuple[Table, dict[str, Any]]:
    """The leads that were mature at the last run, and the terms that a `Question` takes from it."""
    if not (monitor.model or monitor.columns.score):
        raise ConfigError("Remedies need scores. Add `columns.score` or `model` to the monitor.")
    with Store.open(monitor, connect) as store:
        run = store.ledger.stored_run()
        live = store.models.load(run.serving.model) if monitor.model and run.serving.model else None
    rows = _judgeable(from_store(monitor, connect), monitor, run)
    if since:
        rows = rows[rows["time"] >= to_moment(monitor, since)].reset_index(drop=True)
    table = only_groups(_as_table(rows, monitor, live), only).checked()
    table = table.noting(*_diluted(run, rows["time"].min()))
    own = live and live.features.get(table.attribute)
    is_derived = table.attribute in monitor.fairness.bands or (own and own.encoding != "category")
    if is_derived:
        fate = "was tried" if live else "is saved: apply its cutoffs in your own service"
        table = table.noting(
            f"A saved model cannot tell the groups from {table.attribute}, so no remedy that "
            f"decides by group {fate}."
        )
    selected = rows["selected"][(rows["selected"] >= 0) & rows["group"].isin(table.groups)]
    spellings = Spellings()
    spellings.unify(table.groups)
    return table, {
        "live": live or _score_as_model(table),
        "score": None if live else monitor.columns.score,
        "serves_groups": not is_derived,
        "share": selected.mean() if selected.nunique() == 2 else None,
        "reference": run.reference if not only else None,
        "band": monitor.fairness.band,
        "favourable": monitor.outcomes.favourable,
        "regions": region_of(monitor.fairness.regions, spellings),
    }


def _judgeable(rows: pd.DataFrame, monitor: Monitor, run: Run) -> pd.DataFrame:
    """Mature, with an outcome, and scored by the live model, so not among those it learned from."""
    rows = rows.assign(label=label(rows, as_of=run.as_of, outcomes=monitor.outcomes))
    for lag in run.lags:
        # These leads' outcomes have not all arrived, so a blank is no loss.
        due = (rows["time"] + monitor.outcomes.matures_after).dt.tz_convert(monitor.zone).dt.date
        held = due > lag.complete_through
        if lag.resumed_by:
            held &= rows["time"].dt.date <= lag.resumed_by
        rows = rows[~(held & (rows["group"] == lag.group if lag.group else True))]
    detects = "observed_for" not in monitor.outcomes.model_fields_set
    if monitor.outcomes.observed_for == "selected" or (
        detects and unobserved_below_cut(tally(rows))
    ):
        raise DataError(
            "Only selected leads have outcomes, so nothing shows what a remedy that selects others "
            "would gain or cost. Work a random sample of the rest first."
        )
    live = rows["model"].fillna("") == (run.serving.model or "")
    return rows[live & (rows["label"] >= 0) & rows["raw"].notna()].reset_index(drop=True)


def _diluted(run: Run, first_lead: datetime) -> list[str]:
    """A gap that opened lately is hard to see, or to fix, among all the leads before it."""
    return [
        f"These leads include those from before {each.key} began. "
        f"--since {each.since:%Y-%m-%d} leaves them out."
        for each in run.incidents
        if each.state == "open" and each.kind == "drift" and each.since
        if each.since.date() > first_lead.date()
    ][:1]


def _as_table(rows: pd.DataFrame, monitor: Monitor, live: Model | None) -> Table:
    attribute, score = monitor.columns.group, str(monitor.columns.score)
    if live:
        features = {name: _unlearned(feature) for name, feature in live.features.items()}
        leads = model_inputs(rows, live)
    else:
        features, leads = {score: Feature(encoding="number")}, pd.DataFrame({score: rows["score"]})
    as_groups = attribute not in features or (
        features[attribute].encoding == "category" and attribute not in monitor.fairness.bands
    )
    note = f"The monitor stores {score} and no features, so no remedy that retrains was tried."
    return _GroupedTable(
        source=monitor.name,
        attribute=attribute,
        outcome=monitor.columns.outcome or "the outcome",
        leads=leads.assign(**{attribute: rows["group"]}) if as_groups else leads,
        members=rows["group"],
        labels=rows["label"].to_numpy(int),
        features=features | {attribute: Feature(encoding="category")} if as_groups else features,
        trained_through=rows["time"].max() if len(rows) else None,
        notes=[] if live else [note],
    )


def _unlearned(feature: Feature) -> Feature:
    """How to read the column, without what tied it to one model's inputs."""
    return feature.model_copy(update={"input": None, "categories": [], "baseline": None})


def _score_as_model(table: Table) -> Model:
    """A logistic curve keeps the order of the scores, so it selects the leads that they select."""
    features = {name: each for name, each in table.features.items() if name != table.attribute}
    model = train(learner_named("logistic", 0), replace(table, features=features))
    (score,) = features
    if np.cov(model.margins(table.leads), table.leads[score])[0, 1] <= 0:
        raise DataError(
            f"A higher {score} does not go with more wins, so no cutoff on it can help."
        )
    return model
