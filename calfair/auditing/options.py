"""What an audit is asked, checked before any row is read."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from calfair.auditing.criteria import criterion_named
from calfair.config.base import Section
from calfair.errors import ConfigError

T = TypeVar("T")


def _as_list(given: Any) -> list[Any]:
    several = isinstance(given, list | tuple | np.ndarray | pd.Index)
    return [_as_python(item) for item in (given if several else [given]) if item is not None]


def _as_python(given: Any) -> Any:
    if isinstance(given, np.float32):
        return float(str(given))  # float(np.float32(0.7)) is not 0.7.
    return str(given) if isinstance(given, bool | np.bool_) else given


Several = Annotated[list[T], BeforeValidator(_as_list)]
Value = Annotated[str | None, BeforeValidator(lambda given: None if given is None else str(given))]


class Options(Section):
    """See docs/audit.md for each option."""

    group: Several[str] = Field(min_length=1)
    outcome: str | None = None
    score: Several[str] = []
    threshold: Several[FiniteFloat] = []
    decision: str | None = None
    model: Path | Callable[[pd.DataFrame], Any] | None = None
    reference: Several[str] = []
    positive: Value = None
    selected: Value = None
    favourable: bool = True
    band: float = Field(0.8, gt=0, lt=1)
    criteria: Several[str] = []
    score_range: tuple[FiniteFloat, FiniteFloat] | None = None
    blank_means: Literal["lost", "unknown"] | None = None
    observed_for: Literal["all", "selected"] | None = None
    bunch: str | None = None
    regions: dict[str, Several[str]] = {}
    min_size: int = Field(0, ge=0)
    proxies: bool = False
    individual: bool = False
    features: Several[str] = []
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
        return self.proxies or self.individual or self.model is not None

    @property
    def judged(self) -> list[str]:
        return list(dict.fromkeys(map(criterion_named, self.criteria)))

    @model_validator(mode="after")
    def _has_something_to_judge(self) -> Self:
        scorers = len(self.score) + (self.model is not None)
        if not (scorers or self.decision):
            raise ValueError("Nothing to judge. Give --score with --threshold, or --decision.")
        if self.score and not (self.threshold or self.decision):
            raise ValueError("--score needs --threshold: the lowest score that is selected.")
        if self.threshold and (not scorers or len(self.threshold) not in (1, scorers)):
            raise ValueError("Give one --threshold for all scores, or one for each score.")
        return self

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if len(set(self.group)) < len(self.group):
            raise ValueError("--group names a column twice.")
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
