"""The sentence of a drift or a breach, written for someone who has just been woken."""

from dataclasses import dataclass
from datetime import datetime

from calfair import words
from calfair.drift.scan import HARDLY_EVER, SELDOM
from calfair.report.incidents import comparator, start
from calfair.results.incidents import Incident

_TICKET = " A campaign could do this, so it pages only if it lasts or grows."
_LATE_BEFORE = " They have caught up before, so it pages only once its leads are mature."
_UNEXPLAINED = " Outcomes do not show that base rates explain it."
_PARTIAL = " (without the weeks of an earlier incident)"
_UNKNOWN = " Whether base rates explain it cannot be seen without outcomes of unselected leads."


@dataclass(frozen=True)
class Figures:
    """An incident's figures over the leads from `start`, in the monitor's time zone."""

    who: str
    own: float
    other: float
    since: datetime
    """The incident's own start."""
    start: datetime
    weeks: int
    is_reference: bool
    is_partial: bool = False
    """Whether weeks that belong to a resolved incident were left out."""
    sees_base_rates: bool = True
    wins: str = "wins"
    """The word for positive outcomes."""
    slower: float = 1
    """How many times longer its wins take, if that accounts for the gap."""


def describe(incident: Incident, reading: Figures, *, low: bool, outside: bool) -> str:
    subject, rival = _subject(incident, reading), comparator(incident)
    since, figures = f"since {start(incident, reading.since)}", _figures(incident, reading)
    if (reading.start - reading.since).days >= 7:
        figures = f"in the newest {words.plural(reading.weeks, 'week')}, {figures}"
    if reading.slower > 1:
        text = (
            f"Leads from {reading.who} are slower, not worse: {since}, their {reading.wins} take "
            f"about {words.decimal(reading.slower, 1)} times as long as the other groups', so more "
            f"come too late to count. PPV next to {rival} is {figures}."
        )
    elif incident.kind == "drift":
        verb, place = ("fallen", "behind") if low else ("pulled", "ahead of")
        nearest = incident.ratio_high if low else incident.ratio_low
        if nearest is not None and (nearest < 1) != low:
            verb, place = "fallen" if low else "risen", "against"
        verb += " further" if incident.escalations else ""
        text = f"{subject} has {verb} {place} {rival} in leads {since}: {figures}"
        text += f" where it was {words.decimal(incident.baseline)}."
        if reading.is_reference:
            text += f" {reading.who} is the reference, so every other ratio moved with it."
        if incident.severity == "ticket" and incident.metric != "tpr":
            text += _TICKET
    elif incident.metric != "selection_rate" or (
        incident.ratio is None or incident.ratio >= HARDLY_EVER
    ):
        place = "below" if low else "above"
        text = f"{subject} is well {place} that for {rival} in leads {since}: {figures}."
        # One that opened for being hardly ever selected did so whatever the base rates.
        if (
            incident.metric == "selection_rate"
            and incident.marks
            and incident.marks.mildest >= SELDOM
        ):
            text += _UNEXPLAINED if reading.sees_base_rates else _UNKNOWN
    else:
        text = f"Next to {rival}, {reading.who} has hardly ever been selected {since}: {figures}."
    return text if outside else f"{text} It looks better, but not yet surely enough to close."


def describe_early(incident: Incident, reading: Figures, *, was_late: bool) -> str:
    """Here `reading` holds the wins so far, and those that were to be expected."""
    text = (
        f"{_wins_of(reading)} are late or missing in leads since "
        f"{start(incident, reading.since)}: {_wins(reading)}. If they do not come, PPV next to "
        f"{comparator(incident)} falls to {_ratio(incident)} where it was "
        f"{words.decimal(incident.baseline)}."
    )
    if reading.is_reference:
        text += f" {reading.who} is the reference, so every other ratio will move with it."
    if reading.slower > 1:
        return text + only_slower(reading.slower, "the other groups'")
    if incident.severity == "page":
        return text
    return text + (_LATE_BEFORE if was_late else _TICKET)


def only_slower(factor: float, usual: str) -> str:
    return (
        " Their ages suggest that they are only late: "
        f"they take about {words.decimal(factor, 1)} times as long as {usual}."
    )


def describe_catching_up(reading: Figures) -> str:
    return (
        f"{_wins_of(reading)} have caught up in leads since "
        f"{words.day(reading.since)}: {_wins(reading)}."
    )


def describe_explained(who: str) -> str:
    return f"Outcomes now show that base rates explain the gap in selection for {who}."


def describe_recovery(incident: Incident, reading: Figures, *, low: bool) -> str:
    if incident.kind == "breach" and incident.metric == "selection_rate" and low:
        state = "has picked up against"
    elif incident.kind == "drift" and incident.qualifier in ("early", "slower"):
        state = "shows no large fall against"
    elif incident.kind == "drift":
        state = "has made up its fall against" if low else "has lost its gain over"
    else:
        state = f"is no longer well {'below' if low else 'above'} that for"
    return (
        f"{_subject(incident, reading)} {state} {comparator(incident)} in leads since "
        f"{words.day(reading.start)}: {_figures(incident, reading)}."
    )


def describe_crossing(incident: Incident, reading: Figures, *, low: bool) -> str:
    was, now = ("below", "above") if low else ("above", "below")
    return (
        f"{_subject(incident, reading)} has crossed to the other side of the band: it was {was} "
        f"that for {comparator(incident)}, and is well {now} it in leads since "
        f"{words.day(reading.start)}: {_figures(incident, reading)}."
    )


def _subject(incident: Incident, reading: Figures) -> str:
    return f"{words.upper_first(words.metric_name(incident.metric or ''))} for {reading.who}"


def _figures(incident: Incident, reading: Figures) -> str:
    rates = f"{words.percent(reading.own)} against {words.percent(reading.other)}"
    rates += _PARTIAL * reading.is_partial
    return rates if incident.ratio is None else f"{rates}, {_ratio(incident)}"


def _ratio(incident: Incident) -> str:
    interval = words.interval(incident.ratio_low, incident.ratio_high)
    return f"a ratio of {words.decimal(incident.ratio)} (95% interval {interval})"


def _wins_of(reading: Figures) -> str:
    return f"{words.upper_first(reading.wins)} of selected leads from {reading.who}"


def _wins(reading: Figures) -> str:
    due = words.count(reading.other)
    return (
        f"{words.count(reading.own)} so far, where {due} were due at their age"
        + _PARTIAL * reading.is_partial
    )
