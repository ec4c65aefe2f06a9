"""The few sentences at the top: is anything wrong, for whom, and how sure that is."""

from itertools import product
from typing import Literal, NamedTuple

from calfair.report.caveats import delay, lagging, outside, suspect, too_small, unseen_groups
from calfair.report.early import behind
from calfair.report.incidents import by_group, incident_name, incident_title, standing, who
from calfair.report.ranking import is_waived, proven_gap
from calfair.results.assessment import Metric
from calfair.results.audit import Audit, AuditTable
from calfair.results.incidents import Incident
from calfair.results.run import Run, Status
from calfair.words import (
    METRICS,
    decimal,
    interval,
    listing,
    metric_name,
    percent,
    plural,
    printable,
    reference_name,
    sentence,
    upper_first,
)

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
_UNDECIDED = {
    "inconclusive": (
        "No breach is proven, and neither is a pass.",
        "Some ratios are undefined, or their intervals cross the edge of the band.",
    ),
    "no_data": ("There are no rows to judge.", "Without them there is no evidence either way."),
    "invalid_data": ("Too many rows could not be read.", "The reasons are given with the rows."),
}
_NOT_JUDGED = "What is missing cannot be judged."
_MOST_NAMED = 2
_UNSEEN_SHARE = 0.1
"""With more of the leads than this in groups too small to watch, a report is never green."""


class Summary(NamedTuple):
    tone: Tone
    label: str
    sentence: str
    detail: str = ""

    @property
    def sign(self) -> str:
        return SIGNS[self.tone]

    @property
    def line(self) -> str:
        """The verdict on one line, fit for a subject or a list."""
        return printable(f"{self.label}. {self.sentence}")


def headline(run: Run) -> str:
    return run_verdict(run).line


def run_verdict(run: Run) -> Summary:
    known = [incident for together in by_group(run) for incident in together]
    active = [incident for incident in known if not is_waived(incident)]
    if run.status == "invalid_data":
        finding = "The data failed validation, so this run judged nothing."
        return Summary(*STATUSES["invalid_data"], finding, "No rows were taken in.")
    if run.status == "no_data":
        return _without_data(run, [incident for incident in known if incident.kind == "data"])
    if active:
        first, *others = active
        more = _joined(_also_open(others), lagging(run))
        if first.kind == "approval":
            return Summary("warn", "Needs approval", _title(first, run), more)
        status = STATUSES["no_data" if first.kind == "data" else "alert"]
        page = next((each for each in active if each.severity == "page"), first)
        paged = "" if page is first else f" On-call is paged for the {incident_name(page)}."
        return Summary(*status, _title(first, run) + paged, more)
    if known:
        detail = _joined(sentence(standing(known[0])), outside(run), too_small(run))
        return Summary("warn", "Known issue", _title(known[0], run), detail)
    return _without_incident(run)


def verdict_without_faults(run: Run) -> Summary:
    """The verdict for a reader who is told that the data has a fault, but not what it is."""
    faults = [each for each in run.incidents if (each.kind, each.state) == ("data", "open")]
    is_stale = run.status == "no_data" and any(each.cause == "stale" for each in faults)
    if not faults or run.stopped or is_stale:
        return run_verdict(run)
    groups = list(dict.fromkeys(each.group or "" for each in faults))
    is_missing = any(each.cause not in ("score_gap", "selection") for each in faults)
    whose = f" for {listing(groups)}" if all(groups) else ""
    gap = f"Some of the data is {'missing' if is_missing else 'in doubt'}{whose}."
    if run.status == "no_data":
        return Summary(*STATUSES["no_data"], gap, lagging(run) or _NOT_JUDGED)
    others = [each for each in run.incidents if each.kind != "data"]
    verdict = run_verdict(run.model_copy(update={"incidents": others}))
    return verdict._replace(detail=_joined(verdict.detail, gap))


def superseded(verdict: Summary, tone: Tone, label: str, finding: str, cause: str = "") -> Summary:
    """Lead with why `verdict` is out of date, and keep it as the last result."""
    detail = _joined(cause, f"The last result was: {verdict.label}. {verdict.sentence}")
    return Summary("bad" if verdict.tone == "bad" else tone, label, finding, detail)


def audit_verdict(audit: Audit) -> Summary:
    tone, label = STATUSES[audit.status]
    if audit.status == "alert":
        return Summary(tone, "Breach", *_breach_story(audit))
    if audit.status == "ok":
        passed = listing([name.lower() for name in audit.judged], len(audit.judged))
        detail = f"Each 95% interval that could be measured is inside it, for {passed}."
        return Summary(tone, "Pass", "Every group is within the band.", detail)
    return Summary(tone, label, *_UNDECIDED[audit.status])


def _title(incident: Incident, run: Run) -> str:
    return f"{incident_title(incident, run.favourable)}."


