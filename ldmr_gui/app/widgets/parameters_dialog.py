"""The dialog that edits the parameters of a classifier or a graph method."""

from itertools import pairwise
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QScrollArea, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_button, create_column, create_row
from ldmr_gui.app.widgets.labels import ElidedLabel
from ldmr_gui.app.widgets.parameter_form import ParameterForm

# With the heading, the buttons and a title bar, the dialog fits a screen of 720 pixels, also in lecture mode.
MAX_FORM_HEIGHT_PX = 480
MIN_FORM_WIDTH_PX = 380


class ParametersDialog(QDialog):
    """Shows `form`, which scrolls if it is too tall, above `buttons`. It is modeless, so results stay visible."""

    def __init__(self, parent: QWidget, *buttons: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Parameters")
        self.title_label = ElidedLabel(role="title")
        self._description_label = ElidedLabel(role="muted")
        self.form = ParameterForm()
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll_area.setWidget(self.form)
        self.form.setAutoFillBackground(False)
        self._reset_button = create_button("Reset to defaults", self.form.restore_defaults, "restore")
        self._buttons = self._reset_button, create_button("Close", self.accept), *buttons
        layout = create_column(
            create_column(self.title_label, self._description_label, spacing=2),
            self._scroll_area,
            create_row(self._reset_button, None, *self._buttons[1:]),
            margin=14,
            spacing=10,
        )
        layout.setSizeConstraint(layout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        theme.changed.connect(self._resize_form)

    def show_method(self, method: Any, label: str, description: str) -> None:
        """Display the parameter values of `method`, a classifier or a graph method, below `label`."""
        self.title_label.setText(label)
        self._description_label.setText(description)
        self.form.set_method(method)
        self._reset_button.setEnabled(bool(self.form.editor_widgets))
        for previous_widget, widget in pairwise([*self.form.editor_widgets.values(), *self._buttons]):
            self.setTabOrder(previous_widget, widget)
        self._resize_form()

    def _resize_form(self) -> None:
        size = self.form.sizeHint()
        width = max(size.width() + self._scroll_area.verticalScrollBar().sizeHint().width(), MIN_FORM_WIDTH_PX)
        self._scroll_area.setFixedSize(width, min(size.height(), MAX_FORM_HEIGHT_PX))
