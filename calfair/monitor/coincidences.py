"""What else changed when a ratio did. These are leads to follow, not causes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calfair.config import Monitor
from calfair.drift.weeks import Floats, share
from calfair.monitor.periods import day_of
from calfair.monitor.views import View
from calfair.report import words
from calfair.results.run import Event

_DAYS_BEFORE = 182
_NEAR_DAYS = 21
_CLEAR_Z = 3
_LARGE_SHIFT = 1.25
_NOTABLE_DELTA_P = 0.1
"""As a share of the rate at which leads turn out positive."""


@dataclass(frozen=True)
class Onset:
    """A group's leads from `first_day` to `last_day`, beside those of the half year before."""

    view: View
    group: int
    first_day: int
    last_day: int

    def totals(self, *columns: str) -> Floats:
        """Before and since, by group."""
        before = (self.first_day - _DAYS_BEFORE, self.first_day - 1)
        spans = (before, (self.first_day, self.last_day))
        return np.sum([[self.view.by_group(c, *span) for span in spans] for c in columns], axis=0)

    def own(self, *columns: str) -> Floats:
        return self.totals(*columns)[:, self.group]


def moved_with(onset: Onset, events: list[Event], monitor: Monitor) -> list[str]:
    return [*_releases(onset, events, monitor), *_lead_mix(onset), *_features(onset)]


def _releases(onset: Onset, events: list[Event], monitor: Monitor) -> Iterator[str]:
    """Of each kind of change, the one nearest to the start."""

    def distance(event: Event) -> int:
        return abs(day_of(monitor, event.at) - onset.first_day)

    for kind in ("model", "cut", "settings", "calibrator"):
        near = [event for event in events if event.kind == kind and distance(event) <= _NEAR_DAYS]
        if near:
            event = min(near, key=distance)
            yield f"{words.day(event.at.astimezone(monitor.zone))}: {event.summary}."


def _lead_mix(onset: Onset) -> Iterator[str]:
    leads = onset.own("n")
    mature = leads - onset.own("pending")
    shares = {
        "share of all leads": (leads, onset.totals("n").sum(1)),
        "share of leads selected": (onset.own("selected"), onset.own("decided")),
        "share of mature leads with a blank outcome": (onset.own("blank"), mature),
        "share of mature leads won too late to count": (onset.own("late_wins"), mature),
    }
    for name, (part, whole) in shares.items():
        if _shifted(part, whole):
            before, since = (words.percent(value) for value in part / whole)
            yield f"The group's {name} went from {before} to {since}."


def _shifted(part: Floats, whole: Floats) -> bool:
    if whole.min() <= 0:
        return False
    rates, pooled = part / whole, part.sum() / whole.sum()
    noise = np.sqrt(max(pooled * (1 - pooled), 0) * (1 / whole).sum())
    return bool(rates.max() > _LARGE_SHIFT * rates.min() and np.ptp(rates) > _CLEAR_Z * noise)


def _features(onset: Onset, most: int = 3) -> Iterator[str]:
    """The features whose mean ΔP changed most in this group, beyond its change in the others."""
    weight = onset.totals("weight")
    if weight[:, onset.group].min() <= 0:
        return
    own = np.arange(weight.shape[1]) == onset.group
    changes = []
    for column in onset.view.counts.columns:
        if column.startswith("dp_all:"):
            sums = onset.totals(column)
            mine, rest = (share(sums @ part, weight @ part) for part in (own, ~own))
            changes.append((abs(np.diff(mine - rest)[0]), column.partition(":")[2], mine))
    positive = onset.totals("tp", "fn").sum() / max(onset.totals("tp", "fp", "fn", "tn").sum(), 1)
    for size, feature, (before, since) in sorted(changes, key=lambda each: -each[0])[:most]:
        if size > _NOTABLE_DELTA_P * positive:
            yield (
                f"The group's mean ΔP of {feature} went from {words.points(before)} "
                f"to {words.points(since)} percentage points."
            )
