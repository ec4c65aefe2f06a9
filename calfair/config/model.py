"""The model, its features and its calibration."""

from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field, model_validator

from calfair.config.base import Duration, Location, Section


class Feature(Section):
    encoding: Literal["number", "flag", "category", "email", "count"]
    equals: str | None = None
    """For `flag`: the value that is encoded as 1."""
    separator: str | None = None
    """For `count`: what separates the items of a cell."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"encoding": given} if isinstance(given, str) else given


class ModelSettings(Section):
    path: Location
    features: dict[str, Feature] = {}
    trained_through: datetime | None = None
    allow_pickle: bool = False


class Calibration(Section):
    method: Literal["isotonic", "platt", "temperature", "none"] = "isotonic"
    holdout: Duration = timedelta(days=180)
    min_wins: int = Field(30, ge=1)
    max_leads: int = Field(100_000, ge=100)
    """The hold-out keeps only its newest leads beyond this many, if they hold enough wins."""
    by_group: bool = False
    pin: int | None = Field(None, ge=0)
    approval: bool = False
