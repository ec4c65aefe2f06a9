"""Put an export to every test of whether it can be believed, before any of it is taken in."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from calfair.errors import DataError
from calfair.memory.cursor import Cursor
from calfair.monitor.ingest import new_ids
from calfair.monitor.ingest.collapse import FEWEST, doubt_new_leads
from calfair.monitor.ingest.leakage import doubt_scores
from calfair.monitor.ingest.read import Export
from calfair.monitor.ingest.rewrites import Doubt, files_of, rewrites
from calfair.monitor.ingest.unmatched import doubt_wins
from calfair.schema import OUTCOME, SCORING
from calfair.store.store import Store

_NAMED = ["key", "id", "line"]
_FOR_LEAKS = ["key", "time", "outcome", "score"]
_RECENT = timedelta(days=28)
_SAMPLED = 50_000
"""Scores are tested on about this many leads of each chunk."""


class Scrutiny:
    """The doubts about an export, and what else testing it showed."""

    def __init__(self, store: Store, export: Export) -> None:
        self._store, self._export = store, export
        self.former_keys = pd.Series([], dtype=np.int64)
        """By its new key, the old one of each stored lead that came under a new id."""
        self.unmatched_wins = 0
        self.unmatched_share: float | None = None
        """Of the new wins, if it is high enough to doubt."""
        self._outcomes = _joined(export.news(export.outcomes), [*_NAMED, "source", *OUTCOME])
        self._span: list[pd.Timestamp] = []
        newest = store.state.newest
        of_leads = self._against_history(newest) if newest else self._first_load()
        self.doubts = [doubt for doubt in (*of_leads, self._wins()) if doubt]

    def refuse(self) -> None:
        """Raise a `DataError` that says what is doubted, if anything is."""
        if self.doubts:
            advice = dict.fromkeys(doubt.advice for doubt in self.doubts)
            accept = "If the export is right, take it in with `calfair run --accept-changes`."
            raise DataError(" ".join([*(each.finding for each in self.doubts), *advice, accept]))

    def _against_history(self, newest: datetime) -> Iterator[Doubt | None]:
        store, export = self._store, self._export
        yield from rewrites(export.leads.corrections(), store.leads)
        yield from rewrites(export.outcomes.corrections(), store.outcomes)
        unknown = (rows[~rows["known"]] for rows in export.news(export.leads))
        new = _joined(unknown, [*_NAMED, *new_ids.COMPARED])
        if new.empty:
            return
        self._span.append(new["time"].max())
        doubt, self.former_keys = new_ids.doubt_new_ids(
            new, export.every_key(), newest, store.leads
        )
        yield doubt or self._another_source(new)
        if not doubt:
            yield from self._collapse(newest)

    def _another_source(self, new: pd.DataFrame) -> Doubt | None:
        """Doubt an export that has none of the stored leads, where it should have some."""
        export, monitor = self._export, self._store.monitor
        if not export.leads.has_only_strangers():
            return None
        if export.has_moved:
            finding = "`source` has changed, and the new one holds none of the stored leads."
            return Doubt(finding, new_ids.OWN_NAME)
        last = self._store.state.cursors.get("leads", Cursor()).position
        was_full = (
            last.get("changes_only") is False and new["source"].isin(last.get("files", [])).all()
        )
        if (
            was_full
            and monitor.columns.outcome
            and not monitor.outcomes.source
            and len(new) >= FEWEST
        ):
            finding = (
                f"{files_of(new)} now holds only new leads, so the outcomes of the stored ones "
                "would never arrive."
            )
            return Doubt(finding, "Export the leads that have changed as well.")
        return None

    def _collapse(self, newest: datetime) -> Iterator[Doubt | None]:
        """Test the leads that are newer than any stored one."""
        store, export = self._store, self._export
        chosen = (
            rows[~rows["known"] & rows["time"].between(newest, export.as_of, "right")]
            for rows in export.news(export.leads)
        )
        new = _sampled(chosen)
        if len(new) < FEWEST:
            return
        recent = store.leads.between(newest - _RECENT, newest, [*SCORING.columns(new), "outcome"])
        if recent.empty:
            return
        # As many as are new, so that an export which someone has accepted is the new normal.
        recent = recent.nlargest(len(new), "time")
        yield from doubt_new_leads(new, recent)
        if "score" in new and "score" in recent:
            top = new["score"].max()
            if (new["score"] == top).sum() > 5 * max((recent["score"] >= top).sum(), 1):
                yield self._leak(new)

    def _leak(self, leads: pd.DataFrame) -> Doubt | None:
        outcome = leads["outcome"]
        if len(self._outcomes):
            outcome = leads["key"].map(self._outcomes.set_index("key")["outcome"])
        mature = leads["time"] <= self._export.as_of - self._store.monitor.outcomes.matures_after
        known = mature | outcome.notna()
        return doubt_scores(leads["score"][known].to_numpy(), (outcome[known] == 1).to_numpy())

    def _first_load(self) -> Iterator[Doubt | None]:
        monitor, export = self._store.monitor, self._export
        if monitor.outcomes.source or (monitor.columns.score and monitor.has_outcomes):
            leads = _sampled(map(self._spanned, export.news(export.leads, _FOR_LEAKS)))
            yield self._leak(leads) if "score" in leads else None

    def _spanned(self, rows: pd.DataFrame) -> pd.DataFrame:
        self._span += [rows["time"].min(), rows["time"].max()]
        return rows

    def _wins(self) -> Doubt | None:
        store, export = self._store, self._export
        ends = [(file.first_time, file.last_time) for file in store.leads.stored]
        times = [*self._span, *(time for pair in ends for time in pair if time)]
        if self._outcomes.empty or not times:
            return None
        wins = self._outcomes[self._outcomes["outcome"] == 1]
        matched = wins["key"].isin(export.every_key())
        rest = wins[~matched]
        stored = store.leads.find(rest["key"].to_numpy(), ["key"])
        matched |= wins["key"].isin(stored.get("key", []))
        self.unmatched_wins = int((~matched).sum())
        doubt = doubt_wins(
            wins.assign(matched=matched),
            leads_from=min(times),
            leads_through=max(times),
            matures_after=store.monitor.outcomes.matures_after,
            accepted_share=export.cursors["outcomes"].unmatched_share,
        )
        if doubt:
            self.unmatched_share = self.unmatched_wins / len(wins)
        return doubt


def _joined(frames: Iterator[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    kept = [frame.filter(columns) for frame in frames if len(frame)]
    return pd.concat(kept, ignore_index=True) if kept else pd.DataFrame()


def _sampled(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    kept = [
        rows[["key", "time", "outcome", *SCORING.columns(rows)]][:: 1 + len(rows) // _SAMPLED]
        for rows in frames
        if len(rows)
    ]
    return pd.concat(kept, ignore_index=True) if kept else pd.DataFrame()
