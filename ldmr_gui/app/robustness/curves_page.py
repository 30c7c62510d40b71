"""The page that plots accuracy against occlusion ratio."""

from functools import cached_property

from PySide6.QtCore import QTimer

from ldmr_gui.app.robustness.base_page import ExperimentPage
from ldmr_gui.app.robustness.controls import MethodPicker, create_occlusion_spinbox
from ldmr_gui.app.robustness.curves_plot import OcclusionCurvesPlot
from ldmr_gui.app.robustness.error_analysis import ErrorAnalysisPanel
from ldmr_gui.app.robustness.experiment_runs import AccuracyCurvesRun
from ldmr_gui.app.robustness.model import ExperimentState, RobustnessModel
from ldmr_gui.app.state.experiment_config import AccuracyCurvesConfig
from ldmr_gui.app.widgets.factories import create_card, create_panel, create_row
from ldmr_gui.app.widgets.file_dialogs import export_figure, prompt_and_save
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.evaluation.defaults import MAX_OCCLUSION_PERCENT, TABLE_SUFFIXES
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint

ERROR_PANEL_DELAY_MS = 60


class OcclusionCurvesPage(ExperimentPage[AccuracyCurvesConfig]):
    """Shows an accuracy curve for each method, and the error analysis of the selected point."""

    run: AccuracyCurvesRun

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(
            model,
            model.get_run(AccuracyCurvesRun),
            "chart-line",
            "Accuracy against occlusion",
            "Occludes a growing part of each probe, and plots each method's rank-1 accuracy.",
        )
        self.method_picker = MethodPicker(model)
        self._results_layout = create_row(spacing=8)
        self.min_occlusion_spinbox = create_occlusion_spinbox("Minimum occlusion ratio", 0)
        self.max_occlusion_spinbox = create_occlusion_spinbox("Maximum occlusion ratio", MAX_OCCLUSION_PERCENT)
        self.occlusion_step_spinbox = create_occlusion_spinbox(
            "Occlusion step", 10, "The step between occlusion ratios", minimum=1
        )
        self.min_occlusion_spinbox.valueChanged.connect(self.max_occlusion_spinbox.setMinimum)
        self.add_export_action("Accuracy curves as PNG, SVG or PDF…", self._export_curves)
        self._point_export_actions = [
            self.add_export_action("Confusion matrix as PNG, SVG or PDF…", self._export_confusion_matrix),
            self.add_export_action("CMC as PNG, SVG or PDF…", self._export_cmc_figure),
            self.add_export_action("CMC as CSV, LaTeX or Markdown…", self._export_cmc_table),
        ]
        self.build_layout(
            [
                PlainLabel("Occlusion from"),
                self.min_occlusion_spinbox,
                PlainLabel("to"),
                self.max_occlusion_spinbox,
                PlainLabel("in steps of"),
                self.occlusion_step_spinbox,
                self.method_picker,
            ],
            create_panel(self._results_layout),
            "Accuracy",
        )

    @cached_property
    def plot(self) -> OcclusionCurvesPlot:
        """The plot, created on the first run. `error_panel` is created later, as both at once would block the UI."""
        plot = OcclusionCurvesPlot()
        plot.point_selected.connect(self._select_point)
        self._results_layout.insertWidget(0, create_card(plot), 1)
        return plot

    @cached_property
    def error_panel(self) -> ErrorAnalysisPanel:
        panel = ErrorAnalysisPanel(self.run)
        panel.misclassification_selected.connect(self._open_misclassification)
        panel.confusion_plot.cell_clicked.connect(
            lambda row, _: self.model.selection.select_person(panel.confusion_plot.people[row])
        )
        self._results_layout.addWidget(panel)
        return panel

    def start_experiment(self) -> None:
        if self.method_picker.check_selection():
            self.plot.set_occlusion_ratios(self.get_config().occlusion_ratios)
            super().start_experiment()
            QTimer.singleShot(ERROR_PANEL_DELAY_MS, self, lambda: self._select_point(self.plot.selected_point))

    def get_config(self) -> AccuracyCurvesConfig:
        return AccuracyCurvesConfig(
            tuple(self.method_picker.selected_methods),
            self.min_occlusion_spinbox.value(),
            self.max_occlusion_spinbox.value(),
            self.occlusion_step_spinbox.value(),
        )

    def show_config(self, config: AccuracyCurvesConfig) -> None:
        self.method_picker.set_selected_methods(config.methods)
        self.min_occlusion_spinbox.setValue(config.min_percent)
        self.max_occlusion_spinbox.setValue(config.max_percent)
        self.occlusion_step_spinbox.setValue(config.step_percent)
        self.plot.set_occlusion_ratios(self.get_config().occlusion_ratios)

    def show_results(self) -> None:
        if not self.run.methods:
            return
        points = self.run.get_results(AccuracyPoint)
        if self.plot.selected_point and not points:
            self._select_point(None)
        self.plot.show_points(self.run.test_sets, self.run.methods, points)
        if points and not self.plot.selected_point and self.run.state is not ExperimentState.RUNNING:
            self._select_point(self._find_initial_point(points))

    def _find_initial_point(self, points: list[AccuracyPoint]) -> AccuracyPoint:
        """Return the first point, in method order, with an accuracy below 90%, or else the first point."""
        sorted_points = sorted(points, key=lambda point: self.run.methods.index(point.method))
        return next((point for point in sorted_points if point.accuracy < 0.9), sorted_points[0])

    def _select_point(self, point: AccuracyPoint | None) -> None:
        self.plot.select_point(point)
        self.error_panel.show_point(self.run.first_test_set, point)
        for action in self._point_export_actions:
            action.setEnabled(point is not None)

    def _open_misclassification(self, probe_index: int) -> None:
        if self.run.first_test_set and self.plot.selected_point:
            self.model.open_misclassification(self.run.first_test_set, self.plot.selected_point, probe_index)

    def _export_curves(self) -> None:
        """Export the plot without the selection marker."""
        previous_point = self.plot.selected_point
        self.plot.select_point(None)
        export_figure(self.plot, "Accuracy curves")
        self.plot.select_point(self.plot.selected_point or previous_point)

    def _export_confusion_matrix(self) -> None:
        # A hidden plot has no size until it is shown.
        self.error_panel.tab_widget.setCurrentWidget(self.error_panel.confusion_plot)
        export_figure(self.error_panel.confusion_plot, "Confusion matrix")

    def _export_cmc_figure(self) -> None:
        self.error_panel.show_cmc(lambda: export_figure(self.error_panel.cmc_plot, "CMC"))

    def _export_cmc_table(self) -> None:
        self.error_panel.show_cmc(
            lambda: prompt_and_save(self, "CMC", (".csv", *TABLE_SUFFIXES), self.run.cmc.create_report().write_file)
        )
