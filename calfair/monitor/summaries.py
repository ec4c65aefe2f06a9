"""The sentence of a drift or a breach, written for someone who has just been woken."""

from dataclasses import dataclass
from datetime import datetime

from calfair.report import words
from calfair.results.incidents import Incident


@dataclass(frozen=True)
class Reading:
    """An incident's figures over the leads from `start`, in the monitor's time zone."""

    who: str
    own: float
    other: float
    start: datetime
    is_reference: bool


def describe(incident: Incident, reading: Reading, *, low: bool, outside: bool) -> str:
    rate, rival = words.metric_name(incident.metric or ""), _rival(incident)
    since, figures = f"since {words.day(reading.start)}", _figures(incident, reading)
    if incident.kind == "drift":
        moved = "fallen {}behind" if low else "pulled {}ahead of"
        what = (
            f"{rate} for {reading.who} has {moved.format('further ' * bool(incident.escalations))}"
        )
        what += f" {rival} in leads {since}"
        figures += f" where it was {words.decimal(incident.baseline)}"
    elif incident.metric == "ppv":
        what = f"{rate} for {reading.who} is well {'below' if low else 'above'} that for {rival}"
        what += f" in leads {since}"
    else:
        what = f"next to {rival}, {reading.who} has hardly ever been selected {since}"
    sentences = [f"{words.upper_first(what)}: {figures}."]
    if reading.is_reference and incident.kind == "drift":
        sentences.append(f"{reading.who} is the reference, so every other ratio moved with it.")
    if not outside:
        sentences.append("It looks better now, but not yet surely enough to close.")
    return " ".join(sentences)


def describe_recovery(incident: Incident, reading: Reading) -> str:
    rate = words.upper_first(words.metric_name(incident.metric or ""))
    return (
        f"{rate} for {reading.who} has recovered against {_rival(incident)} in leads since "
        f"{words.day(reading.start)}: {_figures(incident, reading)}."
    )


def _rival(incident: Incident) -> str:
    return incident.compared_with or "the other groups"


def _figures(incident: Incident, reading: Reading) -> str:
    rates = f"{words.percent(reading.own)} against {words.percent(reading.other)}"
    if incident.ratio is None:
        return f"{rates}, a ratio of at least {words.decimal(incident.ratio_low)}"
    interval = words.interval(incident.ratio_low, incident.ratio_high)
    return f"{rates}, a ratio of {words.decimal(incident.ratio)} (95% interval {interval})"
