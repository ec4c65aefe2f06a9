"""Recognise stored leads that come again under new ids, and the leads of another source."""

import os
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from calfair.config.source import Source
from calfair.monitor.ingest.rewrites import Doubt, files_of, too_many, whose
from calfair.store.rows import RowLog

COMPARED = ["time", "group", "source", "score", "feature_digest"]
OWN_NAME = "If this is another source, give its monitor a `name` of its own."
_CONTROLS = (timedelta(days=1), timedelta(days=7))
"""Leads moved this far back can match stored ones only by chance."""
_SHORTEST_SPAN = timedelta(days=28)
"""Over less, leads may well be late: one file of several that missed a run or two."""
_CROWDING = 0.2


def addresses(source: Source, folder: Path) -> list[str]:
    """Digests of where a source is. One of them outlasts a move of the monitor's folder."""
    place = (source.path or source.url or "").rpartition("@")[2].partition("?")[0]
    relative = os.path.relpath(source.path, folder) if source.path and "://" not in place else place
    rest = (source.table, source.query, source.python, None if source.path else source.conn_id)
    return [sha256(repr((each, rest)).encode()).hexdigest()[:16] for each in (place, relative)]


def doubt_late_leads(
    late: pd.DataFrame, read: np.ndarray, news: int, log: RowLog
) -> tuple[Doubt | None, pd.Series]:
    """Judge the new ids that are no newer than the stored leads.

    `read` holds the keys that the export gave, and `news` counts its new ids. The series maps the
    key of each lead that is a stored one to that one's key.
    """
    none = pd.Series([], dtype=np.int64)
    if not too_many(late, log):
        return None, none
    start, end = late["time"].min() - timedelta(days=8), late["time"].max() + timedelta(minutes=1)
    stored = log.between(start, end, COMPARED)
    absent = stored[~stored["key"].isin(read)] if len(stored) else stored
    if absent.empty:
        return None, none
    twins = _twins(late, absent)
    if too_many(renamed := late[late["key"].isin(twins.index)], log):
        finding = f"{files_of(renamed)} brings {len(renamed):,} stored leads under new ids"
        reason = "it is a stored lead under a new id"
        return Doubt(f"{finding}{whose(renamed)}.", rows=renamed, reason=reason), twins
    if len(absent) > len(stored) / 2 and _take_their_place(late, absent, news):
        finding = (
            f"{files_of(late)} brings {len(late):,} unknown leads from "
            f"{late['time'].min():%Y-%m-%d} to {end:%Y-%m-%d}, and lacks {len(absent):,} "
            "that are stored for that time."
        )
        return Doubt(finding, f"Check its ids. {OWN_NAME}"), none
    return None, none


def _twins(late: pd.DataFrame, absent: pd.DataFrame) -> pd.Series:
    """Pair leads on the loosest likeness that matches far more of them than chance does.

    The export may also have lost its seconds or been scored again.
    """
    scoring = [name for name in ("score", "feature_digest") if name in late and name in absent]
    best = pd.Series([], dtype=np.int64)
    for unit, columns in (("us", scoring), ("min", scoring), ("us", []), ("min", [])):
        pairs, *controls = (
            _pairs(late.assign(time=late["time"] - shift), absent, unit, ["group", *columns])
            for shift in (timedelta(0), *_CONTROLS)
        )
        if len(pairs) > max(2 * max(map(len, controls)), 1.1 * len(best)):
            best = pairs
    return best


def _pairs(late: pd.DataFrame, absent: pd.DataFrame, unit: str, columns: list[str]) -> pd.Series:
    def signed(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.sort_values("time", kind="stable")
        rows = rows[["key", *columns]].assign(time=rows["time"].dt.floor(unit))
        return rows.assign(nth=rows.groupby(["time", *columns], dropna=False).cumcount())

    pairs = signed(late).merge(signed(absent), on=["time", *columns, "nth"], suffixes=("", "_was"))
    return pairs.set_index("key")["key_was"]


def _take_their_place(late: pd.DataFrame, absent: pd.DataFrame, news: int) -> bool:
    """Whether the late leads stand where stored ones stood, rather than fill a gap beside them."""
    same_file = absent["source"].isin(late["source"].unique()).mean() > 0.5
    span = late["time"].quantile(0.95) - late["time"].quantile(0.05)
    if span < _SHORTEST_SPAN and not (same_file and len(late) > len(absent) / 2):
        return False
    arrived, stored = (
        rows.groupby([rows["time"].dt.floor("7D"), "group"]).size() for rows in (late, absent)
    )
    crowded = stored.reindex(arrived.index, fill_value=0) >= _CROWDING * arrived
    groups = arrived.index.get_level_values("group")
    unknown = ~groups.isin(absent["group"].unique())
    if same_file and groups[unknown].nunique() > 1:
        crowded |= unknown
    is_large = len(late) >= _CROWDING * len(absent) or (same_file and len(late) > news / 2)
    return bool(is_large and arrived[crowded].sum() > len(late) / 2)
