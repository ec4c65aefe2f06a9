"""Read a monitor's sources against its store, and say what is new and whether to believe it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from calfair.config.model import Feature
from calfair.config.source import Source
from calfair.cores import one_behind
from calfair.memory.cursor import Cursor
from calfair.monitor.groups import refuse_unknown_reference
from calfair.monitor.ingest import new_ids
from calfair.monitor.ingest.aside import Aside
from calfair.monitor.ingest.compare import DIGESTS, Compared, compare, identify
from calfair.monitor.ingest.deduplicate import WAITING, Deduplicator
from calfair.results.run import Check
from calfair.schema import LEAD
from calfair.scoring.predict import blank_features
from calfair.sources.reader import Chunk, LeadReader, OutcomeReader
from calfair.sources.validation import Suite, TableVerdict
from calfair.store.files import Files
from calfair.store.parquet import Columns
from calfair.store.rows import RowLog
from calfair.store.store import Store
from calfair.store.versions import Versions

_HOPELESS = 250_000
"""With this many bad rows, reading stops as soon as their share is too high."""
_ENOUGH_TO_SHOW_REFERENCE = 200


class Export:
    """What the sources hold now. Its new and corrected rows are staged in `folder` of `files`."""

    def __init__(
        self,
        store: Store,
        as_of: datetime,
        files: Files,
        folder: str,
        *,
        features: dict[str, Feature],
        trained_through: datetime | None = None,
        required: Sequence[str] = (),
    ) -> None:
        """`required` names the features in which the model cannot take a blank."""
        self._store = store
        self._features, self._required = features, required
        self._trained_through = trained_through
        self._suite = Suite.load(store.monitor)
        self._forgotten = store.ledger.forgotten()
        self._checked: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._versions: dict[str, Versions] = {}
        self.as_of = as_of
        self.aside = Aside(store, as_of)
        self.leads = Deduplicator(files, f"{folder}/read-leads")
        self.outcomes = Deduplicator(files, f"{folder}/read-outcomes")
        self.rows: Counter[str] = Counter()
        self.cursors: dict[str, Cursor] = {}
        self.notes: list[str] = []
        self._unused_keys: list[np.ndarray] = []
        self.has_moved = False
        """Whether the leads come from another place than at the last run."""

    def read(self) -> None:
        self._read_outcomes()
        self._read_leads()
        self._versions.clear()

    def every_key(self) -> np.ndarray:
        """Of the leads that were read, whether or not they are taken in, and the forgotten ones."""
        forgotten = np.array(self._forgotten, np.int64)
        return np.concatenate([self.leads.keys(), *self._unused_keys, forgotten])

    @property
    def checks(self) -> list[Check]:
        return [
            Check(name=name, checked=checked, failed=self._failed[name])
            for name, checked in self._checked.items()
        ]

    def _read_leads(self) -> None:
        store, monitor = self._store, self._store.monitor
        waiting = store.read_list("waiting")
        if len(waiting):
            self.leads.add(self._compare(self._in_scope(waiting)[0], store.leads), WAITING)
        cursor, self.has_moved = self._cursor("leads", monitor.source)
        reader = self._lead_reader(cursor)
        whole = None
        with one_behind() as start:
            for chunk in reader:
                whole = whole or self._check_table(cursor)
                start(partial(self._stage_leads, chunk, identify(chunk.rows, chunk.source), whole))
        self.cursors["leads"] = _noting_changes_only(reader.cursor, self.leads, store.leads)
        self.notes += reader.notes
        if not store.state.head and self.rows["read"] >= _ENOUGH_TO_SHOW_REFERENCE:
            refuse_unknown_reference(monitor, reader.cursor)
        if len(waiting):
            # A waiting row counts as read, unless the source has just given it again.
            given = np.concatenate([self.leads.keys(waiting=False), *self._unused_keys])
            only_here = waiting[~waiting["key"].isin(given)]
            self.rows["from_store"] = len(only_here)
            self.rows["in_training"] += self._in_scope(only_here)[1]

    def _lead_reader(self, cursor: Cursor) -> LeadReader:
        store, features = self._store, self._features
        also = self._suite.undeclared_columns(features)
        return LeadReader(
            store.monitor, features=features, cursor=cursor, connect=store.connect, also=also
        )

    def _stage_leads(self, chunk: Chunk, every: pd.DataFrame, whole: TableVerdict) -> None:
        compared = self._readable_leads(chunk, every)
        self.leads.add(self._validated(compared, whole, chunk.cells), chunk.origin)
        if self.aside.newly_bad > _HOPELESS:
            self.aside.refuse_too_many(self.rows["read"] - self.aside.newly_bad)

    def _readable_leads(self, chunk: Chunk, every: pd.DataFrame) -> Compared:
        """A stored lead keeps its score and features, so nothing can be wrong with its new ones."""
        self.rows["read"] += len(every)
        rows, in_training = self._in_scope(every)
        self.rows["in_training"] += in_training
        problems = chunk.problems
        rows = self.aside.add(rows, problems.drop(chunk.only_scoring), "leads")
        compared = self._compare(rows, self._store.leads)
        known = compared.rows.index[compared.rows["known"]]
        rows = self.aside.add(compared.rows, problems[~problems.index.isin(known)], "leads")
        self._unused_keys.append(every["key"].drop(rows.index).to_numpy())
        return compared._replace(rows=rows)

    def _compare(self, rows: pd.DataFrame, log: RowLog) -> Compared:
        store, monitor = self._store, self._store.monitor
        position = store.state.cursors.get(log.kind, Cursor()).position
        return compare(
            rows,
            self._versions.setdefault(log.kind, Versions(log, DIGESTS)),
            old_files=list(position.get("files", ())),
            settled_through=(store.state.head or self.as_of) - monitor.decision.settles_after,
            claims_outcomes=log is store.outcomes or not monitor.outcomes.source,
        )

    def _in_scope(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """Leave out erased leads and those the model was trained on, and count the latter."""
        rows = self._not_erased(rows, rows["time"])
        if self._trained_through is None:
            return rows, 0
        in_training = rows["time"] <= self._trained_through
        return rows[~in_training], int(in_training.sum())

    def _not_erased(self, rows: pd.DataFrame, times: pd.Series) -> pd.DataFrame:
        horizon = self._store.state.horizon
        return rows[~(rows["key"].isin(self._forgotten) | (times <= horizon if horizon else False))]

    def _check_table(self, cursor: Cursor) -> TableVerdict:
        """Apply the suite's rules about the whole table, of which a run may read only a part."""
        source = self._lead_reader(cursor.model_copy(update={"position": {}}))
        whole = self._suite.check_table(source, self._features)
        self._count(whole.checks)
        return whole

    def _count(self, checks: list[Check]) -> None:
        for check in checks:
            self._checked[check.name] += check.checked
            self._failed[check.name] += check.failed

    def _validated(self, compared: Compared, whole: TableVerdict, cells: pd.DataFrame) -> Compared:
        rows = compared.rows
        news = rows[rows["news"]]
        if news.empty:
            return compared
        problems, checks = self._suite.check(news[LEAD.columns(news)], whole, cells)
        self._count(checks)
        blanks = blank_features(news[~news["known"]], self._required)
        good = self.aside.add(rows, pd.concat([problems, blanks]), "leads")
        self._unused_keys.append(rows["key"].drop(good.index).to_numpy())
        return compared._replace(rows=good)

    def _read_outcomes(self) -> None:
        store = self._store
        if not (source := store.monitor.outcomes.source):
            return
        cursor, _ = self._cursor("outcomes", source)
        reader = OutcomeReader(store.monitor, cursor=cursor, connect=store.connect)
        for chunk in reader:
            rows = self._not_erased(identify(chunk.rows, chunk.source), chunk.rows["outcome_time"])
            rows = self.aside.add(rows, chunk.problems, "outcomes")
            self.outcomes.add(self._compare(rows, store.outcomes), chunk.origin)
        self.cursors["outcomes"] = _noting_changes_only(
            reader.cursor, self.outcomes, store.outcomes
        )
        self.notes += reader.notes
        self.rows["read"] += self.aside.count

    def _cursor(self, table: str, source: Source) -> tuple[Cursor, bool]:
        """Where to read on from, and whether the source has moved. If so, all of it is read."""
        cursor = self._store.state.cursors.get(table, Cursor())
        here = new_ids.addresses(source, self._store.monitor.file.parent)
        moved = not set(here) & set(cursor.addresses or here)
        position = {} if moved else cursor.position
        return cursor.model_copy(update={"addresses": here, "position": position}), moved

    def news(self, table: Deduplicator, columns: Columns = None) -> Iterator[pd.DataFrame]:
        return (rows for rows, _ in table.settle(columns) if len(rows))


def _noting_changes_only(cursor: Cursor, read: Deduplicator, log: RowLog) -> Cursor:
    """Note whether the source gives little but changes, and so may be empty on a quiet day."""
    if log.stored and (share := read.share_of_news()) is not None:
        cursor.position["changes_only"] = share > 0.9
    return cursor
