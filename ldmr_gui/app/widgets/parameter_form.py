"""A form for a method's parameters, generated from their `ParameterSpec` declarations."""

from math import floor, log10
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QAbstractSpinBox, QComboBox, QDoubleSpinBox, QFormLayout, QWidget

from ldmr_gui.app.widgets.factories import create_combo_box, set_accessible_name
from ldmr_gui.app.widgets.labels import PlainLabel, escape_rich_text
from ldmr_gui.utils.parameters import ParameterSpec, get_parameter_specs, get_parameter_values


class _ParameterSpinBox(QDoubleSpinBox):
    def __init__(self, spec: ParameterSpec, is_integer: bool) -> None:
        super().__init__(decimals=0 if is_integer else 9)
        self.setKeyboardTracking(False)
        self.setRange(spec.low, spec.high)
        self.setCorrectionMode(QAbstractSpinBox.CorrectionMode.CorrectToNearestValue)

    def textFromValue(self, value: float) -> str:
        text = f"{value:.9f}".rstrip("0").rstrip(".")
        return text.replace(".", self.locale().decimalPoint())

    def stepBy(self, steps: int) -> None:
        """Step by one unit of the leading digit, which suits 0.001 as well as 100."""
        magnitude = self.value() * (0.999 if steps < 0 else 1.001) or 0.001
        self.setSingleStep(10 ** floor(log10(abs(magnitude))) if self.decimals() else 1)
        super().stepBy(steps)


class ParameterForm(QWidget):
    """Shows a spin box or a combo box for each parameter of a classifier or a graph method."""

    values_changed = Signal(dict)
    """Carries all parameter values, after the user has changed one."""

    def __init__(self) -> None:
        super().__init__()
        self._form_layout = QFormLayout(self)
        self._form_layout.setContentsMargins(0, 0, 0, 0)
        self._defaults: dict[str, Any] = {}
        self._method_class: type | None = None
        self.editor_widgets: dict[str, QComboBox | QDoubleSpinBox] = {}

    def set_method(self, method: Any) -> None:
        """Display the parameter values of `method`, a classifier or a graph method."""
        if type(method) is not self._method_class:
            self._build_editors(type(method))
        self._set_values(get_parameter_values(method))

    def get_values(self) -> dict[str, Any]:
        """Return the editors' values by parameter name."""
        return {
            name: editor.currentData() if isinstance(editor, QComboBox) else type(self._defaults[name])(editor.value())
            for name, editor in self.editor_widgets.items()
        }

    def restore_defaults(self) -> None:
        self._set_values(self._defaults)
        self._emit_values_changed()

    def _build_editors(self, method_class: type) -> None:
        self._method_class = method_class
        self._defaults = get_parameter_values(method_class())
        self.editor_widgets = {}
        while self._form_layout.rowCount():
            self._form_layout.removeRow(0)
        for name, spec in get_parameter_specs(method_class).items():
            editor: QComboBox | QDoubleSpinBox
            if spec.choices:
                editor = create_combo_box(spec.label, {choice: choice for choice in spec.choices})
                editor.activated.connect(self._emit_values_changed)
            else:
                editor = _ParameterSpinBox(spec, is_integer=isinstance(self._defaults[name], int))
                editor.valueChanged.connect(self._emit_values_changed)
            tooltip = escape_rich_text(f"{spec.help}\nDefault: {self._defaults[name]}")
            self.editor_widgets[name] = set_accessible_name(editor, spec.label, tooltip)
            editor.setAccessibleDescription(spec.help)
            self._form_layout.addRow(set_accessible_name(PlainLabel(spec.label), spec.label, tooltip), editor)
        if not self.editor_widgets:
            self._form_layout.addRow(PlainLabel("This method has no parameters.", "muted"))
        # A layout shows new widgets only in the next event loop iteration, and `sizeHint` ignores hidden ones.
        for widget in self.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly):
            widget.show()

    def _set_values(self, values: dict[str, Any]) -> None:
        for name, editor in self.editor_widgets.items():
            editor.blockSignals(True)
            if isinstance(editor, QComboBox):
                editor.setCurrentIndex(editor.findData(values[name]))
            else:
                editor.setValue(values[name])
            editor.blockSignals(False)

    def _emit_values_changed(self) -> None:
        self.values_changed.emit(self.get_values())
