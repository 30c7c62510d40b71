"""The plots of the LDMR page."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from ldmr_gui.app.identify.diagnostics_model import METHOD
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.classifiers.presentation import get_method_color
from ldmr_gui.recognition.diagnostics import ErrorSpectrum
from ldmr_gui.utils.array_types import FloatArray

MAX_ITERATION_TICK_COUNT = 5
MAX_DECADE_TICK_COUNT = 4
MIN_LOG_VALUE = 1e-9
DASHED = Qt.PenStyle.DashLine


class _FixedAxesPlot(BasePlot):
    def __init__(self, title: str, x_label: str) -> None:
        super().__init__(title, x_label)
        self.getViewBox().disableAutoRange()

    def set_axes(self, x_range: tuple[float, float], y_range: tuple[float, float], left_width_px: int = 34) -> None:
        """Set the ranges, and fix the size of both axes, because automatic sizing costs several layout passes."""
        self.getAxis("bottom").setHeight(round(38 * theme.scale))
        self.getAxis("left").setWidth(round(left_width_px * theme.scale))
        self.getViewBox().setRange(xRange=x_range, yRange=y_range, padding=0)


class SpectrumPlot(_FixedAxesPlot):
    """The singular values of an error image as bars, and those of its shuffled pixels as a dashed curve."""

    def __init__(self) -> None:
        super().__init__("Singular values", "Dashed: the same pixels, shuffled")
        self.bar_item = pg.BarGraphItem(x=[], height=[], width=0.8, pen=pg.mkPen(None))
        self.addItem(self.bar_item)
        self.shuffled_curve = self.plot()
        self._singular_values = np.empty(0)
        self.tooltip_formatter = lambda x, _: (
            f"{self._singular_values[round(x) - 1]:.3g}" if 1 <= round(x) <= len(self._singular_values) else ""
        )

    def set_spectrum(self, spectrum: ErrorSpectrum | None, rank: int) -> None:
        """Plot the singular values of `spectrum`, and highlight the first `rank`. None clears the plot."""
        values = spectrum.singular_values if spectrum else np.empty(0)
        shuffled_values = spectrum.shuffled.singular_values if spectrum else np.empty(0)
        self._singular_values = values
        positions = np.arange(1, len(values) + 1)
        brushes = [get_method_color(METHOD) if position <= rank else theme.colors.neutral for position in positions]
        self.bar_item.setOpts(x=positions, height=values, brushes=brushes)
        self.shuffled_curve.setData(positions, shuffled_values, pen=pg.mkPen(theme.colors.text, width=2, style=DASHED))
        tick_step = 10 * (1 + len(values) // 60)
        ticks = (1, *range(tick_step, len(values) + 1, tick_step))
        self.getAxis("bottom").setTicks([[(tick, str(tick)) for tick in ticks]])
        self.set_axes((0, len(values) + 1.5), (0, 1.08 * max([0.01, *values[:1], *shuffled_values[:1]])))


class _IterationPlot(_FixedAxesPlot):
    """Base class of plots over the solver's iterations, with a vertical line at the current one."""

    def __init__(self, title: str) -> None:
        super().__init__(title, "Iteration")
        self._cursor_line = pg.InfiniteLine()
        self.addItem(self._cursor_line)

    def set_iteration_axes(self, step_count: int, iteration: int, y_range: tuple[float, float]) -> None:
        """Fit the x axis to `step_count` steps, the first of which is the start, and mark `iteration`."""
        self._cursor_line.setPen(pg.mkPen(theme.colors.neutral, width=2))
        self._cursor_line.setPos(iteration)
        self._cursor_line.setVisible(step_count > 0)
        ticks = range(0, step_count, 1 + step_count // (MAX_ITERATION_TICK_COUNT + 1))
        self.getAxis("bottom").setTicks([[(tick, str(tick)) for tick in ticks]])
        last_iteration = max(step_count - 1, 1)
        self.set_axes((-0.06 * last_iteration, 1.08 * last_iteration), y_range, left_width_px=42)


class ObjectivePlot(_IterationPlot):
    """The objective at the start and after each iteration."""

    def __init__(self) -> None:
        super().__init__("Objective (log scale)")
        self.curve = self.plot()
        self._values: Sequence[float] = ()
        self.tooltip_formatter = lambda x, _: (
            f"{self._values[round(x)]:.5g}" if 0 <= round(x) < len(self._values) else ""
        )

    def set_objectives(self, values: Sequence[float], iteration: int) -> None:
        """Plot `values`, and mark `iteration`. The axis is logarithmic, since the first can be 30 times the last."""
        self._values = values
        exponents = np.log10(np.maximum(values, MIN_LOG_VALUE))
        self.curve.setData(np.arange(len(values)), exponents, pen=pg.mkPen(get_method_color(METHOD), width=3))
        low, high = (float(exponents.min()), float(exponents.max())) if len(values) else (0, 1)
        high = max(high, low + 0.1)
        tick_values = [float(f"{10**exponent:.2g}") for exponent in np.linspace(low, high, 4)] if len(values) else []
        self.getAxis("left").setTicks([[(np.log10(value), f"{value:g}") for value in tick_values]])
        margin = 0.1 * (high - low)
        self.set_iteration_axes(len(values), iteration, (low - margin, high + margin))


class ConvergencePlot(_IterationPlot):
    """The two quantities of the stopping criterion after each iteration, on a logarithmic axis."""

    METRIC_NAMES = ("Constraint violation ‖y − Dx − e‖ / ‖y‖", "Relative step of x")

    def __init__(self) -> None:
        super().__init__("Convergence")
        self.set_labels("Convergence", "━ violation   ┅ step")
        self.curves = [self.plot(), self.plot()]
        self._history: FloatArray = np.empty((0, 2))
        self.tooltip_formatter = self._format_tooltip

    def set_history(self, history: FloatArray, iteration: int) -> None:
        """Plot `history`, which has the shape (iteration_count, 2) of `Result.history`, and mark `iteration`."""
        self._history = history
        exponents = np.log10(np.maximum(history, MIN_LOG_VALUE, dtype=float))
        pens = pg.mkPen(get_method_color(METHOD), width=3), pg.mkPen(theme.colors.text, width=2, style=DASHED)
        for curve, values, pen in zip(self.curves, exponents.T, pens, strict=True):
            curve.setData(np.arange(1, len(history) + 1), values, pen=pen)
        min_exponent = int(np.floor(exponents.min(initial=-1)))
        max_exponent = int(np.ceil(exponents.max(initial=0)))
        ticks = range(max_exponent, min_exponent - 1, -1 - (max_exponent - min_exponent) // MAX_DECADE_TICK_COUNT)
        self.getAxis("left").setTicks([[(tick, f"{10.0**tick:g}" if tick > -4 else f"1e{tick}") for tick in ticks]])
        margin = 0.1 * (max_exponent - min_exponent)
        step_count = len(history) + 1 if len(history) else 0
        self.set_iteration_axes(step_count, iteration, (min_exponent - margin, max_exponent + margin))

    def _format_tooltip(self, x: float, y: float) -> str:
        if not 1 <= round(x) <= len(self._history):
            return ""
        metrics = zip(self.METRIC_NAMES, self._history[round(x) - 1], strict=True)
        return "\n".join([f"Iteration {round(x)}", *(f"{name}: {value:.3g}" for name, value in metrics)])
