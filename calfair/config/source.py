"""Where leads come from, what their columns mean and how they are validated."""

import math
from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from calfair.config.base import Duration, Location, Section


class Source(Section):
    path: Location | None = None
    url: str | None = Field(None, repr=False)
    conn_id: str | None = None
    """The database's connection or, beside `path` or `python`, theirs."""
    table: str | None = None
    query: str | None = None
    python: str | None = Field(None, pattern=r"^.+:\w+$")
    """`module:function` or `file.py:function`."""
    rename: dict[str, str] = {}
    """Header in the source to the name used in this file, for when an export renames a column."""
    stale_after: Duration | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    updated_at: str | None = None
    """The column that tells when a database row last changed. Without it, every row is read."""
    overlap: Duration = timedelta(days=1)
    read_all_every: Duration = timedelta(days=30)
    part_rows: int = Field(250_000, ge=1)
    """Rows per part of a staged batch."""

    @field_validator("encoding")
    @classmethod
    def _is_encoding(cls, name: str) -> str:
        try:
            " ".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding such as cp1252 or utf-16.") from None
        return name

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [key for key in ("path", "table", "query", "python") if getattr(self, key)]
        if len(kinds) != 1:
            found = f", not {' and '.join(f'`{key}`' for key in kinds)}" if kinds else ""
            raise ValueError(f"set one of `path`, `table`, `query` and `python`{found}.")
        in_database = kinds[0] in ("table", "query")
        if in_database and bool(self.url) == bool(self.conn_id):
            raise ValueError(f"`{kinds[0]}` needs either `url` or `conn_id`.")
        if not in_database and (self.url or self.updated_at):
            raise ValueError("`url` and `updated_at` go with `table` or `query`.")
        return self


class Columns(Section):
    id: str
    time: str
    group: str
    outcome: str | None = None
    outcome_time: str | None = None
    score: str | None = None
    score_range: tuple[float, float] = (0.0, 1.0)
    """The lowest and highest possible score. Scaled to 0..1, it is the raw probability."""
    decision: str | None = None
    model_version: str | None = None
    segments: list[str] = []
    """Columns that are stored to explain a gap. They open no incidents."""

    @field_validator("score_range")
    @classmethod
    def _rises(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if not -math.inf < ends[0] < ends[1] < math.inf:
            raise ValueError("should be the lowest score, then the highest, such as [0, 100].")
        return ends


class Outcomes(Section):
    matures_after: Duration = timedelta(days=30)
    observed_for: Literal["all", "selected"] = "all"
    blank_means: Literal["lost", "unknown"] = "lost"
    positive: str | list[str] | None = None
    """The value or values that mean a win."""
    favourable: bool = True
    source: Source | None = None
    """Holds the id and outcome columns. With no `columns.outcome`, each of its rows is a win."""

    @property
    def wins(self) -> list[str]:
        return [self.positive] if isinstance(self.positive, str) else self.positive or []

    @field_validator("positive")
    @classmethod
    def _in_one_form(cls, given: str | list[str] | None) -> str | list[str] | None:
        """Neither brackets around one value nor another order is a change of the setting."""
        if not isinstance(given, list):
            return given
        values = sorted(set(given))
        return values if len(values) > 1 else next(iter(values), None)


class Validation(Section):
    suite: Location | None = None
    max_bad_share: float = Field(0.1, ge=0, le=1)
