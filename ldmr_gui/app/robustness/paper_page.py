"""The page that runs the LDMR paper's protocols."""

from PySide6.QtWidgets import QCheckBox

from ldmr_gui.app.robustness.base_page import ExperimentPage
from ldmr_gui.app.robustness.controls import MethodPicker, select_item
from ldmr_gui.app.robustness.experiment_runs import LDMR_ONLY_PROTOCOL_ID, PaperRun
from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.app.robustness.table_view import ResultTableView
from ldmr_gui.app.state.experiment_config import PaperConfig
from ldmr_gui.app.widgets.factories import LayoutItem, create_card, create_combo_box
from ldmr_gui.evaluation.defaults import DEFAULT_METHODS, PAPER_EXPERIMENTS
from ldmr_gui.evaluation.sweeps import SweepMeasurement
from ldmr_gui.evaluation.yale_subsets import is_yale_gallery

YALE_REQUIRED_MESSAGE = "The gallery must be the cropped Extended Yale B set."


class PaperPage(ExperimentPage[PaperConfig]):
    """Runs one of the LDMR paper's protocols."""

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(model, model.get_run(PaperRun), "file-document-outline", "", "")
        self.table_view = ResultTableView()
        self.protocol_combo = create_combo_box(
            "Experiment",
            {name: experiment.title for name, experiment in PAPER_EXPERIMENTS.items()},
            "The paper's experiment",
        )
        self.method_picker = MethodPicker(model)
        self.all_faces_checkbox = QCheckBox("All probes")
        self.all_faces_checkbox.setToolTip("Test every probe, as the paper does, instead of a random sample")
        gallery = model.galleries.gallery
        if not (gallery and is_yale_gallery(gallery)):
            select_item(self.protocol_combo, "pictures")
        self.protocol_combo.activated.connect(self._on_protocol_activated)
        self.all_faces_checkbox.toggled.connect(self.changed)
        self.table_view.setCurrentIndex(1)
        self.add_export_action("Plot as PNG, SVG or PDF…", self.table_view.export_plot)
        controls: list[LayoutItem] = [self.protocol_combo, self.all_faces_checkbox, self.method_picker]
        self.build_layout(controls, create_card(self.table_view), "LDMR paper")
        self._show_protocol()

    def get_config(self) -> PaperConfig:
        return PaperConfig(
            self.protocol_combo.currentData(),
            tuple(self.method_picker.selected_methods),
            self.all_faces_checkbox.isChecked(),
        )

    def show_config(self, config: PaperConfig) -> None:
        select_item(self.protocol_combo, config.protocol_id)
        self.method_picker.set_selected_methods(config.methods)
        self.all_faces_checkbox.setChecked(config.uses_all_test_faces)
        self._show_protocol()

    def show_results(self) -> None:
        if self.run.sweep:
            self.table_view.show_tables(self.run.sweep.create_tables(self.run.get_results(SweepMeasurement)))

    def _on_protocol_activated(self) -> None:
        self.run.clear_results()
        self._show_protocol()

    def _show_protocol(self) -> None:
        protocol_id = self.protocol_combo.currentData()
        experiment = PAPER_EXPERIMENTS[protocol_id]
        self.method_picker.set_default_methods(experiment.default_methods or DEFAULT_METHODS)
        self.method_picker.setEnabled(protocol_id != LDMR_ONLY_PROTOCOL_ID)
        sentences = [experiment.description]
        if experiment.split_count > 1:
            sentences.append(f"For the paper's protocol, set Splits to {experiment.split_count}.")
        if experiment.requires_yale:
            sentences.append(YALE_REQUIRED_MESSAGE)
        self.set_description(experiment.title, " ".join(filter(None, sentences)))
