"""Fit the XGBoost model that a monitor runs, from the monitor's own source."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import fbeta_score, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from calfair.calibration.cut import best_cut
from calfair.config import Monitor
from calfair.config.model import ModelSettings
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError, ModelError
from calfair.metrics.labels import label
from calfair.models.folder import check_replaceable
from calfair.models.layout import Layout
from calfair.models.loading import from_estimator
from calfair.models.model import Model
from calfair.monitor.operations.leads import from_source
from calfair.schedule import Moment, now, to_moment
from calfair.schema import FEATURE
from calfair.study.train_leaks import Folds, find_leaks

_FOLDS, _STRETCHES = 5, 200
_PARAMETERS = {"objective": "binary:logistic", "learning_rate": 0.1, "max_depth": 4, "seed": 0}
_MOST_TREES, _PATIENCE = 300, 20
_FEW_WINS = 100
_EXAMPLE = """
  model:
    path: model/
    features:
      form: {encoding: flag, equals: email}
      email: email          # business or private
      country: category     # one-hot
      projects: count       # distinct items in the cell
      logins: number"""


@dataclass(frozen=True)
class Training:
    """The scores are out of fold: each lead's comes from trees that were not fitted on it."""

    model: Model
    leads: int
    wins: int
    trees: int
    auc: float
    f2: float
    precision: float
    recall: float
    selected: float
    warnings: list[str]


def train(
    monitor: Monitor,
    *,
    until: Moment | None = None,
    out: str | Path | None = None,
    without: Collection[str] = (),
    connect: Connect = from_environment,
) -> Training:
    """Fit on the mature leads up to `until`, and save the model in `out` or at `model.path`.

    `without` names declared features to leave out.
    """
    settings = _without(_settings(monitor), without)
    folder = Path(out or settings.path)
    if out and folder.resolve().is_relative_to(Path(settings.path).resolve()):
        raise ConfigError(
            f"{out} is where the live model is kept, so a candidate there would go live or be "
            "lost. Choose another folder, or leave out --out to replace the live model."
        )
    check_replaceable(folder)
    last = None if until is None else to_moment(monitor, until, end_of_day=True)
    source = from_source(monitor, settings.features, connect)
    rows, labels = _judged(monitor, source, last)
    leads = pd.DataFrame({name: rows[FEATURE(name)] for name in settings.features})
    layout = _layout(leads, settings)
    matrix = layout.matrix(leads)
    # Folds are made of short stretches of time, so leads that came in a bunch stay together.
    stretch = np.arange(len(labels)) * _STRETCHES // len(labels)
    folds = list(StratifiedGroupKFold(_FOLDS).split(matrix, labels, stretch))
    booster, unseen = _fit(xgboost.DMatrix(matrix, labels), folds)
    cut, through = best_cut(unseen, labels), rows["time"].max().to_pydatetime()
    model = from_estimator(booster, layout.features, leads, cut=cut, trained_through=through)
    selected = unseen >= cut
    training = Training(
        model=model,
        leads=len(labels),
        wins=int(labels.sum()),
        trees=booster.num_boosted_rounds(),
        auc=roc_auc_score(labels, unseen),
        f2=fbeta_score(labels, selected, beta=2),
        precision=precision_score(labels, selected),
        recall=recall_score(labels, selected),
        selected=selected.mean(),
        warnings=[
            *source.attrs["notes"],
            *find_leaks(layout, matrix, labels, folds),
            *_cautions(monitor, labels, selected),
        ],
    )
    model.save(folder)
    return training


def _settings(monitor: Monitor) -> ModelSettings:
    columns, settings = monitor.columns, monitor.model
    if not settings or not settings.features:
        raise ConfigError(
            f"No features are declared. In {monitor.file.name}, list the columns that the model "
            f"may use and how each is encoded:{_EXAMPLE}"
        )
    if not monitor.has_outcomes:
        raise ConfigError("Training needs outcomes. Set `columns.outcome` or `outcomes.source`.")
    for name in settings.features.keys() & {columns.outcome, columns.outcome_time}:
        raise ConfigError(
            f"`{name}` is not known when a lead is scored. Remove it from `model.features`."
        )
    return settings


