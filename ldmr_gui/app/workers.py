"""Background jobs. A job is a function that takes a `Progress`; its result is delivered on the GUI thread."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from PySide6.QtCore import QObject, QThread, QTimer, Signal

from ldmr_gui.utils.concurrency import set_throttle_callback
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.progress import Cancelled, Progress

STACK_SIZE_BYTES = 16 * 1024**2  # OpenBLAS overflows the default stack size on macOS.
PROGRESS_INTERVAL_SECONDS = 0.05
HEARTBEAT_INTERVAL_MS = 4

type QueuePolicy = Literal["cancel", "collapse", "keep"]


class EventLoopMonitor(QTimer):
    """A heartbeat timer that detects event loop lag.

    Jobs pause while the event loop lags, because painting acquires the GIL hundreds of times per frame.
    """

    # Jobs pause while the time since the last heartbeat is in this range.
    MIN_LAG_SECONDS = 0.006
    MAX_LAG_SECONDS = 0.15

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=HEARTBEAT_INTERVAL_MS)
        self._last_heartbeat_time = -self.MAX_LAG_SECONDS
        self.timeout.connect(self._record_heartbeat)

    def set_active(self, is_active: bool) -> None:
        if not is_active:
            self.stop()
        elif not self.isActive():
            self._record_heartbeat()  # The click that starts a job often causes a slow repaint.
            self.start()

    def wait_while_lagging(self) -> None:
        """Sleep while the heartbeat is late, for at most `MAX_LAG_SECONDS` after it. Never call on the GUI thread."""
        while self.MIN_LAG_SECONDS < time.monotonic() - self._last_heartbeat_time < self.MAX_LAG_SECONDS:
            time.sleep(0.002)

    def _record_heartbeat(self) -> None:
        self._last_heartbeat_time = time.monotonic()


@dataclass(eq=False)
class _Job(Progress):
    """A submitted function with its callbacks. It is also the `Progress` that the function receives."""

    worker: Worker
    function: Callable[[Progress], Any]
    on_finished: Callable[[Any], object]
    on_failed: Callable[[str], object]
    on_partial: Callable[[Any], object] | None
    is_cancelled: bool = False
    is_stop_requested: bool = False
    last_progress_time: float = 0.0

    def report_step(self, completed_count: int, total_count: int, message: str = "") -> None:
        if self.is_cancelled or self.is_stop_requested:
            raise Cancelled
        self.worker.yield_to_gui()
        now = time.monotonic()
        if now - self.last_progress_time > PROGRESS_INTERVAL_SECONDS:
            self.last_progress_time = now
            self._post_callback(lambda: self.worker.progress_changed.emit(completed_count, total_count, message))

    def report_partial_result(self, value: object) -> None:
        if self.is_cancelled:
            raise Cancelled
        on_partial = self.on_partial
        if on_partial:
            self._post_callback(lambda: on_partial(value))

    def run(self) -> None:
        try:
            result = self.function(self)
        except Cancelled:
            message = "The job was canceled."
        except (InputError, OSError, MemoryError) as error:
            message = _format_error(error)
        except Exception as error:
            details = traceback.format_exc()
            message = f"An unexpected error occurred: {describe_error(error)}"
            self.worker.crashed.emit(details)
        else:
            self._post_callback(lambda: self.on_finished(result), is_final=True)
            return
        self._post_callback(lambda: self.on_failed(message), is_final=True)

    def _post_callback(self, callback: Callable[[], object], is_final: bool = False) -> None:
        """Queue `callback` for the GUI thread. `is_final` marks the job as finished."""
        self.worker._callback_posted.emit(self, callback, is_final)


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    file_name = getattr(error, "filename", None)
    return f"{describe_error(error)}: {file_name}" if file_name else describe_error(error)


class Worker(QThread):
    """A thread that runs one job at a time. The callbacks of a cancelled job are never called."""

    progress_changed = Signal(int, int, str)
    busy_changed = Signal(bool)
    cancelled = Signal()
    failed = Signal(str)
    """Carries the error message of a job that has no `on_failed` callback."""
    crashed = Signal(str)
    _callback_posted = Signal(object, object, bool)

    def __init__(self, parent: QObject, yield_to_gui: Callable[[], None]) -> None:
        super().__init__(parent)
        self.yield_to_gui = yield_to_gui
        self.setStackSize(STACK_SIZE_BYTES)
        self._callback_posted.connect(self._on_callback_posted)
        self._queue_condition = threading.Condition()
        self._queued_jobs: list[_Job] = []
        self._unfinished_jobs: list[_Job] = []
        self._is_closed = False

    @property
    def is_busy(self) -> bool:
        return bool(self._unfinished_jobs)

    def submit_job[Result](
        self,
        function: Callable[[Progress], Result],
        on_finished: Callable[[Result], object],
        on_failed: Callable[[str], object] | None = None,
        on_partial: Callable[[Any], object] | None = None,
        *,
        queue_policy: QueuePolicy = "cancel",
    ) -> None:
        """Queue `function` to run on this thread. The callbacks run on the GUI thread.

        `on_finished` receives the return value, `on_failed` the error message, and `on_partial` each partial result.

        `queue_policy` applies to this worker's earlier jobs. "cancel" discards all of them. "collapse" discards the
        queued jobs but lets the running one finish, so that continuous requests still produce results. "keep" runs all
        of them in order.
        """
        if self._is_closed:
            return
        was_busy = self.is_busy
        job = _Job(self, function, on_finished, on_failed or self.failed.emit, on_partial)
        with self._queue_condition:
            self._discard_jobs(
                {"cancel": self._unfinished_jobs, "collapse": self._queued_jobs, "keep": []}[queue_policy]
            )
            self._queued_jobs.append(job)
            self._unfinished_jobs.append(job)
            self._queue_condition.notify()
        self.start()
        if not was_busy:
            self.busy_changed.emit(True)

    def cancel_jobs(self) -> None:
        """Cancel all jobs without blocking. The running job stops at its next progress report."""
        if self.is_busy:
            self._discard_jobs(self._unfinished_jobs)
            self.busy_changed.emit(False)
            self.cancelled.emit()

    def close(self) -> None:
        """Cancel all jobs, reject new ones, and let the thread exit."""
        with self._queue_condition:
            self._is_closed = True
            self._discard_jobs(self._unfinished_jobs)
            self._queue_condition.notify()

    def run(self) -> None:
        set_throttle_callback(self.yield_to_gui)
        while job := self._take_next_job():
            job.run()
            del job  # An idle worker must not hold a reference to a gallery.

    def _take_next_job(self) -> _Job | None:
        """Wait for the next job and return it, or return None once the worker is closed and has no queued jobs."""
        with self._queue_condition:
            self._queue_condition.wait_for(lambda: self._queued_jobs or self._is_closed)
            return self._queued_jobs.pop(0) if self._queued_jobs else None

    def _discard_jobs(self, jobs: list[_Job]) -> None:
        with self._queue_condition:
            for job in jobs:
                job.is_cancelled = True
            self._queued_jobs = [job for job in self._queued_jobs if not job.is_cancelled]
            self._unfinished_jobs = [job for job in self._unfinished_jobs if not job.is_cancelled]

    def _on_callback_posted(self, job: _Job, callback: Callable[[], object], is_final: bool) -> None:
        if job.is_cancelled:
            return
        if is_final:
            self._unfinished_jobs.remove(job)
            if not self.is_busy:
                self.busy_changed.emit(False)
        callback()


class WriteWorker(Worker):
    """A worker that writes the user's files. Every job runs, even during shutdown, and none is discarded."""

    def cancel_jobs(self) -> None:
        """Request that the current job stop. It fails at its next progress report, or completes if it makes none."""
        for job in self._unfinished_jobs[:1]:
            job.is_stop_requested = True

    def close(self) -> None:
        """Reject new jobs, and let the thread exit after the queued ones."""
        with self._queue_condition:
            self._is_closed = True
            self._queue_condition.notify()

    def _discard_jobs(self, jobs: list[_Job]) -> None:
        """Do nothing: write jobs are never discarded."""


