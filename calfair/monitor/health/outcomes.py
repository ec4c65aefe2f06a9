"""Following the wins, or the losses, of everyone and of each group from run to run."""

from functools import cached_property

import numpy as np

from calfair.drift.weeks import Floats
from calfair.memory.health import HealthMemory, Recorded, Rhythm, Silence
from calfair.monitor.health.arrivals import by_day, note_arrivals
from calfair.monitor.health.daily import DAYS, Daily
from calfair.monitor.health.records import CAUSES, Subject, Terms
from calfair.monitor.health.silence import surprise, without_strays

_HOLD_DAYS, _HOLD_SURPRISE = 4, 6.0
"""Holding leads back only delays a judgement, so it takes little more than a long weekend."""
_OVERDUE_DAYS, _OVERDUE_SURPRISE = 6, 12.0
"""Six whole days lie between two weekly runs."""
_GAP_MARGIN = 1.5
_LONGEST_RHYTHM = 100
_MADE_UP = 0.5
"""The share of a silence's expected outcomes that shows it to have been filled in."""
_USUAL = 0.9
_STILL_LOW, _ENOUGH_TO_TELL, _DAYS_TO_TELL = 0.35, 8, 56
_DAYS_OF_FLOW = 28
_REMEMBERED_DAYS = 2 * DAYS


def is_everyones(group: str | None, last: int, silences: list[Silence]) -> bool:
    """Whether all the others fell silent at about the same time as this group."""
    return bool(group) and any(each.after < last + _OVERDUE_DAYS for each in _everyones(silences))


def _everyones(silences: list[Silence]) -> list[Silence]:
    return [each for each in silences if each.group is None and each.ended is None]


