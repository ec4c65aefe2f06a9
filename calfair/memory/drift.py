"""What the drift tests remember."""

from typing import NamedTuple

from calfair.results.base import Result


class Episode(NamedTuple):
    """The days of leads behind a resolved incident."""

    group: str
    first_day: int
    last_day: int


class DriftMemory(Result):
    last_day: int | None = None
    references: dict[str, str | None] = {}
    episodes: dict[str, list[Episode]] = {}
    """By rate and view."""
