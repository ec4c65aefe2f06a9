"""The steps of a run. The CLI calls them in a row, and the DAG one to a task.

Each opens the store afresh and takes only strings, numbers and times, so any can be retried.
"""

import gc
from contextlib import suppress
from datetime import datetime

import pyarrow as pa
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_incrementing

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import DataError, LedgerMovedError, UnreachableSourceError
from calfair.monitor import settings
from calfair.monitor.calibrator_file import write_calibrators
from calfair.monitor.ingest.batch import Pulled, as_of_of, batch_id, load_batch
from calfair.monitor.ingest.parts import score_part
from calfair.monitor.ingest.pull import Pull
from calfair.monitor.operations import export
from calfair.monitor.operations.erase import apply_retention
from calfair.monitor.period.advance import Progress, advance_through
from calfair.monitor.release import model_to_serve
from calfair.monitor.reports import write_report
from calfair.notify.deliver import deliver, heartbeat
from calfair.results.run import Run
from calfair.schedule import refuse_future, to_moment
from calfair.scoring.predict import model_inputs
from calfair.store import parquet
from calfair.store.ledger import Ledger
from calfair.store.store import Store

_QUICK_TRIES = 3
_FIRST_PAUSE = 1.0


def silent(what: str, done: int, total: int | None) -> None:
    """The progress display of callers who want none."""


def pull(
    monitor: Monitor,
    as_of: datetime,
    connect: Connect = from_environment,
    *,
    accepted_by: str | None = None,
    last_try: bool = True,
) -> Pulled:
    """Read, validate and stage what is new.

    `accepted_by` names who takes this export as the truth, whatever history it rewrites.
    A source that cannot be reached is tried a few times. Then the batch is stopped or, if this is
    not the caller's `last_try`, `UnreachableSourceError` is raised and nothing is recorded.
    """
    as_of = to_moment(monitor, as_of)
    refuse_future(as_of)
    tries = Retrying(
        retry=retry_if_exception_type(UnreachableSourceError),
        stop=stop_after_attempt(_QUICK_TRIES),
        wait=wait_incrementing(_FIRST_PAUSE, _FIRST_PAUSE),
        reraise=True,
    )

    def attempt() -> Pulled:
        gives_up = last_try and tries.statistics["attempt_number"] == _QUICK_TRIES
        while True:
            with suppress(LedgerMovedError), Store.open(monitor, connect, create=True) as store:
                return _pull(store, as_of, accepted_by, gives_up)

    return tries(attempt)


def _pull(store: Store, as_of: datetime, accepted_by: str | None, gives_up: bool) -> Pulled:
    if _is_past(store, as_of):
        return Pulled(batch_id(as_of), 0)
    if store.state.newest:
        settings.refuse_incompatible(store.monitor, store.state.settings)
    model, deployment = model_to_serve(store)
    first = next(iter(store.timeline.deployments("model")), deployment)
    batch = Pull(
        store,
        as_of,
        features=model.features if model else {},
        trained_through=first.trained_through if first else None,
        required=model.needs_values if model and store.monitor.scores_leads else (),
        accepted_by=accepted_by,
    ).stage()
    if batch.parts > 1:
        _release_memory()
    if batch.cause == UnreachableSourceError.cause and not gives_up:
        raise UnreachableSourceError(batch.stopped)
    if model and deployment:
        if batch.parts:
            leads = parquet.read_frame(store.files, batch.file("part", 0))
            model = model.with_background(model_inputs(leads, model))
        store.models.save(model)
    return batch.model_copy(update={"model": deployment}).save(store)


def _release_memory() -> None:
    """What a large read has used would otherwise stay beside what the periods need."""
    gc.collect()
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def score(monitor: Monitor, batch: str, part: int, connect: Connect = from_environment) -> None:
    """Score and explain one part. An outdated batch is left for `advance` to pull again."""
    with suppress(LedgerMovedError), Store.open(monitor, connect) as store:
        score_part(store, load_batch(store, batch), part)


def pull_and_score(
    monitor: Monitor,
    as_of: datetime,
    connect: Connect,
    progress: Progress,
    accepted_by: str | None = None,
    last_try: bool = True,
) -> str:
    progress("Reading and validating", 0, None)
    batch, parts = pull(monitor, as_of, connect, accepted_by=accepted_by, last_try=last_try)
    for part in range(parts if monitor.model else 0):
        progress("Scoring", part, parts)
        score(monitor, batch, part, connect)
    return batch


def advance(
    monitor: Monitor,
    batch: str,
    connect: Connect = from_environment,
    send: bool = True,
    *,
    start: datetime | None = None,
    progress: Progress = silent,
    accepted_by: str | None = None,
) -> Run:
    """Recalibrate, measure, judge and commit each period up to the batch's as-of.

    If another process commits first, the rest is pulled again on top of its work.
    """
    as_of = as_of_of(batch)
    while True:
        with suppress(LedgerMovedError), Store.open(monitor, connect, create=True) as store:
            if _is_past(store, as_of):
                return store.ledger.stored_run(as_of)
            staged = load_batch(store, batch)
            return advance_through(store, staged, start=start, send=send, progress=progress)
        batch = pull_and_score(monitor, as_of, connect, progress, accepted_by)


def publish(monitor: Monitor, run_as_of: datetime, connect: Connect = from_environment) -> Run:
    """Write the report, the live calibrator and the export, and tidy the store."""
    with Store.open(monitor, connect) as store:
        write_calibrators(store)
        run = store.ledger.stored_run(run_as_of)
        write_report(monitor, store.ledger, store.files, run)
    # Tidying up can wait for the next run if another process is at work.
    with suppress(LedgerMovedError), Store.open(monitor, connect) as store:
        apply_retention(store, run.as_of)
        store.sweep()
    export.refresh(monitor, connect)
    return run


def finish(
    monitor: Monitor,
    run_as_of: datetime,
    connect: Connect = from_environment,
    send: bool = True,
    link: str | None = None,
) -> None:
    """Deliver what the outbox holds, then fail if bad data stopped the run."""
    with Ledger.open(monitor, connect) as ledger:
        run = ledger.stored_run(run_as_of)
    if send:
        send_all(monitor, run, connect, link)
    else:
        export.catch_up(monitor, connect)
    if run.stopped:
        raise DataError(run.stopped)


def send_all(monitor: Monitor, run: Run, connect: Connect, link: str | None = None) -> None:
    """Deliver, raise if the export cannot be written, and then say that the run was good."""
    deliver(monitor, connect=connect, link=link)
    export.catch_up(monitor, connect)
    if not run.stopped:
        heartbeat(monitor, connect=connect)


def _is_past(store: Store, as_of: datetime) -> bool:
    return store.state.head is not None and as_of <= store.state.head