class JobManager(QObject):
    """Creates and tracks all workers, so that the window can show their progress and join them on exit."""

    visible_worker_added = Signal(object)
    writing_changed = Signal()
    failed = Signal(str)
    crashed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._workers: list[Worker] = []
        self.visible_workers: list[Worker] = []
        self.event_loop_monitor = EventLoopMonitor(self)

    def create_write_worker(self) -> Worker:
        """Return a new `WriteWorker`, whose progress appears in the status bar."""
        write_worker = self._register_worker(
            WriteWorker(self, self.event_loop_monitor.wait_while_lagging), show_progress=True
        )
        write_worker.busy_changed.connect(self.writing_changed)
        return write_worker

    def create_worker(self, show_progress: bool = False) -> Worker:
        """Return a new worker. With `show_progress`, the status bar shows its progress and a Cancel button."""
        return self._register_worker(Worker(self, self.event_loop_monitor.wait_while_lagging), show_progress)

    def _register_worker(self, worker: Worker, show_progress: bool) -> Worker:
        worker.failed.connect(self.failed)
        worker.crashed.connect(self.crashed)
        worker.busy_changed.connect(lambda: self.event_loop_monitor.set_active(self.is_busy))
        self._workers.append(worker)
        if show_progress:
            self.visible_workers.append(worker)
            self.visible_worker_added.emit(worker)
        return worker

    @property
    def is_busy(self) -> bool:
        return any(worker.is_busy for worker in self._workers)

    @property
    def is_writing(self) -> bool:
        return any(worker.is_busy for worker in self._workers if isinstance(worker, WriteWorker))

    def shut_down(self) -> None:
        """Close every worker and wait for it, because Qt aborts if the process exits while a thread runs."""
        self.event_loop_monitor.stop()
        for worker in self._workers:
            worker.close()
        for worker in self._workers:
            worker.wait()
