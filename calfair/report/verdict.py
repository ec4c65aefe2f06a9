"""The few sentences at the top: is anything wrong, for whom, and how sure that is."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from calfair.report.ranking import CHECKED, WATCHED, is_waived, open_first, rank, with_verdict
from calfair.report.words import day, listing, metric_name, plural, printable, sentence, upper_first
from calfair.results.audit import Audit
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
        more = f"Also open: {plural(len(active) - 1, 'other incident')}." if active[1:] else ""
        return Verdict(*STATUSES["alert"], _title(active[0], run), more)
    if known:
        detail = f"Nothing is new. {sentence(standing(known[0]))} {_limits(run)}"
        return Verdict("warn", "Known issue", _title(known[0], run), detail.strip())
    return _without_incident(run)


def audit_verdict(audit: Audit) -> Verdict:
    tone, label = STATUSES[audit.status]
    if audit.status == "alert":
        first, *others = _breaches(audit)
        more = f"Also: {' '.join(others[:2])}" if others else ""
        return Verdict(tone, "Breach", first, more or "The whole 95% interval is outside the band.")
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
    if incident.kind == "model":
        finding = f"the model scores leads {'down' if lower else 'up'} for being in this group"
    elif incident.metric == "ppv":
        verb = "convert" if favourable else "prove positive"
        finding = f"selected leads {now}{verb} {way} often than others"
    elif incident.kind == "breach":
        finding = "leads are almost never selected"
    else:
        finding = f"leads are {now}selected {way} often than others"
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


def _breaches(audit: Audit) -> Iterator[str]:
    """A sentence for each attribute and model that breaches a judged criterion."""
    for table in (audit, *audit.breakdowns, *audit.models[1:]):
        failed = [c for c in table.criteria if c.breached and c.name in audit.judged]
        named = {metric for criterion in failed for metric in criterion.metrics}
        ordered = rank(table, metrics=sorted(named), most=len(table.groups)).shown
        groups = with_verdict(ordered, "breach", sorted(named))
        rates = [
            metric_name(m) for m in CHECKED if m in named and with_verdict(groups, "breach", [m])
        ]
        if groups:
            by = f", by {table.model}" if audit.models else ""
            yield (
                f"{upper_first(listing(rates, len(rates)))} {'differs' if len(rates) == 1 else 'differ'} "
                f"too much for {listing([group.group for group in groups])}{by}."
            )


def _without_incident(run: Run) -> Verdict:
    limits = _limits(run)
    if run.status == "warming_up":
        detail = f"Drift needs a baseline, and so more weeks of mature leads. {_outside(run)}"
        return Verdict(*STATUSES["warming_up"], "It is too early to judge.", detail.strip())
    if run.status != "ok":
        finding = "No incident is open, but this is not an all-clear."
        detail = f"{limits} {_delay(run)}".strip() or "There are too few leads to be sure."
        return Verdict(*STATUSES["inconclusive"], finding, detail)
    unseen = set(unseen_groups(run))
    hidden = sum(group.n for group in run.groups if group.group in unseen)
    if _outside(run) or hidden > _UNSEEN_SHARE * sum(group.n for group in run.groups):
        return Verdict("unsure", "No incident", "Nothing calls for an alert.", limits)
    where = "the groups large enough to judge" if unseen else "any group"
    return Verdict(
        *STATUSES["ok"], f"No drift or breach in {where}.", f"{limits} {_delay(run)}".strip()
    )


def _limits(run: Run) -> str:
    """Why having no new incident is not an all-clear, if it is not."""
    unseen = unseen_groups(run)
    blind = f"{listing(unseen)}: too few leads to notice even a halved PPV within a year."
    return f"{_outside(run)} {blind if unseen else ''}".strip()


def _outside(run: Run) -> str:
    groups = rank(run, most=len(run.groups)).shown
    outside = {m: [group.group for group in with_verdict(groups, "breach", [m])] for m in WATCHED}
    return " ".join(
        f"{upper_first(metric_name(metric))} is outside the band for {listing(names)}."
        for metric, names in outside.items()
        if names
    )


def _delay(run: Run) -> str:
    weeks = [s.weeks_to_detect_half for s in run.sensitivity if s.weeks_to_detect_half is not None]
    if not weeks:
        return ""
    soonest, latest = math.ceil(min(weeks)), math.ceil(max(weeks))
    span = f"{soonest} to " * (soonest < latest) + plural(latest, "week")
    where = "Elsewhere, a" if len(weeks) < len(run.sensitivity) else "At this volume, a"
    return f"{where} halved PPV would take about {span} of mature leads to notice."
