"""The model, its features and its calibration."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from calfair.config.base import Duration, Location, Section

REGISTERED = "models:/"
"""How the address of a model in an MLflow registry starts."""

_OPTIONS = {
    "equals": "flag",
    "separator": "count",
    "private_domains": "email",
    "categories": "category",
    "baseline": "category",
    "average_unseen": "category",
}


class Feature(Section):
    encoding: Literal["number", "flag", "category", "email", "count"]
    equals: str | None = None
    """For `flag`: the value that is encoded as 1."""
    separator: str | None = None
    """For `count`: what separates the items of a cell."""
    private_domains: list[str] = []
    """For `email`: consumer providers beyond the built-in list."""
    categories: list[str] = []
    """For `category`: the values in the order of the model's codes, where its file lacks them."""
    baseline: str | None = None
    """For `category`: the value that the model's one-hot columns leave out."""
    average_unseen: bool = False
    """For `category`: score a value the model has not seen as the average of those it has."""
    input: str | None = None
    """The model's name for this column, where it differs."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"encoding": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _options_fit_the_encoding(self) -> Self:
        for option, encoding in _OPTIONS.items():
            if getattr(self, option) and self.encoding != encoding:
                raise ValueError(f"`{option}` goes with `{encoding}`, not `{self.encoding}`.")
        return self


class ModelSettings(Section):
    path: Location
    features: dict[str, Feature] = {}
    trained_through: datetime | None = None
    allow_pickle: bool = False
    background: Location | None = None
    """A CSV file of typical leads, against which a model that is not made of trees is explained."""
    missing: FiniteFloat | Literal["blank"] | None = None
    """The number that stood for a missing value when an XGBoost model was fitted."""

    @property
    def is_registered(self) -> bool:
        return self.path.startswith(REGISTERED)

    @field_validator("path", mode="wrap")
    @classmethod
    def _keep_registry_address(cls, given: Any, as_location: ValidatorFunctionWrapHandler) -> str:
        return given if str(given).startswith(REGISTERED) else as_location(given)

    @field_validator("trained_through")
    @classmethod
    def _in_utc(cls, moment: datetime | None) -> datetime | None:
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


class Calibration(Section):
    method: Literal["isotonic", "platt", "temperature", "none"] = "isotonic"
    holdout: Duration = timedelta(days=180)
    min_wins: int = Field(30, ge=1)
    max_leads: int = Field(100_000, ge=100)
    """The hold-out keeps only its newest leads beyond this many, if they hold enough wins."""
    by_group: bool = False
    pin: int | None = Field(None, ge=0)
    approval: bool = False
