"""What else changed when a ratio did. These are leads to follow, not causes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calfair import words
from calfair.config import Monitor
from calfair.drift.weeks import Floats, share
from calfair.monitor.incidents.views import View
from calfair.results.run import Event
from calfair.schedule import day_of
from calfair.schema import SAMPLED_DELTA_P

_DAYS_BEFORE = 182
_NEAR_DAYS = 21
_CLEAR_Z = 3
_LARGE_SHIFT = 1.25
_SMALLEST_DELTA_P = 0.001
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
        """Rows for the group and for the others; columns for before and since."""
        before = (self.first_day - _DAYS_BEFORE, self.first_day - 1)
        spans = (before, (self.first_day, self.last_day))
        sums = np.sum([[self.view.by_group(c, *span) for span in spans] for c in columns], axis=0)
        return np.array([sums[:, self.group], sums.sum(1) - sums[:, self.group]])


def moved_with(onset: Onset, events: list[Event], monitor: Monitor) -> list[str]:
    return [*_releases(onset, events, monitor), *_lead_mix(onset), *_features(onset)]


def _releases(onset: Onset, events: list[Event], monitor: Monitor) -> Iterator[str]:
    """Of each kind of change, the one nearest to the start."""

    def distance(event: Event) -> int:
        return abs(day_of(monitor, event.at) - onset.first_day)

    for kind in ("model", "cut", "settings", "calibrator"):
        near = [event for event in events if event.kind == kind and distance(event) <= _NEAR_DAYS]
        if kind == "calibrator" and len(near) > 1 and not _selection_moved(onset):
            # A weekly refit is near any date, and can matter only by moving the cut.
            near = [event for event in near if event.by != "calfair"]
        if near:
            event = min(near, key=distance)
            yield f"{words.day(event.at.astimezone(monitor.zone))}: {event.summary}."


def _selection_moved(onset: Onset) -> bool:
    return _shifted(*(onset.totals(name).sum(0, keepdims=True) for name in ("selected", "decided")))


def _lead_mix(onset: Onset) -> Iterator[str]:
    leads = onset.totals("n")
    if _shifted(leads[:1], leads.sum(0, keepdims=True)):
        yield f"The group's share of all leads went {_from_to(leads[0] / leads.sum(0))}."
    mature = leads - onset.totals("pending")
    shares = {
        "leads selected": (onset.totals("selected"), onset.totals("decided")),
        "mature leads with a blank outcome": (onset.totals("blank"), mature),
        "mature leads won too late to count": (onset.totals("late_wins"), mature),
    }
    for name, (part, whole) in shares.items():
        if _shifted(part[:1], whole[:1]) and _shifted(part, whole):
            own, others = (_from_to(rates) for rates in part / whole)
            yield f"The group's share of {name} went {own}; the others' went {others}."


def _shifted(part: Floats, whole: Floats) -> bool:
    """Whether the first row's rate changed by much and clearly, beyond any second row's change."""
    if whole.min() <= 0:
        return False
    rates = (part + 0.5) / (whole + 1)
    changes = np.diff(np.log(rates))[:, 0]
    shift, noise = abs(changes[0] - changes[1:].sum()), np.sqrt(((1 - rates) / (part + 0.5)).sum())
    return bool(shift > max(np.log(_LARGE_SHIFT), _CLEAR_Z * noise))


def _from_to(shares: Floats) -> str:
    return f"from {words.percent(shares[0])} to {words.percent(shares[1])}"


def _features(onset: Onset, most: int = 3) -> Iterator[str]:
    """The features whose mean ΔP changed most in this group, and not just as in the others."""
    weight = onset.totals("weight")
    if weight[0].min() <= 0:
        return
    changes = []
    for column in onset.view.counts.columns:
        if column in SAMPLED_DELTA_P:
            means = share(onset.totals(column), weight)
            own, others = np.diff(means)[:, 0]
            changes.append(
                (min(abs(own), abs(own - others)), SAMPLED_DELTA_P.name(column), means[0])
            )
    positive = onset.totals("tp", "fn").sum() / max(onset.totals("tp", "fp", "fn", "tn").sum(), 1)
    for size, feature, (before, since) in sorted(changes, key=lambda each: -each[0])[:most]:
        if size > max(_NOTABLE_DELTA_P * positive, _SMALLEST_DELTA_P):
            yield (
                f"The group's mean ΔP of {feature} went from {words.points(before)} "
                f"to {words.points(since)} percentage points."
            )
