"""What the drift tests remember."""

from typing import NamedTuple

from calfair.results.base import Result


class Episode(NamedTuple):
    """The days of leads behind a resolved incident."""

    group: str
    first_day: int
    last_day: int
    paged: bool = False
    """Whether it was more than a campaign, so that its start and end were no wobble."""
    caught_up: bool = False
    """Whether mature leads never bore it out, because its wins had only been late."""


class FirstYear(Result):
    """The baseline that stays where it is, against which slow slides show."""

    reference: str | None
    ratios: dict[str, tuple[float, float]]
    """By group: its ratio, and the variance of the log of that."""


class DriftMemory(Result):
    last_day: int | None = None
    references: dict[str, str | None] = {}
    episodes: dict[str, list[Episode]] = {}
    """By rate and view."""
    first_years: dict[str, FirstYear] = {}
