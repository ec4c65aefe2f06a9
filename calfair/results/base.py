"""The base of every result."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    """Immutable, and strict JSON: NaN and infinity are written as null."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null", defer_build=True)
