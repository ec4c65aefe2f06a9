"""The base of every result."""

from collections import deque
from itertools import repeat
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    """Immutable, and strict JSON: NaN and infinity are written as null."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null", defer_build=True)

    @classmethod
    def construct_many(cls, rows: list[dict[str, Any]]) -> list[Self]:
        """`model_construct` for thousands of rows, in a fifth of the time that validation takes.

        Each row holds every field, in order and of its declared type, and is not used again.
        """
        if not cls.__pydantic_complete__:
            cls.model_rebuild()
        results = list(map(object.__new__, repeat(cls, len(rows))))
        slots = {
            "__dict__": rows,
            "__pydantic_fields_set__": repeat(set(cls.model_fields)),
            "__pydantic_extra__": repeat(None),
            "__pydantic_private__": repeat(None),
        }
        for slot, values in slots.items():
            deque(map(vars(BaseModel)[slot].__set__, results, values), maxlen=0)
        return results
