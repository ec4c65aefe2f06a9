"""Derive labels, counts and indexes again from the stored facts, under the present settings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError, DamagedStoreError, DataError, LedgerMovedError
from calfair.memory.cursor import Cursor
from calfair.memory.drift import DriftMemory
from calfair.memory.health import HealthMemory
from calfair.metrics.bunches import bunch_sizes
from calfair.metrics.count_table import CountTable
from calfair.metrics.counting import count, days_of
from calfair.metrics.groups import JOIN
from calfair.monitor import settings
from calfair.monitor.incidents.lifecycle import resolved
from calfair.monitor.ingest.corrections import differs
from calfair.monitor.operations import restate
from calfair.monitor.operations.in_training import after_training, corrected_deployment
from calfair.monitor.operations.leads import read_source
from calfair.monitor.operations.restate import Restatement
from calfair.monitor.release import current_model, model_to_serve
from calfair.results.run import Event
from calfair.schedule import day_of, now
from calfair.schema import FORMER, SEGMENT
from calfair.scoring.decide import with_decision
from calfair.scoring.explain import explain
from calfair.sources.reader import LeadReader, OutcomeReader
from calfair.store import parquet
from calfair.store.counts import StoredCounts
from calfair.store.manifest import Swap
from calfair.store.state import State
from calfair.store.store import Store

_COMPARED = 100_000
_REGROUPED = "Closed: the monitor now compares other groups."
_RELABELLING = (
    "columns.outcome",
    "columns.decision",
    "outcomes.matures_after",
    "outcomes.blank_means",
    "outcomes.positive",
    "outcomes.source",
)
"""The settings, by the start of their names, that change which leads are hits and errors."""


@dataclass(frozen=True)
class Rebuilt:
    leads: int
    notes: list[str]


def rebuild(monitor: Monitor, *, by: str, connect: Connect = from_environment) -> Rebuilt:
    """Rebuild in one commit. Past results, the journal, erasures and open incidents stay."""
    while True:
        with suppress(LedgerMovedError), Store.open(monitor, connect, rebuilding=True) as store:
            if store.state.head is None:
                raise ConfigError(f"{monitor.name} has no history yet. Start with `calfair run`.")
            rebuilt = _Rebuild(store).commit(by)
            store.sweep()
            return rebuilt


class _Rebuild:
    def __init__(self, store: Store) -> None:
        self._store, self._monitor, self._state = store, store.monitor, store.state
        self._changed = set(settings.changes(store.monitor, store.state.settings))
        self._relabels = any(name.startswith(_RELABELLING) for name in self._changed)
        self._training = corrected_deployment(store)
        # This also refuses a `trained_through` that no rebuild can follow.
        self._model = current_model(store.monitor) if self._training else model_to_serve(store)[0]
        self._swaps: list[Swap] = []
        self._notes: list[str] = []

    def commit(self, by: str) -> Rebuilt:
        store, monitor, at = self._store, self._monitor, now()
        for log in (store.leads, store.outcomes):
            self._swaps += log.reindex(self._state.revision)
        restatement = self._restatement()
        self._restate_others(restatement)
        leads = self._recount(restatement)

        closed = []
        if restatement.regroups:
            about_groups = [each for each in store.ledger.open_incidents() if each.group]
            closed = [resolved(each, at, _REGROUPED) for each in about_groups if not each.view]
        changes = settings.events(monitor, store.state.settings, at)
        summary = f"Rebuilt from {leads:,} stored leads"
        if self._training and (through := self._training.trained_through):
            summary += f", those after the model's training through {through:%Y-%m-%d}"
        rebuilt = Event(at=at, kind="rebuild", by=by, summary=summary)
        with store.commit(self._swaps, self._new_state(restatement)) as change:
            change.record(*(each.model_copy(update={"by": by}) for each in changes), rebuilt)
            change.put_incidents(closed)
            if self._training:
                change.correct_training(self._training)
        return Rebuilt(leads, self._notes)

    def _new_state(self, restatement: Restatement) -> State:
        """The state under the present settings, less what it remembers of other counts."""
        state = self._state
        ends = [file.last_time for file in self._store.leads.stored if file.last_time]
        newest = max(ends, default=state.newest)
        update: dict[str, object] = {"settings": settings.describe(self._monitor), "newest": newest}
        if restatement.regroups:
            update |= {"drift": DriftMemory(), "health": HealthMemory()}
        elif self._relabels or self._training:
            update["drift"] = state.drift.model_copy(update={"first_years": {}})
        if self._training:
            # The next run reads the source again, for the leads that were left out until now.
            unread = state.cursors.get("leads", Cursor()).model_copy(update={"position": {}})
            update["cursors"] = state.cursors | {"leads": unread}
        return state.model_copy(update=update)

    def _restatement(self) -> Restatement:
        monitor, before = self._monitor, self._state.settings
        found = Restatement(monitor, before)
        if "columns.id" in self._changed:
            self._notes.append(
                "Stored leads keep their ids. If the new column holds others, the next run says "
                "so, and `--accept-changes` takes them. Forget erased leads again by those."
            )
        if "timezone" in self._changed:
            found = replace(found, local_times=self._local_times())
        columns = restate.columns_to_read(monitor, before, self._changed)
        if not columns:
            return found
        try:
            source = self._read_source().set_index("key")[columns]
        except DataError:
            # Segments are filled in if they can be. A store must be repairable with no source.
            if any(name not in SEGMENT for name in columns):
                raise
            return found
        stored = self._store.leads.find(source.index[-_COMPARED:].to_numpy(), columns)
        unchanged = restate.same_meaning(source, stored.set_index("key")) if len(stored) else set()
        return replace(found, source=source, unchanged=unchanged)

    def _read_source(self) -> pd.DataFrame:
        """The source's leads, with groups spelled as the store spells them."""
        features, cursors = self._model.features if self._model else {}, self._state.cursors
        source, read = read_source(self._monitor, features, self._store.connect, cursors)
        leads = cursors.get("leads", Cursor())
        leads = leads.model_copy(update={"spellings": read.cursors["leads"].spellings})
        update = {"cursors": cursors | {"leads": leads}}
        if "columns.decision" in self._changed:
            self._state = self._state.model_copy(update={"logs_refusals": read.logs_refusals})
        self._state = self._state.model_copy(update=update)
        return source

    def _local_times(self) -> set[str]:
        """Which time columns name no zone, as reading the source's start in two zones shows."""
        readers = [LeadReader, OutcomeReader] if self._monitor.outcomes.source else [LeadReader]
        is_local: dict[str, bool] = {}
        for reader, table in zip(readers, ("leads", "outcomes"), strict=False):
            cursor = Cursor(formats=self._state.cursors.get(table, Cursor()).formats)
            here, there = (
                next(iter(reader(zoned, cursor=cursor, connect=self._store.connect)), None)
                for zoned in (
                    self._monitor.model_copy(update={"timezone": zone})
                    for zone in ("UTC", "Asia/Tokyo")
                )
            )
            for name in ("time", "outcome_time"):
                if here and there and name in here.rows and here.rows[name].notna().any():
                    is_local[name] = (here.rows[name] - there.rows[name]).median() > pd.Timedelta(0)
        if "time" not in is_local:
            raise DataError("The source has no lead, so nothing shows whether its times are local.")
        return {name for name in ("time", "outcome_time") if is_local.get(name, is_local["time"])}

    def _restate_others(self, restatement: Restatement) -> None:
        """Restate the waiting leads, and the rows of a table of outcomes."""
        store, revision = self._store, self._state.revision
        if len(waiting := store.read_list("waiting")):
            waiting = restatement.of(waiting)
            self._swaps.append(
                store.replace_list("waiting", waiting.drop(columns=FORMER.columns(waiting)))
            )
        # Under another definition, the next run reads that table again.
        redefined = restatement.rereads_outcomes
        if redefined or "outcome_time" in restatement.local_times:
            for file, rows, _ in store.outcomes.by_file():
                times = restatement.in_new_zone(rows[["outcome_time"]])["outcome_time"]
                rows = rows.assign(outcome_time=times, time=times.fillna(rows["time"]))
                self._swaps.append(
                    store.outcomes.rewrite(file, rows[:0] if redefined else rows, revision)
                )
        if redefined:
            self._state = self._state.model_copy(update={"outcomes_joined": 0})

    def _recount(self, restatement: Restatement) -> int:
        """Restate each file of leads and count its current ones. Returns how many those are."""
        store, monitor, head = self._store, self._monitor, self._state.head
        assert head
        first_day, total, before = self._restart_counts(restatement), 0, 0
        unfilled, altered = Counter[str](), Counter[str]()
        for file, stored, current in store.leads.by_file():
            rows, before = restatement.of(stored), before + int(current.sum())
            if self._training:
                through = self._training.trained_through
                rows, current = after_training(store.leads, rows, current, through)
            leads = self._derived(rows[current], restatement)
            rows = pd.concat([rows[~current], leads]).sort_index() if len(leads) else rows
            if not rows[sorted(rows)].equals(stored[sorted(stored)]):
                self._swaps.append(store.leads.rewrite(file, rows, self._state.revision))
            for cells in count(monitor, leads, head):
                store.counts.add(cells.where(cells.keys["day"] >= first_day))
            total += len(leads)
            unfilled.update(restatement.unfilled(stored[current]))
            for column, kept in restatement.replaced.items():
                now, was = leads.reindex(columns=[column]), leads[[kept]].set_axis([column], axis=1)
                altered[column] += int(differs(now, was, [column]).sum())
        self._notes += _notes(+unfilled, +altered, total - before)
        return total

    def _derived(self, leads: pd.DataFrame, restatement: Restatement) -> pd.DataFrame:
        """Derive again what is stored beside a lead: its bunch, a logged decision, and ΔP."""
        if leads.empty:
            return leads
        scorer = self._store.scorer
        if "decision" in restatement.source:
            decided = with_decision(scorer, leads, logs_refusals=self._state.logs_refusals)
            has = leads["key"].isin(restatement.source.index)
            leads = leads.assign(selected=leads["selected"].mask(has, decided["selected"]))
        if restatement.regroups or self._changed & {"columns.time", "columns.score"}:
            days = days_of(self._monitor, leads["time"])
            leads = leads.assign(bunch=bunch_sizes(days, leads["group"], leads["raw"].to_numpy()))
        # Other labels make other leads errors, and every error is explained.
        return explain(scorer, leads)[0] if self._changed else leads

    def _restart_counts(self, restatement: Restatement) -> int:
        """Empty the count table but for the days that retention has taken the leads of.

        Returns the first day that is left to count.
        """
        store, horizon = self._store, self._state.horizon
        first_day = day_of(self._monitor, horizon) + 1 if horizon else 0
        store.counts = StoredCounts(store.files, [])
        for file in store.manifest:
            if file.kind != "counts":
                continue
            self._swaps.append((file, None))
            if store.counts.first_day_of(file) >= first_day:
                continue
            try:
                cells = CountTable.of(parquet.load_frame(store.files, file))
            except DamagedStoreError:
                self._notes.append(f"{file.name} is lost, with counts of leads past retention.")
            else:
                cells = cells.where(cells.keys["day"] < first_day)
                store.counts.add(self._under_new_name(cells, restatement))
        if (self._relabels or self._training) and store.counts.since(0):
            self._notes.append(
                f"Leads up to {horizon:%Y-%m-%d} are past `store.retention`, so their counts stay "
                "as the old settings made them."
            )
        return first_day

    def _under_new_name(self, cells: CountTable, restatement: Restatement) -> CountTable:
        """Counts are kept by their view's name, which holds that of the attribute's column."""
        old, new = self._state.settings["columns"]["group"], self._monitor.columns.group
        if old == new or restatement.regroups:
            return cells
        views = [
            JOIN.join(new if name == old else name for name in view.split(JOIN))
            for view in cells.keys["view"]
        ]
        return replace(cells, keys={**cells.keys, "view": np.array(views, object)})


def _notes(unfilled: Counter[str], altered: Counter[str], gained: int) -> Iterator[str]:
    """Say what became of the stored leads."""

    def listed(leads: Counter[str]) -> str:
        return ", ".join(f"{name.rpartition(':')[2]} ({n:,})" for name, n in leads.items())

    if unfilled:
        yield f"The source has no valid row for some, so it could not fill in: {listed(unfilled)}."
    if altered:
        yield (
            f"Some now have other values: {listed(altered)}. To get the old ones back, restore the "
            "setting and rebuild again."
        )
    if gained:
        change = "now count" if gained > 0 else "no longer count, but stay in the store"
        yield f"Under the new `trained_through`, {abs(gained):,} stored leads {change}."
