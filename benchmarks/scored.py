"""Leads in time order and the paper's XGBoost model for them, for the benchmarks that need one."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from benchmarks.harness import DATA
from calfair.config.model import Feature
from calfair.demo.leads import generate
from calfair.features import reduce
from calfair.models.layout import Layout
from calfair.models.loading import from_estimator
from calfair.models.model import Model

_PAPER = {
    "form": Feature(encoding="flag", equals="email"),
    "email": Feature(encoding="email"),
    "country": Feature(encoding="category"),
    "projects": Feature(encoding="count"),
} | dict.fromkeys(["days_to_contact", "logins", "number_of_visits"], Feature(encoding="number"))


class Leads(NamedTuple):
    table: pd.DataFrame
    features: dict[str, Feature]
    labels: np.ndarray
    groups: pd.Series
    week: np.ndarray

    def rows(self, which: slice | np.ndarray) -> "Leads":
        table, groups = (
            part.iloc[which].reset_index(drop=True) for part in (self.table, self.groups)
        )
        return Leads(table, self.features, self.labels[which], groups, self.week[which])


def generated(n: int, seed: int, weeks: int = 104) -> Leads:
    start = pd.Timestamp("2024-01-01")
    end = start + pd.Timedelta(weeks=weeks)
    table = generate(n=n, start=start, end=end, seed=seed, exported=end + pd.Timedelta(days=200))
    return _leads(table, _PAPER, table["collaboration"] == 1, "country", "created_at")


def bank() -> Leads:
    table = pd.read_csv(DATA / "bank-marketing.csv.gz", sep=";")
    features = _typed(table.drop(columns=["lead_id", "date", "y"]))
    return _leads(table, features, table["y"] == "yes", "marital", "date")


def hotel() -> Leads:
    table = pd.read_csv(DATA / "hotel-bookings.csv.gz").fillna({"country": "(missing)"})
    features = _typed(table.drop(columns=["booking_id", "booked_at", "is_canceled", "outcome_at"]))
    return _leads(table, features, table["is_canceled"] == 1, "country", "booked_at")


def fit(leads: Leads) -> tuple[Model, XGBClassifier]:
    """300 trees of depth 6."""
    layout = Layout.learn(leads.table, leads.features)
    trees = XGBClassifier(n_estimators=300, max_depth=6, reg_lambda=0.2)
    trees.fit(layout.matrix(leads.table), leads.labels)
    return from_estimator(trees, layout.features, leads.table), trees


def _typed(table: pd.DataFrame) -> dict[str, Feature]:
    numbers = table.select_dtypes("number")
    return {name: Feature(encoding="number" if name in numbers else "category") for name in table}


def _leads(
    table: pd.DataFrame, features: dict[str, Feature], won: pd.Series, group: str, time: str
) -> Leads:
    reduced = pd.DataFrame({name: reduce(table[name], features[name]) for name in features})
    times = pd.to_datetime(table[time])
    week = ((times - times.min()).dt.days // 7).to_numpy()
    return Leads(reduced, features, won.to_numpy(int), table[group], week)