def _without(settings: ModelSettings, names: Collection[str]) -> ModelSettings:
    for name in set(names) - settings.features.keys():
        raise ConfigError(
            f"{name!r} is not among `model.features`: {', '.join(settings.features)}."
        )
    kept = {name: each for name, each in settings.features.items() if name not in names}
    if not kept:
        raise ConfigError("No feature would be left to train on.")
    return settings.model_copy(update={"features": kept})


def _judged(
    monitor: Monitor, rows: pd.DataFrame, last: datetime | None
) -> tuple[pd.DataFrame, np.ndarray]:
    labels = label(rows, as_of=_known_through(rows), outcomes=monitor.outcomes)
    usable = labels >= 0
    if last:
        usable &= (rows["time"] <= last).to_numpy()
    if monitor.outcomes.observed_for == "selected":
        worked = rows["decision"] == 1 if "decision" in rows else rows["outcome"].notna()
        usable &= worked.to_numpy()
    wins, losses = (int((labels[usable] == outcome).sum()) for outcome in (1, 0))
    if min(wins, losses) < 2 * _FOLDS:
        first, newest = rows["time"].min(), rows["time"].max()
        raise ModelError(
            f"Training needs {2 * _FOLDS} wins and {2 * _FOLDS} losses among mature leads"
            f"{f' up to {last:%Y-%m-%d}' if last else ''}, and there are {wins:,} and {losses:,}. "
            f"The source has {len(rows):,} valid leads, from {first:%Y-%m-%d} to {newest:%Y-%m-%d}."
        )
    return rows[usable], labels[usable].astype(int)


def _known_through(rows: pd.DataFrame) -> datetime:
    """In an old export, the blanks of its last weeks were still pending, not lost."""
    if rows["outcome"].notna().all():
        return now()
    return min(now(), pd.concat([rows["time"], rows["outcome_time"]]).max().to_pydatetime())


def _layout(leads: pd.DataFrame, settings: ModelSettings) -> Layout:
    layout = Layout.learn(leads, settings.features)
    for name, feature in layout.features.items():
        if leads[name].isna().all():
            raise ModelError(
                f"No training lead has a `{name}` that reads as `{feature.encoding}`. Change its "
                "encoding under `model.features` (a `flag` may need `equals`), or remove it."
            )
        if feature.encoding == "category" and not feature.categories:
            raise ModelError(
                f"No value of `{name}` is common enough to learn from. Change its encoding under "
                "`model.features`, or remove it."
            )
    return layout


def _fit(data: xgboost.DMatrix, folds: Folds) -> tuple[xgboost.Booster, np.ndarray]:
    """The model, with as many trees as lower the folds' log loss, and out-of-fold probabilities."""
    kept = _KeepFolds()
    history = xgboost.cv(
        _PARAMETERS,
        data,
        _MOST_TREES,
        folds=folds,
        early_stopping_rounds=_PATIENCE,
        callbacks=[kept],
    )
    trees, unseen = len(history), np.empty(data.num_row())
    for (_, left_out), fold in zip(folds, kept.folds, strict=True):
        unseen[left_out] = fold.bst.predict(fold.dtest, iteration_range=(0, trees))
    return xgboost.train(_PARAMETERS, data, trees), unseen


class _KeepFolds(xgboost.callback.TrainingCallback):
    """`xgboost.cv` returns only its scores."""

    def after_training(self, model: Any) -> Any:
        self.folds = model.cvfolds
        return model


def _cautions(monitor: Monitor, labels: np.ndarray, selected: np.ndarray) -> list[str]:
    cautions = []
    if labels.sum() < _FEW_WINS:
        cautions.append(
            f"With only {labels.sum()} wins, much of what the model makes of "
            f"{monitor.columns.group} is chance, and may change when it is trained again."
        )
    if selected.mean() > 0.5 and monitor.decision.threshold is None and not monitor.decision.top:
        cautions.append(
            f"The F2-best cut selects {selected.mean():.0%} of leads. If that is more than can be "
            "worked, set `decision.threshold` or `decision.top`."
        )
    if monitor.outcomes.observed_for == "selected":
        cautions.append("Only selected leads have outcomes, so the model has seen no others.")
    return cautions
