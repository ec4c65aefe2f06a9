"""Incidents, and what a monitor could and could not have seen."""

from datetime import datetime
from typing import Literal

from calfair.config.notify import Topic
from calfair.results.base import Result
from calfair.results.causes import Cause, Diagnosis
from calfair.results.verification import Verification

Kind = Literal["drift", "breach", "model", "performance", "data", "approval"]
Severity = Literal["page", "ticket"]
Qualifier = Literal["early", "slower", "receding"]


class Waiver(Result):
    """An acceptance or a silence."""

    by: str
    reason: str
    at: datetime
    until: datetime | None = None

    def holds_at(self, moment: datetime) -> bool:
        return self.until is None or moment < self.until


class RecoveryBounds(Result):
    """What a drift or breach is held against. Fixed, so that time alone cannot resolve it."""

    side: Literal[-1, 1]
    """Whether the ratio is too low or too high."""
    target: float
    """The ratio to come back to, give or take the band."""
    mildest: float
    """The end of the interval that was nearest to the target when it was last announced."""
    first_day: int
    """Of the leads behind that announcement, in days since 1970."""
    last_day: int | None = None
    """Of the same leads. Later ones were not chosen for what they show."""
    apart: list[str] = []
    """The groups left out of "the other groups", having incidents of their own."""
    early_until: int | None = None
    """Until leads of this day are mature, the figures come from wins as they arrive."""


class Incident(Result):
    key: str
    kind: Kind
    metric: str | None = None
    group: str | None = None
    view: str | None = None
    """The comparison from `fairness.also` that `group` belongs to; None for the main one."""
    compared_with: str | None = None
    """The group that `ratio` is relative to; None for the other groups together."""
    model: str | None = None
    """The version that a `model` incident, or a drift in influence, is about."""
    state: Literal["open", "resolved"] = "open"
    severity: Severity = "ticket"
    opened_at: datetime
    paged_at: datetime | None = None
    """When it became a page, if it opened as a ticket."""
    resolved_at: datetime | None = None
    summary: str
    """One sentence: who, which metric, how large, since when."""
    qualifier: Qualifier | None = None
    """Why the ratio alone would mislead: it is a forecast from wins so far, late wins explain it,
    or it is back inside the band but not yet surely."""
    since: datetime | None = None
    """The first leads that show it. For a drift it is an estimate, fixed when that opens."""
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    baseline: float | None = None
    moved_with: list[str] = []
    """Only in runs stored by format 1, like `verifiable_from`."""
    causes: list[Cause] = []
    """Likeliest first. Empty when nothing stands out."""
    diagnosis: Diagnosis | None = None
    verification: Verification | None = None
    escalations: int = 0
    """Goes up each time the incident gets worse, which is announced again."""
    verifiable_from: datetime | None = None
    accepted: Waiver | None = None
    silenced: Waiver | None = None
    next_step: str = ""
    """The command to type."""
    marks: RecoveryBounds | None = None
    joined: list["Incident"] = []
    """The same breach in other groups, which this ticket and its waivers cover."""

    @property
    def groups(self) -> list[str]:
        """Its own group, then those that have joined it."""
        return [each.group for each in (self, *self.joined) if each.group]

    @property
    def cause(self) -> str:
        """Of a `data` incident: the word after `data` in its key, such as `stale`."""
        return self.key.partition("/data/")[2].partition("/")[0]


class Sensitivity(Result):
    """The drop in a group's PPV that its volume lets the monitor see, and how soon."""

    group: str
    selected_per_week: float
    detectable_ratio: float | None
    """The mildest ratio that would be caught within a year; None if not even 0 would."""
    weeks_to_detect_half: float | None
    """Weeks of mature leads needed to catch a ratio of 0.5; None if over a year."""


class Alert(Incident):
    """An incident, or a failed run, which has no place in the ledger: that may be what failed."""

    kind: Topic | Literal["test"]  # type: ignore[assignment]
