"""Rate limiting for redraws."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


class Throttle(QObject):
    """Coalesces requests, so that `callback` runs at most once per `interval_ms`. The last request is never dropped."""

    def __init__(self, parent: QObject, interval_ms: int, callback: Callable[[], object]) -> None:
        super().__init__(parent)
        self._callback = callback
        self._interval_ms = interval_ms
        self._is_pending = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._on_timeout)

    def schedule_call(self) -> None:
        """Request a call of the callback: after 1 ms if idle, or else at the end of the current interval."""
        self._is_pending = True
        if not self._timer.isActive():
            self._timer.start(1)

    def _on_timeout(self) -> None:
        if self._is_pending:
            self._is_pending = False
            self._timer.start(self._interval_ms)
            self._callback()
