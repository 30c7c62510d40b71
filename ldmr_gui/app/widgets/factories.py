"""Factory functions for controls and layouts, which give each control a tooltip and an accessible name."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLayout,
    QPushButton,
    QSlider,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.labels import set_style_role

type LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""A widget or layout, optionally paired with its stretch factor, or None for a stretchable space."""


def set_accessible_name[Widget: QWidget](widget: Widget, name: str, tooltip: str = "") -> Widget:
    """Set the accessible name and the tooltip of `widget`, and return it."""
    widget.setAccessibleName(name)
    widget.setToolTip(tooltip)
    if isinstance(widget, QTabWidget):  # Its tab bar takes the focus.
        widget.tabBar().setAccessibleName(name)
    return widget


def set_fixed_widths(widget: QWidget, width_px: int, lecture_width_px: int) -> None:
    """Fix the width of `widget` at `width_px` or, in lecture mode, at `lecture_width_px`."""
    _WidthUpdater(widget, width_px, lecture_width_px)


class _WidthUpdater(QObject):
    def __init__(self, widget: QWidget, width_px: int, lecture_width_px: int) -> None:
        super().__init__(widget)
        self._widget = widget
        self._width_px = width_px
        self._lecture_width_px = lecture_width_px
        self._update_width()
        theme.changed.connect(self._update_width)

    def _update_width(self) -> None:
        self._widget.setFixedWidth(self._lecture_width_px if theme.is_lecture_mode else self._width_px)


def create_action(
    parent: QWidget,
    text: str,
    callback: Callable[[], object],
    icon_name: str = "",
    shortcut: str = "",
    tooltip: str = "",
) -> QAction:
    """Return an action that calls `callback`, added to `parent`. `shortcut` is active while `parent` is visible."""
    action = QAction(text, parent, shortcut=QKeySequence(shortcut))
    shortcut_text = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    action.setToolTip((tooltip or action.iconText()) + (f" ({shortcut_text})" if shortcut_text else ""))
    action.triggered.connect(lambda: callback())
    if icon_name:
        theme.set_icon(action, icon_name)
    parent.addAction(action)
    return action


def create_button(
    text: str,
    callback: Callable[[], object] | None = None,
    icon_name: str = "",
    tooltip: str = "",
    is_primary: bool = False,
) -> QPushButton:
    """Return a push button that calls `callback`. `is_primary` gives it the accent color."""
    button = set_accessible_name(QPushButton(text, autoDefault=False), text or tooltip, tooltip)
    set_style_role(button, "primary" if is_primary else "")
    if callback:
        button.clicked.connect(lambda: callback())
    if icon_name:
        theme.set_icon(button, icon_name)
    return button


def create_tool_button(default_action: QAction, show_text: bool = False) -> QToolButton:
    """Return a tool button for `default_action`. `show_text` displays its text beside the icon."""
    button = QToolButton()
    button.setDefaultAction(default_action)
    button.setIconSize(QSize(20, 20))
    button.setAccessibleName(default_action.iconText().removesuffix("…"))
    if show_text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def create_slider(name: str, minimum: int, maximum: int, value: int, tooltip: str = "") -> QSlider:
    """Return a horizontal slider with the accessible name `name`."""
    slider = set_accessible_name(QSlider(Qt.Orientation.Horizontal), name, tooltip)
    slider.setRange(minimum, maximum)
    slider.setValue(value)
    return slider


def create_combo_box(name: str, options: Mapping[Any, str], tooltip: str = "") -> QComboBox:
    """Return a combo box with the accessible name `name`. `options` maps each item's data to its label."""
    combo_box = set_accessible_name(QComboBox(maxVisibleItems=24), name, tooltip)
    for data, label in options.items():
        combo_box.addItem(label, data)
    return combo_box


def create_separator() -> QFrame:
    """Return a vertical line that separates groups of controls in a row."""
    separator = QFrame()
    separator.setFixedSize(1, 20)
    set_style_role(separator, "card")
    return separator


def create_row(*items: LayoutItem, margin: int = 0, spacing: int = 6) -> QHBoxLayout:
    """Return a horizontal layout of `items`."""
    return _populate_layout(QHBoxLayout(), items, margin, spacing)


def create_column(*items: LayoutItem, margin: int = 0, spacing: int = 6) -> QVBoxLayout:
    """Return a vertical layout of `items`."""
    return _populate_layout(QVBoxLayout(), items, margin, spacing)


def create_panel(layout: QLayout, role: str = "") -> QFrame:
    """Return a frame that holds `layout` and has the style sheet role `role`."""
    panel = QFrame()
    panel.setLayout(layout)
    set_style_role(panel, role)
    return panel


def create_card(*items: LayoutItem, margin: int = 8) -> QFrame:
    """Return a bordered panel that holds `items` in a column."""
    return create_panel(create_column(*items, margin=margin), "card")


def _populate_layout[Layout: QBoxLayout](
    layout: Layout, items: tuple[LayoutItem, ...], margin: int, spacing: int
) -> Layout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        child, stretch = item if isinstance(item, tuple) else (item, 0)
        if child is None:
            layout.addStretch(1)
        elif isinstance(child, QWidget):
            layout.addWidget(child, stretch)
        else:
            layout.addLayout(child, stretch)
    return layout
