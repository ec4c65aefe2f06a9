"""Compact tables for the terminal. Nothing here reads users' text as markup."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from calfair import words
from calfair.report.clock import local
from calfair.report.incidents import advice, by_group, reasons, standing
from calfair.report.ranking import (
    CHECKED,
    featured,
    is_reference,
    measured,
    metric_of,
    rank,
)
from calfair.report.reading import unused_lines
from calfair.report.serving import decision_rule, share_selected
from calfair.report.verdict import STATUSES, Summary, audit_verdict, run_verdict
from calfair.results.assessment import Assessment, Estimate, Group
from calfair.results.audit import Audit, AuditTable, Criterion, Individual
from calfair.results.incidents import Incident
from calfair.results.run import Point, Rows, Run

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "pass": "green", "breach": "red"}
_MOST_GROUPS = 12
_MOST_INCIDENTS = 6
_MOST_INTERVALS = 3
_MOST_PROXIES = 5
_MOST_REASONS = 5


def say(text: str = "", style: str = "") -> None:
    """Print one line, left unwrapped so that paths and commands can be copied."""
    Console().print(Text(words.printable(text), style), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print a table, with figures set to the right in all columns but the first."""
    table = Grid(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    cells = [[_text(cell) for cell in row] for row in rows]
    for column, heading in enumerate(headings):
        figures = column and any(row[column].plain.lstrip("+−")[:1].isdigit() for row in cells)
        table.add_column(_text(heading), justify="right" if figures else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    say()
    Console().print(table)


def show_run(run: Run) -> None:
    run = local(run, run)
    say(f"{run.monitor}, as of {words.minute(run.as_of)}", "dim")
    if note := run.settings.get("report", {}).get("note"):
        say(note, "dim")
    _show_verdict(run_verdict(run))
    _show_incidents(run)
    _show_groups(run, featured(run, run.incidents), run.incidents)
    say()
    _show_rows(run.rows, run.set_aside, run.caught_up)
    for line in filter(None, [*unused_lines(run), share_selected(run)]):
        say(line)
    model = f"model {run.serving.model}, " if run.serving.model else ""
    say(f"Live: {model}calibrator {run.serving.calibrator}; {decision_rule(run.serving)}.")
    if run.report:
        say(f"Report: {run.report}")


def _show_assessment(assessment: Assessment) -> None:
    _show_groups(assessment, (*CHECKED, "influence"), unit="Rows")
    if assessment.total_loss is not None:
        say(f"Total loss: {words.decimal(assessment.total_loss, 4)}")


def show_audit(audit: Audit) -> None:
    _show_verdict(audit_verdict(audit))
    _show_assessment(audit)
    if audit.criteria:
        show_table(["Criterion", "Verdict", "Breached for"], map(_criterion_row, audit.criteria))
    for table in audit.breakdowns:
        fresh = [note for note in table.notes if note not in audit.notes]
        _show_assessment(table.model_copy(update={"notes": fresh}))
    if audit.models:
        show_table(["Model", "Accuracy", "Total loss"], map(_model_row, audit.models))
    if audit.proxies:
        strongest = [*audit.proxies.features[:_MOST_PROXIES], audit.proxies.together]
        rows = ([proxy.feature, words.decimal(proxy.auc), proxy.group] for proxy in strongest)
        show_table([f"Proxy for {audit.attribute}", "AUC", "Gives away best"], rows)
    if audit.individual:
        _show_individual(audit.individual)
    say()
    _show_rows(audit.rows, audit.set_aside)


def show_history(points: Sequence[Point]) -> None:
    if not points:
        say("There are no runs yet.")
        return
    headings = ["As of (UTC)", "Status", "Leads", "Calibrator", "Open incidents"]
    show_table(headings, map(_history_row, points))


def _show_verdict(verdict: Summary) -> None:
    colour = _STYLES.get(verdict.tone, "")
    say(f"{verdict.sign} {verdict.label}. {verdict.sentence}", f"bold {colour}")
    if verdict.detail:
        say(verdict.detail)


def _show_rows(rows: Rows, set_aside: dict[str, int], caught_up: int = 0) -> None:
    say(words.accounting(rows, caught_up))
    for reason, number in Counter(set_aside).most_common(_MOST_REASONS):
        say(f"  {words.count(number)}: {reason}")


def _criterion_row(criterion: Criterion) -> list[str | Text]:
    verdict = Text(words.VERDICTS[criterion.verdict], _STYLES.get(criterion.verdict, ""))
    return [criterion.name, verdict, words.listing(criterion.breached, 2)]


def _model_row(model: AuditTable) -> list[str]:
    accuracy = model.overall.get("accuracy", Estimate()).value
    return [model.model, words.percent(accuracy), words.decimal(model.total_loss, 4)]


def _show_individual(check: Individual) -> None:
    say()
    if check.consistency is not None:
        say(f"{words.percent(check.consistency)} of a row's most similar rows get its decision.")
    if check.groups:
        rows = (
            [each.group, words.percent(each.selection_rate), words.percent(each.neighbours_rate)]
            for each in check.groups[:_MOST_GROUPS]
        )
        show_table(["Group", "Selected", "Similar rows of other groups"], rows)
    if check.swaps:
        swaps = (
            [swap.group, swap.as_group, *map(words.count, (swap.n, swap.gained, swap.lost))]
            for swap in check.swaps[:_MOST_GROUPS]
        )
        show_table(["Group", "Scored as", "Rows", "Newly selected", "No longer selected"], swaps)


def _history_row(point: Point) -> list[str | Text]:
    tone, label = STATUSES[point.status]
    keys = [key.partition("/")[2] for key in point.open_incidents]
    more = f" +{len(keys) - 1}" * (len(keys) > 1)
    return [
        f"{point.as_of:%Y-%m-%d %H:%M}",
        Text(label, _STYLES.get(tone, "")),
        words.count(point.used),
        str(point.serving.calibrator),
        keys[0] + more if keys else words.ABSENT,
    ]


def _show_incidents(run: Run) -> None:
    incidents = [each for together in by_group(run) for each in together]
    incidents += [each for each in run.incidents if each.state == "resolved"]
    for incident in incidents[:_MOST_INCIDENTS]:
        say()
        if incident.state == "resolved":
            say(f"{incident.key}: resolved", "bold")
            continue
        opened = words.day(incident.opened_at)
        paged_at = incident.paged_at if incident.severity == "page" else None
        paged = f" since {words.day(paged_at)}" if paged_at else ""
        say(f"{incident.key}: {incident.severity}{paged}, open since {opened}", "bold")
        for line in filter(None, _incident_lines(incident)):
            say(f"  {line}")
    if more := incidents[_MOST_INCIDENTS:]:
        say(f"And {words.plural(len(more), 'more incident')}; --json gives them all.")


def _incident_lines(incident: Incident) -> list[str]:
    why = reasons(incident)
    facts = [
        incident.summary,
        *(f"{'Also' if place else 'Why'}: {reason}" for place, reason in enumerate(why)),
        incident.verification.summary if incident.verification else "",
    ]
    if waiver := standing(incident):
        return [*facts, waiver]
    todo = f"What to do: {advice(incident)}"
    return [*facts, todo, incident.next_step and f"Next: {incident.next_step}"]


def _show_groups(
    assessment: Assessment,
    metrics: Sequence[str],
    incidents: Sequence[Incident] = (),
    unit: str = "Leads",
) -> None:
    shown, folded = rank(assessment, incidents, metrics=metrics, most=_MOST_GROUPS)
    if shown:
        metrics = measured(assessment, metrics)
        headings = [words.upper_first(words.metric_name(metric)) for metric in metrics]
        rows = (_group_row(assessment, group, metrics) for group in shown)
        show_table([assessment.attribute or "Group", unit, *headings], rows)
        say(_key(assessment), "dim")
        say(", ".join(words.VERDICTS.values()) + ", by the 95% interval.", "dim")
        if any(each.state == "open" and each.ratio is not None for each in incidents):
            say("An incident covers its own leads, so its figures can differ from these.", "dim")
    if folded:
        say(f"And {words.plural(len(folded), 'more group')}; --json gives them all.", "dim")
    for note in assessment.notes:
        say(f"Note: {note}")


def _group_row(assessment: Assessment, group: Group, metrics: Sequence[str]) -> list[str | Text]:
    """A group's ratios and verdicts, with intervals if they fit in 80 columns."""
    cells = []
    for name in metrics:
        metric = metric_of(group, name)
        cell = Text(style=_STYLES.get(metric.verdict, ""))
        if is_reference(assessment, group, name):
            write = words.decimal if name == "influence" else words.percent
            cell = Text(write(metric.value), "dim")
        elif metric.verdict == "undefined":
            cell.append(words.ABSENT)
        else:
            cell.append(f"{words.decimal(metric.ratio)} {words.VERDICTS[metric.verdict][0]}")
            if len(metrics) <= _MOST_INTERVALS:
                ends = words.interval(metric.ratio_low, metric.ratio_high).replace(" to ", "–")
                cell.append(f" {ends}", "dim")
        cells.append(cell)
    return [group.group, words.count(group.n), *cells]


def _key(assessment: Assessment) -> str:
    own = ", whose own rates are shown" * (assessment.reference != "rest")
    band = words.interval(assessment.band, 1 / assessment.band)
    return f"Ratios to {words.reference_name(assessment.reference)}{own}. Band: {band}."


def _text(cell: str | Text) -> Text:
    return cell if isinstance(cell, Text) else Text(words.printable(cell))