class OutcomeFeed:
    """One kind of outcome at one run. `silences` and `rhythms` are what the next run is told."""

    def __init__(
        self, daily: Daily, recorded: Recorded, terms: Terms, memory: HealthMemory, absent: set[str]
    ) -> None:
        self._daily, self._recorded, self._terms, self._absent = daily, recorded, terms, absent
        self._memory = memory
        self._yesterday = daily.today - 1
        known = memory.arrivals.get(recorded, {})
        self.arrivals = note_arrivals(daily, recorded, known, memory.last_day)
        dated, undated = daily[f"dated_{recorded}"], by_day(daily, self.arrivals)
        self._outcomes = dated + undated
        self._is_dated = bool(dated.sum() >= undated.sum())
        # An outcome with no time may have come just after the run before the one that saw it.
        self._doubt = 0 if self._is_dated else daily.today - (memory.last_day or daily.today)
        self.rhythms = [
            each
            for each in memory.rhythms
            if each.recorded == recorded and daily.today <= each.seen + 3 * each.days
        ]
        past = [each for each in memory.silences if each.recorded == recorded]
        ongoing = {each.group: each for each in past if each.ended is None}
        for group, reported in self._reported().items():
            is_known = group in ongoing and ongoing[group].overdue
            has_ended = any(
                each.group == group and each.after == reported.after for each in past if each.ended
            )
            if not (is_known or has_ended):
                ongoing[group] = reported
        self.silences = [each for each in past if each.ended is not None]
        for group in dict.fromkeys([None, *daily.groups, *ongoing]):
            self._follow(group, ongoing.get(group))
        self.silences = [each for each in self.silences if not self._is_explained(each)]

    def _reported(self) -> dict[str | None, Silence]:
        """The run that first reports a silence can be repeated, and so has remembered nothing."""
        found = {}
        for (cause, group), since in self._terms.reported.items():
            if cause == CAUSES[self._recorded]:
                outcomes = self._daily.of_group(self._outcomes, group)
                before = self._daily.between(outcomes, since - 1 - _DAYS_OF_FLOW, since - 1)
                known = {"overdue": True, "per_day": float(before.sum() / _DAYS_OF_FLOW)}
                found[group] = self._silence(group, since - 1).model_copy(update=known)
        return found

    def _follow(self, group: str | None, known: Silence | None) -> None:
        every = self._daily.of_group(self._outcomes, group)
        outcomes = without_strays(every)
        last, has_strays = self._last_day(outcomes), outcomes.sum() < every.sum()
        if known and last is not None and last > known.after + _OVERDUE_DAYS * has_strays:
            self._end(known)
            known = None
        if known and known.overdue:
            found: Silence | None = known.model_copy(update={"through": self._yesterday})
        else:
            found = None if last is None else self._test(group, outcomes, last)
            found = found or known
        accepted = Subject(CAUSES[self._recorded], group) in self._terms.accepted
        if found and found.overdue and accepted:
            found = found.model_copy(update={"accepted": True})
        if found:
            self.silences.append(found)

    def _test(self, group: str | None, outcomes: Floats, last: int) -> Silence | None:
        daily, days = self._daily, self._days_since(last)
        if days < _HOLD_DAYS:
            return None
        found = surprise(
            outcomes,
            daily.of_group(self._leads, group),
            longest_delay=self._terms.matures_after,
            bunching=daily.bunching(group),
        )
        # When leads stop as well, only the longer delays expect anything of the earlier ones.
        cautious = self._is_dated or group in self._absent
        if (found.median if cautious else found.least) < _HOLD_SURPRISE:
            return None
        wait = max((each.days for each in self.rhythms if each.group in (group, None)), default=0)
        overdue = (
            days >= max(wait + _OVERDUE_DAYS, _GAP_MARGIN * (found.usual_gap - self._doubt))
            and found.least * (1 - wait / days) >= _OVERDUE_SURPRISE
            and not is_everyones(group, last, self.silences)
            and not any(each.overdue for each in _everyones(self.silences))
        )
        update = {"per_day": found.per_day, "overdue": bool(overdue)}
        return self._silence(group, last).model_copy(update=update)

    def _silence(self, group: str | None, last: int) -> Silence:
        return Silence(
            recorded=self._recorded,
            group=group,
            after=last,
            through=self._yesterday,
            complete_through=last - self._doubt,
        )

    def _end(self, silence: Silence) -> None:
        """Expect a wait as long again, and go on holding the leads unless the gap was filled in."""
        ended = (self._terms.read_on or self._daily.today) - 1
        days = ended - silence.after
        if days <= _LONGEST_RHYTHM:
            seen = self._daily.today
            self.rhythms += [
                Rhythm(recorded=self._recorded, group=silence.group, days=days, seen=seen)
            ]
        if silence.overdue and not silence.accepted:
            self.silences.append(silence.model_copy(update={"ended": ended}))

    def _is_explained(self, silence: Silence) -> bool:
        """Whether an ended silence was made up for, or was only the start of a lower rate."""
        if silence.ended is None:
            return False
        daily, outcomes = self._daily, self._daily.of_group(self._outcomes, silence.group)
        # Outcomes with no time count when they arrive, and so among those that have come since.
        through = silence.through if self._is_dated else silence.ended
        days = _MADE_UP * (silence.through - silence.after) + _USUAL * (through - silence.through)
        made_up = daily.between(outcomes, silence.after, through).sum() >= days * silence.per_day
        since = np.trim_zeros(
            daily.between(outcomes, silence.ended, silence.ended + _DAYS_TO_TELL), "b"
        )
        expected = silence.per_day * len(since)
        still_low = expected >= _ENOUGH_TO_TELL and since.sum() < _STILL_LOW * expected
        return made_up or still_low or silence.ended < daily.today - _REMEMBERED_DAYS

    def _last_day(self, outcomes: Floats) -> int | None:
        days = np.flatnonzero(outcomes)
        return self._daily.first_day + int(days[-1]) if len(days) else None

    def _days_since(self, last: int) -> int:
        """Less the days on which a catch-up had only young leads to show outcomes of."""
        after, through = (0, 0) if self._is_dated else self._memory.caught_up
        return self._yesterday - last - max(min(through, self._yesterday) - max(after, last), 0)

    @cached_property
    def _leads(self) -> Floats:
        """Leads weighted by how often selected and other leads have won, since few of these do."""
        daily = self._daily
        selected, others = daily["selected"], daily["n"] - daily["selected"]
        mature_selected = selected.sum() - daily["pending_selected"].sum()
        mature_others = daily["n"].sum() - daily["pending"].sum() - mature_selected
        high = (daily["tp"].sum() + 0.5) / (mature_selected + 1)
        low = (daily["fn"].sum() + 0.5) / (mature_others + 1)
        return selected * high + others * low if self._recorded == "wins" else daily["n"]
