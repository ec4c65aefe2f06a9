"""Settle which copy of an id counts, when a read holds several.

The newest file has the last word on a lead's group, time and outcome. Its score and features are
those of its first copy: the earliest in the oldest file.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from calfair.metrics.labels import instants
from calfair.monitor.ingest.compare import (
    Compared,
    count_ignored,
    frozen_differences,
    hash_rows,
    with_feature_digest,
)
from calfair.monitor.ingest.corrections import OF_OUTCOME, reconcile
from calfair.schema import GROUPS, SCORING
from calfair.store import parquet
from calfair.store.files import Files
from calfair.store.parquet import Columns

CONFLICT = "its id appears more than once in one file, with different values"
WAITING = -1
"""The origin of the rows that waited in the store, which are older than any file."""


class Deduplicator:
    """Takes a read's chunks one at a time, keeping only a few numbers for each row in memory."""

    def __init__(self, files: Files, prefix: str) -> None:
        self._files, self._prefix = files, prefix
        self._chunks: list[dict[str, np.ndarray]] = []
        self._corrections: list[pd.DataFrame] = []
        self._ignored: list[pd.DataFrame] = []
        self._size = 0
        self._has_stored = False

    def add(self, compared: Compared, origin: int) -> None:
        rows = compared.rows
        position = pd.Series(self._size + np.arange(len(rows)), rows.index)
        self._size += len(rows)
        self._has_stored |= origin != WAITING and bool(rows["known"].any())
        self._chunks.append(_summary(rows) | {"origin": np.broadcast_to(origin, len(rows))})
        self._ignored.append(compared.ignored)
        valid = compared.corrections[compared.corrections.index.isin(rows.index)]
        if len(valid) and origin != WAITING:
            self._corrections.append(valid.set_axis(position[valid.index]))
        if rows["news"].any():
            news = rows[rows["news"]].drop(columns="news")
            parquet.write(self._files, self._name(len(self._chunks) - 1), parquet.to_table(news))

    def keys(self, *, waiting: bool = True) -> np.ndarray:
        """Of every readable, valid row."""
        keys = self._column("key")
        return keys if waiting else keys[self._column("origin") != WAITING]

    def has_only_strangers(self) -> bool:
        """Whether the source gave rows, and none that is stored or waiting."""
        keys, waited = self.keys(), self._column("origin") == WAITING
        given = keys[~waited]
        return bool(len(given)) and not (self._has_stored or np.isin(keys[waited], given).any())

    def share_of_news(self) -> float | None:
        """The share of the source's rows that are new or corrected, if it gave any."""
        news = self._column("news")[self._column("origin") != WAITING]
        return float(news.mean()) if len(news) else None

    def ignored(self) -> dict[str, int]:
        """How many leads came with another score, model version or features than at first."""
        return dict(count_ignored(self._ignored))

    def corrections(self) -> pd.DataFrame:
        """The corrections that the counting copies make."""
        if not self._corrections:
            return pd.DataFrame()
        found, copies = pd.concat(self._corrections), self._copies
        repeats = found.index.isin(copies.index)
        for kind in found.select_dtypes(bool):
            counts = copies.index[copies["counts"]] if kind in OF_OUTCOME else copies["opener"]
            found[kind] &= ~repeats | found.index.isin(counts)
        return found

    def settle(self, columns: Columns = None) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """For each chunk, the news that counts and that in conflict, with at least `columns`."""
        copies = self._copies
        for rows in self._news(columns=columns if copies.empty else None):
            if copies.empty:
                yield rows, rows[:0]
                continue
            found = copies.reindex(rows.index)
            conflict, counts = found["conflict"].eq(True), ~found["counts"].eq(False)
            yield self._as_first_scored(rows[counts]), rows[conflict]

    def _news(
        self, among: np.ndarray | None = None, columns: Columns = None
    ) -> Iterator[pd.DataFrame]:
        """The staged rows under their positions in the read: all, or those `among` some."""
        start = 0
        for number, chunk in enumerate(self._chunks):
            positions = start + np.flatnonzero(chunk["news"])
            start += len(chunk["news"])
            wanted = np.ones(len(positions), bool) if among is None else np.isin(positions, among)
            if wanted.any():
                rows = parquet.read_frame(self._files, self._name(number), columns)
                yield rows.set_axis(positions)[wanted]

    def _as_first_scored(self, rows: pd.DataFrame) -> pd.DataFrame:
        copies = self._copies.loc[rows.index.intersection(self._copies.index)]
        if copies.empty or "time" not in rows:
            return rows
        openers = self._copies.loc[copies["opener"]].set_axis(copies.index)
        rows.loc[copies.index, "time"] = openers["time"].dt.tz_localize("UTC")
        if "decision" in rows:
            decided = openers["decision"][openers["decision"] >= 0]
            rows.loc[decided.index, "decision"] = decided.astype(float)
        firsts = copies["first"][(copies["first"] != copies.index) & ~rows["known"][copies.index]]
        for first in self._news(firsts.to_numpy()) if len(firsts) else ():
            later = firsts[firsts.isin(first.index)]
            rows = self._merged(rows, first.loc[later].set_axis(later.index))
        return rows

    def _merged(self, rows: pd.DataFrame, first: pd.DataFrame) -> pd.DataFrame:
        """The later copies of leads that are not stored yet, set against their first copies."""
        claims = rows.loc[first.index]
        rescored = frozen_differences(claims, first)
        self._ignored.append(rescored[rescored.any(axis=1)].join(claims["key"]))
        merged = reconcile(claims, first, rescored.any(axis=1).to_numpy())
        merged = with_feature_digest(merged.assign(**first.filter(SCORING.columns(claims))))
        return pd.concat([rows.drop(first.index), merged]).sort_index()

    @cached_property
    def _copies(self) -> pd.DataFrame:
        """Each row whose id is repeated, under its position; see `_choose`."""
        keys = self.keys()
        ordered = np.sort(keys)
        repeated = pd.Index(ordered[1:][ordered[1:] == ordered[:-1]]).unique()
        positions = np.flatnonzero(repeated.get_indexer(keys) >= 0)
        if not len(positions):
            return pd.DataFrame(columns=["counts", "conflict", "opener"]).astype({"counts": bool})
        columns = {name: self._column(name)[positions] for name in self._chunks[0]}
        return _choose(pd.DataFrame(columns, index=positions))

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([chunk[name] for chunk in self._chunks] or [np.empty(0, np.int64)])

    def _name(self, chunk: int) -> str:
        return f"{self._prefix}-{chunk}.parquet"


