"""Check what an audit is asked, before any row is read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from calfair.auditing.criteria import criterion_named
from calfair.config.base import Section
from calfair.config.fairness import Edges, NamedOnce
from calfair.config.model import Feature
from calfair.errors import ConfigError
from calfair.sources.convert import ReadingOptions
from calfair.sources.table import TableReader

T = TypeVar("T")


def _as_list(given: Any) -> list[Any]:
    several = isinstance(given, list | tuple | np.ndarray | pd.Index)
    return [_as_python(item) for item in (given if several else [given]) if item is not None]


def _as_python(given: Any) -> Any:
    if isinstance(given, np.float32):
        return float(str(given))  # float(np.float32(0.7)) is not 0.7.
    return str(given) if isinstance(given, bool | np.bool_) else given


def _as_model(given: Any) -> Any:
    if isinstance(given, str | Path):
        return Path(given)
    if not (callable(given) or hasattr(given, "predict")):
        raise ValueError(
            "should be a saved model's path, a fitted classifier or a function. "
            "Give an array of scores as `score`."
        )
    return given


def _by_name(given: Any) -> Any:
    return given if isinstance(given, Mapping) else dict.fromkeys(_as_list(given))


Several = Annotated[list[T], BeforeValidator(_as_list)]
Value = Annotated[str, BeforeValidator(str)]


class Options(Section):
    """See docs/audit.md for each option."""

    group: Several[str] = Field(min_length=1)
    outcome: str | None = None
    score: Several[str] = []
    threshold: Several[FiniteFloat] = []
    decision: str | None = None
    model: Several[Annotated[Any, BeforeValidator(_as_model)]] = []
    reference: Several[str] = []
    positive: Several[Value] = []
    selected: Several[Value] = []
    favourable: bool = True
    band: float = Field(0.8, gt=0, lt=1)
    criteria: Several[str] = []
    score_range: tuple[FiniteFloat, FiniteFloat] | None = None
    blank_means: Literal["lost", "unknown"] | None = None
    observed_for: Literal["all", "selected"] | None = None
    bunch: str | None = None
    regions: Annotated[dict[str, Several[str]], NamedOnce] = {}
    bands: dict[str, Edges] = {}
    min_size: int = Field(0, ge=0)
    segments: Several[str] = []
    proxies: bool = False
    individual: bool = False
    features: Annotated[dict[str, Feature | None], BeforeValidator(_by_name)] = {}
    """With an encoding, a feature is declared for the model."""
    missing: FiniteFloat | Literal["blank"] | None = None
    allow_pickle: bool = False
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, **given: Any) -> Self:
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"`{name}`: " for name in first["loc"][:1])
            raise ConfigError(where + first["msg"].removeprefix("Value error, ")) from None

    @property
    def roles(self) -> list[str]:
        """The columns that are not features."""
        named = [*self.group, self.outcome, *self.score, self.decision, self.bunch]
        return list(dict.fromkeys(filter(None, named)))

    @property
    def needs_features(self) -> bool:
        return self.proxies or self.individual or bool(self.model)

    @property
    def encodings(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if feature}

    @property
    def compared_features(self) -> list[str]:
        """Those named for `proxies` and `individual`, and not for a model."""
        return [name for name, feature in self.features.items() if not feature]

    @property
    def categorical_attributes(self) -> list[str]:
        return [name for name in self.group if name not in self.bands]

    def reader(self, table: pd.DataFrame) -> TableReader:
        reading = ReadingOptions(decimal=self.decimal, positive=self.positive, bands=self.bands)
        return TableReader(table, self.group[0], reading)

    @property
    def judged(self) -> list[str]:
        return list(dict.fromkeys(map(criterion_named, self.criteria)))

    @model_validator(mode="after")
    def _has_something_to_judge(self) -> Self:
        scorers = len(self.score) + len(self.model)
        if not (scorers or self.decision):
            raise ValueError("Nothing to judge. Give --score with --threshold, or --decision.")
        if self.score and not (self.threshold or self.decision):
            raise ValueError("--score needs --threshold: the lowest score that is selected.")
        if self.threshold and (not scorers or len(self.threshold) not in (1, scorers)):
            raise ValueError("Give one --threshold for all scores, or one for each score.")
        return self

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        for option, names in {"--group": self.group, "--segment": self.segments}.items():
            if len(set(names)) < len(names):
                raise ValueError(f"{option} names a column twice.")
        if len(set(self.score)) < len(self.score) and len(set(self.threshold)) < 2:
            raise ValueError("--score names a column twice, with one threshold.")
        if twice := set(self.segments) & {self.group[0], self.outcome, self.decision}:
            raise ValueError(f"Column {twice.pop()!r} cannot split the gap that it defines.")
        if unknown := [name for name in self.bands if name not in self.group]:
            raise ValueError(f"--bands is for {unknown[0]!r}, which is not a --group.")
        if self.outcome in (*self.group, *self.score, self.decision or ""):
            raise ValueError(
                f"Column {self.outcome!r} cannot be the outcome and have another role."
            )
        low, high = self.score_range or (-np.inf, np.inf)
        if low >= high or not all(low <= cut <= high for cut in self.threshold):
            raise ValueError("--score-range must run from low to high, and hold the threshold.")
        for text in self.criteria:
            criterion_named(text)
        return self

    @model_validator(mode="after")
    def _has_no_idle_option(self) -> Self:
        closer_look = self.proxies or self.individual
        needs: list[tuple[str, Any, str, Any]] = [
            ("--positive", self.positive, "--outcome", self.outcome),
            ("--blank-means", self.blank_means, "--outcome", self.outcome),
            ("--observed-for", self.observed_for, "--outcome", self.outcome),
            ("--selected", self.selected, "--decision", self.decision),
            ("--score-range", self.score_range, "--score", self.score or self.model),
            ("A feature's encoding", self.encodings, "--model", self.model),
            ("--allow-pickle", self.allow_pickle, "--model", self.model),
            ("--missing", self.missing is not None, "--model", self.model),
            ("--feature", self.compared_features, "--proxies or --individual", closer_look),
        ]
        for option, given, other, has_other in needs:
            if given and not has_other:
                raise ValueError(f"{option} has no effect without {other}.")
        return self
