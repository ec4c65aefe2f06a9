"""The calibrated model on test rows with noise, corrupted cells and blanks. Nothing is refitted."""

from typing import Any

import numpy as np
import pandas as pd

from calfair.metrics.verdicts import finite
from calfair.models.model import Model
from calfair.results.study import Level
from calfair.study.scored import MEASURES, Scored, score


def with_noise(values: pd.Series, level: float, rng: np.random.Generator) -> pd.Series:
    """Normal noise whose variance is `level` times the column's, on quantities only."""
    if not _is_quantity(values):
        return values
    return values + rng.normal(0, np.sqrt(level) * values.std(), len(values))


def corrupted(values: pd.Series, level: float, rng: np.random.Generator) -> pd.Series:
    """With chance `level`, a quantity is redrawn from its column and a label becomes another."""
    codes, labels = pd.factorize(values)
    if len(labels) < 2:
        return values
    if _is_quantity(values):
        others = rng.choice(values.dropna(), len(values))
    else:
        others = labels[(codes + rng.integers(1, len(labels), len(values))) % len(labels)]
    return values.mask(rng.random(len(values)) < level, pd.Series(others, values.index))


def with_blanks(values: pd.Series, level: float, rng: np.random.Generator) -> pd.Series:
    return values.mask(rng.random(len(values)) < level)


DISTURBANCES: dict[Any, Any] = {
    "noise": (with_noise, (0.1, 0.2, 0.3)),
    "corruption": (corrupted, (0.05, 0.1, 0.15)),
    "missing": (with_blanks, (0.1, 0.2, 0.3)),
}


def levels(model: Model, clean: Scored, most: int, reference: str | None, seed: int) -> list[Level]:
    """The clean rows, then each disturbance at each level, explaining `most` errors of a kind."""
    cases = {}
    for kind, (disturb, steps) in DISTURBANCES.items():
        for level in steps:
            # The same draws at every level, so that levels differ by the dose and not by luck.
            rng = np.random.default_rng(seed)
            leads = {name: disturb(cells, level, rng) for name, cells in clean.case.leads.items()}
            cases[kind, level] = clean.case._replace(leads=pd.DataFrame(leads))
    scored = {("clean", 0): clean} | score(model, clean.test, cases, most)
    return [_level(kind, level, each, reference) for (kind, level), each in scored.items()]


def _level(kind: Any, level: float, scored: Scored, reference: str | None) -> Level:
    measures = dict(zip(MEASURES, map(finite, scored.measures()), strict=True))
    return Level(kind=kind, level=level, measures=measures, assessment=scored.assessment(reference))


def _is_quantity(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and values.nunique() > 2
