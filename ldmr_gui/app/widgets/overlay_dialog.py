"""A modal dialog inside its parent's window."""

from typing import cast

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QHideEvent, QKeyEvent
from PySide6.QtWidgets import QApplication, QDialog, QLayout, QWidget
from shiboken6 import isValid

from ldmr_gui.app.widgets.factories import create_column, create_panel, create_row
from ldmr_gui.app.widgets.labels import set_style_role


class OverlayDialog(QDialog):
    """Displays `content` on a card, and blocks input to the rest of the window. It deletes itself when closed.

    A separate modal window receives the focus asynchronously, and Qt discards the keys that are typed until then.
    An overlay takes and returns the focus at once.
    """

    def __init__(self, parent: QWidget, title: str, content: QLayout) -> None:
        super().__init__(parent.window())
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setWindowTitle(title)
        self.setAccessibleName(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        set_style_role(self, "overlay")
        self.card = create_panel(content, "card")
        self.setLayout(create_column(None, create_row(None, self.card, None), None))
        self._previous_focus_widget = self.window().focusWidget()
        self._is_open = False

    def open(self) -> None:
        """Show the dialog, and give the focus to its focus proxy."""
        self._is_open = True
        self.setGeometry(self.window().rect())
        self.window().installEventFilter(self)
        self.show()
        self.raise_()
        self.setFocus()
        cast("QApplication", QApplication.instance()).focusChanged.connect(self._on_focus_changed)

    def done(self, result: int) -> None:
        """Return the focus before the result's signals are emitted, since their slots may move it again."""
        self._is_open = False
        if self._previous_focus_widget and isValid(self._previous_focus_widget):
            self._previous_focus_widget.setFocus()
        super().done(result)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride:  # The window's shortcuts are disabled.
            event.accept()
            return True
        return super().event(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(self.window().rect())
        return False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        super().keyPressEvent(event)
        event.accept()

    def hideEvent(self, event: QHideEvent) -> None:
        if self._is_open and not event.spontaneous():  # The window was closed.
            self.reject()

    def focusNextPrevChild(self, is_forward: bool) -> bool:
        """Cycle the focus through the dialog's own controls."""
        controls = [
            control
            for control in self.findChildren(QWidget)
            if control.focusPolicy() & Qt.FocusPolicy.TabFocus
            and control.isEnabled()
            and control.isVisible()
            and not control.focusProxy()
        ]
        index = next((index for index, control in enumerate(controls) if control.hasFocus()), 0)
        controls[(index + (1 if is_forward else -1)) % len(controls)].setFocus(Qt.FocusReason.TabFocusReason)
        return True

    def _on_focus_changed(self, _: QWidget | None, widget: QWidget | None) -> None:
        """Take the focus back from a widget behind the dialog, which a finished job may have focused."""
        if not self._is_open or not widget or widget.window() is not self.window():
            return
        overlays = self.window().findChildren(OverlayDialog)
        if not any(overlay.isAncestorOf(widget) for overlay in overlays):
            self._previous_focus_widget = widget
            self.setFocus()
