"""The steps of a run. The CLI calls them in a row, and the DAG one to a task.

Each opens the store afresh and takes only strings, numbers and times, so any can be retried.
"""

from contextlib import suppress
from datetime import datetime

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_incrementing

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import DataError, LedgerMovedError, UnreachableSourceError
from calfair.monitor import archive, settings
from calfair.monitor.advance import Advance, Progress
from calfair.monitor.batch import Pulled, as_of_of, batch_id, load_batch
from calfair.monitor.delivery.deliver import deliver, heartbeat
from calfair.monitor.erase import apply_retention
from calfair.monitor.leads.parts import score_part
from calfair.monitor.leads.scoring import model_inputs
from calfair.monitor.periods import refuse_future, to_moment
from calfair.monitor.pulling.pull import Pull
from calfair.monitor.reports import write_report
from calfair.monitor.serving import write_calibrators
from calfair.monitor.workspace import Workspace
from calfair.results.run import Run
from calfair.store import parquet
from calfair.store.ledger import Ledger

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
            with suppress(LedgerMovedError), Workspace.open(monitor, connect, create=True) as work:
                return _pull(work, as_of, accepted_by, gives_up)

    return tries(attempt)


def _pull(work: Workspace, as_of: datetime, accepted_by: str | None, gives_up: bool) -> Pulled:
    if _is_past(work, as_of):
        return Pulled(batch_id(as_of), 0)
    if work.state.newest:
        settings.refuse_incompatible(work.monitor, work.state.settings)
    model = archive.current_model(work)
    switch = archive.switch_to(work, model) if model else None
    first = next(iter(work.timeline.switches("model")), switch)
    batch = Pull(
        work,
        as_of,
        features=model.features if model else {},
        trained_through=first.trained_through if first else None,
        required=model.needs_values if model else (),
        accepted_by=accepted_by,
    ).stage()
    if batch.cause == UnreachableSourceError.cause and not gives_up:
        raise UnreachableSourceError(batch.stopped)
    if model and switch:
        if batch.parts:
            leads = parquet.read_frame(work.files, batch.file("part", 0))
            model = model.with_background(model_inputs(leads, model))
        archive.keep_copy(work, model)
    return batch.model_copy(update={"model": switch}).save(work)


def score(monitor: Monitor, batch: str, part: int, connect: Connect = from_environment) -> None:
    """Score and explain one part. An outdated batch is left for `advance` to pull again."""
    with suppress(LedgerMovedError), Workspace.open(monitor, connect) as work:
        score_part(work, load_batch(work, batch), part)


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
        with suppress(LedgerMovedError), Workspace.open(monitor, connect, create=True) as work:
            if _is_past(work, as_of):
                return work.ledger.stored_run(as_of)
            return Advance(work, load_batch(work, batch), send=send).run(start, progress)
        batch = pull_and_score(monitor, as_of, connect, progress, accepted_by)


def publish(monitor: Monitor, run_as_of: datetime, connect: Connect = from_environment) -> Run:
    """Write the report and the live calibrator, and clear away what the store no longer needs."""
    with Workspace.open(monitor, connect) as work:
        write_calibrators(work)
        run = work.ledger.stored_run(run_as_of)
        write_report(monitor, work.ledger, work.files, run)
    # Tidying up can wait for the next run if another process is at work.
    with suppress(LedgerMovedError), Workspace.open(monitor, connect) as work:
        apply_retention(work, run.as_of)
        work.sweep()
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
    if run.stopped:
        raise DataError(run.stopped)


def send_all(monitor: Monitor, run: Run, connect: Connect, link: str | None = None) -> None:
    deliver(monitor, connect=connect, link=link)
    if not run.stopped:
        heartbeat(monitor, connect=connect)


def _is_past(work: Workspace, as_of: datetime) -> bool:
    return work.state.head is not None and as_of <= work.state.head
