"""Moving a monitor through each period of a batch, one commit at a time."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import distributions
from typing import Any

import pandas as pd

from calfair.monitor import settings
from calfair.monitor.absorb import absorb
from calfair.monitor.announce import announce
from calfair.monitor.batch import Batch
from calfair.monitor.incidents import data_incident, resolved
from calfair.monitor.judge import judge
from calfair.monitor.measure import Measurement, status_of
from calfair.monitor.parts import Arrivals
from calfair.monitor.periods import TICK, day_of, scheduled
from calfair.monitor.recalibrate import recalibrate
from calfair.monitor.reports import report_name
from calfair.monitor.scoring import Remarks, as_notes
from calfair.monitor.workspace import Workspace
from calfair.results.incidents import Incident
from calfair.results.run import Event, Rows, Run
from calfair.store.change import Change
from calfair.store.files import new_name
from calfair.store.outbox import enqueue
from calfair.store.records import FileKind, StoredFile

Progress = Callable[[str, int, int | None], None]
Swap = tuple[StoredFile | None, StoredFile | None]

_LONG_SILENCE = timedelta(days=366)
"""Periods this long after the newest lead are skipped, so one lead dated 1970 costs little."""
_PACKAGES = ("calfair", "great-expectations", "numpy", "pandas", "shap", "xgboost", "xgboost-cpu")


class Advance:
    def __init__(self, work: Workspace, batch: Batch, *, send: bool) -> None:
        self._work = work
        self._monitor = work.monitor
        self._batch = batch
        self._send = send
        self._open = work.ledger.open_incidents()
        self._journal = work.ledger.events()
        self._taken = 0
        self._remarks = Remarks()
        self._unnamed = list(batch.outcome_files)

    def run(self, start: datetime | None, progress: Progress) -> Run:
        batch = self._batch
        if batch.stopped:
            return self._stop(batch.stopped)
        arrivals, periods = Arrivals(self._work, batch), self._earlier_periods(start)
        if batch.model:
            self._work.timeline.add_model(batch.model, [*periods, batch.as_of][0])
        for done, as_of in enumerate(periods):
            progress(f"Run of {as_of:%Y-%m-%d}", done, len(periods) + 1)
            rows, newest = arrivals.through(as_of), self._work.state.newest
            if len(rows) or not newest or as_of - newest < _LONG_SILENCE:
                self._period(rows, as_of)
        return self._period(arrivals.through(batch.as_of), batch.as_of)

    def _earlier_periods(self, start: datetime | None) -> list[datetime]:
        batch, first = self._batch, start or self._batch.earliest
        after = self._work.state.head or (first - TICK if first else batch.as_of)
        return list(scheduled(self._monitor, after, batch.as_of - TICK))

    def _period(self, rows: pd.DataFrame, as_of: datetime) -> Run:
        work, batch = self._work, self._batch
        is_last = as_of == batch.as_of
        accounted = {"caught_up": self._taken, "rows": self._account(rows)}
        times = [work.state.newest, rows["time"].max().to_pydatetime() if len(rows) else None]
        newest = max(filter(None, times), default=None)
        self._note_settings(as_of)
        file, remarks = absorb(work, rows, as_of, logs_refusals=batch.logs_refusals)
        self._remarks += remarks
        notes = as_notes(self._remarks if is_last else remarks)
        measured = Measurement(work, as_of, batch.cursors["leads"])
        models = measured.models() or [work.timeline.live("model").model]
        silence = self._silence(newest, measured)
        # With nothing to take in, the head stays, so that the run can be retried on a late export.
        provisional = is_last and bool(silence) and not (batch.parts or batch.outcome_files)
        table, *breakdowns = measured.assessments()
        fields: dict[str, Any] = dict(table) | accounted | {"breakdowns": breakdowns}
        fields |= {"span": measured.span, "notes": [*table.notes, *notes, *batch.notes]}
        judged = work.state.judged
        if silence:
            fields |= {"status": "no_data", "incidents": self._hold("stale", silence, as_of)}
        else:
            work.timeline.follow_settings(self._monitor, models, work.state.head, as_of)
            refits = [recalibrate(work, measured, model, is_last=is_last) for model in models]
            judgement = self._judge(measured, models[-1])
            judged = judgement.memory
            fields |= {
                "status": status_of(table, judgement, has_outcomes=self._monitor.has_outcomes),
                "refit": refits[-1],
                "incidents": [*judgement.incidents, *self._data_incidents(as_of)],
                "sensitivity": judgement.sensitivity,
            }
        run = self._result(as_of, models[-1], provisional, **fields)
        if provisional:
            return self._commit_provisional(run)
        swaps: list[Swap] = [(None, each) for each in (*self._unnamed, file)]
        swaps += work.counts.write(work.state.revision)
        state: dict[str, Any] = {"head": as_of, "newest": newest, "judged": judged}
        state |= {"references": measured.fixed_references, "logs_refusals": batch.logs_refusals}
        self._commit(run, swaps, state)
        return run

    def _account(self, rows: pd.DataFrame) -> Rows:
        """As if each period had read the whole batch: the others' rows are known or not yet due."""
        batch, before = self._batch, self._taken
        self._taken += len(rows)
        updated = int(rows["known"].sum()) if len(rows) else 0
        return batch.rows.model_copy(
            update={
                "used": len(rows) - updated,
                "updated": updated,
                "already_known": batch.rows.already_known + before,
                "not_yet_due": batch.rows.not_yet_due + batch.due - self._taken,
            }
        )

    def _note_settings(self, as_of: datetime) -> None:
        for name, (old, new) in settings.changes(self._monitor, self._work.state.settings).items():
            summary = f"{name} changed from {old} to {new}"
            detail = {"setting": name, "old": old, "new": new}
            self._work.timeline.add(
                Event(at=as_of, kind="settings", summary=summary, detail=detail)
            )

    def _silence(self, newest: datetime | None, measured: Measurement) -> str | None:
        """Why the source counts as empty or stale, if it does."""
        rows, limit = self._batch.rows, measured.stale_after()
        if newest is None and rows.in_training:
            return "The source has no lead newer than the model's training data."
        if newest is None:
            return " ".join(["The source has given no leads.", *self._batch.notes])
        if measured.span.end - newest > limit or not measured.views:
            return (
                f"No lead has arrived since {newest:%Y-%m-%d %H:%M} UTC, which is longer than "
                f"`source.stale_after` ({limit / timedelta(days=1):g} days)."
            )
        return None

    def _judge(self, measured: Measurement, model: str) -> Any:
        monitor, work, span = self._monitor, self._work, measured.span
        return judge(
            monitor=monitor,
            as_of=span.end,
            counts=measured.views,
            reference=measured.references,
            mature_through_day=day_of(monitor, span.mature_through) - 1,
            settled_through_day=day_of(monitor, span.end - monitor.decision.settles_after) - 1,
            observed_for=measured.observed_for,
            open_incidents=[each for each in self._open if each.kind != "data"],
            memory=work.state.judged,
            events=[*self._journal, *work.timeline.unsaved_events()],
            serving=work.timeline.serving(monitor, model),
        )

    def _hold(self, cause: Any, summary: str, as_of: datetime) -> list[Incident]:
        """A data incident, with the fairness incidents left as they are."""
        key = f"{self._monitor.name}/data/{cause}"
        current = next((each for each in self._open if each.key == key), None)
        others = (
            self._open
            if cause == "invalid"
            else [
                *(each for each in self._open if each.kind != "data"),
                *self._data_incidents(as_of),
            ]
        )
        incident = data_incident(
            self._monitor, as_of, cause=cause, summary=summary, current=current
        )
        return [*(each for each in others if each.key != key), incident]

    def _data_incidents(self, as_of: datetime) -> list[Incident]:
        """Resolved, except in the periods that a catch-up passes before their own."""
        return [
            resolved(each, as_of) if as_of >= each.opened_at or as_of == self._batch.as_of else each
            for each in self._open
            if each.kind == "data"
        ]

    def _stop(self, why: str) -> Run:
        batch = self._batch
        run = self._result(
            batch.as_of,
            self._work.timeline.live("model").model,
            provisional=True,
            attribute=self._monitor.columns.group,
            band=self._monitor.fairness.band,
            status="invalid_data",
            stopped=why,
            rows=batch.rows,
            incidents=self._hold("invalid", why, batch.as_of),
        )
        return self._commit_provisional(run)

    def _result(self, as_of: datetime, model: str, provisional: bool, **fields: Any) -> Run:
        batch = self._batch
        if as_of == batch.as_of:
            name = report_name(as_of, fields["status"] if provisional else None)
            fields["report"] = self._work.files.url(name)
        return Run(
            monitor=self._monitor.name,
            as_of=as_of,
            checks=batch.checks,
            set_aside=batch.reasons,
            serving=self._work.timeline.serving(self._monitor, model),
            settings=settings.describe(self._monitor),
            packages=_package_versions(),
            **fields,
        )

    def _commit(self, run: Run, swaps: list[Swap], state: dict[str, Any]) -> None:
        """The source counts as read with the last period; before that, a rerun reads it again."""
        work, batch = self._work, self._batch
        if run.as_of == batch.as_of:
            state["cursors"] = batch.cursors
            swaps += [self._adopt("waiting"), self._adopt("refused")]
            swaps += [self._adopt("aside")] if work.files.exists(batch.file("aside")) else []
        else:
            spellings = {"spellings": batch.cursors["leads"].get("spellings", {})}
            cursors = work.state.cursors
            state["cursors"] = cursors | {"leads": cursors.get("leads", {}) | spellings}
        self._journal += work.timeline.unsaved_events()
        with work.commit() as change:
            for old, new in swaps:
                change.swap_file(old, new)
            change.set_state(settings=run.settings, **state)
            self._record(change, run, provisional=False)
        for replaced in (old for old, _ in swaps if old):
            work.files.remove(replaced.name)
        self._unnamed = []
        work.leads.release()

    def _commit_provisional(self, run: Run) -> Run:
        """Only the result, its incidents and its bad rows are kept: nothing is learned."""
        work = self._work
        swap = self._adopt("refused", "refused" if run.stopped else "aside")
        with work.ledger.change(work.state) as change:
            change.swap_file(*swap)
            self._record(change, run, provisional=True)
        work.state = change.state
        return run

    def _record(self, change: Change, run: Run, *, provisional: bool) -> None:
        live = self._send and run.as_of == self._batch.as_of
        change.add_run(run, provisional=provisional, live=live)
        change.put_incidents(run.incidents)
        self._open = [each for each in run.incidents if each.state == "open"]
        if live:
            envelopes, memory = announce(self._monitor, run, change.state.announced)
            enqueue(change.connection, self._monitor.name, envelopes)
            change.set_state(announced=memory)

    def _adopt(self, kind: FileKind, staged: str | None = None) -> Swap:
        """Replace the store's one file of a kind by the batch's, or by none if it has none."""
        work, source = self._work, self._batch.file(staged or kind)
        if not work.files.exists(source):
            return work.single(kind), None
        file = StoredFile(kind, f"{new_name('rows', work.state.revision)}.parquet")
        work.files.write(file.name, work.files.read(source))
        return work.single(kind), file


@cache
def _package_versions() -> dict[str, str]:
    return {
        package.name: package.version for name in _PACKAGES for package in distributions(name=name)
    }
