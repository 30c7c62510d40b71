"""The sweep page, which varies the gallery size, one parameter, or alpha, beta and delta together."""

from functools import cached_property
from typing import Any, NamedTuple

from PySide6.QtWidgets import QComboBox, QLineEdit, QStackedWidget

from ldmr_gui.app.robustness.base_page import ExperimentPage
from ldmr_gui.app.robustness.controls import MethodPicker, create_occlusion_spinbox, select_item
from ldmr_gui.app.robustness.experiment_runs import GallerySizeRun, ParameterSearchRun, ParameterSweepRun
from ldmr_gui.app.robustness.grid_search_view import GridSearchView
from ldmr_gui.app.robustness.model import ExperimentRun, RobustnessModel
from ldmr_gui.app.robustness.table_view import ResultTableView
from ldmr_gui.app.state.experiment_config import (
    EXPERIMENT_LABELS,
    ExperimentId,
    GallerySizeConfig,
    ParameterSearchConfig,
    ParameterSweepConfig,
)
from ldmr_gui.app.widgets.factories import create_card, create_combo_box, set_accessible_name
from ldmr_gui.app.widgets.labels import PlainLabel, escape_rich_text
from ldmr_gui.evaluation.defaults import GALLERY_SIZES, SEARCH_OCCLUSION_PERCENT
from ldmr_gui.evaluation.sweeps import SweepMeasurement, suggest_parameter_values
from ldmr_gui.utils.parameters import get_parameter_specs
from ldmr_gui.utils.text import truncate_text

type SweepConfig = GallerySizeConfig | ParameterSweepConfig | ParameterSearchConfig


class _Variable(NamedTuple):
    label: str
    run_type: type[ExperimentRun[Any]]
    default_config: SweepConfig
    description: str


VARIABLES = {
    ExperimentId.GALLERY_SIZE: _Variable(
        "Images per person",
        GallerySizeRun,
        GallerySizeConfig((), 0, ", ".join(map(str, GALLERY_SIZES[:3]))),
        "Enrolls each number of images per person, and measures rank-1 accuracy and the time per probe.",
    ),
    ExperimentId.PARAMETER_SWEEP: _Variable(
        "One parameter",
        ParameterSweepRun,
        ParameterSweepConfig("", None, "", SEARCH_OCCLUSION_PERCENT),
        "Runs the current method with each listed value, and measures rank-1 accuracy and the time per probe.",
    ),
    ExperimentId.PARAMETER_SEARCH: _Variable(
        "α, β and δ",
        ParameterSearchRun,
        ParameterSearchConfig("", SEARCH_OCCLUSION_PERCENT),
        "Tunes the current LDMR method on the paper's grid: first β and δ, then α and β at the best δ.",
    ),
}


