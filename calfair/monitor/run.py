"""A whole run or replay in one process."""

from datetime import datetime
from getpass import getuser

from calfair.config import Monitor
from calfair.connections import Connect, from_environment
from calfair.errors import ConfigError, UnreachableSourceError
from calfair.monitor import steps
from calfair.monitor.period.advance import Progress
from calfair.notify.channels.transport import PartlySentError
from calfair.notify.deliver import announce_failure
from calfair.notify.sender import describe
from calfair.results.run import Run
from calfair.schedule import Moment, now, period_around, refuse_future, to_moment


def run(
    monitor: Monitor,
    *,
    as_of: Moment | None = None,
    connect: Connect = from_environment,
    send: bool = True,
    progress: Progress | None = None,
    accept_changes: bool = False,
    by: str | None = None,
    last_try: bool = True,
) -> Run:
    """Go through every period up to `as_of` (default: now), and deliver the end state.

    Bad or missing data does not raise: the result's `stopped` says why nothing was taken in.
    `accept_changes` takes the export as the truth, whatever history it rewrites, and the journal
    names `by` (default: the login name). A caller that will try again passes `last_try=False`,
    and a source that cannot be reached then raises, with nothing recorded or sent.
    """
    moment = to_moment(monitor, as_of) if as_of else now()
    refuse_future(moment)
    accepted_by = (by or getuser()) if accept_changes else None
    try:
        result = _through(
            monitor, None, moment, connect, send, progress or steps.silent, accepted_by, last_try
        )
        if send:
            steps.send_all(monitor, result, connect)
    except UnreachableSourceError:
        raise
    except Exception as error:
        if send:
            partly_sent = isinstance(error, PartlySentError)
            announce_failure(monitor, describe(error), connect=connect, partly_sent=partly_sent)
        raise
    return result


def replay(
    monitor: Monitor,
    *,
    start: Moment,
    end: Moment,
    connect: Connect = from_environment,
    progress: Progress | None = None,
) -> Run:
    """Make each scheduled run from `start` through `end`, send nothing, and give the last."""
    first = to_moment(monitor, start)
    refuse_future(to_moment(monitor, end))
    last, _ = period_around(monitor, min(to_moment(monitor, end, end_of_day=True), now()))
    if last < first:
        raise ConfigError(f"The schedule {monitor.schedule!r} has no run from {start} to {end}.")
    return _through(monitor, first, last, connect, False, progress or steps.silent)


def _through(
    monitor: Monitor,
    start: datetime | None,
    as_of: datetime,
    connect: Connect,
    send: bool,
    progress: Progress,
    accepted_by: str | None = None,
    last_try: bool = True,
) -> Run:
    batch = steps.pull_and_score(monitor, as_of, connect, progress, accepted_by, last_try)
    result = steps.advance(
        monitor, batch, connect, send, start=start, progress=progress, accepted_by=accepted_by
    )
    progress("Writing the report", 0, None)
    steps.publish(monitor, as_of, connect)
    return result
