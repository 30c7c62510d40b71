"""The Compare page: its controls, above the side-by-side figure."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QMenu, QPushButton, QWidget

from ldmr_gui.app.identify.comparison_model import MAX_METHOD_COUNT, MethodComparisonModel
from ldmr_gui.app.identify.comparison_view import SideBySideView
from ldmr_gui.app.identify.true_identity_model import IdentitySource
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_button,
    create_column,
    create_combo_box,
    create_row,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import prompt_save_path
from ldmr_gui.app.widgets.labels import PlainLabel, escape_menu_text
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.defaults import VIDEO_EXPORT_SUFFIXES
from ldmr_gui.evaluation.probe_conditions import PRESETS
from ldmr_gui.utils.provenance import Provenance

TRUE_IDENTITY_TOOLTIP = (
    "Predictions are marked against this person: your selection, else your label, else the name of the image's "
    "folder, else (assumed) the main method's match for the face without its occlusions."
)


class MethodComparisonPanel(QWidget):
    """The view of a `MethodComparisonModel`, which is active while the view is visible."""

    def __init__(self, model: MethodComparisonModel) -> None:
        super().__init__()
        self.model = model
        self.figure_view = SideBySideView(model)
        self.preset_buttons = {preset_id: self._create_preset_button(preset_id) for preset_id in PRESETS}
        self.method_menu = QMenu(self)
        self.method_menu.aboutToShow.connect(self._populate_method_menu)
        menu_button = create_button(
            "Methods", icon_name="playlist-check", tooltip=f"Compare up to {MAX_METHOD_COUNT} methods"
        )
        menu_button.setMenu(self.method_menu)
        self.export_video_action = create_action(self, "Compare sweep as MP4 or GIF…", self._export_video)
        self.identity_combo_box = create_combo_box("True identity", {"": ""}, TRUE_IDENTITY_TOOLTIP)
        self.identity_combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.identity_combo_box.activated.connect(
            lambda: model.true_identity.select_person(self.identity_combo_box.currentData())
        )
        self._listed_people: tuple[str, ...] = ()
        self.mask_check_box = set_accessible_name(
            QCheckBox("Mask hair and background"),
            "Mask hair and background",
            "A control: keep only an ellipse from the brows to the chin, in the probe and in every gallery image.",
        )
        self.mask_check_box.clicked.connect(model.set_background_masked)
        layout = create_column(
            create_row(*self.preset_buttons.values(), None, menu_button, spacing=4),
            create_row(PlainLabel("True identity", "muted"), (self.identity_combo_box, 1), self.mask_check_box),
            (self.figure_view, 1),
            spacing=5,
        )
        layout.setContentsMargins(2, 5, 2, 0)
        self.setLayout(layout)
        model.settings_changed.connect(self._update_controls)
        model.columns_updated.connect(self._update_controls)
        model.true_identity.changed.connect(self._update_identity_combo_box)
        model.true_identity.changed.connect(self._update_controls)
        self._update_identity_combo_box()
        self._update_controls()

    def showEvent(self, event: QShowEvent) -> None:
        self.model.start_updates()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.model.stop_updates()
            self._update_controls()

    def get_provenance(self) -> Provenance:
        return self.model.create_provenance()

    def _create_preset_button(self, preset_id: str) -> QPushButton:
        preset = PRESETS[preset_id]
        button = create_button(
            preset.label,
            lambda: self.model.set_preset("" if self.model.preset_id == preset_id else preset_id),
            tooltip=f"Preset: apply {preset.description}, and measure each method on all demo faces.",
        )
        button.setAccessibleName(f"{preset.label} preset")
        button.setCheckable(True)
        return button

    def _populate_method_menu(self) -> None:
        self.method_menu.clear()
        for method in filter(self.model.is_available, CLASSIFIERS):
            text = escape_menu_text(self.model.get_method_label(method))
            action = self.method_menu.addAction(text, partial(self.model.toggle_method, method))
            action.setCheckable(True)
            action.setChecked(method in self.model.methods)
            action.setData(method)

    def _update_controls(self) -> None:
        for preset_id, button in self.preset_buttons.items():
            button.setChecked(preset_id == self.model.preset_id)
        self.mask_check_box.setChecked(self.model.is_background_masked)
        self.export_video_action.setEnabled(self.isVisible() and self.model.can_export)
        people = self.model.true_identity.people
        if people and people != self._listed_people:
            self._update_identity_combo_box()

    def _update_identity_combo_box(self) -> None:
        true_identity = self.model.true_identity
        combo_box = self.identity_combo_box
        if true_identity.people and true_identity.people != self._listed_people:
            self._listed_people = true_identity.people
            combo_box.clear()
            for person in ("", *self._listed_people):
                combo_box.addItem(person, person)
        person, source = true_identity.automatic_identity
        combo_box.setItemText(0, f"{person} ({source.value})" if source else "Unknown")
        identity = true_identity.identity
        is_selected = identity.source is IdentitySource.SELECTION
        combo_box.setCurrentIndex(combo_box.findData(identity.person, Qt.ItemDataRole.UserRole) if is_selected else 0)

    def _export_video(self) -> None:
        path = prompt_save_path(self, "Side by side", VIDEO_EXPORT_SUFFIXES)
        if path:
            self.model.export_video(path)
