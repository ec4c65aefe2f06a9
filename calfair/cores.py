"""Share independent jobs between the processor's cores. Results come in the order of the jobs."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

R = TypeVar("R")

_MOST_PROCESSES = 6
"""Each holds its own libraries and data. Further cores go to the threads inside them."""


def core_count() -> int:
    """The cores that this process may use. Like NumPy and XGBoost, it obeys `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else cpu_count()


def in_threads(jobs: Iterable[Callable[[], R]]) -> list[R]:
    """For jobs that release the GIL."""
    with ThreadPoolExecutor(core_count()) as threads:
        return list(threads.map(lambda job: job(), jobs))


def in_processes(jobs: Iterable[Callable[[], R]]) -> Iterable[R]:
    """For jobs that hold the GIL and take seconds. With one core they run in this process."""
    processes = min(core_count(), _MOST_PROCESSES)
    with parallel_config("loky", inner_max_num_threads=core_count() // processes):
        run = Parallel(processes, return_as="generator", batch_size=1)
    return run(delayed(job)() for job in jobs)
