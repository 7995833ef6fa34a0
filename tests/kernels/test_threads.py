import threading
import time

import pytest

from soilct_kernels import threads


def test_results_keep_their_order_and_inner_calls_run_serially():
    with threads.limit(3):
        assert threads.map(lambda i: (time.sleep(0.01 * (3 - i)), i, threads.available())[1:], range(4)) == [
            (i, 1) for i in range(4)
        ]
        assert threads.available() == 3


def test_nothing_runs_on_after_an_error():
    started, finished = threading.Event(), []

    def work(item):
        if item == 0:
            started.wait(5)
            raise KeyError(item)
        started.set()
        time.sleep(0.05)
        finished.append(item)

    with threads.limit(2), pytest.raises(KeyError):
        threads.map(work, range(2))
    assert finished == [1]


@pytest.mark.parametrize(
    ("value", "capped"), [("1", True), ("1,4", True), ("0", False), ("many", False), ("9999", False)]
)
def test_the_count_follows_omp_num_threads(monkeypatch, value, capped):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = threads.count()
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads.count() == (1 if capped else cores)