class SweepPage(ExperimentPage[SweepConfig]):
    """Shows one of the experiments in `VARIABLES`. Each keeps its own settings and results."""

    def __init__(self, model: RobustnessModel) -> None:
        run: ExperimentRun[Any] = model.get_run(GallerySizeRun)
        super().__init__(model, run, "tune-variant", "", "")
        self._configs: dict[ExperimentId, SweepConfig] = {}
        """The values of the controls when each experiment was last deselected."""
        labels = {experiment_id: variable.label for experiment_id, variable in VARIABLES.items()}
        self.variable_combo = create_combo_box("Vary", labels, "The variable of the sweep")
        self.parameter_combo = create_combo_box("Parameter", {})
        self.parameter_combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.parameter_combo.setMinimumWidth(130)
        self.values_edit = set_accessible_name(QLineEdit(), "Values", "The values to test, separated by commas")
        self.values_edit.setMinimumWidth(120)
        self.occlusion_spinbox = create_occlusion_spinbox("Occlusion ratio", 0)
        self.method_picker = MethodPicker(model)
        self._parameter_method = ""
        """The method whose parameters `parameter_combo` lists."""
        self.table_view = ResultTableView()
        self._view_stack = QStackedWidget()
        self._view_stack.addWidget(self.table_view)
        self.variable_combo.activated.connect(lambda index: self.select_experiment(list(VARIABLES)[index]))
        self.parameter_combo.activated.connect(self._suggest_values)
        self.values_edit.returnPressed.connect(self.start_experiment)
        model.recognition.method_changed.connect(self._on_method_changed)
        model.recognition.methods_added.connect(self._update_parameters)
        model.result_store.results_replaced.connect(self._select_latest_result)
        self.add_export_action("Plot as PNG, SVG or PDF…", self._export_plot)
        self.build_layout(
            [
                PlainLabel("Vary"),
                self.variable_combo,
                self.parameter_combo,
                (self.values_edit, 1),
                PlainLabel("Occlusion"),
                self.occlusion_spinbox,
                self.method_picker,
            ],
            create_card(self._view_stack),
            "Sweep",
        )
        self._show_experiment()
        self._select_latest_result()

    @cached_property
    def grid_view(self) -> GridSearchView:
        view = GridSearchView(self.model, self.model.get_run(ParameterSearchRun))
        self._view_stack.addWidget(view)
        return view

    def select_experiment(self, experiment_id: ExperimentId) -> None:
        if experiment_id != self.run.experiment_id:
            self._configs[self.run.experiment_id] = self.get_config()
            self.set_run(self.model.get_run(VARIABLES[experiment_id].run_type))
            self._show_experiment()
            if experiment_id not in self._configs:
                self.run.restore_result()

    def get_config(self) -> SweepConfig:
        method = self.model.recognition.method
        percent = self.occlusion_spinbox.value()
        match self.run.experiment_id:
            case ExperimentId.GALLERY_SIZE:
                return GallerySizeConfig(tuple(self.method_picker.selected_methods), percent, self.values_edit.text())
            case ExperimentId.PARAMETER_SWEEP:
                return ParameterSweepConfig(
                    method, self.parameter_combo.currentData(), self.values_edit.text(), percent
                )
        return ParameterSearchConfig(method, percent)

    def show_config(self, config: SweepConfig) -> None:
        self.occlusion_spinbox.setValue(config.occlusion_percent)
        if isinstance(config, GallerySizeConfig):
            self.values_edit.setText(config.counts_text)
            if config is self.run.config:
                self.method_picker.set_selected_methods(config.methods)
        elif isinstance(config, ParameterSweepConfig):
            self._show_parameters(config)

    def show_results(self) -> None:
        if self.run.sweep:
            self.table_view.show_tables(self.run.sweep.create_tables(self.run.get_results(SweepMeasurement)))
            self._view_stack.setCurrentWidget(self.table_view)
        elif self.run.results:
            self.grid_view.show_results()
            self._view_stack.setCurrentWidget(self.grid_view)

    def _show_experiment(self) -> None:
        """Show the controls of `run`, with their previous or default values."""
        experiment_id = self.run.experiment_id
        variable = VARIABLES[experiment_id]
        self.show_config(self._configs.get(experiment_id, variable.default_config))
        select_item(self.variable_combo, experiment_id)
        self.parameter_combo.setVisible(experiment_id == ExperimentId.PARAMETER_SWEEP)
        self.values_edit.setVisible(experiment_id != ExperimentId.PARAMETER_SEARCH)
        self.method_picker.setVisible(experiment_id == ExperimentId.GALLERY_SIZE)
        self.set_description(EXPERIMENT_LABELS[experiment_id], variable.description)

    def _select_latest_result(self) -> None:
        """Select the newest sweep in the result store. The others are restored when they are selected."""
        stored_ids = [stored_id for stored_id in self.model.result_store.results_by_id if stored_id in VARIABLES]
        if stored_ids:
            self.select_experiment(stored_ids[-1])
        self._configs.clear()

    def _on_method_changed(self) -> None:
        if self.model.recognition.method != self._parameter_method:
            self._update_parameters()

    def _update_parameters(self) -> None:
        if self.run.experiment_id == ExperimentId.PARAMETER_SWEEP:
            self._show_parameters(self.run.config)

    def _show_parameters(self, config: SweepConfig | None) -> None:
        """List the current method's parameters, and show those of `config` if it belongs to that method."""
        method = self._parameter_method = self.model.recognition.method
        self.parameter_combo.clear()
        specs = get_parameter_specs(self.model.recognition.create_classifier(method))
        for name in sorted(specs, key=lambda name: name in ("height", "width")):
            self.parameter_combo.addItem(truncate_text(specs[name].label, 24), name)
        if isinstance(config, ParameterSweepConfig) and config.method == method:
            select_item(self.parameter_combo, config.parameter)
            self._suggest_values()
            self.values_edit.setText(config.values_text)
            self.values_edit.setCursorPosition(0)
        else:
            self._suggest_values()

    def _suggest_values(self) -> None:
        """Show the tooltip and typical values of the selected parameter."""
        name = self.parameter_combo.currentData()
        classifier = self.model.recognition.create_classifier(self._parameter_method)
        self.parameter_combo.setToolTip(escape_rich_text(get_parameter_specs(classifier)[name].help) if name else "")
        self.values_edit.setText(", ".join(suggest_parameter_values(classifier, name)) if name else "")
        self.values_edit.setCursorPosition(0)

    def _export_plot(self) -> None:
        (self.table_view if self.run.sweep else self.grid_view).export_plot()
