"""The dialog that previews a `.mat` or `.npz` dataset, and corrects its inferred layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QDialog, QGridLayout, QLineEdit, QStackedWidget, QWidget

from ldmr_gui.app.robustness.controls import create_spinbox, select_item
from ldmr_gui.app.robustness.dataset_model import OPTION_LABELS, PREVIEW_COLUMN_COUNT, DatasetPreviewModel
from ldmr_gui.app.widgets.factories import (
    create_button,
    create_card,
    create_column,
    create_combo_box,
    create_panel,
    create_row,
    set_accessible_name,
)
from ldmr_gui.app.widgets.image_view import ImageView
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.io.datasets.options import DatasetOptions, DatasetSource, format_shape, parse_shape
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.text import truncate_text

_ARRAY_TOOLTIPS = {
    "images": "The array of images to enroll; if you select one, only Test images selects a test set",
    "labels": "The person in each image, as a vector or a one-hot matrix",
    "test_images": "The array of images to test on, or their indices; without one, images are held out at random",
    "test_labels": "The person in each test image",
}


class DatasetDialog(QDialog):
    """Shows faces from the file that `model` has open, above one control for each field of `DatasetOptions`."""

    source_selected = Signal(object)

    def __init__(self, model: DatasetPreviewModel, parent: QWidget) -> None:
        super().__init__(parent)
        self._model = model
        self._options = DatasetOptions()
        self._user_options_by_source: dict[DatasetSource, DatasetOptions] = {}
        self.array_combos = {
            name: create_combo_box(OPTION_LABELS[name], {}, tooltip) for name, tooltip in _ARRAY_TOOLTIPS.items()
        }
        self.pixel_order_combo = create_combo_box(
            OPTION_LABELS["pixel_order"],
            {},
            "Change this if the faces lie on their side",
        )
        self.shape_edit = set_accessible_name(
            QLineEdit(), OPTION_LABELS["shape"], "The rows and columns of each upright image, such as 32x32"
        )
        self.people_spinbox = create_spinbox(
            OPTION_LABELS["people"],
            1,
            50_000,
            "For a set without labels: the length of the person axis, or the number of equal, consecutive groups",
        )
        self.people_spinbox.setSpecialValueText("From the labels")
        self.people_spinbox.setKeyboardTracking(False)
        self.people_spinbox.setMaximumWidth(self.maximumWidth())
        self.image_views = [[ImageView() for _ in range(PREVIEW_COLUMN_COUNT)] for _ in range(2)]
        self.description_label = PlainLabel(word_wrap=True)
        self.warnings_label = PlainLabel(role="warning", word_wrap=True)
        self.message_label = PlainLabel(word_wrap=True)
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.use_button = create_button(
            "Use this dataset", self._accept_source, tooltip="Run this tab's experiments on it", is_primary=True
        )
        self._page_stack = QStackedWidget()
        self._build_layout()
        for name, combo_box in (*self.array_combos.items(), ("pixel_order", self.pixel_order_combo)):
            combo_box.activated.connect(lambda _, name=name, box=combo_box: self._set_option(name, box.currentData()))
        self.shape_edit.editingFinished.connect(self._apply_shape)
        self.people_spinbox.valueChanged.connect(lambda count: self._set_option("people", count if count > 1 else None))
        self.finished.connect(model.close_file)
        model.changed.connect(self._show_state)

    def open_source(self, source: DatasetSource) -> None:
        """Show the dialog for `source`."""
        # The accepted source has every option resolved, so return to those that the user set.
        options = self._user_options_by_source.get(source, source.options)
        self._model.close_file()
        self.setWindowTitle(f"Dataset: {truncate_text(source.path.name, 60)}")
        self.shape_edit.setText(format_shape(options.shape or ()))
        self.people_spinbox.setValue(options.people or 1)
        self._options = options
        self._model.open_file(source.path, options)
        self.open()

    def _build_layout(self) -> None:
        image_rows = [(create_row(*((view, 1) for view in views)), 1) for views in self.image_views]
        preview_column = create_column(self.description_label, *image_rows, self.warnings_label, spacing=8)
        self._page_stack.addWidget(create_panel(preview_column))
        self._page_stack.addWidget(create_panel(create_column(self.message_label, margin=24)))
        controls: dict[str, QWidget] = {
            **self.array_combos,
            "shape": self.shape_edit,
            "pixel_order": self.pixel_order_combo,
            "people": self.people_spinbox,
        }
        grid = QGridLayout()
        for index, (name, control) in enumerate(controls.items()):
            row, column = divmod(index, 2)
            label = PlainLabel(OPTION_LABELS[name])
            label.setBuddy(control)
            grid.addWidget(label, row, 2 * column)
            grid.addWidget(control, row, 2 * column + 1)
            grid.setColumnStretch(2 * column + 1, 1)
        grid.setHorizontalSpacing(12)
        button_row = create_row(None, create_button("Cancel", self.reject), self.use_button)
        self.setLayout(
            create_column((create_card(self._page_stack, margin=12), 1), grid, button_row, margin=14, spacing=12)
        )
        self.resize(860, 600)

    def _set_option(self, name: str, value: Any) -> None:
        options = replace(self._options, **{name: value})
        if name in ("images", "test_images") and options != self._options:  # the labels belonged to the other array
            options = replace(options, **{name.replace("images", "labels"): None})
            if name == "images" or not value:
                options = replace(options, test_labels=None)
        if options != self._options or not self._model.preview:
            self._options = options
            self._model.set_options(options)

    def _apply_shape(self) -> None:
        text = self.shape_edit.text().strip()
        try:
            self._set_option("shape", parse_shape(OPTION_LABELS["shape"], text) if text else None)
        except InputError as error:
            self._model.set_error(str(error))

    def _accept_source(self) -> None:
        if self._model.preview and not self._model.is_loading:
            self._user_options_by_source[self._model.preview.source] = self._options
            self.source_selected.emit(self._model.preview.source)
            self.accept()

    def _show_state(self) -> None:
        model = self._model
        preview = model.preview
        self.use_button.setEnabled(bool(preview) and not model.is_loading)
        self._page_stack.setCurrentIndex(0 if preview else 1)
        self.message_label.setText(
            "Reading the dataset…" if model.is_loading else truncate_text(model.error_message, 900)
        )
        inferred = preview.source.options if preview else DatasetOptions()
        array_labels = {
            name: f"{truncate_text(name, 24)} ({format_shape(shape)})" for name, shape in model.array_shapes.items()
        }
        for name, combo_box in self.array_combos.items():
            self._update_combo(combo_box, name, array_labels, (getattr(inferred, name) or "none") if preview else "")
        order_labels = {"rows": "By rows", "columns": "By columns"}
        self._update_combo(
            self.pixel_order_combo, "pixel_order", order_labels, f"by {inferred.pixel_order}" if preview else ""
        )
        self.shape_edit.setPlaceholderText(
            f"Automatic: {format_shape(preview.upper_images[0].shape[:2])}" if preview else "Rows x columns"
        )
        if preview:
            self.description_label.setText(truncate_text(preview.description, 300))
            self.warnings_label.setText(truncate_text(" ".join(preview.warnings), 400))
            lower_suffix = ", test" if inferred.test_images else ""
            image_rows: list[Sequence[ImageArray | None]] = [preview.upper_images, preview.lower_images]
            for views, images, suffix in zip(self.image_views, image_rows, ("", lower_suffix), strict=True):
                for column, view in enumerate(views):
                    image = images[column] if column < len(images) else None
                    caption = "" if image is None else truncate_text(preview.labels[column], 12) + suffix
                    view.set_image(image, caption)
                    view.setAccessibleName(f"Image of {caption}")
                    view.setVisible(column < len(images))

    def _update_combo(self, combo_box: QComboBox, name: str, labels: Mapping[str, str], inferred_text: str) -> None:
        """List `labels` after an item for the inferred value, and select the current value of the option `name`."""
        value = getattr(self._options, name)
        combo_box.clear()
        combo_box.addItem(
            f"Automatic: {truncate_text(inferred_text, 24)}" if inferred_text and not value else "Automatic"
        )
        for data, label in labels.items():
            combo_box.addItem(label, data)
        select_item(combo_box, value)
