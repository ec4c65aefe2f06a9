"""How a lead's features become a model's input columns."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd

from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.errors import ModelError
from calfair.features import reduce
from calfair.spelling import MISSING, match

_LEAST_LEADS, _MOST_CATEGORIES = 5, 250
_BOOLEANS = {"true", "false", "yes", "no", "1", "0", "1.0", "0.0", MISSING}


@dataclass(frozen=True)
class Column:
    name: str
    feature: str
    level: int | None = None
    """For a one-hot column, the position of its category among the feature's `categories`."""


@dataclass(frozen=True)
class Layout:
    """Leads go first to `codes`, one number a feature, and from there to the model's columns."""

    features: dict[str, Feature]
    columns: list[Column]
    markers: list[float] = field(default_factory=list)
    """The numbers that the model gets as missing values."""
    met: dict[str, list[str]] = field(default_factory=dict)
    """For a category that takes any text, the values met so far. It grows as leads are coded."""

    @classmethod
    def learn(cls, leads: pd.DataFrame, features: dict[str, Feature]) -> Self:
        """One column for each category that is common enough, and for each other feature."""
        return cls.one_hot(
            {
                name: _with_categories(leads[name]) if feature.encoding == "category" else feature
                for name, feature in features.items()
            }
        )

    @classmethod
    def one_hot(cls, features: dict[str, Feature]) -> Self:
        columns = []
        for name, feature in features.items():
            if feature.encoding != "category":
                columns.append(Column(name, name))
            for level, category in enumerate(feature.categories):
                if category != feature.baseline:
                    columns.append(Column(f"{name}_{category}", name, level))
        return cls(features, columns)

    @property
    def owners(self) -> np.ndarray:
        """For each column, the position of its feature."""
        return pd.Index(self.features).get_indexer([column.feature for column in self.columns])

    def codes(self, leads: pd.DataFrame) -> np.ndarray:
        """One number a lead and feature. A category is its position, or NaN if it is unseen."""
        if absent := [name for name in self.features if name not in leads]:
            raise ModelError(f"The model needs the columns {', '.join(absent)}, which are absent.")
        return np.column_stack(
            [
                self._category_codes(leads[name], name)
                if feature.encoding == "category"
                else leads[name].to_numpy(float, na_value=np.nan)
                for name, feature in self.features.items()
            ]
        )

    def _category_codes(self, values: pd.Series, name: str) -> np.ndarray:
        text = values.astype(TEXT).fillna(MISSING)
        if name not in self.met:
            return _positions(text, self.features[name].categories)
        met = self.met[name]
        met += pd.Index(text.unique()).difference(met).tolist()
        return pd.Index(met).get_indexer(text).astype(float)

    def expand(self, codes: np.ndarray) -> np.ndarray:
        """The model's columns for these codes."""
        matrix = np.zeros((len(codes), len(self.columns)))
        for name, values in zip(self.features, codes.T, strict=True):
            place = {c.level: at for at, c in enumerate(self.columns) if c.feature == name}
            if None in place:
                matrix[:, place[None]] = values
                continue
            # The last entry is for an unseen value, which like a baseline has no column.
            levels = range(len(self.features[name].categories) + 1)
            column = np.array([place.get(level, -1) for level in levels])
            column = column[np.nan_to_num(values, nan=-1).astype(np.intp)]
            matrix[column >= 0, column[column >= 0]] = 1
        for marker in self.markers:
            matrix[matrix == marker] = np.nan
        return matrix

    def matrix(self, leads: pd.DataFrame) -> np.ndarray:
        return self.expand(self.codes(leads))

    def by_feature(self, values: np.ndarray) -> np.ndarray:
        """Sum values over the columns of each feature."""
        return values @ np.eye(len(self.features))[self.owners]


def _with_categories(values: pd.Series) -> Feature:
    """A category with the common values. Rare ones share the row of zeros, as "any other".

    With too few of them to learn from, that row would be scored like some common value.
    """
    counts = values.astype(TEXT).fillna(MISSING).value_counts().sort_index()
    common = counts[counts >= _LEAST_LEADS].nlargest(_MOST_CATEGORIES)
    pooled = int(counts.sum() - common.sum())
    return Feature(
        encoding="category",
        categories=list(common.index),
        average_unseen=pooled < _LEAST_LEADS and not common.empty,
    )


def _positions(values: pd.Series, categories: list[str]) -> np.ndarray:
    """Each value's position among the categories, in whatever spelling, or NaN."""
    codes, distinct = pd.factorize(values)
    found = _found(tuple(categories))
    if new := [value for value in distinct if value not in found]:
        loose = _loose(pd.Series(categories, dtype=TEXT)).tolist()
        for value, known in zip(new, match(_loose(pd.Series(new)), loose), strict=True):
            found[value] = np.nan if pd.isna(known) else loose.index(known)
        if {category.lower() for category in categories} <= _BOOLEANS:
            places = {flag: at for at, flag in enumerate(as_flag(categories))}
            for value, flag in zip(new, as_flag(new), strict=True):
                if np.isnan(found[value]) and not np.isnan(flag):
                    found[value] = places.get(flag, np.nan)
    return np.array([found[value] for value in distinct], dtype=float)[codes]


def as_flag(texts: list[str]) -> list[float]:
    """1 for true, yes or 1; 0 for false, no or 0; and NaN for any other text."""
    return reduce(pd.Series(texts, dtype=TEXT), Feature(encoding="flag")).tolist()


@lru_cache(maxsize=64)
def _found(categories: tuple[str, ...]) -> dict[str, float]:
    """The position of each spelling met so far. Matching is slow, and every period repeats it."""
    return {category: at for at, category in enumerate(categories)}


def _loose(names: pd.Series) -> pd.Series:
    """Names with spaces for underscores, since LightGBM writes spaces that way."""
    return names.str.replace("_", " ")
