"""Ways to disturb a run, which happens in a process of its own."""

import errno
import multiprocessing
import os
import signal
import sys
import threading
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Engine, event

from calfair.config import load_monitor
from calfair.errors import CalfairError
from calfair.monitor.operations.rebuild import rebuild
from calfair.monitor.run import run
from calfair.store import outbox, rows
from calfair.store.files import Files

# Forking a warm process saves each run its imports; forking pytest itself would copy its threads.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "great_expectations", "alembic.command"])
CLEAN_FAILURE = 9
FULL_FILE = 1000
"""So small that a few thousand leads are merged and indexed."""


def kill(strikes):
    """SIGKILL as a function of the store or of a channel starts or ends."""

    def watch(frame, what, _):
        if not frame.f_globals.get("__name__", "").startswith(("calfair.store", "calfair.notify")):
            return None
        frame.f_trace_lines = False
        if what in ("call", "return") and strikes():
            os.kill(os.getpid(), signal.SIGKILL)
        return watch

    threading.settrace(watch)
    sys.settrace(watch)


def full_disk(strikes):
    write = Files.write

    def failing(files, name, content):
        if strikes():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(files, name, content)

    Files.write = failing


def lost_database(strikes):
    """The connection closes under a statement or a commit."""

    def close(connection, *_):
        if strikes():
            connection.connection.dbapi_connection.close()

    event.listen(Engine, "before_cursor_execute", close)
    event.listen(Engine, "commit", close)


def start(file, as_of, mishap=None, at=None, *, send=True):
    """Start a run, or with no `as_of` a rebuild.

    Gives the process, and the count of the chances that `mishap` has had to strike.
    """
    chances = _processes.Value("i", 0, lock=False)
    arguments = (Path(file), as_of, send, mishap, at, chances, dict(os.environ))
    process = _processes.Process(target=_run, args=arguments)
    process.start()
    return process, chances


def _run(file, as_of, send, mishap, at, chances, environment):
    def strikes():
        chances.value += 1
        return chances.value == at

    os.environ.update(environment)
    rows.FULL_FILE = FULL_FILE
    if mishap:
        outbox.LEASE = timedelta(seconds=1)  # How long the next run waits for a killed deliverer.
        mishap(strikes)
    try:
        if as_of:
            run(load_monitor(file), as_of=as_of, send=send)
        else:
            rebuild(load_monitor(file), by="owner")
    except CalfairError:
        sys.exit(CLEAN_FAILURE)
