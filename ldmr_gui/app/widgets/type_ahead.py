"""Buffering of the keys that are typed before their destination is ready."""

from collections import deque
from collections.abc import Callable
from typing import cast

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

POLL_INTERVAL_MS = 20
EDITING_KEYS = (Qt.Key.Key_Backspace, Qt.Key.Key_Return, Qt.Key.Key_Enter)


class TypeAheadBuffer(QObject):
    """Intercepts typed text in the whole application, and delivers it in order once its target exists."""

    def __init__(
        self, parent: QObject, should_intercept: Callable[[], bool], get_target: Callable[[], QWidget | None]
    ) -> None:
        """Create an inactive buffer. `get_target` returns the widget for the next key, or None if it must wait."""
        super().__init__(parent)
        self._should_intercept = should_intercept
        self._get_target = get_target
        self._events: deque[QKeyEvent] = deque()
        self._is_delivering = False
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._deliver_keys)

    def start_buffering(self) -> None:
        """Intercept keys until `should_intercept` returns False. A mouse press discards the undelivered ones."""
        if not self._poll_timer.isActive():
            self._poll_timer.start()
            _get_application().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if self._is_delivering or not isinstance(watched, QWidget):
            return False
        if event.type() == QEvent.Type.MouseButtonPress:
            self.stop_buffering()
        elif isinstance(event, QKeyEvent) and _is_typing(event) and (self._events or self._should_intercept()):
            if event.type() == QEvent.Type.KeyPress:
                self._events.append(QKeyEvent(event.type(), event.key(), event.modifiers(), event.text()))
            event.accept()  # For a `ShortcutOverride`, this suppresses the key's shortcut.
            return True
        return False

    def _deliver_keys(self) -> None:
        self._is_delivering = True
        try:
            while self._events and (target := self._get_target()):
                QCoreApplication.sendEvent(target, self._events.popleft())
        finally:
            self._is_delivering = False
        if not self._should_intercept():
            self.stop_buffering()

    def stop_buffering(self) -> None:
        """Stop intercepting, and discard the undelivered keys."""
        self._events.clear()
        self._poll_timer.stop()
        _get_application().removeEventFilter(self)


def _get_application() -> QCoreApplication:
    return cast("QCoreApplication", QCoreApplication.instance())


def _is_typing(event: QKeyEvent) -> bool:
    """Return whether `event` enters or edits text, as opposed to navigating or triggering a command."""
    command_modifiers = event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier)
    if command_modifiers and event.text().isascii():  # AltGr and Option also count as these modifiers
        return False
    return event.key() in EDITING_KEYS or (bool(event.text()) and event.text().isprintable())
