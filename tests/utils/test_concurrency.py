from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy  # noqa: F401 (loads the BLAS library that threadpoolctl inspects)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ldmr_gui.utils import concurrency
from ldmr_gui.utils.concurrency import MAX_PENDING_PER_WORKER, WORKER_COUNT, parallel_map, single_threaded_blas
from ldmr_gui.utils.progress import Cancelled

TIMEOUT_SECONDS = 60


@pytest.fixture
def shutdown_event(monkeypatch):
    """An event that is set after `parallel_map` has canceled its pending calls, and before it joins its workers.

    Calls that wait for it cannot drain the queue, so the number of started calls does not depend on scheduling.
    """
    event = Event()

    class SignalingExecutor(ThreadPoolExecutor):
        def shutdown(self, wait=True, *, cancel_futures=False):
            super().shutdown(wait=False, cancel_futures=cancel_futures)
            event.set()
            super().shutdown(wait)

    monkeypatch.setattr(concurrency, "ThreadPoolExecutor", SignalingExecutor)
    return event


def test_single_threaded_blas_restores_thread_limits():
    with threadpool_limits(2):
        original_pools = threadpool_info()
        with single_threaded_blas, single_threaded_blas:
            assert any(pool["num_threads"] == 1 for pool in threadpool_info())
        assert threadpool_info() == original_pools


def test_parallel_map_keeps_order_and_stops_early(shutdown_event):
    started_values = []

    def compute_square(value):
        started_values.append(value)
        if value >= 3:
            shutdown_event.wait(TIMEOUT_SECONDS)
        return value**2

    squares = parallel_map(compute_square, range(1000))
    assert [next(squares) for _ in range(3)] == [0, 1, 4]
    squares.close()
    assert len(started_values) < 20


def test_parallel_map_limits_prefetching():
    values = iter(range(1000))
    results = parallel_map(abs, values)

    assert [next(results) for _ in range(3)] == [0, 1, 2]
    results.close()

    assert next(values) == 3 + MAX_PENDING_PER_WORKER * WORKER_COUNT


def test_parallel_map_cancels_pending_calls_if_input_raises(shutdown_event):
    started_values = []

    def iter_values():
        yield from range(MAX_PENDING_PER_WORKER)
        raise Cancelled

    def wait_for_shutdown(value):
        started_values.append(value)
        shutdown_event.wait(TIMEOUT_SECONDS)

    with pytest.raises(Cancelled):
        list(parallel_map(wait_for_shutdown, iter_values()))
    assert len(started_values) <= WORKER_COUNT


def test_map_pair_returns_results_in_order_when_its_thread_is_busy():
    def map_inner_pair(values):
        return concurrency.map_pair(str, *values)

    assert concurrency.map_pair(map_inner_pair, (1, 2), (3, 4)) == (("1", "2"), ("3", "4"))
