"""The result of `calfair compare`: a candidate beside the live model, on the same leads."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from calfair.results.assessment import Assessment, Estimate
from calfair.results.base import Result

ComparisonGate = Literal["worse", "incident", "breach"]


class Side(Assessment):
    """One model's table of groups, as in a run."""

    model: str | None = None
    wins_caught: int | None = None
    """None if only selected leads have outcomes, or none is mature."""
    breakdowns: list[Assessment] = []


class GroupChange(Result):
    """What the candidate changes for one group. Intervals are 95%, and paired by lead."""

    group: str
    gained: int
    """Leads that only the candidate selects."""
    lost: int
    selection_rate: Estimate
    """The candidate's less the live model's."""
    ratios: dict[str, Estimate]
    """By metric: the candidate's ratio divided by the live model's."""


class Outlook(Result):
    """What shipping the candidate would do to an open incident, or one that it would open."""

    outlook: Literal["closes", "stays", "unsure", "opens"]
    key: str | None = None
    group: str | None
    view: str | None = None
    metric: str
    live: float | None
    candidate: float | None
    summary: str


class Comparison(Result):
    format: int = 1
    monitor: str
    as_of: datetime
    start: datetime
    leads: int
    wins: int
    share_selected: float
    cut: float
    """On the candidate's raw probability: the cut that selects that share."""
    live: Side
    candidate: Side
    wins_change: Estimate
    """The wins that the candidate catches less those that the live model does."""
    awaits_outcomes: bool = False
    """Wins could be compared, but none of these leads is a mature win yet."""
    changes: list[GroupChange]
    incidents: list[Outlook]
    notes: list[str] = []

    def outlooks(self, *kinds: str) -> list[Outlook]:
        return [each for each in self.incidents if each.outlook in kinds]

    @property
    def loses_wins(self) -> bool:
        return (self.wins_change.high or 0) < 0

    def fails(self, gates: Collection[ComparisonGate]) -> bool:
        watched = (
            metric
            for table in (self.candidate, *self.candidate.breakdowns)
            for group in table.groups
            for name, metric in group.metrics.items()
            if name in ("ppv", "selection_rate", "tpr", "influence")
        )
        findings = {
            "worse": self.loses_wins or self.awaits_outcomes or bool(self.outlooks("opens")),
            "incident": bool(self.outlooks("opens", "stays", "unsure")),
            "breach": any(metric.verdict == "breach" for metric in watched),
        }
        return any(findings[gate] for gate in gates)
