"""The banner that displays notifications in the status bar."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame

from ldmr_gui.app.state.notifications import Notification
from ldmr_gui.app.widgets.factories import create_action, create_button, create_row, create_tool_button
from ldmr_gui.app.widgets.labels import FittedLabel, set_style_role
from ldmr_gui.app.widgets.message_boxes import create_message_box
from ldmr_gui.utils.text import truncate_text

NOTIFICATION_TIMEOUT_MS = 8000
CAUSE_POLL_INTERVAL_MS = 250
MAX_TEXT_LENGTH = 1500


class NotificationBanner(QFrame):
    """Displays the latest notification. It times out, unless it is a warning or has actions."""

    def __init__(self) -> None:
        super().__init__()
        self.text_label = FittedLabel()
        self._more_button = create_tool_button(
            create_action(self, "More…", self._show_full_text, tooltip="Show the whole message")
        )
        self._more_button.hide()
        self.text_label.elided_changed.connect(self._more_button.setVisible, Qt.ConnectionType.QueuedConnection)
        self._button_layout = create_row()
        self._dismiss_button = create_tool_button(create_action(self, "Dismiss", self.dismiss_notification, "close"))
        self._current_notification: Notification | None = None
        self._interrupted_notifications: list[Notification] = []
        layout = create_row((self.text_label, 1), self._more_button, self._button_layout, self._dismiss_button)
        layout.setContentsMargins(12, 0, 4, 0)
        self.setLayout(layout)
        self._dismiss_timer = QTimer(self, singleShot=True, interval=NOTIFICATION_TIMEOUT_MS)
        self._dismiss_timer.timeout.connect(self.dismiss_notification)
        self._cause_timer = QTimer(self, interval=CAUSE_POLL_INTERVAL_MS)
        self._cause_timer.timeout.connect(self.dismiss_unless_ongoing)
        self.hide()

    def show_notification(self, notification: Notification) -> None:
        """Display `notification` in place of the current one."""
        previous = self._current_notification
        if previous and previous.should_restore and not self.isHidden():
            self._interrupted_notifications.append(previous)
        self._interrupted_notifications = [
            interrupted for interrupted in self._interrupted_notifications if interrupted.text != notification.text
        ]
        self._current_notification = notification
        self._more_button.hide()
        self.text_label.setText(truncate_text(notification.text, MAX_TEXT_LENGTH))
        while item := self._button_layout.takeAt(0):
            old_button = item.widget()
            if old_button:
                old_button.hide()
                old_button.deleteLater()
        for label, callback in notification.actions:
            button = create_button(label, self.dismiss_notification)
            button.clicked.connect(lambda _=False, callback=callback: callback())
            self._button_layout.addWidget(button)
            self.setTabOrder(self._dismiss_button.previousInFocusChain() or self, button)
        self.show()
        set_style_role(self, "warning_banner" if notification.is_warning else "info_banner")
        self._dismiss_timer.stop()
        self._cause_timer.stop()
        if notification.should_restore:
            self._cause_timer.start()
        elif not (notification.is_warning or notification.actions):
            self._dismiss_timer.start()

    def withdraw_notification(self, notification: Notification | None) -> None:
        """Dismiss `notification` if it is displayed, and do not restore it if it was interrupted."""
        self._interrupted_notifications = [
            interrupted for interrupted in self._interrupted_notifications if interrupted is not notification
        ]
        if notification and notification is self._current_notification:
            self.dismiss_notification()

    def dismiss_unless_ongoing(self) -> None:
        """Dismiss the current notification, unless it has a cause that still holds."""
        if self._current_notification and not self._current_notification.is_ongoing:
            self.dismiss_notification()

    def dismiss_notification(self) -> None:
        """Hide the current notification, and restore the latest interrupted one whose cause still holds."""
        self.hide()
        self._dismiss_timer.stop()
        self._cause_timer.stop()
        self._current_notification = None
        while self._interrupted_notifications:
            notification = self._interrupted_notifications.pop()
            if notification.is_ongoing:
                self.show_notification(notification)
                return

    def _show_full_text(self) -> None:
        create_message_box(self.window(), "Message", self.text_label.text()).open()
