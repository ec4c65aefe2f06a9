"""Scoring a file of leads with what is live now. The store is only read."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import DataError
from calfair.intake.files import read_table
from calfair.intake.leads import to_leads
from calfair.monitor import archive
from calfair.monitor.leads import scoring
from calfair.monitor.periods import now
from calfair.monitor.workspace import Workspace

_ADDED = ("probability", "selected", "problem")
_AFTER_EVERY_SWITCH = datetime(9999, 1, 1, tzinfo=UTC)


def score_file(
    monitor: Monitor, path: str | Path, connect: Connect = from_environment
) -> pd.DataFrame:
    """The file's table with `probability` and `selected`, and `problem` if a row has one.

    `attrs["notes"]` lists what the caller should be told.
    """
    if not (monitor.model or monitor.columns.score):
        raise DataError("Scoring needs a `model` section or `columns.score` in the monitor file.")
    table = read_table(path, encoding=monitor.source.encoding, sheet=monitor.source.sheet)
    with Workspace.open(monitor, connect) as work:
        leads, problems = _read(work, table)
        scored = _serve(work, leads)
        notes = scoring.as_notes(scoring.unseen_values(work, scored)) if monitor.model else []
    selected = scored["selected"].astype("Int8").mask(scored["selected"] == scoring.UNDECIDED)
    table = table.rename(columns={name: f"{name} (input)" for name in _ADDED})
    table = table.assign(probability=scored["probability"], selected=selected)
    if selected.isna().any():
        notes.append("`selected` is blank where no cut is live yet. Set `decision.threshold`.")
    if len(problems):
        table["problem"] = problems
        notes.append(f"{len(problems):,} rows could not be scored; the column `problem` says why.")
    table.attrs["notes"] = [*table.attrs.get("notes", []), *notes]
    return table


def _read(work: Workspace, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that can be scored, and the reason for each that cannot."""
    model = archive.current_model(work)
    if model and (switch := archive.switch_to(work, model)):
        archive.remember(work, model)
        work.timeline.add_model(switch, now())
    leads, problems = to_leads(
        table,
        work.monitor,
        features=model.features if model else {},
        cursor=work.state.cursors.get("leads"),
        roles=["score", "model", *["group"] * work.monitor.calibration.by_group],
    )
    problems = pd.concat(
        [problems, scoring.blank_features(leads, model.needs_values if model else [])]
    )
    reasons = problems["reason"][~problems.index.duplicated()]
    if len(reasons) == len(leads) > 0:
        raise DataError(f"No row can be scored. In the first, {reasons.iloc[0]}.")
    leads = leads.drop(reasons.index).assign(time=pd.Timestamp(_AFTER_EVERY_SWITCH))
    return leads.assign(group=leads.get("group", "")), reasons


def _serve(work: Workspace, leads: pd.DataFrame) -> pd.DataFrame:
    monitor = work.monitor
    leads = scoring.with_raw(work, leads)
    work.timeline.follow_settings(monitor, leads["model"].unique(), work.state.head, now())
    leads = scoring.with_probability(work, leads)
    if not monitor.decision.top:
        return scoring.with_decision(work, leads, logs_refusals=False)
    values = scoring.compared_with_cut(leads, monitor.applies_to)
    cut = scoring.top_cut(values, monitor.decision.top)
    return leads.assign(selected=values >= (np.inf if cut is None else cut))
