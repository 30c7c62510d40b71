"""Controls shared by the experiment pages."""

from collections.abc import Iterable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QMenu, QPushButton, QSpinBox, QWidgetAction

from ldmr_gui.app.robustness.model import NO_METHODS_MESSAGE, RobustnessModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_button,
    create_column,
    create_panel,
    create_row,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import PlainLabel, escape_menu_text
from ldmr_gui.classifiers.presentation import get_method_description, get_method_label
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.defaults import DEFAULT_METHODS, MAX_OCCLUSION_PERCENT
from ldmr_gui.evaluation.methods import filter_available_methods
from ldmr_gui.utils.text import format_count, truncate_text

ARROW_KEY_OFFSETS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
}
"""The (row, column) offset for each arrow key."""


def create_spinbox(name: str, minimum: int, maximum: int, tooltip: str, step: int = 1) -> QSpinBox:
    """Return a spin box whose accessible name is `name`."""
    return set_accessible_name(QSpinBox(minimum=minimum, maximum=maximum, singleStep=step), name, tooltip)


def create_occlusion_spinbox(
    name: str,
    percent: int,
    tooltip: str = "The occlusion ratio: the percentage of the face crop that is occluded",
    minimum: int = 0,
) -> QSpinBox:
    """Return a spin box for an occlusion percentage, with the initial value `percent`."""
    spinbox = create_spinbox(name, minimum, MAX_OCCLUSION_PERCENT, tooltip, 5)
    spinbox.setSuffix("%")
    spinbox.setValue(percent)
    return spinbox


def select_item(combo_box: QComboBox, item_data: object) -> None:
    """Select the item that holds `item_data`, or the first item if none does."""
    combo_box.setCurrentIndex(max(combo_box.findData(item_data), 0))


class MethodPicker(QPushButton):
    """A button with a menu of checkboxes that selects the methods to compare.

    Until a selection is set, the available `default_methods` and plugin methods are selected.
    """

    def __init__(self, model: RobustnessModel, default_methods: Sequence[str] = DEFAULT_METHODS) -> None:
        super().__init__()
        set_accessible_name(self, "Methods to compare", "Select the methods to compare")
        theme.set_icon(self, "format-list-checks")
        self._model = model
        self._default_methods = default_methods
        self._selected_methods: set[str] | None = None
        self.checkboxes: dict[str, QCheckBox] = {}
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._populate_menu)
        self.setMenu(self._menu)
        model.recognition.methods_added.connect(self._on_methods_added)
        model.galleries.models_changed.connect(self._update_controls)
        self._update_controls()

    @property
    def selected_methods(self) -> list[str]:
        """The names of the selected methods, in registry order."""
        if self._selected_methods is not None:
            return [name for name in CLASSIFIERS if name in self._selected_methods]
        default_names = (
            name for name in CLASSIFIERS if name in self._default_methods or name not in CLASSIFIERS.builtin_names
        )
        return filter_available_methods(default_names, self._model.models)

    def set_selected_methods(self, names: Iterable[str] | None) -> None:
        """Select the methods in `names`, or restore the default selection if it is None."""
        self._selected_methods = None if names is None else set(names)
        self._update_controls()

    def check_selection(self) -> bool:
        """Return whether any method is selected, and notify the user if none is."""
        if not self.selected_methods:
            self._model.notifications.post_info(NO_METHODS_MESSAGE)
        return bool(self.selected_methods)

    def set_default_methods(self, names: Sequence[str]) -> None:
        """Set the built-in methods of the default selection."""
        self._default_methods = names
        self._update_controls()

    def _on_methods_added(self, names: list[str]) -> None:
        self.set_selected_methods(None if self._selected_methods is None else [*self._selected_methods, *names])

    def _on_checkbox_clicked(self) -> None:
        self.set_selected_methods(name for name, checkbox in self.checkboxes.items() if checkbox.isChecked())

    def _populate_menu(self) -> None:
        self._menu.clear()
        models = self._model.models
        available_names = filter_available_methods(CLASSIFIERS, models)
        self.checkboxes = {
            name: QCheckBox(escape_menu_text(get_method_label(name, models)))
            for name in CLASSIFIERS
            if name in available_names or name in self.selected_methods
        }
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        for row, (name, checkbox) in enumerate(self.checkboxes.items()):
            grid.addWidget(checkbox, row, 0)
            grid.addWidget(PlainLabel(truncate_text(get_method_description(name, models), 80), "muted"), row, 1)
            checkbox.clicked.connect(self._on_checkbox_clicked)
        presets = {"All": available_names, "None": [], "Default": None}
        buttons = (create_button(text, partial(self.set_selected_methods, names)) for text, names in presets.items())
        widget_action = QWidgetAction(self._menu)
        widget_action.setDefaultWidget(
            create_panel(create_column(create_row(*buttons, None), grid, margin=8, spacing=8))
        )
        self._menu.addAction(widget_action)
        self._update_controls()
        self.checkboxes[CLASSIFIERS.default_name].setFocus()

    def _update_controls(self) -> None:
        selected_methods = self.selected_methods
        self.setText(f"Compare {format_count(len(selected_methods), 'method')}")
        for name, checkbox in self.checkboxes.items():
            checkbox.setChecked(name in selected_methods)
