"""Share independent jobs between the processor's cores. Results come in the order of the jobs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

R = TypeVar("R")

_MOST_PROCESSES = 6
"""Each holds its own libraries and data. Further cores go to the threads inside them."""


def core_count() -> int:
    """The cores that this process may use. Like NumPy and XGBoost, it obeys `OMP_NUM_THREADS`."""
    from joblib import cpu_count  # A tenth of a second, which a small run need not pay.

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else cpu_count()


def in_threads(jobs: Iterable[Callable[[], R]]) -> list[R]:
    """For jobs that release the GIL."""
    jobs = list(jobs)
    if len(jobs) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(core_count()) as threads:
        return list(threads.map(lambda job: job(), jobs))


@contextmanager
def one_behind() -> Iterator[Callable[[Callable[[], object]], None]]:
    """Give a function that starts a job, which runs while the caller prepares the next.

    Jobs run in order, one at a time. An error of theirs is raised when the next is started or the
    block ends, in place of any that the caller met meanwhile: it is the one that came first.
    """
    running: list[Future[object]] = []

    def wait() -> None:
        if running:
            running.pop().result()

    def start(job: Callable[[], object]) -> None:
        wait()
        running.append(thread.submit(job))

    with ThreadPoolExecutor(1) as thread:
        try:
            yield start
        finally:
            wait()


def in_processes(jobs: Iterable[Callable[[], R]]) -> Iterable[R]:
    """For jobs that hold the GIL and take seconds. With one core they run in this process."""
    from joblib import Parallel, delayed, parallel_config

    processes = min(core_count(), _MOST_PROCESSES)
    with parallel_config("loky", inner_max_num_threads=core_count() // processes):
        run = Parallel(processes, return_as="generator", batch_size=1)
    return run(delayed(job)() for job in jobs)
