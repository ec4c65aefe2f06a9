"""The sentence of a drift or a breach, written for someone who has just been woken."""

from dataclasses import dataclass
from datetime import datetime

from calfair import words
from calfair.results.incidents import Incident


@dataclass(frozen=True)
class Figures:
    """An incident's figures over the leads from `start`, in the monitor's time zone."""

    who: str
    own: float
    other: float
    start: datetime
    is_reference: bool


def describe(incident: Incident, reading: Figures, *, low: bool, outside: bool) -> str:
    subject, rival = _subject(incident, reading), _rival(incident, reading)
    since, figures = f"since {words.day(reading.start)}", _figures(incident, reading)
    if incident.kind == "drift":
        verb, place = ("fallen", "behind") if low else ("pulled", "ahead of")
        verb += " further" if incident.escalations else ""
        text = f"{subject} has {verb} {place} {rival} in leads {since}: {figures}"
        text += f" where it was {words.decimal(incident.baseline)}."
        if reading.is_reference:
            text += f" {reading.who} is the reference, so every other ratio moved with it."
    elif incident.metric == "ppv":
        place = "below" if low else "above"
        text = f"{subject} is well {place} that for {rival} in leads {since}: {figures}."
    else:
        text = f"Next to {rival}, {reading.who} has hardly ever been selected {since}: {figures}."
    return text if outside else f"{text} It looks better, but not yet surely enough to close."


def describe_recovery(incident: Incident, reading: Figures, *, low: bool) -> str:
    if incident.kind == "breach" and incident.metric != "ppv":
        state = "has picked up against"
    elif incident.kind == "drift":
        state = "has made up its fall against" if low else "has lost its gain over"
    else:
        state = f"is no longer well {'below' if low else 'above'} that for"
    return (
        f"{_subject(incident, reading)} {state} {_rival(incident, reading)} in leads since "
        f"{words.day(reading.start)}: {_figures(incident, reading)}."
    )


def describe_crossing(incident: Incident, reading: Figures, *, low: bool) -> str:
    was, now = ("below", "above") if low else ("above", "below")
    return (
        f"{_subject(incident, reading)} has crossed to the other side of the band: it was {was} "
        f"that for {_rival(incident, reading)}, and is well {now} it in leads since "
        f"{words.day(reading.start)}: {_figures(incident, reading)}."
    )


def _subject(incident: Incident, reading: Figures) -> str:
    return f"{words.upper_first(words.metric_name(incident.metric or ''))} for {reading.who}"


def _rival(incident: Incident, reading: Figures) -> str:
    some_left_out = incident.marks and incident.marks.apart and not reading.is_reference
    rest = "the groups with no incident" if some_left_out else "the other groups"
    return incident.compared_with or rest


def _figures(incident: Incident, reading: Figures) -> str:
    rates = f"{words.percent(reading.own)} against {words.percent(reading.other)}"
    if incident.ratio is None:
        return rates
    interval = words.interval(incident.ratio_low, incident.ratio_high)
    return f"{rates}, a ratio of {words.decimal(incident.ratio)} (95% interval {interval})"
