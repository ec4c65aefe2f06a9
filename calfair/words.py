"""How numbers, dates and the field's terms are written in every rendering."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from calfair.results.run import Rows

ABSENT = "–"


class Term(NamedTuple):
    name: str
    meaning: str


METRICS = {
    "ppv": Term("PPV", "the share of those selected that turn out positive"),
    "selection_rate": Term("selection rate", "the share of the group that is selected"),
    "influence": Term("influence", "what the attribute alone does to the probability"),
    "tpr": Term("TPR", "the share of positives that were selected"),
    "fpr": Term("FPR", "the share of negatives that were selected"),
    "accuracy": Term("accuracy", "the share of decisions that match the outcome"),
    "npv": Term("NPV", "the share of those not selected that turn out negative"),
    "tnr": Term("TNR", "the share of negatives that were not selected"),
    "fnr": Term("FNR", "the share of positives that were not selected"),
    "fdr": Term("FDR", "the share of those selected that turn out negative"),
    "for": Term("FOR", "the share of those not selected that turn out positive"),
    "f1": Term("F1", "the harmonic mean of PPV and TPR"),
    "f2": Term("F2", "the same mean, leaning towards TPR"),
    "threat_score": Term("threat score", "true positives over all but true negatives"),
}
VERDICTS = {
    "pass": "✓ in band",
    "breach": "✕ breach",
    "inconclusive": "? unsure",
    "undefined": "– undefined",
}
"""Each has a sign and a word of its own, so that colour is never the only cue."""


def metric_name(metric: str) -> str:
    return METRICS[metric].name if metric in METRICS else metric.replace("_", " ")


def win(favourable: bool) -> str:
    """What to call a positive outcome: a cancellation or a default is no win."""
    return "win" if favourable else "positive"


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return upper_first(text) + ("" if text.endswith((".", "?", "!")) else ".")


def printable(text: str) -> str:
    """Turn line breaks, escape codes and direction overrides into spaces."""
    return "".join(char if char.isprintable() else " " for char in text)


def decimal(value: float | None, places: int = 2) -> str:
    if value is None or math.isnan(value):
        return ABSENT
    return "∞" if math.isinf(value) else f"{value:z,.{places}f}".replace("-", "−")


def count(value: float | None) -> str:
    return decimal(value, 0)


def percent(share: float | None) -> str:
    """Write a share. Rare events keep two digits, and only all and none are 100% and 0%."""
    if share is None:
        return ABSENT
    edge = min(share, 1 - share)
    if 0 < edge < 0.0001:
        return "<0.01%" if share < 0.5 else ">99.99%"
    places = 2 if 0 < edge < 0.01 else 1 if 0 < share < 0.0995 else 0
    return f"{decimal(100 * share, places)}%"


def points(change: float | None) -> str:
    """Write a change in probability in signed percentage points."""
    if change is None:
        return ABSENT
    return ("+" if round(100 * change, 2) > 0 else "") + decimal(100 * change)


def interval(low: float | None, high: float | None) -> str:
    """Write an interval. A stored result holds an unbounded upper end as null."""
    return ABSENT if low is None else f"{decimal(low)} to {'∞' if high is None else decimal(high)}"


def day(moment: date | None) -> str:
    return f"{moment.day} {moment:%b %Y}" if moment else ABSENT


def minute(moment: datetime) -> str:
    return f"{day(moment)}, {moment:%H:%M %Z}".strip()


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if count(number) == '1' else 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def reference_name(reference: str | None) -> str:
    special = {"highest": "the highest group", "rest": "all other groups together"}
    return special.get(reference, reference) if reference else "the reference"


def accounting(rows: Rows, caught_up: int = 0) -> str:
    """Say what became of every row that was read."""
    fates = {
        "used": rows.used,
        "updated": rows.updated,
        "taken in for earlier periods": caught_up,
        "already known": rows.already_known - caught_up,
        "not yet due": rows.not_yet_due,
        "from the model's training period": rows.in_training,
        "refused with their export": rows.refused,
    }
    told = [f"{count(number)} {fate}" for fate, number in fates.items() if number]
    told.append(f"{count(rows.set_aside) if rows.set_aside else 'none'} set aside")
    return f"{plural(rows.read, 'row')} read: {', '.join(told)}." if rows.read else "No rows read."