def _summary(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    groups = sorted(GROUPS.columns(rows))
    flags = rows.reindex(columns=["outcome", "decision"]).fillna(-1)
    return {
        "key": rows["key"].to_numpy(copy=True),
        "groups": hash_rows(rows[groups]).astype(np.int32),
        "time": instants(rows["time"]).copy() if "time" in rows else np.zeros(len(rows), "M8[us]"),
        "decision": flags["decision"].to_numpy(np.int8),
        "outcome": flags["outcome"].to_numpy(np.int8),
        "outcome_time": instants(rows["outcome_time"]).copy(),
        "news": rows["news"].to_numpy(copy=True),
    }


def _choose(copies: pd.DataFrame) -> pd.DataFrame:
    """Add whether each copy `counts` or is in `conflict`, and two positions for its id.

    `first` is the first copy of all, and `opener` the first in the newest file. The copy that
    counts is the one in that file with the best outcome. Copies there are in conflict if they
    name different groups, or give different outcomes or decisions for the same time.
    """
    ordered = copies.sort_values(["origin", "time"], kind="stable").assign(at=lambda x: x.index)
    newest = ordered[ordered["origin"] == ordered.groupby("key")["origin"].transform("max")]
    flags = newest[["outcome", "decision"]]
    at_once = flags.where(flags >= 0).groupby([newest["key"], newest["time"]])
    disagree = at_once.transform("nunique").max(axis=1) > 1
    disagree |= newest.groupby("key")["groups"].transform("nunique") > 1
    conflict = disagree.groupby(newest["key"]).transform("any")
    # A lead with two deals was won when the first of them closed.
    ranked = newest[~conflict].sort_values(["outcome", "outcome_time"], ascending=[False, True])
    return copies.assign(
        counts=copies.index.isin(ranked.drop_duplicates("key").index),
        conflict=copies.index.isin(newest.index[conflict]),
        first=ordered.groupby("key")["at"].transform("first"),
        opener=copies["key"].map(newest.groupby("key")["at"].first()),
    )
