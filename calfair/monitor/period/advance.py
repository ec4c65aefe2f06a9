"""Moving a monitor through each period of a batch, one commit at a time."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import distributions
from typing import Any

import pandas as pd

from calfair.monitor import settings
from calfair.monitor.health.faults import STALE, faults_of, stops_judging
from calfair.monitor.health.incidents import Fault, data_incidents, subject
from calfair.monitor.health.records import OF_THE_COUNTS, Subject
from calfair.monitor.health.terms import terms_of_run
from calfair.monitor.incidents.approvals import approval_incidents
from calfair.monitor.incidents.judge import Judgement, judge
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.ingest.parts import StagedLeads
from calfair.monitor.period.commit import Recorder
from calfair.monitor.period.measure import Measurement, is_alert, status_of
from calfair.monitor.period.recalibrate import recalibrate
from calfair.monitor.period.upsert import upsert
from calfair.monitor.reports import report_name
from calfair.results.incidents import Incident
from calfair.results.run import Rows, Run
from calfair.schedule import TICK, day_of, scheduled
from calfair.scoring.predict import Remarks, as_notes
from calfair.store.store import Store

Progress = Callable[[str, int, int | None], None]

_LONG_SILENCE = timedelta(days=366)
"""Periods this long after the newest lead are skipped, so one lead dated 1975 costs little."""
_NOT_THERE = ("missing", "unreachable")
_PACKAGES = ("calfair", "great-expectations", "numpy", "pandas", "shap", "xgboost", "xgboost-cpu")


class Advance:
    def __init__(self, store: Store, batch: Batch, *, send: bool) -> None:
        self._store = store
        self._monitor = store.monitor
        self._batch = batch
        self._recorder = Recorder(store, batch, send=send)
        self._caught_up = 0
        self._remarks = Remarks()
        self._open_data = [each for each in self._recorder.open_incidents if each.kind == "data"]

    def run(self, start: datetime | None, progress: Progress) -> Run:
        batch = self._batch
        if batch.stopped:
            return self._stop(Fault(Subject(batch.cause), batch.stopped))
        arrivals, periods = StagedLeads(self._store, batch), self._earlier_periods(start)
        self._store.timeline.add(*batch.events)
        if batch.model:
            self._store.timeline.add_model(batch.model, [*periods, batch.as_of][0])
        for done, as_of in enumerate(periods):
            progress(f"Run of {as_of:%Y-%m-%d}", done, len(periods) + 1)
            rows, newest = arrivals.through(as_of), self._store.state.newest
            if len(rows) or not newest or as_of - newest < _LONG_SILENCE:
                self._period(rows, as_of)
                self._caught_up += len(rows)
                self._store.leads.release()
        return self._period(arrivals.through(batch.as_of), batch.as_of)

    def _earlier_periods(self, start: datetime | None) -> list[datetime]:
        batch, first = self._batch, start or self._batch.earliest
        after = self._store.state.head or (first - TICK if first else batch.as_of)
        return list(scheduled(self._monitor, after, batch.as_of - TICK))

    def _period(self, rows: pd.DataFrame, as_of: datetime) -> Run:
        store, batch = self._store, self._batch
        store.timeline.add(*settings.events(self._monitor, store.state.settings, as_of))
        leads, remarks = upsert(store, rows, as_of, logs_refusals=batch.logs_refusals)
        times = [store.state.newest, leads.last_time if leads else None]
        newest = max(filter(None, times), default=None)
        terms = terms_of_run(self._monitor, self._open_data, as_of=as_of, read_at=batch.as_of)
        measured = Measurement(store, as_of, batch.cursors["leads"], terms)
        faults = faults_of(self._monitor, batch, measured, newest)
        repeatable = self._is_repeatable(faults, as_of)
        findings, memory = self._findings(measured, faults, commits=not repeatable)
        reading = self._reading(rows, remarks, as_of)
        findings |= reading | {"notes": findings["notes"] + reading["notes"]}
        if repeatable:
            return self._provisional(rows, **findings)
        run = self._result(as_of, report_name(as_of), **findings)
        self._recorder.commit(
            run,
            leads,
            newest=newest,
            judged=memory | {"health": measured.health.memory.model_dump(mode="json")},
            references=measured.fixed_references,
            logs_refusals=batch.logs_refusals,
        )
        return run

    def _is_repeatable(self, faults: list[Fault], as_of: datetime) -> bool:
        """Whether the head stays, so that this run can be repeated on a mended or late export.

        It does at the run that first sees a fault, and while a stale source gives nothing at all.
        """
        batch = self._batch
        if as_of < batch.as_of or batch.events:
            return False
        known = {subject(each) for each in self._open_data if each.opened_at < as_of}
        subjects = {fault.subject for fault in faults}
        idle = STALE in subjects and not (batch.parts or batch.outcome_files)
        return idle or bool(subjects - known)

    def _findings(
        self, measured: Measurement, faults: list[Fault], *, commits: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The result's fields, and what the tests must remember."""
        store, monitor, as_of = self._store, self._monitor, measured.span.end
        models = measured.models() or [store.timeline.live("model").model]
        table, *breakdowns = measured.assessments()
        fields = dict(table) | {
            "breakdowns": breakdowns,
            "span": measured.span,
            "lags": measured.lags,
            "model": models[-1],
        }
        data = self._data_incidents(measured, faults, commits=commits)
        if stops_judging(faults) or not commits:
            others = self._fairness_incidents()
            alerts = not stops_judging(faults) and is_alert(others)
            fields |= {"status": "alert" if alerts else "no_data", "incidents": [*others, *data]}
            return fields, store.state.judged
        store.timeline.follow_settings(monitor, models, store.state.head, as_of)
        is_last = as_of == self._batch.as_of
        refits = [recalibrate(store, measured, model, is_last=is_last) for model in models]
        judgement = self._judge(measured, models[-1])
        waiting = [each for each in self._recorder.open_incidents if each.kind == "approval"]
        incidents = [*judgement.incidents, *approval_incidents(store, waiting, as_of)]
        has_fault = any(each.state == "open" for each in data)
        fields |= {
            "status": status_of(
                table, judgement, has_outcomes=monitor.has_outcomes, has_fault=has_fault
            ),
            "refit": refits[-1],
            "incidents": [*incidents, *data],
            "sensitivity": judgement.sensitivity,
        }
        return fields, judgement.memory

    def _reading(self, rows: pd.DataFrame, remarks: Remarks, as_of: datetime) -> dict[str, Any]:
        """An earlier period accounts for the rows it took in, and the last for the whole read."""
        batch, updated = self._batch, int(rows["known"].sum()) if len(rows) else 0
        taken = {"used": len(rows) - updated, "updated": updated}
        self._remarks += remarks
        if as_of < batch.as_of:
            return {"rows": Rows(read=len(rows), **taken), "notes": as_notes(remarks)}
        known = {"already_known": batch.rows.already_known + self._caught_up}
        return {
            "rows": batch.rows.model_copy(update=taken | known),
            "caught_up": self._caught_up,
            "notes": [*as_notes(self._remarks), *batch.notes],
        }

    def _judge(self, measured: Measurement, model: str) -> Judgement:
        monitor, store, span = self._monitor, self._store, measured.span
        return judge(
            monitor=monitor,
            as_of=span.end,
            counts=measured.views,
            reference=measured.references,
            mature_through_day=day_of(monitor, span.mature_through) - 1,
            settled_through_day=day_of(monitor, span.end - monitor.decision.settles_after) - 1,
            open_incidents=[each for each in self._fairness_incidents() if each.kind != "approval"],
            memory=store.state.judged,
            missing=measured.missing(),
            events=[*self._recorder.journal, *store.timeline.unsaved_events()],
            serving=store.timeline.serving(monitor, model),
        )

    def _fairness_incidents(self) -> list[Incident]:
        return [each for each in self._recorder.open_incidents if each.kind != "data"]

    def _data_incidents(
        self, measured: Measurement, faults: list[Fault], *, commits: bool
    ) -> list[Incident]:
        """This period's. One that a later run opened is no part of it, unless it shows here too."""
        as_of, subjects = measured.span.end, {fault.subject for fault in faults}

        def is_over(incident: Incident) -> bool:
            if incident.cause not in OF_THE_COUNTS:
                return True
            # A stale source says nothing of the counts, and a repeatable run remembers no end.
            can_tell = STALE not in subjects and (commits or incident.opened_at >= as_of)
            return can_tell and not measured.health.goes_on(subject(incident))

        is_earlier = as_of < self._batch.as_of
        later = [
            each
            for each in self._open_data
            if is_earlier and each.opened_at > as_of and subject(each) not in subjects
        ]
        current = [each for each in self._open_data if each not in later]
        found = data_incidents(self._monitor, current, faults, as_of, is_over=is_over)
        self._open_data = [*later, *(each for each in found if each.state == "open")]
        return found

    def _stop(self, fault: Fault) -> Run:
        current, as_of = self._open_data, self._batch.as_of
        data = data_incidents(self._monitor, current, [fault], as_of, is_over=lambda _: False)
        return self._provisional(
            pd.DataFrame(),
            model=self._store.timeline.live("model").model,
            attribute=self._monitor.columns.group,
            band=self._monitor.fairness.band,
            status="no_data" if fault.subject.cause in _NOT_THERE else "invalid_data",
            stopped=fault.summary,
            rows=self._batch.rows,
            incidents=[*self._fairness_incidents(), *data],
        )

    def _provisional(self, arrived: pd.DataFrame, **fields: Any) -> Run:
        as_of = self._batch.as_of
        run = self._result(as_of, report_name(as_of, fields["status"]), **fields)
        self._recorder.commit_provisional(run, arrived)
        return run

    def _result(self, as_of: datetime, report: str, model: str, **fields: Any) -> Run:
        batch = self._batch
        if as_of == batch.as_of:
            fields |= {"checks": batch.checks, "set_aside": batch.reasons}
            fields |= {"ignored": batch.ignored, "unmatched_wins": batch.unmatched_wins}
            fields["report"] = self._store.files.url(report)
        return Run(
            monitor=self._monitor.name,
            as_of=as_of,
            serving=self._store.timeline.serving(self._monitor, model),
            settings=settings.describe(self._monitor),
            packages=_package_versions(),
            **fields,
        )


@cache
def _package_versions() -> dict[str, str]:
    return {
        package.name: package.version for name in _PACKAGES for package in distributions(name=name)
    }
