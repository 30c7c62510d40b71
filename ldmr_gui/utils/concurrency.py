"""Thread-pool mapping, batching and throttling.

The BLAS thread pools of NumPy, SciPy and OpenCV contend on small calls, so BLAS is limited to one thread and the work
is parallelized per item instead.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from itertools import batched

from threadpoolctl import ThreadpoolController

from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.shared_context import SharedContext

WORKER_COUNT = min(os.cpu_count() or 1, 4)
MAX_PENDING_PER_WORKER = 16  # prefetched items, which keep the other workers busy while one item is slow
PIPELINE_DEPTH = 4
THROTTLE_BATCH_SIZE = 50


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


single_threaded_blas = SharedContext(lambda: _get_threadpool_controller().limit(limits=1))


def register_loaded_blas() -> None:
    """Extend `single_threaded_blas` to the BLAS libraries loaded after its first use, even while it is held."""
    _get_threadpool_controller.cache_clear()
    single_threaded_blas.enter_again()


_throttle_callback: ContextVar[Callable[[], None]] = ContextVar("throttle_callback", default=lambda: None)


def set_throttle_callback(callback: Callable[[], None]) -> None:
    """Set the `callback` that `parallel_map` and `iter_throttled` call periodically when started from this thread."""
    _throttle_callback.set(callback)


def iter_throttled[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, calling the throttle callback between batches so that a long loop does not monopolize the GIL."""
    for batch in iter_batches(items, THROTTLE_BATCH_SIZE):
        _throttle_callback.get()()
        yield from batch


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, computed on `WORKER_COUNT` threads.

    It prefetches at most `MAX_PENDING_PER_WORKER` items per worker. Closing the iterator, or an exception, cancels
    the calls that have not started and waits for the running ones.
    """
    return _map_on_threads(function, items, WORKER_COUNT, MAX_PENDING_PER_WORKER * WORKER_COUNT)


def pipeline_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, computed in order on one thread while this one produces the next.

    It is for a `function` that has state. It prefetches at most `PIPELINE_DEPTH` items.
    """
    return _map_on_threads(function, items, 1, PIPELINE_DEPTH)


def _map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int, max_pending_count: int
) -> Iterator[Result]:
    throttle = _throttle_callback.get()

    def call_throttled(item: Item) -> Result:
        throttle()
        return function(item)

    executor = ThreadPoolExecutor(thread_count, initializer=set_throttle_callback, initargs=(throttle,))
    with single_threaded_blas, executor:
        try:
            yield from executor.map(call_throttled, items, buffersize=max_pending_count)
        finally:
            # `map` does not cancel its futures if `items` raises an exception while the buffer is first filled.
            executor.shutdown(cancel_futures=True)


@cache
def _get_pair_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "map_pair")


def map_pair[Item, Result](function: Callable[[Item], Result], first: Item, second: Item) -> tuple[Result, Result]:
    """Return `function` of `first` and of `second`, the latter from a persistent thread if that is idle.

    It suits calls of about a millisecond, for which `parallel_map` spends too long starting threads.
    """
    future = _get_pair_executor().submit(function, second)
    first_result = function(first)
    return first_result, function(second) if future.cancel() else future.result()


def iter_batches[Item](
    items: Iterable[Item], batch_size: int, progress: Progress = NULL_PROGRESS, total_count: int = 0, message: str = ""
) -> Iterator[list[Item]]:
    """Yield `items` in lists of at most `batch_size`, reporting the completed count to `progress` before each list."""
    for batch_index, batch in enumerate(batched(items, batch_size, strict=False)):
        progress.report_step(batch_index * batch_size, total_count, message)
        yield list(batch)
