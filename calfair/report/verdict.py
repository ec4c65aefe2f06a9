"""The few sentences at the top: is anything wrong, for whom, and how sure that is."""

import math
from itertools import product
from typing import Literal, NamedTuple

from calfair.report.ranking import (
    WATCHED,
    is_waived,
    open_first,
    proven_gap,
    rank,
    with_verdict,
)
from calfair.report.words import (
    METRICS,
    day,
    decimal,
    interval,
    listing,
    metric_name,
    plural,
    printable,
    reference_name,
    sentence,
    upper_first,
)
from calfair.results.assessment import Metric
from calfair.results.audit import Audit, Table
from calfair.results.incidents import Incident
from calfair.results.run import Run, Status

Tone = Literal["good", "bad", "warn", "unsure"]
SIGNS: dict[Tone, str] = {"good": "✓", "bad": "✕", "warn": "!", "unsure": "?"}
STATUSES: dict[Status, tuple[Tone, str]] = {
    "ok": ("good", "OK"),
    "alert": ("bad", "Alert"),
    "inconclusive": ("unsure", "Inconclusive"),
    "warming_up": ("unsure", "Warming up"),
    "no_data": ("warn", "No data"),
    "invalid_data": ("bad", "Invalid data"),
}
FIRST_STEPS = {
    "drift": "Find what changed for this group or in the model at that time, and undo or fix it.",
    "breach": "Have the model's owner compare remedies, or record why the gap is accepted.",
    "model": "Go back to the earlier model or train one without the attribute, unless intended.",
    "data": "Repair the export, then run again. Nothing is judged until then.",
}
_UNDECIDED = {
    "inconclusive": (
        "No breach is proven, and neither is a pass.",
        "Some ratios are undefined, or their intervals cross the edge of the band.",
    ),
    "no_data": ("There are no rows to judge.", "Without them there is no evidence either way."),
    "invalid_data": ("Too many rows could not be read.", "The reasons are given with the rows."),
}
_UNSEEN_SHARE = 0.1
"""With more of the leads than this in groups too small to watch, a report is never green."""


class Verdict(NamedTuple):
    tone: Tone
    label: str
    sentence: str
    detail: str = ""

    @property
    def sign(self) -> str:
        return SIGNS[self.tone]


def headline(run: Run) -> str:
    """The verdict on one line, fit for a subject or a list."""
    verdict = run_verdict(run)
    return printable(f"{verdict.label}. {verdict.sentence}")


def run_verdict(run: Run) -> Verdict:
    known = [incident for incident in open_first(run.incidents) if incident.state == "open"]
    active = [incident for incident in known if not is_waived(incident)]
    if run.status == "invalid_data":
        finding = "The data failed validation, so this run judged nothing."
        return Verdict(*STATUSES["invalid_data"], finding, "No rows were taken in.")
    if run.status == "no_data":
        detail = "Without them there is no evidence either way."
        return Verdict(*STATUSES["no_data"], "There are no new leads to judge.", detail)
    if active:
        more = f"Also open: {listing([*map(incident_name, active[1:])], 2)}." if active[1:] else ""
        return Verdict(*STATUSES["alert"], _title(active[0], run), more)
    if known:
        detail = f"Nothing is new. {sentence(standing(known[0]))} {_limits(run)}"
        return Verdict("warn", "Known issue", _title(known[0], run), detail.strip())
    return _without_incident(run)


def audit_verdict(audit: Audit) -> Verdict:
    tone, label = STATUSES[audit.status]
    if audit.status == "alert":
        return Verdict(tone, "Breach", *_breach_story(audit))
    if audit.status == "ok":
        passed = listing([name.lower() for name in audit.judged], len(audit.judged))
        detail = f"Each 95% interval that could be measured is inside the band, for {passed}."
        return Verdict(
            tone, "Pass", "No group is treated differently by more than the band.", detail
        )
    return Verdict(tone, label, *_UNDECIDED[audit.status])


def incident_title(incident: Incident, favourable: bool = True) -> str:
    if incident.kind == "data":
        stale = incident.key.endswith("/stale")
        return "The source has gone silent" if stale else "The data failed validation"
    lower = incident.ratio is not None and incident.ratio < 1
    now, way = "now " * (incident.kind == "drift"), "less" if lower else "more"
    rival = f"those of {incident.compared_with}" if incident.compared_with else "others"
    if incident.kind == "model":
        finding = (
            f"the model gives {'lower' if lower else 'higher'} scores just for being in this group"
        )
    elif incident.metric == "ppv":
        verb = "convert" if favourable else "turn out positive"
        finding = f"selected leads {now}{verb} {way} often than {rival}"
    elif incident.kind == "breach":
        finding = "leads are almost never selected"
    else:
        finding = f"leads are {now}selected {way} often than {rival}"
    return f"{_who(incident)}: {finding}"


def incident_name(incident: Incident) -> str:
    if incident.kind == "data":
        return "data incident"
    what = f"{metric_name(incident.metric or '')} {incident.kind}"
    return f"{'model influence' if incident.kind == 'model' else what} for {_who(incident)}"


