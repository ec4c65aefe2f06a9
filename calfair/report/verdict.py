"""The few sentences at the top: is anything wrong, for whom, and how sure that is."""

from typing import Literal, NamedTuple

from calfair.report.ranking import WATCHED, is_waived, open_first, rank, with_verdict
from calfair.report.words import day, listing, metric_name, plural, printable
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
    active = [i for i in open_first(run.incidents) if i.state == "open" and not is_waived(i)]
    if run.status == "invalid_data":
        sentence = "The data failed validation, so this run judged nothing."
        return Verdict(*STATUSES["invalid_data"], sentence, run.stopped or "")
    if run.status == "no_data":
        detail = "Without leads there is no evidence either way. Check the source."
        return Verdict(*STATUSES["no_data"], "There are no new leads to judge.", detail)
    if active:
        more = f"Also open: {plural(len(active) - 1, 'other incident')}." if active[1:] else ""
        return Verdict(*STATUSES["alert"], f"{incident_title(active[0], run.favourable)}.", more)
    if known := [i for i in run.incidents if i.state == "open"]:
        sentence = f"Nothing new, with {plural(len(known), 'accepted or silenced incident')} open."
        return Verdict("warn", "Known issue", sentence, _limits(run))
    return _without_incident(run)


def incident_title(incident: Incident, favourable: bool = True) -> str:
    if incident.kind == "data":
        stale = incident.key.endswith("/stale")
        return "The source has gone silent" if stale else "The data failed validation"
    lower = incident.ratio is None or incident.ratio < 1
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
    return f"{incident.group}: {finding}"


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


def audit_verdict(audit: Audit) -> Verdict:
    tone, label = STATUSES[audit.status]
    finding, stop, detail = audit.headline.partition(". ")
    return Verdict(
        tone, {"OK": "Pass", "Alert": "Breach"}.get(label, label), finding + stop, detail
    )


def _without_incident(run: Run) -> Verdict:
    limits = _limits(run)
    if run.status == "warming_up":
        detail = "Drift is measured against a baseline, and that needs more weeks of mature leads."
        return Verdict(*STATUSES["warming_up"], "It is too early to judge.", f"{detail} {limits}")
    if run.status != "ok":
        sentence = "No incident is open, but the evidence is too thin for an all-clear."
        return Verdict(*STATUSES["inconclusive"], sentence, limits)
    if limits:
        return Verdict("unsure", "No incident", "No drift or breach was detected.", limits)
    detail = f"Outcomes are in through {day(run.span.mature_through)}." if run.span else ""
    return Verdict(*STATUSES["ok"], "No drift or breach was detected in any group.", detail)


def _limits(run: Run) -> str:
    """Why having no new incident is not an all-clear, if it is not."""
    groups, sentences = rank(run, most=len(run.groups)).shown, []
    for metric in WATCHED:
        if outside := [group.group for group in with_verdict(groups, "breach", [metric])]:
            sentences.append(f"{listing(outside)}: {metric_name(metric)} is outside the band.")
    if unseen := unseen_groups(run):
        sentences.append(f"{listing(unseen)}: too few leads to notice even a halved PPV in a year.")
    return " ".join(sentences)