def _breach_story(audit: Audit) -> tuple[str, str]:
    """The surest breach of the first table that has one, and who else has any."""
    tables = (audit, *audit.breakdowns, *audit.models[1:])
    found = [(table, *breach) for table in tables for breach in _breaches(table, audit.judged)]
    table, group, name, metric = found[0]
    by = f", by {table.model}" if audit.models else ""
    finding = f"{group}: {metric_name(name)} is {_contrast(table, name, metric)}{by}."
    detail = (
        f"{upper_first(metric_name(name))} is {METRICS[name].meaning}. The whole 95% interval "
        f"of the ratio, {interval(metric.ratio_low, metric.ratio_high)}, is outside the band."
    )
    if metric.disadvantaged is False and not audit.favourable:
        detail = f"The gap is against {reference_name(table.reference)}. {detail}"
    others = list(dict.fromkeys(name for _, name, *_ in found if name != group))
    return finding, detail + f" There are also breaches for {listing(others)}." * bool(others)


def _contrast(table: AuditTable, name: str, metric: Metric) -> str:
    rival = reference_name(table.reference)
    rates = [group.metrics[name].value for group in table.groups if group.group == table.reference]
    if rates:
        return f"{percent(metric.value)}, against {percent(rates[0])} for {rival}"
    if metric.ratio is None:
        return f"{percent(metric.value)}, with no defined ratio to that of {rival}"
    return f"{decimal(metric.ratio)} times that of {rival}"


def _breaches(table: AuditTable, judged: list[str]) -> list[tuple[str, str, Metric]]:
    """The proven breaches, with those that harm the group first."""
    proven = {
        (group, name)
        for criterion in table.criteria
        if criterion.name in judged
        for group, name in product(criterion.breached, criterion.metrics)
    }
    found = [(g.group, *named) for g in table.groups for named in g.metrics.items()]
    breaches = [each for each in found if each[:2] in proven and each[2].verdict == "breach"]
    return sorted(breaches, key=lambda each: (not each[2].disadvantaged, -proven_gap(each[2])))


def _also_open(incidents: list[Incident]) -> str:
    """Name a few incidents, or else the groups that have them."""
    if len(incidents) <= _MOST_NAMED:
        names = listing([*map(incident_name, incidents)])
        return f"Also open: {names}." if incidents else ""
    if shared := next((each for each in incidents if each.joined), None):
        more = plural(len(incidents) - 1, "more incident")
        return f"Also open: {incident_name(shared)}, and {more}."
    groups = list(dict.fromkeys(who(each) for each in incidents if each.group))
    whose = f", for {listing(groups)}" if groups else ""
    return f"Also open: {plural(len(incidents), 'incident')}{whose}."


def _without_data(run: Run, faults: list[Incident]) -> Summary:
    """Say what is missing. A stopped run leads with what stopped it, its last data incident."""
    if run.stopped and faults:
        first = [each for each in run.incidents if each.kind == "data"][-1]
        return Summary(*STATUSES["no_data"], _title(first, run), "No rows were taken in.")
    if not faults or any(incident.cause == "stale" for incident in faults):
        return Summary(*STATUSES["no_data"], *_nothing_new(run))
    detail = _joined(_also_open(faults[1:]), lagging(run) or _NOT_JUDGED)
    return Summary(*STATUSES["no_data"], _title(faults[0], run), detail)


def _nothing_new(run: Run) -> tuple[str, str]:
    """A first run on an old file takes leads in, and still has none to judge as of today."""
    taken = run.rows.used + run.caught_up
    if not taken:
        return "There are no new leads to judge.", "Without them there is no evidence either way."
    detail = (
        f"{plural(taken, 'older lead')} went into earlier periods. To see one of those, "
        "give `calfair report` its date with `--as-of`."
    )
    return "The leads are too old to say anything about today.", detail


def _without_incident(run: Run) -> Summary:
    if run.status == "warming_up":
        baseline = "Drift needs a baseline, and so more weeks of leads."
        detail = _joined(baseline, outside(run), behind(run))
        return Summary(*STATUSES["warming_up"], "It is too early to judge.", detail)
    detail = _joined(lagging(run), outside(run), suspect(run), too_small(run), delay(run))
    if run.status != "ok":
        finding = "No incident is open, but this is not an all-clear."
        return Summary(*STATUSES["inconclusive"], finding, detail or "The intervals are too wide.")
    unseen = sum(group.n for group in unseen_groups(run))
    if outside(run) or unseen > _UNSEEN_SHARE * sum(group.n for group in run.groups):
        return Summary("unsure", "No incident", "Nothing calls for an alert.", detail)
    where = "the groups large enough to judge" if unseen else "any group"
    return Summary(*STATUSES["ok"], f"No drift or breach was found in {where}.", detail)


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
