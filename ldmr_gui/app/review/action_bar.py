"""The row of buttons for the review actions."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLayout, QSizePolicy, QToolButton, QWidget

from ldmr_gui.app.widgets.factories import create_row, create_tool_button

BUTTON_SPACING_PX = 2


class ActionBar(QWidget):
    """Shows a button for each action. If the row is too narrow, the last buttons show only their icons."""

    def __init__(self, actions: Sequence[QAction], align_right: bool = False) -> None:
        super().__init__()
        self._full_width = 0
        """The width at which every button shows its text."""
        self._buttons = [create_tool_button(action, show_text=True) for action in actions]
        for button, action in zip(self._buttons, actions, strict=True):
            if action.menu():
                button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        items = [None, *self._buttons] if align_right else [*self._buttons, None]
        layout = create_row(*items, spacing=BUTTON_SPACING_PX)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(self._full_width, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(1, self.sizeHint().height())

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Show, QEvent.Type.FontChange):
            self._fit_buttons()
        return super().event(event)

    def _compute_width(self) -> int:
        return sum(button.sizeHint().width() + BUTTON_SPACING_PX for button in self._buttons)

    def _fit_buttons(self) -> None:
        for button in self._buttons:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        if self._full_width != self._compute_width():
            self._full_width = self._compute_width()
            self.updateGeometry()
        for button in reversed(self._buttons):
            if self._compute_width() <= self.width():
                break
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
