"""Whether leads have all but stopped: everyone's against the calendar, a group's against the rest.

A window of the last 1 to 18 weeks is short if it has under a tenth of the leads that the 13 weeks
before it promise, and would be unlikely even at half of them, as in a holiday.
"""

import numpy as np
from scipy.special import pdtr, pdtrc

from calfair.drift.weeks import Floats, share
from calfair.memory.health import Late, Shortfall
from calfair.monitor.health.daily import DAYS, Daily
from calfair.monitor.health.records import Subject, Terms
from calfair.spelling import MISSING

_WINDOWS = np.array([1, 3, 7, 14, 21, 28, 42, 56, 70, 91, 126])
_BASELINE_WEEKS, _FEWEST_WEEKS = 13, 3
_COLLAPSED, _HOLIDAY, _BACK = 0.1, 0.5, 0.25
_BY_CHANCE, _CLEARLY_MORE = 1e-4, 0.01
_SIZEABLE = 0.05
_LAST_DAYS = 6
VOLUME, SELECTION = Subject("volume"), Subject("selection")
_SHORTEST_SILENCE, _MANY_LEADS = 7, 18


def stale_after(days: np.ndarray, leads: Floats) -> int:
    """The days without a lead that are too many, from the days that had leads and their leads.

    It is twice the longest gap among the last 180 of them, and long enough to miss many leads.
    """
    days, leads = days[-180:], leads[-180:]
    if not len(days):
        return _SHORTEST_SILENCE
    to_miss_many = _MANY_LEADS * (days[-1] + 1 - days[0]) / leads.sum()
    return int(max(_SHORTEST_SILENCE, 2 * np.diff(days).max(initial=0), to_miss_many))


def subject_of(short: Shortfall) -> Subject:
    if short.of == "selections":
        return SELECTION
    return VOLUME if short.group is None else Subject("absent", short.group)


