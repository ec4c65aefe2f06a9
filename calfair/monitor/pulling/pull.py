"""The first step: read and validate what is new, and stage it in parts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from calfair.config.model import Feature
from calfair.errors import DataError
from calfair.intake.leads import LeadReader, OutcomeReader
from calfair.intake.validation import Suite
from calfair.monitor.batch import Batch
from calfair.monitor.groups import refuse_unknown_reference
from calfair.monitor.leads.scoring import blank_features, lead_columns
from calfair.monitor.pulling.aside import Aside, read_single
from calfair.monitor.pulling.sieve import CONFLICT, Sieve, identify
from calfair.monitor.workspace import Workspace
from calfair.results.run import Check, Rows
from calfair.store import parquet
from calfair.store.files import new_name
from calfair.store.records import StoredFile

_HOPELESS = 250_000
"""With this many bad rows, reading stops as soon as their share is too high."""
_ENOUGH_TO_SHOW_REFERENCE = 200


class Pull:
    def __init__(
        self,
        work: Workspace,
        as_of: datetime,
        *,
        features: dict[str, Feature],
        trained_through: datetime | None = None,
        required: Sequence[str] = (),
        accepted_by: str | None = None,
    ) -> None:
        """`required` names the features in which the model cannot take a blank."""
        self._required = required
        self._accepted_by = accepted_by
        self._work = work
        self._features = features
        self._trained_through = trained_through
        revision = work.state.revision
        self._batch = Batch(folder=new_name("staging", revision), as_of=as_of, revision=revision)
        self._suite = Suite.load(work.monitor)
        self._forgotten = work.ledger.forgotten()
        self._aside = Aside(work, as_of)
        self._leads = Sieve(work.leads, self._batch.folder)
        self._outcomes = Sieve(work.outcomes, self._batch.folder)
        self._rows: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._cursors: dict[str, dict[str, Any]] = {}
        self._notes: list[str] = []
        self._news = 0
        self._logs_refusals = work.state.logs_refusals

    def stage(self) -> Batch:
        """Bad data gives a batch that is `stopped` and holds nothing but its bad rows."""
        try:
            self._read_outcomes()
            self._read_leads()
            outcome_files = self._store_outcomes()
            self._write_parts(self._with_outcomes(outcome_files))
            self._aside.refuse_too_many(self._news)
        except DataError as error:
            self._write("refused", self._aside.found())
            read = self._rows["read"]
            rows = Rows(read=read, set_aside=read)
            return self._finish(stopped=str(error), cause=error.cause, parts=0, rows=rows)
        good = {"leads": self._leads.keys(), "outcomes": self._outcomes.keys()}
        if (listed := self._aside.updated_list(good)) is not None:
            self._write("aside", listed)
        return self._finish(
            rows=self._account(),
            cursors=self._cursors,
            logs_refusals=self._logs_refusals,
            outcome_files=outcome_files,
        )

    def _read_leads(self) -> None:
        work = self._work
        if not (waiting := read_single(work, "waiting")).empty:
            self._rows["read"] += len(waiting)
            self._leads.add(self._leads.compare(self._in_scope(waiting), source=""), origin=-1)
        cursor = work.state.cursors.get("leads", {})
        reader = LeadReader(
            work.monitor, features=self._features, cursor=cursor, connect=work.connect
        )
        for chunk in reader:
            self._rows["read"] += len(chunk.rows)
            rows = self._in_scope(identify(chunk.rows, chunk.source))
            rows = self._leads.compare(self._aside.add(rows, chunk.problems, "leads"), chunk.source)
            self._leads.add(self._validated(rows), chunk.origin)
            if self._aside.newly_bad > _HOPELESS:
                self._aside.refuse_too_many(self._rows["read"] - self._aside.newly_bad)
        self._cursors["leads"] = reader.cursor
        self._notes += reader.notes
        if not work.state.head and self._rows["read"] >= _ENOUGH_TO_SHOW_REFERENCE:
            refuse_unknown_reference(work.monitor, reader.cursor)

    def _in_scope(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Leave out forgotten leads, those past retention and those the model was trained on."""
        rows = self._not_erased(rows, rows["time"])
        if self._trained_through is None:
            return rows
        in_training = rows["time"] <= self._trained_through
        self._rows["in_training"] += int(in_training.sum())
        return rows[~in_training]

    def _not_erased(self, rows: pd.DataFrame, times: pd.Series) -> pd.DataFrame:
        horizon = self._work.state.horizon
        return rows[~(rows["key"].isin(self._forgotten) | (times <= horizon if horizon else False))]

    def _validated(self, rows: pd.DataFrame) -> pd.DataFrame:
        news = rows[rows["news"]]
        if news.empty:
            return rows
        problems, checks = self._suite.check(news[lead_columns(news)])
        for check in checks:
            self._checked[check.name] += check.checked
            self._failed[check.name] += check.failed
        blanks = blank_features(news, self._required)
        return self._aside.add(rows, pd.concat([problems, blanks]), "leads")

    def _read_outcomes(self) -> None:
        work = self._work
        if not work.monitor.outcomes.source:
            return
        cursor = work.state.cursors.get("outcomes", {})
        reader = OutcomeReader(work.monitor, cursor=cursor, connect=work.connect)
        for chunk in reader:
            rows = self._not_erased(identify(chunk.rows, chunk.source), chunk.rows["outcome_time"])
            rows = self._aside.add(rows, chunk.problems, "outcomes")
            self._outcomes.add(self._outcomes.compare(rows, chunk.source), chunk.origin)
        self._cursors["outcomes"] = reader.cursor
        self._notes += reader.notes
        self._rows["read"] += self._aside.count

    def _settled(self, sieve: Sieve, table: str) -> Iterator[pd.DataFrame]:
        for rows, conflicts in sieve.settle():
            problems = pd.DataFrame({"reason": CONFLICT, "value": ""}, index=conflicts.index)
            self._aside.add(conflicts, problems, table)
            self._news += len(rows)
            if table == "outcomes":
                self._rows["read"] += len(conflicts)
            if len(rows):
                yield rows

    def _store_outcomes(self) -> list[StoredFile]:
        """They are kept apart from leads, since an outcome may arrive before its lead does."""
        as_of = pd.Timestamp(self._batch.as_of)
        return [
            self._work.outcomes.append(
                rows.assign(time=rows["outcome_time"].fillna(as_of), live=True).drop(
                    columns="known"
                ),
                self._batch.revision,
            )
            for rows in self._settled(self._outcomes, "outcomes")
        ]

    def _with_outcomes(self, outcome_files: list[StoredFile]) -> Iterator[pd.DataFrame]:
        """The new and changed leads, then the stored leads whose outcome alone has changed."""
        work = self._work
        staged = [np.empty(0, np.int64)]
        for rows in self._settled(self._leads, "leads"):
            staged.append(rows["key"].to_numpy(copy=True))
            yield self._join_outcomes(rows)
        for file in outcome_files:
            changed = parquet.to_frame([work.outcomes.table(file, ["id"])])
            changed = changed[~changed["key"].isin(np.concatenate(staged))]
            rows = work.leads.find(changed["key"].to_numpy(), work.leads.may_hold(changed["id"]))
            if len(rows):
                self._rows["read"] += len(rows)
                kept = [*lead_columns(rows), "key", "digest", "source"]
                yield self._join_outcomes(rows[kept].assign(known=True))

    def _join_outcomes(self, rows: pd.DataFrame) -> pd.DataFrame:
        stored, columns = self._work.outcomes, ["outcome", "outcome_time"]
        found = stored.find(rows["key"].to_numpy(), stored.may_hold(rows["id"]), columns)
        if found.empty:
            return rows
        joined = found.set_index("key")[columns].reindex(rows["key"]).set_axis(rows.index)
        has_outcome = rows["key"].isin(found["key"])
        return rows.assign(
            **{name: joined[name].where(has_outcome, rows[name]) for name in columns}
        )

    def _write_parts(self, frames: Iterable[pd.DataFrame]) -> None:
        """Rows that are not due yet wait in the store, so the source need not be read again."""
        waiting: list[pd.DataFrame] = []

        def due() -> Iterator[pd.DataFrame]:
            for rows in frames:
                self._logs_refusals |= "decision" in rows and bool((rows["decision"] == 0).any())
                early = rows["time"] > self._batch.as_of
                if early.any():
                    waiting.append(rows[early].drop(columns="known"))
                yield rows[~early]

        for part, rows in enumerate(_in_parts(due(), self._work.monitor.source.part_rows)):
            rows = rows.drop(columns=["facts", "line"], errors="ignore").sort_values(
                "time", kind="stable"
            )
            parquet.write(self._work.files, self._batch.file("part", part), parquet.to_table(rows))
            first = rows["time"].iloc[0].to_pydatetime()
            self._batch = self._batch.model_copy(
                update={
                    "parts": part + 1,
                    "due": self._batch.due + len(rows),
                    "earliest": min(first, self._batch.earliest or first),
                }
            )
        self._rows["not_yet_due"] = sum(map(len, waiting))
        if waiting:
            self._write("waiting", pd.concat(waiting, ignore_index=True))

    def _account(self) -> Rows:
        rows = self._rows | Counter(set_aside=self._aside.count)
        others = sum(count for name, count in rows.items() if name != "read") + self._batch.due
        return Rows(**rows, already_known=rows["read"] - others)

    def _write(self, name: str, rows: pd.DataFrame) -> None:
        if len(rows.columns):
            parquet.write(self._work.files, self._batch.file(name), parquet.to_table(rows))
            self._batch = self._batch.model_copy(update={"lists": [*self._batch.lists, name]})

    def _finish(self, **fields: Any) -> Batch:
        checks = [
            Check(name=name, checked=checked, failed=self._failed[name])
            for name, checked in self._checked.items()
        ]
        found = {"checks": checks, "reasons": self._aside.reasons(), "notes": self._notes}
        return self._batch.model_copy(update=found | fields)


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
