"""The open-set ROC page: each method's true against its false positive identification rate (TPIR, FPIR)."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QDoubleSpinBox

from ldmr_gui.app.robustness.base_page import ExperimentPage
from ldmr_gui.app.robustness.controls import MethodPicker, create_occlusion_spinbox
from ldmr_gui.app.robustness.experiment_runs import ImpostorRun
from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.app.robustness.series_plot import SeriesPlot
from ldmr_gui.app.state.experiment_config import ImpostorConfig
from ldmr_gui.app.state.recognition_model import THRESHOLD_RANGE
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_button,
    create_card,
    create_panel,
    create_row,
    set_accessible_name,
    set_fixed_widths,
)
from ldmr_gui.app.widgets.file_dialogs import export_figure
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.evaluation.defaults import SIDE_BY_SIDE_METHODS
from ldmr_gui.evaluation.open_set import FPIR_METRIC, THRESHOLDS, TPIR_METRIC, OpenSetResult

TITLE = "Open-set ROC"
TPIR_TOOLTIP = "The true positive identification rate: the fraction of enrolled people's faces that match correctly."
FPIR_TOOLTIP = "The false positive identification rate: the fraction of impostors' faces that match an enrolled person."
MIN_FPIR_RANGE_PERCENT = 20
_LINE_STYLES = (Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine)


class OpenSetCurvePlot(SeriesPlot):
    """Overlays each method's TPIR against its FPIR, in percent. Clicking or dragging emits `threshold_selected`."""

    threshold_selected = Signal(float)

    def __init__(self) -> None:
        super().__init__(TITLE)
        self._results: list[OpenSetResult] = []
        self._curves: list[pg.PlotDataItem] = []
        self._markers = pg.ScatterPlotItem(size=13, pen=None)
        self._markers.setZValue(2)
        self._label = pg.TextItem()
        self.addItem(self._markers)
        self.addItem(self._label)
        self._rates = np.zeros((0, len(THRESHOLDS), 2))
        """The (FPIR, TPIR) of each result at each of `THRESHOLDS`."""
        self._marked_indices: list[int] = []
        self.showGrid(x=True, y=True, alpha=0.5)
        self.getAxis("bottom").setZValue(-200)
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self.tooltip_formatter = self._format_tooltip
        self.clicked.connect(self._select_threshold)
        self.apply_theme()

    def show_results(self, results: Sequence[OpenSetResult], occlusion_description: str) -> None:
        """Plot the curve of each of `results`."""
        if list(results) == self._results:
            return
        self._results = list(results)
        self.set_labels(f"{TITLE}, {occlusion_description}", FPIR_METRIC, TPIR_METRIC)
        self._rates = 100 * np.array(
            [[result.compute_rates(threshold)[::-1] for threshold in THRESHOLDS] for result in results]
        )
        max_fpir = max(self._rates[..., 0].max(), MIN_FPIR_RANGE_PERCENT)
        min_tpir = min(self._rates[..., 1].min(), *(100 * result.compute_tpir(0) for result in results), 80)
        self.setRange(xRange=(0, max_fpir), yRange=(min_tpir, 100), padding=0.05)
        self.apply_theme()

    def show_threshold(self, threshold: float, labeled_result: OpenSetResult) -> None:
        """Mark the operating points at `threshold`, and label that of `labeled_result`.

        The point of a result whose curve uses margins is not on that curve, so it is marked only if it is labeled.
        """
        names = [result.method.name for result in self._results]
        self._marked_indices = [
            index for index, result in enumerate(self._results) if result.margins is None or result is labeled_result
        ]
        tpirs, fpirs = 100 * np.transpose(
            [self._results[index].compute_rates(threshold) for index in self._marked_indices]
        )
        self._markers.setData(
            fpirs, tpirs, brush=[self.get_series_color(names, index) for index in self._marked_indices]
        )
        tpir, fpir = 100 * np.array(labeled_result.compute_rates(threshold))
        (_, max_fpir), (min_tpir, max_tpir) = self.viewRange()
        is_near_bottom = tpir < min_tpir + 0.12 * (max_tpir - min_tpir)
        score_text = "" if labeled_result.margins is None else " of the default method's confidence"
        self._label.setText(f"threshold {100 * threshold:.3g}%{score_text}")
        self._label.setAnchor((1.1 if fpir > 0.7 * max_fpir else -0.1, 1.2 if is_near_bottom else -0.2))
        self._label.setPos(fpir, tpir)

    def apply_theme(self) -> None:
        super().apply_theme()
        self._label.setColor(theme.colors.text)
        for curve in self._curves:
            self.removeItem(curve)
        self.legend.clear()
        names = [result.method.name for result in self._results]
        self._curves = [self.create_curve(names, index) for index in range(len(names))]
        for curve, result, line_style in zip(self._curves, self._results, cycle(_LINE_STYLES), strict=False):
            curve.opts["pen"].setStyle(line_style)  # ROC curves often coincide
            fpirs, tpirs = 100 * result.compute_roc_curve()
            curve.setData(np.repeat(fpirs, 2)[1:], np.repeat(tpirs, 2)[:-1])
            curve.setSymbol(None)
            self.addItem(curve)
            self.legend.addItem(curve, escape_rich_text(result.method.label))
        self.resize_legend()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._select_threshold(*self._map_to_data(event.position().toPoint()))

    def _find_nearest_threshold_index(self, x: float, y: float) -> int:
        """Return the index in `THRESHOLDS` that puts a marker nearest to (x, y) on screen; on a tie, the middle."""
        offsets = (self._rates[self._marked_indices] - [x, y]) / self.getViewBox().viewPixelSize()
        distances = np.linalg.norm(offsets, axis=2).min(0)
        nearest_indices = np.flatnonzero(distances == distances.min())
        return int(nearest_indices[len(nearest_indices) // 2])

    def _select_threshold(self, x: float, y: float) -> None:
        if self._results:
            self.threshold_selected.emit(THRESHOLDS[self._find_nearest_threshold_index(x, y)])

    def _format_tooltip(self, x: float, y: float) -> str:
        if not self._results:
            return ""
        index = self._find_nearest_threshold_index(x, y)
        lines = (
            f"{result.method.label}: TPIR {tpir:.1f}%, FPIR {fpir:.1f}%"
            for result, (fpir, tpir) in zip(self._results, self._rates[:, index], strict=True)
        )
        return "\n".join([f"Threshold {THRESHOLDS[index]:.1%}", *lines])


class OpenSetPage(ExperimentPage[ImpostorConfig]):
    """Shows the open-set ROC of the selected methods, and sets the application's threshold."""

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(
            model,
            model.get_run(ImpostorRun),
            "account-question-outline",
            "How well are impostors rejected?",
            "Enrolls half of the people at a time, tests the rest as impostors, and plots TPIR against FPIR.",
        )
        recognition = self.model.recognition
        self.method_picker = MethodPicker(model, SIDE_BY_SIDE_METHODS)
        self.occlusion_spinbox = create_occlusion_spinbox("Occlusion ratio", 0)
        self.plot = OpenSetCurvePlot()
        self.threshold_spinbox = set_accessible_name(
            QDoubleSpinBox(decimals=1, singleStep=0.5, suffix="%"),
            "Threshold",
            "The confidence that a match requires, in every tab.",
        )
        self.threshold_spinbox.setKeyboardTracking(False)
        self.threshold_spinbox.setRange(*(100 * bound for bound in THRESHOLD_RANGE))
        self.method_label = ElidedLabel(role="heading")
        self.tpir_label = PlainLabel(role="match")
        self.tpir_label.setToolTip(TPIR_TOOLTIP)
        self.fpir_label = PlainLabel(role="headline")
        self.fpir_label.setToolTip(FPIR_TOOLTIP)
        self.threshold_spinbox.valueChanged.connect(lambda percent: recognition.set_threshold(round(percent / 100, 3)))
        self.plot.threshold_selected.connect(recognition.set_threshold)
        recognition.threshold_changed.connect(self.show_results)
        recognition.method_changed.connect(self.show_results)
        side_panel = create_card(
            self.method_label,
            self.tpir_label,
            PlainLabel("TPIR: enrolled people's faces that match correctly.", "muted", word_wrap=True),
            self.fpir_label,
            PlainLabel("FPIR: impostors' faces that match.", "muted", word_wrap=True),
            None,
            PlainLabel("Threshold", "heading"),
            PlainLabel("Click or drag along a curve to set it. It applies in every tab.", "muted", word_wrap=True),
            create_row(
                (self.threshold_spinbox, 1),
                create_button("Default", lambda: recognition.set_threshold(DEFAULT_THRESHOLD), "restore"),
            ),
            margin=14,
        )
        set_fixed_widths(side_panel, 260, 390)
        self.add_export_action("Plot as PNG, SVG or PDF…", lambda: export_figure(self.plot, TITLE))
        results_panel = create_panel(create_row((create_card(self.plot), 1), side_panel, spacing=8))
        self.build_layout(
            [self.method_picker, PlainLabel("at"), self.occlusion_spinbox, PlainLabel("occlusion")],
            results_panel,
            TITLE,
        )

    def start_experiment(self) -> None:
        if self.method_picker.check_selection():
            super().start_experiment()

    def get_config(self) -> ImpostorConfig:
        first_method, *other_methods = self.method_picker.selected_methods or [self.model.recognition.method]
        return ImpostorConfig(first_method, self.occlusion_spinbox.value(), tuple(other_methods))

    def show_config(self, config: ImpostorConfig) -> None:
        self.method_picker.set_selected_methods([config.method, *config.other_methods])
        self.occlusion_spinbox.setValue(config.occlusion_percent)

    def show_results(self) -> None:
        """Plot every result. The rates are those of the application's method if it was tested, or else the first's."""
        recognition = self.model.recognition
        threshold = recognition.threshold
        self.threshold_spinbox.blockSignals(True)
        self.threshold_spinbox.setValue(100 * threshold)
        self.threshold_spinbox.blockSignals(False)
        results = self.run.get_results(OpenSetResult)
        if not (self.run.first_test_set and results):
            return
        result = next((result for result in results if result.method.name == recognition.method), results[0])
        self.plot.show_results(results, self.run.first_test_set.format_occlusion(result.occlusion_ratio))
        self.plot.show_threshold(threshold, result)
        self.method_label.setText(result.method.label)
        for label, rate in zip((self.tpir_label, self.fpir_label), result.compute_rates(threshold), strict=True):
            label.setText(f"{rate:.1%}")
