"""Compute one period: leads to predictions, to counts, to findings, to incidents.

The store's objects take the new rows, counts and deployments in memory, so that later stages read
them. Nothing is written until the period is committed.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import pandas as pd
import pyarrow as pa

from calfair.monitor import settings
from calfair.monitor.health.faults import STALE, faults_of, stops_judging
from calfair.monitor.health.incidents import Fault, data_incidents, subject
from calfair.monitor.health.records import OF_THE_COUNTS, Subject
from calfair.monitor.health.terms import terms_of_run
from calfair.monitor.incidents.approvals import approval_incidents
from calfair.monitor.incidents.causes import with_causes
from calfair.monitor.incidents.judge import Judgement, judge
from calfair.monitor.incidents.verify import with_verifications
from calfair.monitor.ingest.batch import Batch
from calfair.monitor.period import stored
from calfair.monitor.period.measure import Measurement, first_day_measured
from calfair.monitor.period.recalibrate import recalibrate
from calfair.monitor.period.result import Conclusion, ReadSoFar, run_of, stopped_run
from calfair.monitor.period.status import is_alert, status_of
from calfair.monitor.period.upsert import PeriodLeads, Upserted, new_among, upsert
from calfair.monitor.score_gap import score_gap_faults
from calfair.results.assessment import Assessment
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.schedule import day_of
from calfair.scoring.predict import model_versions
from calfair.scoring.scorer import Remarks
from calfair.scoring.stated import follow_settings
from calfair.store.state import State
from calfair.store.store import Store


@dataclass(frozen=True)
class Earlier:
    """What the periods before this one have left."""

    open_incidents: list[Incident]
    read: ReadSoFar

    def of_kind(self, *kinds: str) -> list[Incident]:
        return [each for each in self.open_incidents if each.kind in kinds]

    def but_data(self) -> list[Incident]:
        return [each for each in self.open_incidents if each.kind != "data"]


@dataclass(frozen=True)
class Period:
    run: Run
    state: State | None
    """Where the monitor stands after it. None if it learns nothing, so that it can be repeated."""
    arrived: pd.DataFrame
    remarks: Remarks


def compute_period(
    store: Store, batch: Batch, earlier: Earlier, arrived: pd.DataFrame, as_of: datetime
) -> Period:
    monitor, state = store.monitor, store.state
    store.timeline.add(*settings.events(monitor, state.settings, as_of))
    upserted = _take_in(store, batch, arrived, as_of)
    times = [state.newest, arrived["time"].max().to_pydatetime() if len(arrived) else None]
    newest = max(filter(None, times), default=None)

    terms = terms_of_run(
        monitor,
        earlier.of_kind("data"),
        as_of=as_of,
        read_at=batch.as_of,
        cut_changed_at=store.timeline.cut_changed_at(as_of),
    )
    counts = store.counts.since(first_day_measured(monitor, as_of))
    measured = Measurement(monitor, counts, state, as_of, batch.cursors["leads"], terms)
    tables = measured.assessments()
    models = measured.models() or [store.timeline.live("model").model]

    faults = faults_of(monitor, batch, measured, newest)
    repeatable = _is_repeatable(batch, earlier, faults, as_of)
    gaps = score_gap_faults(store, measured)  # No mended export changes a logged score.
    data = _data_incidents(batch, earlier, measured, [*faults, *gaps], repeatable=repeatable)
    if repeatable or stops_judging(faults):
        alerts = is_alert(earlier.open_incidents) and not stops_judging(faults)
        incidents = [*earlier.but_data(), *data]
        concluded = Conclusion("alert" if alerts else "no_data", incidents, state.drift)
    else:
        concluded = _conclude(store, batch, earlier, measured, tables, models, data)

    serving = store.timeline.serving(monitor, models[-1], as_of if as_of < batch.as_of else None)
    read = earlier.read.of_period(batch, arrived, upserted.remarks, as_of)
    run = run_of(store, measured, tables, concluded, read, serving, repeatable=repeatable)
    learned = {
        "head": as_of,
        "newest": newest,
        "settings": run.settings,
        "drift": concluded.memory,
        "health": measured.health.memory,
        "references": measured.fixed_references,
        "logs_refusals": batch.logs_refusals,
    }
    after = None if repeatable else state.model_copy(update=learned)
    return Period(run, after, arrived, upserted.remarks)


def stopped_period(store: Store, batch: Batch, earlier: Earlier) -> Period:
    """The period of a batch that bad or missing data stopped. Other incidents stay as they are."""
    fault, current = Fault(Subject(batch.cause), batch.stopped or ""), earlier.of_kind("data")
    data = data_incidents(store.monitor, current, [fault], batch.as_of, is_over=lambda _: False)
    run = stopped_run(store, batch, [*earlier.but_data(), *data])
    return Period(run, None, pd.DataFrame(), Remarks())


def _take_in(store: Store, batch: Batch, arrived: pd.DataFrame, as_of: datetime) -> Upserted:
    head, new = store.state.head, new_among(arrived)
    if len(new):
        versions = model_versions(store.scorer, new).unique()
        follow_settings(store.timeline, store.monitor, versions, head, as_of)
    leads = PeriodLeads(
        head=head,
        as_of=as_of,
        read_at=batch.as_of,
        arrived=arrived,
        earlier=stored.earlier_versions(store, arrived),
        maturing=stored.maturing(store, as_of),
        neighbours=stored.neighbours(store, as_of) if len(new) else pa.table({}),
        logs_refusals=batch.logs_refusals,
    )
    upserted = upsert(store.scorer, leads)
    store.timeline.add(*upserted.cuts)
    if len(upserted.rows):
        store.leads.append(upserted.rows)
    if upserted.counts:
        store.counts.add(upserted.counts)
    return upserted


def _data_incidents(
    batch: Batch, earlier: Earlier, measured: Measurement, faults: list[Fault], *, repeatable: bool
) -> list[Incident]:
    """This period's. One that a later run opened is no part of it, unless it shows here too."""
    as_of, subjects = measured.span.end, {fault.subject for fault in faults}

    def is_over(incident: Incident) -> bool:
        if incident.cause not in OF_THE_COUNTS:
            return True
        # A stale source says nothing of the counts, and a repeatable run remembers no end.
        can_tell = STALE not in subjects and (not repeatable or incident.opened_at >= as_of)
        return can_tell and not measured.health.goes_on(subject(incident))

    current = [
        each
        for each in earlier.of_kind("data")
        if as_of == batch.as_of or each.opened_at <= as_of or subject(each) in subjects
    ]
    return data_incidents(measured.monitor, current, faults, as_of, is_over=is_over)


