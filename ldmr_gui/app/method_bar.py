"""The controls that select the classification method and edit its parameters."""

from functools import cached_property
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import QListView, QWidget

from ldmr_gui.app.state.recognition_model import RecognitionModel
from ldmr_gui.app.widgets.factories import create_action, create_button, create_combo_box, create_row
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text
from ldmr_gui.app.widgets.parameters_dialog import ParametersDialog
from ldmr_gui.classifiers.presentation import get_method_description, get_method_label
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.defaults import NETWORK_METHOD, STANDALONE_METHOD
from ldmr_gui.utils.text import truncate_text


class MethodBar(QWidget):
    """The method combo box, with the current method's description and a button that opens its parameters."""

    def __init__(self, recognition_model: RecognitionModel) -> None:
        super().__init__()
        self._recognition_model = recognition_model
        self.method_combo_box = create_combo_box(
            "Method", {name: CLASSIFIERS.get_label(name) for name in CLASSIFIERS}, "The identification method"
        )
        self.method_combo_box.insertSeparator(self.method_combo_box.findData(NETWORK_METHOD) + 1)
        self.description_label = ElidedLabel(role="small")
        self.description_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.method_combo_box.activated.connect(
            lambda: recognition_model.set_method(self.method_combo_box.currentData())
        )
        self.parameters_action = create_action(self, "&Parameters…", self._open_dialog, shortcut="Ctrl+,")
        self._parameters_button = create_button(
            "Parameters", self.parameters_action.trigger, "tune", self.parameters_action.toolTip()
        )
        self.setLayout(
            create_row(
                (self.description_label, 1),
                PlainLabel("Method", "muted"),
                self.method_combo_box,
                self._parameters_button,
                spacing=8,
            )
        )
        recognition_model.methods_added.connect(self._update_controls)
        recognition_model.recognizer_changed.connect(self._update_controls)
        recognition_model.method_changed.connect(self._update_controls)
        self._update_controls()

    @cached_property
    def parameters_dialog(self) -> ParametersDialog:
        """Edits the current method's parameters. Each method keeps its own, which experiments use too."""
        model = self._recognition_model
        dialog = ParametersDialog(self)
        dialog.form.values_changed.connect(lambda values: model.set_method(model.method, values))
        model.method_changed.connect(self._update_dialog)
        return dialog

    def _open_dialog(self) -> None:
        self._update_dialog()
        self.parameters_dialog.show()
        self.parameters_dialog.activateWindow()

    def _update_dialog(self) -> None:
        model = self._recognition_model
        label = model.get_method_label(model.method)
        description = get_method_description(model.method, model.models)
        self.parameters_dialog.show_method(model.create_classifier(model.method), label, description)

    def _update_controls(self) -> None:
        method = self._recognition_model.method
        models = self._recognition_model.models
        combo_box = self.method_combo_box
        for name in CLASSIFIERS:
            if combo_box.findData(name) < 0:
                combo_box.addItem("", name)
            row = combo_box.findData(name)
            combo_box.setItemText(row, truncate_text(get_method_label(name, models), 40))
            tooltip = escape_rich_text(get_method_description(name, models))
            combo_box.setItemData(row, tooltip, Qt.ItemDataRole.ToolTipRole)
        combo_box.setCurrentIndex(combo_box.findData(method))
        self.description_label.setText(
            "" if method == CLASSIFIERS.default_name else get_method_description(method, models)
        )
        for row in map(combo_box.findData, (NETWORK_METHOD, STANDALONE_METHOD)):
            cast(QListView, combo_box.view()).setRowHidden(row, not models.network)
            cast(QStandardItemModel, combo_box.model()).item(row).setEnabled(bool(models.network))
