import os
from functools import partial

import pytest
from joblib import cpu_count

from calfair.cores import core_count, in_processes, in_threads, one_behind


@pytest.mark.parametrize("share", [in_threads, in_processes])
def test_results_keep_their_order_and_errors_are_raised(share, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert list(share(partial(pow, n, 2) for n in range(9))) == [n * n for n in range(9)]
    with pytest.raises(ValueError, match="invalid literal"):
        list(share([partial(int, "1"), partial(int, "one")]))


@pytest.mark.parametrize(("limit", "is_here"), [("1", True), ("2", False)])
def test_processes_are_started_only_for_several_cores(limit, is_here, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert (list(in_processes([os.getpid])) == [os.getpid()]) == is_here


@pytest.mark.parametrize("limit", ["", "0", "4,2"])
def test_a_limit_that_is_no_count_leaves_every_core(limit, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert core_count() == cpu_count()


def test_jobs_behind_run_in_order_and_end_with_the_block():
    done = []
    with one_behind() as start:
        for number in range(50):
            start(partial(done.append, number))
    assert done == list(range(50))


@pytest.mark.parametrize("then", [lambda start: start(list), lambda _: 1 / 0, lambda _: None])
def test_the_error_of_a_job_behind_comes_first(then):
    with pytest.raises(ValueError, match="invalid literal"), one_behind() as start:
        start(partial(int, "one"))
        then(start)
