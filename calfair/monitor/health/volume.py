"""Whether leads have all but stopped: everyone's against the calendar, a group's against the rest.

A window of the last 1 to 18 weeks is short if it has under a tenth of the leads that the 13 weeks
before it promise, and would be unlikely even at half of them, as in a holiday.
"""

import numpy as np
from scipy.special import pdtr, pdtrc

from calfair.drift.weeks import Floats, share
from calfair.memory.health import Shortfall
from calfair.monitor.health.daily import DAYS, Daily
from calfair.monitor.health.records import Subject, Terms
from calfair.spelling import MISSING

_WINDOWS = np.array([1, 3, 7, 14, 21, 28, 42, 56, 70, 91, 126])
_BASELINE_WEEKS, _FEWEST_WEEKS = 13, 3
_COLLAPSED, _HOLIDAY, _BACK = 0.1, 0.5, 0.25
_BY_CHANCE, _CLEARLY_MORE = 1e-4, 0.01
_SIZEABLE = 0.05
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


def subject_of(group: str | None) -> Subject:
    return Subject("volume") if group is None else Subject("absent", group)


def shortfalls(daily: Daily, terms: Terms, known: list[Shortfall]) -> list[Shortfall]:
    """Those that go on, are new or are accepted. Groups come first: one may explain it all."""
    leads, past = daily["n"], {each.group: each for each in known}
    # The days after the newest lead are a matter of staleness, and an export may be days old.
    everyone = np.trim_zeros(leads.sum(1), "b")
    if not len(everyone):
        return known
    sizeable = leads[-DAYS // 2 :].sum(0) >= _SIZEABLE / 4 * leads[-DAYS // 2 :].sum()
    named = [name for name, kept in zip(daily.groups, sizeable, strict=True) if kept]
    found, present = [], everyone
    for group in dict.fromkeys([*named, *past]):
        if group not in (None, MISSING):
            own = daily.of_group(leads, group)[: len(everyone)]
            if short := _follow(daily, terms, group, own, everyone - own, past.get(group)):
                found.append(short)
                present = present - own
    if present.sum() < _SIZEABLE / 100 * everyone.sum():
        present = everyone
    whole = _follow(daily, terms, None, present, np.ones(len(everyone)), past.get(None))
    return [*found, whole] if whole else found


def _follow(
    daily: Daily,
    terms: Terms,
    group: str | None,
    leads: Floats,
    exposure: Floats,
    known: Shortfall | None,
) -> Shortfall | None:
    since = max(known.since - daily.first_day, 0) if known else 0
    if known and not known.accepted:
        found: Shortfall | None = _carried_on(known, leads[since:], exposure[since:])
    else:
        # What was accepted is the new normal, so the days before it are no baseline.
        found = _new(daily, terms, group, leads, exposure, since)
        found = found or (known if since else None)
    if found and subject_of(group) in terms.accepted:
        return found.model_copy(update={"accepted": True})
    return found


def _carried_on(known: Shortfall, leads: Floats, exposure: Floats) -> Shortfall | None:
    """It is held against the rate it began with, so that time alone cannot end it."""
    seen, expected = _in_windows(leads), known.usual * _in_windows(exposure)
    is_back = (seen >= _BACK * expected) & _clearly_more(seen, expected) & (expected > 0)
    if is_back[_WINDOWS >= 7].any():
        return None
    figures = {"seen": round(leads.sum()), "expected": float(known.usual * exposure.sum())}
    return known.model_copy(update=figures)


def _new(
    daily: Daily, terms: Terms, group: str | None, leads: Floats, exposure: Floats, start: int
) -> Shortfall | None:
    start = max(start, int(np.argmax(leads > 0)))
    seen, exposed = _in_windows(leads), _in_windows(exposure)
    ends = len(leads) - _WINDOWS
    weeks = np.minimum((ends - start) // 7, _BASELINE_WEEKS)
    own, others = (
        _in_windows(each, _WINDOWS + 7 * weeks.clip(0)) - inside
        for each, inside in ((leads, seen), (exposure, exposed))
    )
    means = share(own, others) * (weeks >= _FEWEST_WEEKS)
    long_enough = np.greater_equal(_WINDOWS, max(_SHORTEST_SILENCE, terms.stale_after or 0))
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
