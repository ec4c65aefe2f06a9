"""One run's health check: a count table and the last run's memory in, findings out."""

from dataclasses import dataclass

from calfair.memory.health import HealthMemory, Shortfall, Silence
from calfair.monitor.health.daily import Daily
from calfair.monitor.health.outcomes import OutcomeFeed, is_everyones
from calfair.monitor.health.records import CAUSES, Hold, Subject, Terms
from calfair.monitor.health.volume import VOLUME, shortfalls, subject_of


@dataclass(frozen=True)
class Health:
    faults: dict[Subject, Silence | Shortfall]
    holds: list[Hold]
    memory: HealthMemory

    def goes_on(self, about: Subject) -> bool:
        """Whether it is a fault still, even one that is not reported because another covers it."""
        return about in self.faults or any(
            about == Subject(CAUSES[each.recorded], each.group)
            for each in self.memory.silences
            if each.overdue and each.ended is None and not each.accepted
        )


def check_health(daily: Daily, terms: Terms, memory: HealthMemory) -> Health:
    if terms.read_on and memory.caught_up[1] != terms.read_on - 1:
        after = max(terms.read_on - terms.matures_after, memory.last_day or 0) - 1
        memory = memory.model_copy(update={"caught_up": (after, terms.read_on - 1)})
    short, late = shortfalls(daily, terms, memory.shortfalls, memory.late)
    absent = {each.group for each in short if each.group and not each.accepted}
    feeds = {kind: OutcomeFeed(daily, kind, terms, memory, absent) for kind in terms.watched}
    silences = [each for feed in feeds.values() for each in feed.silences]
    kept = HealthMemory(
        last_day=daily.today,
        silences=silences,
        rhythms=[each for feed in feeds.values() for each in feed.rhythms],
        arrivals={kind: feed.arrivals for kind, feed in feeds.items() if feed.arrivals},
        caught_up=memory.caught_up,
        shortfalls=short,
        late=late,
    )
    return recalled(kept, terms)


def recalled(memory: HealthMemory, terms: Terms) -> Health:
    """The findings of the run that left this memory."""
    silences = [each for each in memory.silences if not each.accepted]
    faults: dict[Subject, Silence | Shortfall] = {
        subject_of(each): each for each in memory.shortfalls if not each.accepted
    }
    for each in silences:
        # One incident for a group will do: that of its leads, or else that of its wins.
        told = Subject("absent", each.group) in faults or Subject("outcomes", each.group) in faults
        if each.overdue and each.ended is None and not (told or VOLUME in faults):
            faults[Subject(CAUSES[each.recorded], each.group)] = each
    holds = [
        Hold(
            each.group,
            each.complete_through + 1 - terms.matures_after,
            each.ended,
            each.complete_through,
        )
        for each in silences
        if each.overdue or not is_everyones(each.group, each.after, silences)
    ]
    return Health(faults, holds, memory)
