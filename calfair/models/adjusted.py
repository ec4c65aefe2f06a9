"""A model with a remedy around it, kept as plain data so that a monitor can run it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter

from calfair.config.model import Feature
from calfair.errors import ModelError
from calfair.models.model import Model, digest
from calfair.spelling import match

ADJUSTMENTS = "adjustments.json"

Knots = tuple[list[float], list[float]]


class Adjustment(BaseModel):
    attribute: str
    members: dict[str, str]
    """The group of each value of the attribute."""
    others: str
    """The group of every other value."""
    offsets: dict[str, float] = {}
    """By group, what is added to the log-odds."""
    repairs: dict[str, dict[str, Knots]] = {}
    """By feature and group, the straight lines that map a value before the model sees it."""

    def groups(self, leads: pd.DataFrame) -> pd.Series:
        if self.attribute not in leads:
            raise ModelError(f"The model needs the column {self.attribute}, which is absent.")
        return match(leads[self.attribute], self.members).map(self.members).fillna(self.others)


_SAVED = TypeAdapter(list[Adjustment])


@dataclass(frozen=True, eq=False)
class Adjusted(Model):
    """A model with adjustments. What one changes counts as its attribute's contribution."""

    adjustments: list[Adjustment]

    @classmethod
    def of(cls, model: Model, *adjustments: Adjustment) -> Self:
        earlier = model.adjustments if isinstance(model, Adjusted) else []
        parts = model.predictor, model.layout, model.content, model.manifest
        return cls(*parts, [*earlier, *adjustments], mismatch=model.mismatch)

    @classmethod
    def read(cls, model: Model, saved: bytes) -> Self:
        return cls.of(model, *_SAVED.validate_json(saved))

    @cached_property
    def base(self) -> Model:
        return Model(self.predictor, self.layout, self.content, self.manifest)

    @cached_property
    def version(self) -> str:
        return digest(self.base.version.encode() + _SAVED.dump_json(self.adjustments))

    @property
    def features(self) -> dict[str, Feature]:
        added = [each.attribute for each in self.adjustments]
        return dict.fromkeys(added, Feature(encoding="category")) | self.base.features

    @cached_property
    def needs_values(self) -> list[str]:
        return self.base.needs_values

    def margins(self, leads: pd.DataFrame) -> np.ndarray:
        shift, repaired = np.zeros(len(leads)), leads
        for each in self.adjustments:
            groups = each.groups(leads)
            repaired = repair(repaired, groups.to_numpy(object), each.repairs)
            shift += groups.map(lambda group, to=each.offsets: to.get(group, 0.0)).to_numpy(float)
        return self.base.margins(repaired) + shift

    def contributions(self, leads: pd.DataFrame) -> pd.DataFrame:
        *earlier, last = self.adjustments
        inner = replace(self, adjustments=earlier) if earlier else self.base
        values = inner.contributions(leads).reindex(columns=list(self.features), fill_value=0.0)
        values[last.attribute] += self.margins(leads) - inner.margins(leads)
        return values

    def unseen(self, leads: pd.DataFrame) -> dict[str, int]:
        return self.base.unseen(leads)

    def with_background(self, leads: pd.DataFrame, *, shuffle: bool = True) -> Self:
        return replace(self, manifest=self.base.with_background(leads, shuffle=shuffle).manifest)

    def files(self) -> dict[str, bytes]:
        return self.base.files() | {ADJUSTMENTS: _SAVED.dump_json(self.adjustments, indent=1)}


def repair(
    frame: pd.DataFrame, groups: np.ndarray, knots: Mapping[Any, Mapping[Any, Knots]]
) -> pd.DataFrame:
    """A copy with each group's values mapped. A blank, or a group with no knots, is unchanged."""
    repaired = frame.copy()
    for column, by_group in knots.items():
        values = frame[column].to_numpy(float, copy=True, na_value=np.nan)
        for group, (before, after) in by_group.items():
            rows = (groups == group) & ~np.isnan(values)
            values[rows] = np.interp(values[rows], before, after)
        repaired[column] = values
    return repaired
