"""Keep the values that a rebuild replaces, and put them back if their settings return.

The source may no longer have them, so without this a mistaken setting would lose them for good.
"""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from calfair.schema import ATTRIBUTE, FORMER, GROUPS, Family

_HAD = Family(FORMER("had"))
"""1 for the leads whose value was kept, since a blank may be that value."""


def group_columns(settings: Mapping[str, Any]) -> dict[str, str]:
    """For recorded settings: the stored column of each source column that groups leads."""
    views = [[view] if isinstance(view, str) else view for view in settings["fairness"]["also"]]
    others = {name: ATTRIBUTE(name) for view in views for name in view}
    return others | {settings["columns"]["group"]: "group"}


def versions_of(column: str) -> Family:
    """The columns that keep a stored column's former values, one for each definition."""
    return Family(FORMER("group" if column in GROUPS else column))


def redefined(settings: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, str]:
    """The stored columns whose definition `other` lacks, and where their values are kept."""
    shared = set(_definitions(other).values())
    return {column: kept for column, kept in _definitions(settings).items() if kept not in shared}


def kept(rows: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Add a copy of these `redefined` columns."""
    copies = {name: rows.get(column, float("nan")) for column, name in columns.items()}
    return rows.assign(**copies, **dict.fromkeys(map(_HAD, copies), 1.0))


def was_kept(rows: pd.DataFrame, name: str | None) -> pd.Series:
    return rows.get(_HAD(name or ""), pd.Series(0, rows.index)) == 1


def restored(rows: pd.DataFrame, column: str, name: str, but: pd.Series) -> pd.DataFrame:
    """Move the values that were kept under `name` back, except in the rows that `but` marks."""
    if name not in rows:
        return rows
    now = rows.get(column, rows[name])
    values = now.mask(was_kept(rows, name) & ~but, rows[name]).astype(now.dtype)
    return rows.assign(**{column: values}).drop(columns=[name, _HAD(name)])


def _definitions(settings: Mapping[str, Any]) -> dict[str, str]:
    columns, outcomes = settings["columns"], settings["outcomes"]
    bands = settings["fairness"].get("bands", {})
    outcome = [columns["outcome"], outcomes["positive"], outcomes["source"]]
    found = {role: [name, bands.get(name)] for name, role in group_columns(settings).items()}
    found |= {"outcome": outcome, "outcome_time": [columns["outcome_time"], *outcome]}
    found |= {"time": [columns["time"]], "decision": [columns["decision"]]}
    found["selected"] = found["decision"]
    return {column: versions_of(column)(json.dumps(each)) for column, each in found.items()}
