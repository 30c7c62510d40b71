"""The controls of the setup that all experiments share."""

from collections.abc import Container
from functools import cached_property

from PySide6.QtWidgets import QComboBox, QFrame

from ldmr_gui.app.robustness.controls import create_spinbox
from ldmr_gui.app.robustness.dataset_dialog import DatasetDialog
from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.app.widgets.factories import create_button, create_column, create_combo_box, create_row
from ldmr_gui.app.widgets.file_dialogs import format_file_filter, prompt_directory, prompt_open_path
from ldmr_gui.app.widgets.labels import PlainLabel, set_style_role
from ldmr_gui.evaluation.defaults import DEFAULT_TEST_FRACTION, MAX_SPLIT_COUNT, OCCLUDER_DESCRIPTIONS
from ldmr_gui.io.datasets.options import DATASET_SUFFIXES, DatasetSource
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY
from ldmr_gui.utils.text import truncate_text


class ExperimentSetupBar(QFrame):
    """Edits the `ExperimentSetup` of `model`: the probes, the occluder, the splits and the seed."""

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__()
        self._model = model
        self.data_combo = create_combo_box(
            "Data", {}, "The images to evaluate on: the open gallery, or a .mat or .npz file"
        )
        self.preview_button = create_button(
            "", self._preview_dataset, "eye-outline", "Preview the dataset's faces, and correct its layout"
        )
        self.source_combo = create_combo_box(
            "Probe source",
            {"split": "", "directory": "", "prompt": "a labeled folder…"},
            "Hold out some of each person's images as probes, or use a folder with a subfolder for each person",
        )
        self.occluder_combo = create_combo_box(
            "Occluder", OCCLUDER_DESCRIPTIONS, "What occludes each probe; a block is at a random position"
        )
        self.max_face_count_spinbox = create_spinbox(
            "Maximum probes",
            1,
            2000,
            "The size of the random sample of probes; more narrow the confidence intervals",
            20,
        )
        self.seed_spinbox = create_spinbox(
            "Seed", 0, 99_999, "The random seed of the split, the sample and the blocks' positions"
        )
        self.images_per_person_spinbox = create_spinbox(
            "Images per person", 0, 999, "The number of randomly selected images to enroll for each person"
        )
        self.images_per_person_spinbox.setSpecialValueText("all")
        self.split_count_spinbox = create_spinbox(
            "Splits", 1, MAX_SPLIT_COUNT, "The number of random splits, for a mean and a standard deviation"
        )
        self.images_per_person_spinbox.valueChanged.connect(lambda count: model.update_setup(images_per_person=count))
        self.split_count_spinbox.valueChanged.connect(lambda count: model.update_setup(split_count=count))
        plugin_button = create_button(
            "Add your method…", self._add_plugin, tooltip="Run a Python file that subclasses Classifier"
        )
        for combo_box in (self.data_combo, self.source_combo, self.occluder_combo):
            combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            combo_box.setMinimumWidth(130)
        self.data_combo.activated.connect(self._on_data_activated)
        self.source_combo.activated.connect(self._on_source_activated)
        self.occluder_combo.activated.connect(self._on_occluder_activated)
        self.max_face_count_spinbox.valueChanged.connect(lambda count: model.update_setup(max_test_faces=count))
        self.seed_spinbox.valueChanged.connect(lambda seed: model.update_setup(seed=seed))
        set_style_role(self, "card")
        test_set_controls = (
            PlainLabel("Test up to"),
            self.max_face_count_spinbox,
            PlainLabel("probes from"),
            self.source_combo,
            PlainLabel("occluded by"),
            self.occluder_combo,
        )
        split_controls = (
            PlainLabel("Data"),
            self.data_combo,
            self.preview_button,
            PlainLabel("Images per person"),
            self.images_per_person_spinbox,
            PlainLabel("Splits"),
            self.split_count_spinbox,
            PlainLabel("Seed"),
            self.seed_spinbox,
        )
        rows = (
            create_row(*split_controls, None, plugin_button, spacing=8),
            create_row(*test_set_controls, None, spacing=8),
        )
        self.setLayout(create_column(*rows, margin=8))
        model.setup_changed.connect(self._show_setup)
        self._show_setup()

    @cached_property
    def dataset_dialog(self) -> DatasetDialog:
        dialog = DatasetDialog(self._model.dataset_preview, self)
        dialog.source_selected.connect(self._model.select_dataset)
        return dialog

    def disable_unused_fields(self, unused_fields: Container[str]) -> None:
        """Disable the controls of the `ExperimentSetup` fields in `unused_fields`, and enable the others."""
        controls = {
            "test_directory": self.source_combo,
            "occluder": self.occluder_combo,
            "max_test_faces": self.max_face_count_spinbox,
            "images_per_person": self.images_per_person_spinbox,
            "split_count": self.split_count_spinbox,
        }
        for name, control in controls.items():
            if control.isEnabledTo(self) == (name in unused_fields):
                control.setEnabled(name not in unused_fields)
                self._show_setup()

    def _add_plugin(self) -> None:
        path = prompt_open_path(
            self, "Run a Python file with your own method", format_file_filter("Python files", [".py"])
        )
        if path:
            self._model.add_plugin(path)

    def _show_setup(self) -> None:
        setup = self._model.setup
        self._show_dataset(setup.dataset)
        source_combo = self.source_combo
        splits_by_count = setup.images_per_person or not self.images_per_person_spinbox.isEnabled()
        data_name = "the dataset" if setup.dataset else "the gallery"
        if setup.dataset and setup.dataset.options.test_images and source_combo.isEnabled():
            source_combo.setItemText(0, "the file's test set")
        elif splits_by_count:
            source_combo.setItemText(0, f"the rest of {data_name}")
        else:
            source_combo.setItemText(0, f"{DEFAULT_TEST_FRACTION:.0%} of {data_name}, held out")
        directory_index = source_combo.findData("directory")
        if directory_index >= 0:
            source_combo.removeItem(directory_index)
        directory = setup.test_directory
        if directory:
            source_combo.insertItem(
                1,
                "the demo's probes" if directory == DEMO_PROBES_DIRECTORY else truncate_text(directory.name, 26),
                "directory",
            )
        source_combo.setCurrentIndex(1 if directory else 0)
        image_path = setup.occluder_image_path if setup.occluder == "picture" else None
        self.occluder_combo.setItemText(
            self.occluder_combo.findData("picture"),
            truncate_text(image_path.name, 20) if image_path else f"{OCCLUDER_DESCRIPTIONS['picture']}…",
        )
        self.occluder_combo.setCurrentIndex(self.occluder_combo.findData(setup.occluder))
        self.max_face_count_spinbox.setValue(setup.max_test_faces)
        self.seed_spinbox.setValue(setup.seed)
        self.images_per_person_spinbox.setValue(setup.images_per_person)
        self.split_count_spinbox.setValue(setup.split_count)

    def _show_dataset(self, source: DatasetSource | None) -> None:
        self.data_combo.clear()
        self.data_combo.addItem("the open gallery", "gallery")
        if source:
            self.data_combo.addItem(truncate_text(source.path.name, 26), "dataset")
        self.data_combo.addItem("a .mat or .npz file…", "prompt")
        self.data_combo.setCurrentIndex(1 if source else 0)
        self.preview_button.setEnabled(bool(source))

    def _preview_dataset(self) -> None:
        if self._model.setup.dataset:
            self.dataset_dialog.open_source(self._model.setup.dataset)

    def _on_data_activated(self) -> None:
        selection = self.data_combo.currentData()
        if selection == "gallery" and self._model.setup.dataset:
            self._model.select_dataset(None)
        elif selection == "prompt":
            path = prompt_open_path(self, "Open a dataset", format_file_filter("Datasets", DATASET_SUFFIXES))
            if path:
                self.dataset_dialog.open_source(DatasetSource(path))
        self._show_setup()

    def _on_source_activated(self) -> None:
        source = self.source_combo.currentData()
        if source == "split":
            self._model.update_setup(test_directory=None)
        elif source == "prompt":
            directory = prompt_directory(self, "Probes, with a subfolder for each person")
            if directory:
                self._model.update_setup(test_directory=directory)
        self._show_setup()

    def _on_occluder_activated(self) -> None:
        occluder = self.occluder_combo.currentData()
        if occluder != "picture":
            self._model.update_setup(occluder=occluder)
        else:
            image_path = prompt_open_path(self, "Select an occluder image")
            if image_path:
                self._model.update_setup(occluder=occluder, occluder_image_path=image_path)
        self._show_setup()
