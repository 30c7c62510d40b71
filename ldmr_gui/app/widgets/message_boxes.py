"""Non-blocking message boxes, for irreversible actions and for errors that cannot be displayed inline."""

from collections.abc import Callable, Mapping
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialogButtonBox, QGridLayout, QMessageBox, QWidget

from ldmr_gui.app.widgets.factories import create_column, create_panel


def create_message_box(parent: QWidget, title: str, text: str) -> QMessageBox:
    """Return a plain-text message box that deletes itself when closed. The caller opens it."""
    message_box = QMessageBox(QMessageBox.Icon.NoIcon, title, text, parent=parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return message_box


def prompt_confirmation(
    parent: QWidget,
    text: str,
    accept_text: str,
    on_accepted: Callable[..., object],
    options: Mapping[str, str] | None = None,
) -> None:
    """Open a confirmation box without blocking, and call `on_accepted` if the user clicks `accept_text`.

    `options` maps keyword parameters of `on_accepted` to the texts of check boxes, which start unchecked.
    """
    message_box = create_message_box(parent, accept_text, text)
    check_boxes = {name: QCheckBox(option_text.replace("&", "&&")) for name, option_text in (options or {}).items()}
    message_box.addButton(accept_text, QMessageBox.ButtonRole.AcceptRole).clicked.connect(
        lambda: on_accepted(**{name: check_box.isChecked() for name, check_box in check_boxes.items()})
    )
    message_box.setDefaultButton(message_box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
    if check_boxes:
        options_panel = create_panel(create_column(*check_boxes.values()))
        options_panel.setContentsMargins(0, 0, 0, 10)
        _insert_above_buttons(message_box, options_panel)
    message_box.open()


def prompt_choice(parent: QWidget, title: str, text: str, callbacks: Mapping[str, Callable[[], object]]) -> None:
    """Open a box without blocking, with Cancel and a button for each entry of `callbacks`, which is keyed by label."""
    message_box = create_message_box(parent, title, text)
    for label, callback in callbacks.items():
        button = message_box.addButton(label, QMessageBox.ButtonRole.AcceptRole)
        button.clicked.connect(lambda _=False, callback=callback: callback())
    message_box.setDefaultButton(message_box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
    message_box.open()


def _insert_above_buttons(message_box: QMessageBox, widget: QWidget) -> None:
    """Add `widget` below the text of `message_box`, whose `setCheckBox` accepts only one check box."""
    message_box.setOption(QMessageBox.Option.DontUseNativeDialog)
    grid = cast("QGridLayout", message_box.layout())
    button_box = cast("QDialogButtonBox", message_box.findChild(QDialogButtonBox))
    grid.removeWidget(button_box)
    for row_widget in (widget, button_box):
        grid.addWidget(row_widget, grid.rowCount(), 1, 1, -1)