def _is_repeatable(batch: Batch, earlier: Earlier, faults: list[Fault], as_of: datetime) -> bool:
    """Whether the head stays, so that this run can be repeated on a mended or late export.

    It does at the run that first sees a fault, and while a stale source gives nothing at all.
    """
    if as_of < batch.as_of or batch.events:
        return False
    known = {subject(each) for each in earlier.of_kind("data") if each.opened_at < as_of}
    subjects = {fault.subject for fault in faults}
    idle = STALE in subjects and not (batch.parts or batch.outcome_parts)
    return idle or bool(subjects - known)


def _conclude(
    store: Store,
    batch: Batch,
    earlier: Earlier,
    measured: Measurement,
    tables: list[Assessment],
    models: list[str],
    data: list[Incident],
) -> Conclusion:
    """Refit each model's calibrator, and test the rates."""
    monitor, timeline, as_of = store.monitor, store.timeline, measured.span.end
    follow_settings(timeline, monitor, models, store.state.head, as_of)
    refits = [
        recalibrate(
            timeline,
            measured,
            model,
            read_holdout=partial(stored.holdout, store, measured, model),
            read_newest=partial(stored.newest_leads, store, model, as_of),
            is_last=as_of == batch.as_of,
        )
        for model in models
    ]
    judgement = _judge(store, earlier, measured, models[-1])
    before = earlier.open_incidents
    incidents = with_causes(store, measured, judgement.incidents, before)
    incidents = with_verifications(store, measured, incidents, before)
    approvals = approval_incidents(monitor, timeline, earlier.of_kind("approval"), as_of)
    has_fault = any(each.state == "open" for each in data)
    return Conclusion(
        status=status_of(tables, judgement, has_outcomes=monitor.has_outcomes, has_fault=has_fault),
        incidents=[*incidents, *approvals, *data],
        memory=judgement.memory,
        refit=refits[-1],
        sensitivity=judgement.sensitivity,
        wins_by_age=judgement.wins_by_age,
    )


def _judge(store: Store, earlier: Earlier, measured: Measurement, model: str) -> Judgement:
    monitor, span = store.monitor, measured.span
    return judge(
        monitor=monitor,
        as_of=span.end,
        counts=measured.views,
        reference=measured.references,
        mature_through_day=day_of(monitor, span.mature_through) - 1,
        settled_through_day=day_of(monitor, span.end - monitor.decision.settles_after) - 1,
        open_incidents=[each for each in earlier.but_data() if each.kind != "approval"],
        memory=store.state.drift,
        missing=measured.missing(),
        observed_for=measured.observed_for,
        outcomes_through=measured.outcomes_through(),
        serving=store.timeline.serving(monitor, model),
    )
