"""Deferring calls until a condition holds."""

from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, SignalInstance


class CallQueue(QObject):
    """Runs callbacks on the GUI thread, in order, once `is_ready` returns True.

    `is_ready` is evaluated before each callback. It is not polled: pass the signals that can change it to `recheck_on`.
    """

    def __init__(self, is_ready: Callable[[], bool], parent: QObject) -> None:
        super().__init__(parent)
        self._is_ready = is_ready
        self._callbacks: deque[Callable[[], object]] = deque()

    @property
    def has_pending_calls(self) -> bool:
        return bool(self._callbacks)

    def call_when_ready(self, callback: Callable[[], object]) -> None:
        """Queue `callback`, and run the queue before returning if `is_ready` already returns True."""
        self._callbacks.append(callback)
        self.run_pending_calls()

    def recheck_on(self, *signals: SignalInstance) -> None:
        """Evaluate `is_ready` after each emission of one of `signals`.

        The connection is queued, because a worker emits `busy_changed` before it delivers its job's result.
        """
        for signal in signals:
            signal.connect(self.run_pending_calls, Qt.ConnectionType.QueuedConnection)

    def run_pending_calls(self) -> None:
        """Run the queued callbacks for as long as `is_ready` returns True."""
        while self._callbacks and self._is_ready():
            self._callbacks.popleft()()

    def cancel_pending_calls(self) -> None:
        """Drop the queued callbacks without running them."""
        self._callbacks.clear()
