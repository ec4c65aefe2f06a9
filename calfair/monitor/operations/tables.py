"""Turn a monitor's history into tidy tables, whose columns docs/export.md describes."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from calfair.metrics.tally import UNDECIDED
from calfair.results.assessment import FRAME_COLUMNS
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.schedule import BEGINNING, now
from calfair.schema import UNKNOWN_OUTCOME
from calfair.store.store import Store

TIME = "datetime64[us, UTC]"
_RUNS = {
    "as_of": TIME,
    "is_latest": "boolean",
    **dict.fromkeys(("status", "stopped", "model"), "string"),
    "calibrator": "Int64",
    "cut": "float64",
    **dict.fromkeys(("window_start", "mature_through"), TIME),
    **dict.fromkeys(("rows_read", "rows_used", "rows_set_aside", "open_incidents"), "Int64"),
}
_METRICS = {"as_of": TIME, "is_latest": "boolean", **FRAME_COLUMNS}
_INCIDENTS = {
    **dict.fromkeys(("key", "kind", "severity", "state", "attribute", "group", "metric"), "string"),
    **dict.fromkeys(("opened_at", "resolved_at", "since"), TIME),
    **dict.fromkeys(("ratio", "ratio_low", "ratio_high"), "float64"),
    **dict.fromkeys(("summary", "accepted_by", "silenced_by"), "string"),
    **dict.fromkeys(("accepted_until", "silenced_until"), TIME),
}
_LEADS = {
    "id": "string",
    "time": TIME,
    **dict.fromkeys(("group", "model"), "string"),
    "calibrator": "Int64",
    **dict.fromkeys(("score", "probability", "cut"), "float64"),
    **dict.fromkeys(("selected", "outcome"), "Int64"),
    "outcome_time": TIME,
}


def tidy_tables(store: Store, *, leads: bool = False) -> dict[str, pd.DataFrame]:
    """`runs`, `metrics`, `incidents` and, if asked for, `leads`. Each starts with `monitor`."""
    runs, metrics = {}, {}
    for run in store.ledger.runs():  # A later attempt at the same as-of replaces an earlier one.
        runs[run.as_of] = _run(run)
        if not run.stopped:
            metrics[run.as_of] = run.to_frame().assign(as_of=run.as_of)
    figures = pd.concat(metrics.values(), ignore_index=True) if metrics else pd.DataFrame()
    attribute = store.monitor.columns.group
    incidents = (_incident(each, attribute) for each in store.ledger.history().incidents)
    tables = {
        "runs": _marking_latest(_typed(runs.values(), _RUNS)),
        "metrics": _marking_latest(_typed(figures, _METRICS)),
        "incidents": _typed(incidents, _INCIDENTS),
    }
    if leads:
        tables["leads"] = _leads(store)
    for table in tables.values():
        table.insert(0, "monitor", pd.Series(store.monitor.name, table.index, "string"))
    return tables


def _run(run: Run) -> dict[str, Any]:
    return dict(run.serving) | {
        "as_of": run.as_of,
        "status": run.status,
        "stopped": run.stopped,
        "window_start": run.span and run.span.start,
        "mature_through": run.span and run.span.mature_through,
        "rows_read": run.rows.read,
        "rows_used": run.rows.used,
        "rows_set_aside": run.rows.set_aside,
        "open_incidents": sum(incident.state == "open" for incident in run.incidents),
    }


def _incident(incident: Incident, attribute: str) -> dict[str, Any]:
    row = dict(incident) | {"attribute": incident.view or (incident.group and attribute)}
    for name in ("accepted", "silenced"):
        if waiver := getattr(incident, name):
            row |= {f"{name}_by": waiver.by, f"{name}_until": waiver.until}
    return row


def _leads(store: Store) -> pd.DataFrame:
    leads = _typed(store.leads.between(BEGINNING, now(), list(_LEADS)), _LEADS)
    blanks = {"selected": UNDECIDED, "outcome": UNKNOWN_OUTCOME, "model": ""}
    leads = leads.replace({column: {blank: pd.NA} for column, blank in blanks.items()})
    return leads.sort_values(["time", "id"], ignore_index=True)


def _typed(rows: pd.DataFrame | Iterable[dict[str, Any]], types: dict[str, str]) -> pd.DataFrame:
    """Give a table the same columns and types whatever it holds, as a BI tool needs."""
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    frame = frame.reindex(columns=list(types))
    times = {name: pd.to_datetime(frame[name], utc=True) for name in types if types[name] == TIME}
    return frame.assign(**times).astype(types)


def _marking_latest(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(is_latest=(table["as_of"] == table["as_of"].max()).astype("boolean"))