def shortfalls(
    daily: Daily, terms: Terms, known: list[Shortfall], late: list[Late]
) -> tuple[list[Shortfall], list[Late]]:
    """Those that go on, are new or are accepted, and what has been learned to come late.

    Groups come first, since one may explain it all.
    """
    leads, everyone = daily["n"], daily["n"].sum(1)
    if not everyone[-_LAST_DAYS:].any():
        # An export may be days old, which is a matter of staleness.
        everyone = np.trim_zeros(everyone, "b")
    if not len(everyone):
        return known, late
    watch = _Watch(daily, terms, known, late)
    sizeable = leads[-DAYS // 2 :].sum(0) >= _SIZEABLE / 4 * leads[-DAYS // 2 :].sum()
    named = [name for name, kept in zip(daily.groups, sizeable, strict=True) if kept]
    present = everyone
    for group in dict.fromkeys([*named, *(each.group for each in known)]):
        if group not in (None, MISSING):
            own = daily.of_group(leads, group)[: len(everyone)]
            if watch.follow(Subject("absent", group), own, everyone - own):
                present = present - own
    if present.sum() < _SIZEABLE / 100 * everyone.sum():
        present = everyone
    watch.follow(VOLUME, present, np.ones(len(everyone)))
    settled = slice(min(len(everyone), DAYS - terms.settles_after))
    changed = terms.cut_changed_on - daily.first_day
    watch.follow(SELECTION, daily["selected"].sum(1)[settled], everyone[settled], start=changed)
    return watch.found, list(watch.late.values())


class _Watch:
    """Follows each subject's shortfall through one run."""

    def __init__(
        self, daily: Daily, terms: Terms, known: list[Shortfall], late: list[Late]
    ) -> None:
        self._daily, self._terms = daily, terms
        self._known = {subject_of(each): each for each in known}
        self.found: list[Shortfall] = []
        self.late = {
            Subject(each.cause, each.group): each
            for each in late
            if daily.today <= each.seen + 3 * each.days
        }

    def follow(self, about: Subject, leads: Floats, exposure: Floats, start: int = 0) -> bool:
        """Whether it is short. The days before `start` are no baseline."""
        daily, known = self._daily, self._known.get(about)
        since = max(known.since - daily.first_day, 0) if known else 0
        if known and not known.accepted:
            found = _carried_on(known, leads[since:], exposure[since:])
        else:
            # What was accepted is the new normal, so the days before it are no baseline either.
            new = self._new(about, leads, exposure, max(start, since))
            found = new or (known if since else None)
        if found:
            accepted = found.accepted or about in self._terms.accepted
            self.found.append(found.model_copy(update={"accepted": accepted}))
        elif not known and about in self._terms.reported and about != VOLUME:
            self._note_late(about)
        return found is not None

    def _new(self, about: Subject, leads: Floats, exposure: Floats, start: int) -> Shortfall | None:
        shortest = max(_SHORTEST_SILENCE, self._terms.stale_after or 0)
        found = _new(self._daily, about, leads, exposure, start, shortest)
        if found and (late := self.late.get(about)) and late.times > 1:
            self.late[about] = late.model_copy(update={"seen": self._daily.today})
            return _new(self._daily, about, leads, exposure, start, max(shortest, late.days + 1))
        return found

    def _note_late(self, about: Subject) -> None:
        """What was reported missing has come. If that happens twice, it is waited for."""
        today, before = self._terms.read_on or self._daily.today, self.late.get(about)
        days, times = today - self._terms.reported[about], before.times + 1 if before else 1
        self.late[about] = Late(
            cause=about.cause, group=about.group, days=days, times=times, seen=today
        )


def _carried_on(known: Shortfall, leads: Floats, exposure: Floats) -> Shortfall | None:
    """It is held against the rate it began with, so that time alone cannot end it."""
    seen, expected = _in_windows(leads), known.usual * _in_windows(exposure)
    is_back = (seen >= _BACK * expected) & _clearly_more(seen, expected) & (expected > 0)
    if is_back[_WINDOWS >= 7].any():
        return None
    figures = {"seen": round(leads.sum()), "expected": float(known.usual * exposure.sum())}
    return known.model_copy(update=figures)


def _new(
    daily: Daily, about: Subject, leads: Floats, exposure: Floats, start: int, shortest: float
) -> Shortfall | None:
    group = about.group
    start = max(start, int(np.argmax(leads > 0)))
    seen, exposed = _in_windows(leads), _in_windows(exposure)
    ends = len(leads) - _WINDOWS
    weeks = np.minimum((ends - start) // 7, _BASELINE_WEEKS)
    own, others = (
        _in_windows(each, _WINDOWS + 7 * weeks.clip(0)) - inside
        for each, inside in ((leads, seen), (exposure, exposed))
    )
    means = share(own, others) * (weeks >= _FEWEST_WEEKS)
    long_enough = np.greater_equal(_WINDOWS, shortest)
    for index in np.flatnonzero(long_enough & (seen < _COLLAPSED * means * exposed)):
        end = ends[index]
        before = slice(end - 7 * weeks[index], end)
        # The median keeps one bulk import from passing for the usual rate.
        usual = min(float(means[index]), _median_rate(leads[before], exposure[before]))
        expected = usual * exposed
        if seen[index] >= _COLLAPSED * expected[index]:
            continue
        if group is not None and usual / (1 + usual) < _SIZEABLE:
            continue
        bunching = daily.bunching(group)
        chance = pdtr(np.ceil(seen[index] / bunching), _HOLIDAY * expected[index] / bunching)
        if chance < _BY_CHANCE and not _clearly_more(seen, expected)[:index].any():
            return Shortfall(
                group=group,
                of="selections" if about == SELECTION else "leads",
                since=daily.first_day + int(end),
                usual=usual,
                seen=round(seen[index]),
                expected=float(expected[index]),
            )
    return None


def _median_rate(leads: Floats, exposure: Floats) -> float:
    """Over whole weeks, each with one lead added, so that it is not 0 for a small group."""
    own, exposed = (each.reshape(-1, 7).sum(1) for each in (leads, exposure))
    rates = np.sort((own[exposed > 0] + 1) / exposed[exposed > 0])
    return float(rates[(len(rates) - 1) // 2])


def _in_windows(values: Floats, lengths: np.ndarray = _WINDOWS) -> Floats:
    totals = np.concatenate([[0], values[::-1].cumsum()])
    return totals[np.minimum(lengths, len(values))]


def _clearly_more(seen: Floats, expected: Floats) -> np.ndarray:
    """Whether there are more leads than a collapse would leave, and more than a stray one."""
    return (seen > 1) & (pdtrc(np.maximum(seen - 1, 0), _COLLAPSED * expected) < _CLEARLY_MORE)
