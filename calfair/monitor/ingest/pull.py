"""The first step: read and validate what is new, and stage it in parts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from calfair.config.model import Feature
from calfair.cores import one_behind
from calfair.errors import DataError
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.ingest.corrections import differs
from calfair.monitor.ingest.deduplicate import CONFLICT, Deduplicator
from calfair.monitor.ingest.read import Export
from calfair.monitor.ingest.scrutiny import Scrutiny
from calfair.results.run import Event, Intake, Rows
from calfair.schedule import now
from calfair.schema import LEAD, OUTCOME
from calfair.store import parquet
from calfair.store.files import new_name
from calfair.store.store import Store


class Pull:
    def __init__(
        self,
        store: Store,
        as_of: datetime,
        *,
        features: dict[str, Feature],
        trained_through: datetime | None = None,
        required: Sequence[str] = (),
        accepted_by: str | None = None,
    ) -> None:
        """`accepted_by` names who takes the export as the truth, whatever is doubted about it."""
        self._store = store
        self._accepted_by = accepted_by
        revision = store.state.revision
        self._batch = Batch(folder=new_name("staging", revision), as_of=as_of, revision=revision)
        self._export = Export(
            store,
            as_of,
            store.files,
            self._batch.folder,
            features=features,
            trained_through=trained_through,
            required=required,
        )
        self._rows, self._aside = self._export.rows, self._export.aside
        self._news = self._unmatched_wins = 0
        self._logs_refusals = store.state.logs_refusals

    def stage(self) -> Batch:
        """Bad data gives a batch that is `stopped` and holds nothing but its bad rows."""
        export = self._export
        try:
            export.read()
            scrutiny = self._believed()
            self._stage_outcomes()
            self._write_parts(self._with_outcomes(scrutiny.former_keys))
            # A first load is judged as a whole, as `check` and `train` judge it.
            trained_on = 0 if self._store.state.newest else self._rows["in_training"]
            self._aside.refuse_too_many(self._news + trained_on)
        except DataError as error:
            self._write("refused", self._aside.found())
            read, bad = self._rows["read"], self._aside.count
            read = max(read, bad)
            rows = Rows(read=read, set_aside=bad, refused=read - bad)
            nothing = {"parts": 0, "outcome_parts": 0, "events": []}
            return self._finish(rows, stopped=str(error), cause=error.cause, **nothing)
        good = {"leads": export.leads.keys(), "outcomes": export.outcomes.keys()}
        if (listed := self._aside.updated_list(good)) is not None:
            self._write("aside", listed)
        return self._finish(
            self._account(), cursors=export.cursors, logs_refusals=self._logs_refusals
        )

    def _believed(self) -> Scrutiny:
        """Refuse a doubtful export unless someone has accepted it, which the journal records."""
        scrutiny = Scrutiny(self._store, self._export)
        self._unmatched_wins = scrutiny.unmatched_wins
        if not self._accepted_by:
            for doubt in scrutiny.doubts:
                self._aside.list_doubted(doubt.rows, doubt.reason)
            scrutiny.refuse()
            return scrutiny
        if scrutiny.unmatched_share is not None:
            self._export.cursors["outcomes"].unmatched_share = scrutiny.unmatched_share
        by, findings = self._accepted_by, (doubt.finding for doubt in scrutiny.doubts)
        self._update(
            events=[
                Event(at=now(), kind="history", by=by, summary=f"Accepted as the truth: {finding}")
                for finding in findings
            ]
        )
        return scrutiny

    def _settled(self, copies: Deduplicator, table: str) -> Iterator[pd.DataFrame]:
        for rows, conflicts in copies.settle():
            problems = pd.DataFrame({"reason": CONFLICT, "value": ""}, index=conflicts.index)
            self._aside.add(conflicts, problems, table)
            self._news += len(rows)
            if table == "outcomes":
                self._rows["read"] += len(conflicts)
            if len(rows):
                yield rows

    def _stage_outcomes(self) -> None:
        """Outcomes are kept apart from leads, since one may arrive before its lead does."""
        as_of = pd.Timestamp(self._batch.as_of)
        for part, rows in enumerate(self._settled(self._export.outcomes, "outcomes")):
            rows = rows.drop(columns=["known", "facts", "line"])
            rows = rows.assign(time=rows["outcome_time"].fillna(as_of), received=as_of, live=True)
            self._store.outcomes.append(rows)
            name = self._batch.file("outcomes", part)
            parquet.write(self._store.files, name, parquet.to_table(rows))
            self._update(outcome_parts=part + 1)

    def _with_outcomes(self, former_keys: pd.Series) -> Iterator[pd.DataFrame]:
        """Yield the new and changed leads, then the stored ones whose outcome alone has changed."""
        store, staged = self._store, [former_keys.to_numpy()]
        for rows in self._settled(self._export.leads, "leads"):
            staged.append(rows["key"].to_numpy(copy=True))
            yield self._join_outcomes(_under_new_ids(rows, former_keys))
        fresh = store.outcomes.keys_after(store.state.outcomes_joined)
        rows = store.leads.find(
            fresh[~pd.Index(fresh).isin(np.concatenate(staged))] if len(fresh) else fresh
        )
        if len(rows):
            joined = self._join_outcomes(rows[[*LEAD.columns(rows), "key", "digest", "source"]])
            changed = joined[differs(joined, rows, OUTCOME)].assign(known=True)
            self._rows["from_store"] += len(changed)
            yield _under_new_ids(changed, former_keys)

    def _join_outcomes(self, rows: pd.DataFrame) -> pd.DataFrame:
        found = self._store.outcomes.find(rows["key"].to_numpy(), OUTCOME)
        if found.empty:
            return rows
        joined = found.set_index("key")[OUTCOME].reindex(rows["key"]).set_axis(rows.index)
        has_outcome = rows["key"].isin(found["key"])
        return rows.assign(
            **{name: joined[name].where(has_outcome, rows[name]) for name in OUTCOME}
        )

    def _write_parts(self, frames: Iterable[pd.DataFrame]) -> None:
        """Rows that are not due yet wait in the store, so the source need not be read again."""
        waiting: list[pd.DataFrame] = []

        def due() -> Iterator[pd.DataFrame]:
            for rows in frames:
                self._logs_refusals |= "decision" in rows and bool((rows["decision"] == 0).any())
                early = rows["time"] > self._batch.as_of
                if early.any():
                    waiting.append(
                        rows[early].drop(columns=["known", "former_key"], errors="ignore")
                    )
                yield rows[~early]

        with one_behind() as start:
            for part, rows in enumerate(_in_parts(due(), self._store.monitor.source.part_rows)):
                start(partial(self._write_part, self._batch.file("part", part), rows))
                first = rows["time"].min().to_pydatetime()
                earliest = min(first, self._batch.earliest or first)
                self._update(parts=part + 1, due=self._batch.due + len(rows), earliest=earliest)
        self._rows["not_yet_due"] = sum(map(len, waiting))
        if waiting:
            self._write("waiting", pd.concat(waiting, ignore_index=True))

    def _write_part(self, name: str, rows: pd.DataFrame) -> None:
        table = parquet.to_table(rows.drop(columns=["facts", "line"], errors="ignore"))
        parquet.write(self._store.files, name, parquet.by_time(table))

    def _account(self) -> Rows:
        rows = self._rows | Counter(set_aside=self._aside.count)
        rows["read"] += rows.pop("from_store", 0)
        others = sum(count for name, count in rows.items() if name != "read") + self._batch.due
        return Rows(**rows, already_known=rows["read"] - others)

    def _write(self, name: str, rows: pd.DataFrame) -> None:
        if len(rows.columns):
            parquet.write(self._store.files, self._batch.file(name), parquet.to_table(rows))
            self._update(lists=[*self._batch.lists, name])

    def _update(self, **fields: Any) -> None:
        self._batch = self._batch.model_copy(update=fields)

    def _finish(self, rows: Rows, **fields: Any) -> Batch:
        export = self._export
        intake = Intake(
            rows=rows,
            checks=export.checks,
            set_aside=self._aside.reasons(),
            ignored=export.leads.ignored(),
            unmatched_wins=self._unmatched_wins,
        )
        self._update(intake=intake, notes=export.notes, **fields)
        return self._batch


def _under_new_ids(rows: pd.DataFrame, former_keys: pd.Series) -> pd.DataFrame:
    """Mark the stored leads that came under new ids as known, by the key they had."""
    if former_keys.empty:
        return rows
    position = former_keys.index.get_indexer(rows["key"])
    former = np.where(position >= 0, former_keys.to_numpy()[position], rows["key"])
    return rows.assign(known=rows["known"] | (position >= 0), former_key=former)


def _in_parts(frames: Iterable[pd.DataFrame], size: int) -> Iterator[pd.DataFrame]:
    """Join small frames and split large ones, so that a part is worth a task."""
    held: list[pd.DataFrame] = []
    for frame in frames:
        held += [frame] if len(frame) else []
        while sum(map(len, held)) >= size:
            rows = pd.concat(held, ignore_index=True)
            yield rows[:size]
            held = [rows[size:]] if len(rows) > size else []
    if held:
        yield pd.concat(held, ignore_index=True)
