"""Recognise stored leads that come again under new ids, and the leads of another source."""

import os
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import product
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


def doubt_new_ids(
    new: pd.DataFrame, read: np.ndarray, newest: datetime, log: RowLog
) -> tuple[Doubt | None, pd.Series]:
    """Judge the new ids that are no newer than the `newest` stored lead.

    `read` holds the keys that the export gave. The series maps the key of each lead that is a
    stored one to that one's key.
    """
    none, late = pd.Series([], dtype=np.int64), new[new["time"] <= newest]
    if not too_many(late, log):
        return None, none
    start, end = late["time"].min() - timedelta(days=8), late["time"].max() + timedelta(days=1)
    stored = log.between(start, end, COMPARED)
    if stored.empty:
        return None, none
    is_absent = ~stored["key"].isin(read)
    absent = stored[is_absent]
    # An export that holds most stored leads should hold the rest, so their absence tells too.
    twins = _twins(late, absent, by_chance=is_absent.mean() > 0.5)
    if too_many(renamed := late[late["key"].isin(twins.index)], log):
        # A shift of some hours moves a few to another day, or past the newest stored lead.
        rest = new[~new["key"].isin(twins.index) & (new["time"] <= newest + timedelta(days=1))]
        if scoring := _scoring(late, absent):
            gone = absent[
                ~absent["key"].isin(twins) & (absent["time"] >= start + timedelta(days=7))
            ]
            twins = pd.concat([twins, _pairs(rest, gone, None, scoring)])
            renamed = new[new["key"].isin(twins.index)]
        finding = f"{files_of(renamed)} brings {len(renamed):,} stored leads under new ids"
        reason = "it is a stored lead under a new id"
        return Doubt(f"{finding}{whose(renamed)}.", rows=renamed, reason=reason), twins
    if is_absent.mean() > 0.5 and _take_their_place(late, absent, len(new)):
        finding = (
            f"{files_of(late)} brings {len(late):,} unknown leads from "
            f"{late['time'].min():%Y-%m-%d} to {late['time'].max():%Y-%m-%d}, and lacks "
            f"{len(absent):,} that are stored for that time."
        )
        return Doubt(finding, f"Check its ids. {OWN_NAME}"), none
    copies = late[late["key"].isin(_twins(late, stored[~is_absent], by_chance=True).index)]
    if too_many(copies, log):
        finding = f"{files_of(copies)} holds {len(copies):,} stored leads again under second ids"
        reason = "it repeats a stored lead under another id"
        return Doubt(f"{finding}{whose(copies)}.", rows=copies, reason=reason), none
    return None, none


def _twins(late: pd.DataFrame, stored: pd.DataFrame, *, by_chance: bool) -> pd.Series:
    """Pair leads on the closest likeness that pairs nearly as many as any.

    The export may also have lost its seconds or its time zone, or been scored again. If leads
    could match `by_chance`, a likeness counts only if it does clearly better than chance.
    """
    best = pd.Series([], dtype=np.int64)
    if stored.empty:
        return best
    for columns, unit in product((_scoring(late, stored), []), ("us", "min", "D")):
        pairs, *controls = (
            _pairs(late.assign(time=late["time"] - shift), stored, unit, columns)
            for shift in (timedelta(0), *(_CONTROLS if by_chance else ()))
        )
        is_telling = _beats_chance(len(pairs), max(map(len, controls), default=0), len(late))
        if is_telling and len(pairs) > 1.1 * len(best):
            best = pairs
    return best


def _scoring(late: pd.DataFrame, stored: pd.DataFrame) -> list[str]:
    return [name for name in ("score", "feature_digest") if name in late and name in stored]


def _beats_chance(paired: int, by_chance: int, among: int) -> bool:
    """Whether far more are paired than by chance or, where most would be, far fewer are left."""
    more = paired > 2 * by_chance and paired - by_chance >= 4 * np.sqrt(by_chance + 1)
    return bool(more or (among - by_chance >= 20 and among - paired < (among - by_chance) / 4))


def _pairs(
    late: pd.DataFrame, stored: pd.DataFrame, unit: str | None, columns: list[str]
) -> pd.Series:
    """Map late leads' keys to those of stored leads alike in group, `columns` and time."""
    alike = ["group", *columns, *(["time"] if unit else [])]

    def signed(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.sort_values("time", kind="stable")
        rows = rows.assign(time=rows["time"].dt.floor(unit or "us"))[["key", *alike]]
        return rows.assign(nth=rows.groupby(alike, dropna=False).cumcount())

    pairs = signed(late).merge(signed(stored), on=[*alike, "nth"], suffixes=("", "_was"))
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
