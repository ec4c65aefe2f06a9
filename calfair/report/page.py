"""Self-contained HTML pages: no scripts, and nothing fetched."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from calfair.report.caveats import unseen_groups
from calfair.report.changes import changes
from calfair.report.clock import local
from calfair.report.incident_chart import Series
from calfair.report.ranking import CHECKED, rank
from calfair.report.reading import unused_lines
from calfair.report.rendering import render
from calfair.report.serving import calibration_story, decision_rule, share_selected
from calfair.report.trends import Trends
from calfair.report.verdict import Summary, audit_verdict, run_verdict
from calfair.results.audit import Audit, Density
from calfair.results.run import History, Run


def render_run(
    run: Run,
    history: History,
    *,
    templates: str | None = None,
    series: Series | None = None,
    validated: Run | None = None,
) -> str:
    context = run_context(run, history, series=series, validated=validated)
    return render("run.html", templates=templates, **context)


def render_audit(audit: Audit) -> str:
    ranking = rank(audit, metrics=CHECKED)
    return render(
        "audit.html",
        audit=audit,
        verdict=audit_verdict(audit),
        ranking=ranking,
        positive_part=positive_part,
        unit="row",
    )


def positive_part(audit: Audit, density: Density) -> list[float]:
    """In each bin, the group's positives as a share of the whole group."""
    group = next(each for each in audit.groups if each.group == density.group)
    base_rate = (group.tp + group.fn) / group.n
    pairs = zip(density.positive or (), density.share, strict=False)
    return [min(base_rate * positive, whole) for positive, whole in pairs]


def run_context(
    run: Run,
    history: History,
    since: datetime | None = None,
    series: Series | None = None,
    verdict: Summary | None = None,
    validated: Run | None = None,
) -> dict[str, Any]:
    """Gather the variables of the report's and the digest's templates.

    A `verdict` replaces the run's own, for a reader who is not shown all of its incidents.
    `validated` is the run whose checks are shown, if that is another.
    """
    run, history = local(run, run), local(history, run)
    return {
        "run": run,
        "history": history,
        "note": run.settings.get("report", {}).get("note"),
        "verdict": verdict or run_verdict(run),
        "changes": changes(run, history, since),
        "ranking": rank(run, run.incidents),
        "trends": Trends(run, history),
        "series": series or {},
        "absent": _absent_groups(run, history),
        "last_with_leads": next((p.as_of for p in reversed(history.points) if p.used), None),
        "validated": local(validated, run) if validated else run,
        "unseen": unseen_groups(run),
        "calibration_story": calibration_story(run),
        "decision": decision_rule(run.serving),
        "share_selected": share_selected(run),
        "unused": unused_lines(run),
        "settings": list(_flat(run.settings)),
    }


def _absent_groups(run: Run, history: History) -> list[str]:
    """The groups that the monitor has seen, but that have no leads in this run's window."""
    seen = {each.group for each in run.sensitivity}
    seen.update(*(point.ratios.get("selection_rate", ()) for point in history.points))
    return sorted(seen - {group.group for group in run.groups}, key=str.casefold)


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value not in (None, []):
            yield prefix + name, ", ".join(map(str, value if isinstance(value, list) else [value]))
