"""Put an export to every test of whether it can be believed, before any of it is taken in."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calfair.errors import DataError
from calfair.monitor.ingest import new_ids
from calfair.monitor.ingest.leakage import doubt_scores
from calfair.monitor.ingest.read import Export
from calfair.monitor.ingest.rewrites import Doubt, rewrites
from calfair.monitor.ingest.unmatched import doubt_wins
from calfair.schema import OUTCOME
from calfair.store.store import Store

_NAMED = ["key", "id", "line"]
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
        of_leads = self._against_history() if store.state.newest else self._first_load()
        self.doubts = [doubt for doubt in (*of_leads, self._wins()) if doubt]

    def refuse(self) -> None:
        """Raise a `DataError` that says what is doubted, if anything is."""
        if self.doubts:
            advice = dict.fromkeys(doubt.advice for doubt in self.doubts)
            accept = "If the export is right, take it in with `calfair run --accept-changes`."
            raise DataError(" ".join([*(each.finding for each in self.doubts), *advice, accept]))

    def _against_history(self) -> Iterator[Doubt | None]:
        store, export = self._store, self._export
        yield from rewrites(export.leads.corrections(), store.leads)
        yield from rewrites(export.outcomes.corrections(), store.outcomes)
        unknown = (rows[~rows["known"]] for rows in export.news(export.leads))
        new = _joined(unknown, [*_NAMED, *new_ids.COMPARED])
        if new.empty:
            return
        self._span.append(new["time"].max())
        late = new[new["time"] <= store.state.newest]
        doubt, self.former_keys = new_ids.doubt_late_leads(
            late, export.every_key(), len(new), store.leads
        )
        if not doubt and export.has_moved and not export.leads.has_known:
            finding = "`source` has changed, and the new one holds none of the stored leads."
            doubt = Doubt(finding, new_ids.OWN_NAME)
        yield doubt

    def _first_load(self) -> Iterator[Doubt | None]:
        monitor, export, samples = self._store.monitor, self._export, []
        if not (monitor.outcomes.source or (monitor.columns.score and monitor.has_outcomes)):
            return
        for rows in export.news(export.leads):
            self._span += [rows["time"].min(), rows["time"].max()]
            samples.append(rows[:: 1 + len(rows) // _SAMPLED])
        leads = _joined(iter(samples), ["key", "time", "score", "outcome"])
        if "score" not in leads:
            return
        if len(self._outcomes):
            leads["outcome"] = leads["key"].map(self._outcomes.set_index("key")["outcome"])
        mature = leads["time"] <= export.as_of - monitor.outcomes.matures_after
        leads = leads[mature | leads["outcome"].notna()]
        yield doubt_scores(leads["score"].to_numpy(), (leads["outcome"] == 1).to_numpy())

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
