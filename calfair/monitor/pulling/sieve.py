"""Sorting what was read into rows that are news and rows that are not.

A row is news unless the store holds it as it is. Of an id's copies, those in the newest file
count. There, one with an outcome replaces one without, and copies that disagree are in conflict.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calfair.evaluate.labels import instants
from calfair.store import parquet
from calfair.store.rows import Rows, keys_of

CONFLICT = "its id appears more than once in one file, with different values"
_OUTCOME = ["outcome", "outcome_time"]


def identify(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Add the hashes that tell rows apart: `key`, `facts` (less the outcome) and `digest`.

    Features are left out. A CRM's counters keep moving after a lead was scored, and the lead
    is judged on the values it had when it was first seen.
    """
    facts = [name for name in rows if name not in ("id", "line", *_OUTCOME) and name[:2] != "x:"]
    rows = rows.assign(key=keys_of(rows["id"]))
    rows["facts"] = _hash(rows[["key", *sorted(facts)]])
    return rows.assign(digest=_hash(rows[["facts", *_OUTCOME]]), source=source)


def _hash(rows: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(rows, index=False).to_numpy().view(np.int64)


class Sieve:
    """Takes a pull's chunks one at a time, keeping only a few numbers for each row in memory."""

    def __init__(self, stored: Rows, folder: str) -> None:
        self._stored = stored
        self._prefix = f"{folder}/read-{stored.kind}"
        self._seen: list[dict[str, np.ndarray]] = []

    def compare(self, rows: pd.DataFrame, source: str) -> pd.DataFrame:
        """Add `known` (the id is stored), `news`, and `superseded`.

        A superseded row is unchanged in its own file but has been corrected by another.
        """
        versions = self._stored.versions(rows, ["digest", "source"])
        if versions.empty:
            return rows.assign(known=False, news=True, superseded=False)
        known, same = _last_digest_matches(rows, versions)
        superseded = ~same & _last_digest_matches(rows, versions[versions["source"] == source])[1]
        return rows.assign(known=known, news=~same & ~superseded, superseded=superseded)

    def add(self, rows: pd.DataFrame, origin: int) -> None:
        rows = rows[~rows["superseded"]]
        self._seen.append(
            {
                "key": rows["key"].to_numpy(copy=True),
                "facts": rows["facts"].to_numpy(copy=True),
                "outcome": rows["outcome"].fillna(-1).to_numpy(np.int8),
                "outcome_time": instants(rows["outcome_time"]).copy(),
                "news": rows["news"].to_numpy(copy=True),
                "origin": np.broadcast_to(np.int32(origin), len(rows)),
            }
        )
        if rows["news"].any():
            news = rows[rows["news"]].drop(columns=["news", "superseded"])
            parquet.write(
                self._stored.files, self._name(len(self._seen) - 1), parquet.to_table(news)
            )

    def keys(self) -> np.ndarray:
        """Of every readable, valid row."""
        return self._column("key")

    def settle(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """For each chunk, the news that counts and the news that is in conflict."""
        replaced, in_conflict = self._duplicates()
        start = 0
        for chunk, seen in enumerate(self._seen):
            positions = start + np.flatnonzero(seen["news"])
            start += len(seen["news"])
            if len(positions):
                rows = parquet.read_frame(self._stored.files, self._name(chunk))
                conflict = in_conflict[positions]
                yield rows[~replaced[positions] & ~conflict], rows[conflict]

    def _duplicates(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.keys()
        replaced, in_conflict = np.zeros((2, len(keys)), bool)
        ordered = np.sort(keys)
        repeated = pd.Index(ordered[1:][ordered[1:] == ordered[:-1]]).unique()
        positions = np.flatnonzero(repeated.get_indexer(keys) >= 0)
        if len(positions):
            columns = {name: self._column(name)[positions] for name in self._seen[0]}
            winners, conflicts = _choose(pd.DataFrame(columns, index=positions))
            replaced[positions] = True
            replaced[winners] = False
            in_conflict[conflicts] = True
        return replaced, in_conflict

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([seen[name] for seen in self._seen] or [np.empty(0, np.int64)])

    def _name(self, chunk: int) -> str:
        return f"{self._prefix}-{chunk}.parquet"


def _last_digest_matches(
    rows: pd.DataFrame, versions: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's key is among the versions, and whether the last of them equals it."""
    last = versions.drop_duplicates("key", keep="last")
    position = pd.Index(last["key"]).get_indexer(rows["key"])
    digests = np.append(last["digest"].to_numpy(), 0)
    return position >= 0, (position >= 0) & (digests[position] == rows["digest"].to_numpy())


def _choose(copies: pd.DataFrame) -> tuple[pd.Index, pd.Index]:
    """The copy of each id that counts, and the copies in conflict."""
    copies = copies[copies["origin"] == copies.groupby("key")["origin"].transform("max")]
    values = copies.assign(outcome=copies["outcome"].where(copies["outcome"] >= 0))
    conflict = values.groupby("key")[["facts", "outcome"]].transform("nunique").max(axis=1) > 1
    # A lead with two deals was won when the first of them closed.
    ranked = copies[~conflict].sort_values(["outcome", "outcome_time"], ascending=[False, True])
    return ranked.drop_duplicates("key").index, copies.index[conflict]
