"""The latest runs in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from calfair.report.ranking import CHECKED, is_waived, metric_of
from calfair.results.assessment import Assessment
from calfair.results.incidents import Kind, Severity
from calfair.results.run import Run, Status

_OF_METRIC = ["attribute", "group", "metric"]
_GAUGES = {
    "last_run_timestamp_seconds": ("The as-of time of the latest run.", []),
    "status": ("1 for the latest run's status, 0 for the others.", ["status"]),
    "rows": ("Rows of the latest run, by what became of them.", ["fate"]),
    "open_incidents": ("Open incidents that are not accepted or silenced.", ["kind", "severity"]),
    "waived_incidents": ("Open incidents that are accepted or silenced.", []),
    "calibrator_version": ("The live calibrator; 0 changes nothing.", []),
    "calibration_error": ("Expected calibration error over the window.", ["stage"]),
    "log_loss": ("Log loss over the window.", ["stage"]),
    "total_loss": ("The sum of |ratio - 1| over groups and five rates.", ["attribute"]),
    "leads": ("Leads in the window.", ["attribute", "group"]),
    "rate": ("A group's rate; absent while undefined.", _OF_METRIC),
    "ratio": ("A group's rate over the reference's; absent while undefined.", _OF_METRIC),
    "ratio_low": ("The lower end of the ratio's 95% interval.", _OF_METRIC),
    "ratio_high": ("The upper end of the ratio's 95% interval.", _OF_METRIC),
    "breach": ("1 if the whole interval is outside the band; absent while undefined.", _OF_METRIC),
}

_Sample = tuple[str, tuple[str, ...], float | None]


def exposition(runs: Iterable[Run]) -> str:
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(f"calfair_{name}", meaning, ["monitor", *labels], registry=registry)
        for name, (meaning, labels) in _GAUGES.items()
    }
    for run in runs:
        for name, labels, value in _samples(run):
            if value is not None:
                gauges[name].labels(run.monitor, *labels).set(value)
    return generate_latest(registry).decode()


def _samples(run: Run) -> Iterable[_Sample]:
    yield "last_run_timestamp_seconds", (), run.as_of.timestamp()
    yield from (("status", (status,), status == run.status) for status in get_args(Status))
    yield from (("rows", (fate,), rows) for fate, rows in run.rows if fate != "read")
    yield from _incidents(run)
    yield "calibrator_version", (), run.serving.calibrator
    for stage, quality in run.calibration or ():
        yield "calibration_error", (stage,), quality and quality.ece
        yield "log_loss", (stage,), quality and quality.log_loss
    for table in (run, *run.breakdowns):
        yield from _groups(table)


def _incidents(run: Run) -> Iterable[_Sample]:
    still_open = [incident for incident in run.incidents if incident.state == "open"]
    active = Counter((each.kind, each.severity) for each in still_open if not is_waived(each))
    for labels in product(get_args(Kind), get_args(Severity)):
        yield "open_incidents", labels, active[labels]
    yield "waived_incidents", (), len(still_open) - active.total()


def _groups(table: Assessment) -> Iterable[_Sample]:
    yield "total_loss", (table.attribute,), table.total_loss
    for group in table.groups:
        yield "leads", (table.attribute, group.group), group.n
        for name in (*CHECKED, "influence"):
            metric, labels = metric_of(group, name), (table.attribute, group.group, name)
            yield "rate", labels, metric.value
            yield "ratio", labels, metric.ratio
            yield "ratio_low", labels, metric.ratio_low
            yield "ratio_high", labels, metric.ratio_high
            if metric.verdict != "undefined":
                yield "breach", labels, metric.verdict == "breach"
