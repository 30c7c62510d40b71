"""A plot of the graph solver's relative residuals at each iteration."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from ldmr_gui.app.theme import SERIES_COLORS, theme
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.graphs.convergence import ConvergenceReport

_CONSTRAINT_LABELS = ("X = XZ + E", "Z = J")  # J is whichever auxiliary copy of Z has the largest residual
_AXIS_LABELS = "Iteration", "Relative residual"


class GraphConvergencePlot(BasePlot):
    """Plots the residual of each constraint and the tolerance on a logarithmic axis."""

    def __init__(self) -> None:
        super().__init__("Convergence", *_AXIS_LABELS)
        self.convergence = ConvergenceReport()
        self._legend = self.addLegend(offset=(-10, 6))
        self.curves = [
            self.plot(name=name, symbol=symbol) for name, symbol in zip(_CONSTRAINT_LABELS, "os", strict=True)
        ]
        self._tolerance_line = self.plot(name="Tolerance")
        self.iteration_line = pg.InfiniteLine()
        self.iteration_line.hide()
        self.getPlotItem().addItem(self.iteration_line, ignoreBounds=True)
        self.tooltip_formatter = self._format_tooltip
        self.apply_theme()
        self.show_convergence(ConvergenceReport())

    def show_convergence(self, convergence: ConvergenceReport, is_finished: bool = False) -> None:
        """Plot `convergence.history`. If `is_finished` is true, the title states whether the solver converged."""
        self.convergence = convergence
        iteration_count = len(convergence.history)
        log_residuals = np.log10(np.maximum(np.reshape(convergence.history, (iteration_count, 2)), 1e-9))
        log_tolerance = np.log10(convergence.tolerance or 0.01)
        x_max = max(iteration_count, 10)
        for curve, values in zip(self.curves, log_residuals.T, strict=True):
            curve.setData(np.arange(1, iteration_count + 1), values)
        if iteration_count:
            self._tolerance_line.setData([1, x_max], [log_tolerance, log_tolerance])
        else:
            self._tolerance_line.setData()
        min_power = int(np.floor(log_residuals.min(initial=log_tolerance - 0.1)))
        max_power = int(np.ceil(log_residuals.max(initial=0)))
        self.getAxis("left").setTicks([[(power, f"{10.0**power:g}") for power in range(min_power, max_power + 1)]])
        self.setRange(xRange=(1, x_max), yRange=(min_power, max_power), padding=0.04)
        title = "Convergence"
        if is_finished:
            title = "Converged" if convergence.converged else "Not converged"
        self.set_labels(title, *_AXIS_LABELS)

    def apply_theme(self) -> None:
        super().apply_theme()
        for curve, color in zip(self.curves, (theme.colors.accent, SERIES_COLORS[0]), strict=True):
            curve.setPen(color)
            curve.setSymbolBrush(color)
            curve.setSymbolPen(None)
            curve.setSymbolSize(6)
        self._tolerance_line.setPen(theme.colors.muted, style=Qt.PenStyle.DashLine)
        self.iteration_line.setPen(theme.colors.muted)
        for _, label in self._legend.items:
            label.setText(label.text, color=theme.colors.text)

    def _format_tooltip(self, x: float, y: float) -> str:
        if not 1 <= round(x) <= len(self.convergence.history):
            return ""
        residuals = zip(_CONSTRAINT_LABELS, self.convergence.history[round(x) - 1], strict=True)
        return "\n".join([f"Iteration {round(x)}", *(f"{name}: {residual:.2g}" for name, residual in residuals)])