def standing(incident: Incident) -> str:
    """Who accepted or silenced it, if anyone."""
    waiver = incident.accepted or incident.silenced
    if not waiver:
        return ""
    verb = "Accepted" if incident.accepted else "Silenced"
    until = f", until {day(waiver.until)}" if waiver.until else ""
    return f"{verb} by {waiver.by} on {day(waiver.at)}{until}: {waiver.reason}"


def unseen_groups(run: Run) -> list[str]:
    """Groups, largest first, whose PPV could halve and go unnoticed for a year."""
    blind = {s.group for s in run.sensitivity if s.weeks_to_detect_half is None}
    return [g.group for g in sorted(run.groups, key=lambda g: -g.n) if g.group in blind]


def _who(incident: Incident) -> str:
    return f"{incident.group} ({incident.view})" if incident.view else str(incident.group)


def _title(incident: Incident, run: Run) -> str:
    return f"{incident_title(incident, run.favourable)}."


def _breach_story(audit: Audit) -> tuple[str, str]:
    """The surest breach of the first table that has one, and who else has any."""
    tables = (audit, *audit.breakdowns, *audit.models[1:])
    found = [(table, *breach) for table in tables for breach in _breaches(table, audit.judged)]
    table, group, name, metric = found[0]
    size = "far above" if metric.ratio is None else f"{decimal(metric.ratio)} times"
    by = f", by {table.model}" if audit.models else ""
    rival = reference_name(table.reference)
    finding = f"{group}: {metric_name(name)} is {size} that of {rival}{by}."
    detail = (
        f"{upper_first(metric_name(name))} is {METRICS[name].meaning}. The ratio's whole 95% "
        f"interval, {interval(metric.ratio_low, metric.ratio_high)}, is outside the band."
    )
    others = list(dict.fromkeys(who for _, who, *_ in found if who != group))
    return finding, detail + f" There are also breaches for {listing(others)}." * bool(others)


def _breaches(table: Table, judged: list[str]) -> list[tuple[str, str, Metric]]:
    """Those that harm the group come first."""
    proven = {
        (group, name)
        for criterion in table.criteria
        if criterion.name in judged
        for group, name in product(criterion.breached, criterion.metrics)
    }
    found = [(g.group, *named) for g in table.groups for named in g.metrics.items()]
    breaches = [each for each in found if each[:2] in proven and each[2].verdict == "breach"]
    return sorted(breaches, key=lambda each: (not each[2].disadvantaged, -proven_gap(each[2])))


def _without_incident(run: Run) -> Verdict:
    limits = _limits(run)
    if run.status == "warming_up":
        detail = f"Drift is measured against a baseline, which needs more weeks of leads. {_outside(run)}"
        return Verdict(*STATUSES["warming_up"], "It is too early to judge.", detail.strip())
    if run.status != "ok":
        finding = "No incident is open, but this is not an all-clear."
        detail = _joined(_suspect(run), limits, _delay(run))
        detail = detail or "There are too few leads to be sure."
        return Verdict(*STATUSES["inconclusive"], finding, detail)
    unseen = set(unseen_groups(run))
    hidden = sum(group.n for group in run.groups if group.group in unseen)
    if _outside(run) or hidden > _UNSEEN_SHARE * sum(group.n for group in run.groups):
        return Verdict("unsure", "No incident", "Nothing calls for an alert.", limits)
    where = "the groups large enough to judge" if unseen else "any group"
    return Verdict(
        *STATUSES["ok"],
        f"No drift or breach in {where}.",
        _joined(_suspect(run), limits, _delay(run)),
    )


def _limits(run: Run) -> str:
    """Why having no new incident is not an all-clear, if it is not."""
    unseen = unseen_groups(run)
    who = "Every group" if len(unseen) == len(run.groups) else listing(unseen)
    have = "has" if len(unseen) in (1, len(run.groups)) else "have"
    blind = f"{who} {have} too few leads to notice even a halved hit rate (PPV) within a year."
    return _joined(_outside(run), blind if unseen else "")


def _outside(run: Run) -> str:
    groups = rank(run, most=len(run.groups)).shown
    outside = {m: [group.group for group in with_verdict(groups, "breach", [m])] for m in WATCHED}
    return " ".join(
        f"{upper_first(metric_name(metric))} is outside the band for {listing(names)}."
        for metric, names in outside.items()
        if names
    )


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _suspect(run: Run) -> str:
    """The clearest PPV gap that is not a proven breach."""
    unproven = with_verdict(run.groups, "inconclusive", ["ppv"])
    group = max(unproven, key=lambda group: proven_gap(group.metrics["ppv"]), default=None)
    if group is None or not proven_gap(ppv := group.metrics["ppv"]):
        return ""
    ends = interval(ppv.ratio_low, ppv.ratio_high)
    return f"{group.group} is worth watching, with a PPV ratio of {decimal(ppv.ratio)} ({ends})."


def _delay(run: Run) -> str:
    weeks = [s.weeks_to_detect_half for s in run.sensitivity if s.weeks_to_detect_half is not None]
    if not weeks:
        return ""
    soonest, latest = math.ceil(min(weeks)), math.ceil(max(weeks))
    span = f"{soonest} to " * (soonest < latest) + plural(latest, "week")
    where = "Elsewhere, a" if len(weeks) < len(run.sensitivity) else "At this volume, a"
    return f"{where} halved hit rate (PPV) would show after {span} of outcomes."
