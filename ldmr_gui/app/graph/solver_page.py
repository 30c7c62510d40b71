"""The page that plays the solver's iterations, from Z = 0 to the weight matrix."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.graph.analysis_models import SolverTraceModel
from ldmr_gui.app.graph.convergence_plot import GraphConvergencePlot
from ldmr_gui.app.graph.matrix_plot import WeightMatrixPlot
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.theme import SERIES_COLORS, theme
from ldmr_gui.app.widgets.factories import create_button, create_column, create_panel, create_row
from ldmr_gui.app.widgets.labels import ElidedLabel
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.app.widgets.step_player import StepPlayer
from ldmr_gui.graphs.label_propagation import UNLABELED
from ldmr_gui.graphs.solver_trace import compute_block_fractions
from ldmr_gui.utils.array_types import FloatArray

_FRAME_INTERVAL_MS = 350


class BlockFractionPlot(BasePlot):
    """Plots the block fraction of Z at each iteration, and that of W as a horizontal line."""

    def __init__(self) -> None:
        super().__init__("Within one person", "Iteration", "Squared entries (%)")
        self.setToolTip("The fraction of the off-diagonal sum of squares that joins two faces with the same true label")
        self._legend = self.addLegend(offset=(-10, -10))
        self.coefficient_curve = self.plot(name="Z", symbol="o", symbolSize=6, symbolPen=None)
        self.weight_curve = self.plot(name="W")
        self.iteration_line = pg.InfiniteLine()
        self.getPlotItem().addItem(self.iteration_line, ignoreBounds=True)
        self.getViewBox().setYRange(0, 100, padding=0.04)
        self.apply_theme()

    def show_fractions(self, iterations: list[int], fractions: FloatArray) -> None:
        """Plot `fractions`, which has one element for each of `iterations` and then one for W, unless it is empty."""
        is_defined = np.isfinite(fractions[:-1])
        self.coefficient_curve.setData(np.array(iterations)[is_defined], 100 * fractions[:-1][is_defined])
        x_range = [1, max([*iterations, 10])]
        has_weight_fraction = len(fractions) and np.isfinite(fractions[-1])
        self.weight_curve.setData(*((x_range, [100 * fractions[-1]] * 2) if has_weight_fraction else ()))
        self.getViewBox().setXRange(*x_range, padding=0.04)

    def apply_theme(self) -> None:
        super().apply_theme()
        self.coefficient_curve.setPen(theme.colors.accent)
        self.coefficient_curve.setSymbolBrush(theme.colors.accent)
        self.weight_curve.setPen(SERIES_COLORS[1], width=2, style=Qt.PenStyle.DashLine)
        self.iteration_line.setPen(theme.colors.muted)
        for _, label in self._legend.items:
            label.setText(label.text, color=theme.colors.text)


class SolverPage(QWidget):
    """Shows Z at the player's iteration, and W at its last step, beside the block fraction and the residuals."""

    def __init__(
        self,
        model: GraphModel,
        matrix_plot: WeightMatrixPlot,
        block_plot: BlockFractionPlot,
        convergence_plot: GraphConvergencePlot,
    ) -> None:
        super().__init__()
        self._model = model
        self.trace_model = SolverTraceModel(model, self)
        self.block_fractions: FloatArray = np.zeros(0)
        """One for each of the player's steps, or empty without a trace. NaN where it is undefined."""
        self.matrix_plot = matrix_plot
        self.convergence_plot = convergence_plot
        self.block_plot = block_plot
        self.player = StepPlayer("Iteration", "The solver's iterations, then the edge weights", _FRAME_INTERVAL_MS)
        self.summary_label = ElidedLabel()
        self.record_button = create_button(
            "Record iterations", self.trace_model.start_job, tooltip="Solve the graph again, and record Z"
        )
        self.figure_panel = create_panel(create_row((matrix_plot, 2), (self.block_plot, 1), (convergence_plot, 1)))
        self.figure_panel.setAccessibleName("Coefficients")
        controls_row = create_row((self.player, 1), (self.summary_label, 3), self.record_button, spacing=12)
        self.setLayout(create_column((self.figure_panel, 1), controls_row))
        self.player.step_changed.connect(self._show_step)
        self.trace_model.changed.connect(self._show_trace)
        model.labels_changed.connect(self._show_block_fractions)
        model.graph_changed.connect(self._show_convergence)

    def showEvent(self, event: QShowEvent) -> None:
        self.trace_model.set_active(True)
        self._show_block_fractions()

    def hideEvent(self, event: QHideEvent) -> None:
        self.trace_model.set_active(False)

    def _show_convergence(self) -> None:
        result = self._model.propagation_result
        if result:
            graph = result.build_result.graph
            self.convergence_plot.show_convergence(graph.convergence_, is_finished=True)
            for plot in (self.block_plot, self.convergence_plot):
                plot.setVisible(graph.is_low_rank)

    def _show_trace(self) -> None:
        trace = self.trace_model.result
        self.player.set_step_count(len(trace.iterations) + 1 if trace else 1)
        self._show_block_fractions()

    def _show_block_fractions(self) -> None:
        result = self._model.propagation_result
        trace = self.trace_model.result
        self.block_fractions = np.zeros(0)
        if not (result and self.isVisible()):
            return
        if trace:
            index_by_label = {label: index for index, label in enumerate(set(result.true_labels))} | {None: UNLABELED}
            class_indices = np.array([index_by_label[result.true_labels[index]] for index in trace.face_indices])
            weights = result.build_result.graph.weights_[np.ix_(trace.face_indices, trace.face_indices)]
            self.block_fractions = compute_block_fractions(np.vstack([trace.frames, weights[None]]), class_indices)
        self.block_plot.show_fractions(trace.iterations if trace else [], self.block_fractions)
        self._show_step()

    def _show_step(self) -> None:
        trace = None if self.player.is_at_last_step else self.trace_model.result
        self.matrix_plot.show_frame(trace, self.player.step_index)
        for line in (self.block_plot.iteration_line, self.convergence_plot.iteration_line):
            line.setVisible(trace is not None)
            line.setValue(trace.iterations[self.player.step_index] if trace else 0)
        self.record_button.setVisible(self.trace_model.can_start)
        self.summary_label.setText(self._format_summary())

    def _format_summary(self) -> str:
        result = self._model.propagation_result
        trace = self.trace_model.result
        if self.trace_model.is_running:
            return "Recording the solver's iterations…"
        if not (result and trace and len(self.block_fractions)):
            return self.trace_model.error_message or "W holds the edge weights."
        if not self.player.step_index:
            return "The solver starts from Z = 0, and never sees a label."
        text = (
            "Z, sparsified and symmetrized, is W"
            if self.player.is_at_last_step
            else "Column j of Z reconstructs face j"
        )
        fraction = self.block_fractions[self.player.step_index]
        if np.isfinite(fraction):
            text += f": {fraction:.1%} lies within one person"
        if len(trace.face_indices) < len(result.faces):
            text += f" ({len(trace.face_indices):,} of {len(result.faces):,} faces)"
        return f"{text}."
