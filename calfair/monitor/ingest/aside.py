"""Rows that are set aside, each with its reason, until a corrected copy arrives."""

from datetime import datetime

import numpy as np
import pandas as pd

from calfair.dtypes import TEXT
from calfair.errors import DataError
from calfair.store.rows import keys_of
from calfair.store.store import Store

LISTED = ["source", "line", "id", "reason", "value"]
_FEW_ROWS = 30
"""A smaller batch is judged as if it had this many rows, so one typo does not stop a small shop."""


class Aside:
    """The bad rows of one pull."""

    def __init__(self, store: Store, as_of: datetime) -> None:
        self._as_of = as_of
        self._limit = store.monitor.validation.max_bad_share
        self._stored = store.read_list("aside")
        self._before = pd.Index(self._stored.get("mark", []), dtype=np.int64).unique()
        self._found: list[pd.DataFrame] = []
        self.count = 0
        self.newly_bad = 0

    def add(self, rows: pd.DataFrame, problems: pd.DataFrame, table: str) -> pd.DataFrame:
        """Set aside the rows that `problems` names, and return the others."""
        problems = problems[~problems.index.duplicated() & problems.index.isin(rows.index)]
        if problems.empty:
            return rows
        bad = rows.loc[problems.index].drop(columns=["known", "news"], errors="ignore")
        # A row stays the same row when its outcome changes. One with no id or time is its line.
        nameless = bad["id"].isna() & (bad["time"].isna() if "time" in bad else True)
        bad["mark"] = bad["facts"] + bad["line"].astype(np.int64) * nameless
        text = problems[["reason", "value"]].astype(TEXT)
        self._found.append(bad.join(text).assign(table=table, seen=pd.Timestamp(self._as_of)))
        self.count += len(bad)
        # A full export repeats its old bad rows every day, which says nothing about its new ones.
        self.newly_bad += int((self._before.get_indexer(bad["mark"]) < 0).sum())
        return rows.drop(problems.index)

    def list_doubted(self, rows: pd.DataFrame | None, reason: str) -> None:
        """List the rows for which an export is refused as a whole."""
        if rows is not None:
            listed = rows[["source", "line", "id"]].assign(key=keys_of(rows["id"]))
            found = {"reason": reason, "value": "", "seen": pd.Timestamp(self._as_of)}
            self._found.append(listed.assign(mark=listed["key"], **found))

    def refuse_too_many(self, good: int) -> None:
        total = self.newly_bad + good
        if self.newly_bad > self._limit * max(total, _FEW_ROWS):
            reason, count = next(iter(self.reasons().items()))
            raise DataError(
                f"{self.newly_bad:,} of {total:,} new rows are bad, more than "
                f"`validation.max_bad_share` ({self._limit:.0%}). Most often ({count:,}): {reason}."
            )

    def reasons(self) -> dict[str, int]:
        """Commonest first."""
        return self.found()["reason"].value_counts().to_dict() if self._found else {}

    def found(self) -> pd.DataFrame:
        return pd.concat(self._found, ignore_index=True) if self._found else pd.DataFrame()

    def updated_list(self, good_keys: dict[str, np.ndarray]) -> pd.DataFrame | None:
        """The stored list less the rows that are now good, plus this pull's. None if unchanged."""
        stored, found = self._stored, self.found()
        if stored.empty:
            return None if found.empty else found
        gone = stored["mark"].isin(found.get("mark", []))
        for table, keys in good_keys.items():
            listed = pd.Index(stored["key"]).unique()
            gone |= (stored["table"] == table) & stored["key"].isin(
                keys[listed.get_indexer(keys) >= 0]
            )
        if found.empty and not gone.any():
            return None
        return pd.concat([stored[~gone], found], ignore_index=True)
