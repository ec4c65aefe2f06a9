"""What every section of a monitor file shares: strict keys, durations and paths."""

import re
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(w|d|h|min|s)(?:eeks?|ays?|ours?|utes?|econds?)?")
_LONGEST = timedelta(days=36_500)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key).lower(), cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"Did you mean `{nearest[0]}`?" if nearest else f"The keys are: {known}."
                raise ValueError(f"unknown key `{key}`. {hint}")
        return given


def parse_duration(text: Any) -> timedelta:
    if isinstance(text, timedelta):
        return text
    match = _DURATION.fullmatch(str(text).strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a duration. Write it like 30d, 12h or 4w.")
    seconds = float(match[1]) * _SECONDS[match[2]]
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is longer than the limit of 100 years.")
    return timedelta(seconds=seconds)


def format_duration(span: timedelta) -> str:
    seconds = round(span.total_seconds())
    unit = next(unit for unit in ("d", "h", "min", "s") if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def _beside_monitor_file(path: str, info: ValidationInfo) -> str:
    if "://" in path:
        return path
    return str((info.context or {}).get("folder", Path.cwd()) / Path(path).expanduser())


Duration = Annotated[
    timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")
]
Location = Annotated[str, AfterValidator(_beside_monitor_file)]
"""A URL, or a path that starts at the monitor file when it is relative."""
