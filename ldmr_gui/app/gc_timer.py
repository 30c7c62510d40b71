"""Garbage collection on the GUI thread only. Destroying a Qt object on another thread crashes the process."""

import gc

from PySide6.QtCore import QObject, QTimer

from ldmr_gui.app.workers import JobManager

# Both thresholds count collections of the next younger generation.
GC_THRESHOLD = 5
FORCED_GC_THRESHOLD = 100  # about five minutes
MIN_IDLE_TICKS = 6


class GarbageCollectionTimer(QTimer):
    """Disables automatic garbage collection, and collects periodically on the GUI thread instead."""

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent, interval=500)
        self._jobs = jobs
        self._idle_tick_count = 0
        gc.disable()
        self.timeout.connect(self._collect_garbage)
        self.start()

    def restore_automatic_gc(self) -> None:
        """Stop the timer and enable automatic collection. Call this only after all other threads have stopped."""
        self.stop()
        gc.enable()

    def _collect_garbage(self) -> None:
        """Collect one generation. A full collection is slow with thousands of faces, so it waits for idle time."""
        self._idle_tick_count = 0 if self._jobs.is_busy else self._idle_tick_count + 1
        _, middle_generation_count, old_generation_count = gc.get_count()
        full_threshold = GC_THRESHOLD if self._idle_tick_count >= MIN_IDLE_TICKS else FORCED_GC_THRESHOLD
        if old_generation_count >= full_threshold:
            gc.collect(2)
        elif middle_generation_count >= GC_THRESHOLD:
            gc.collect(1)
        else:
            gc.collect(0)
