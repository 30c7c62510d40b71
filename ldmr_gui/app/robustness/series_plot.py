"""Plots with one series for each method, and a legend on the right."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QBrush, QColor

from ldmr_gui.app.theme import SERIES_COLORS, theme
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.classifiers.presentation import get_method_color
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.tables import ResultTable
from ldmr_gui.utils.array_types import FloatArray

SYMBOLS = ("o", "s", "t1", "d", "t", "p", "star")
BRUSH_STYLES = (Qt.BrushStyle.SolidPattern, Qt.BrushStyle.Dense4Pattern, Qt.BrushStyle.Dense6Pattern)


class SeriesPlot(BasePlot):
    """The base class of plots that have a color, a symbol and a legend entry for each method."""

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self.legend = pg.LegendItem(verSpacing=-5)
        # Ignore the mouse, so that the legend cannot be dragged.
        self.legend.mouseDragEvent = lambda event: None
        self.legend.hoverEvent = lambda event: None
        self.legend.setParentItem(self.getPlotItem())
        self.showGrid(y=True, alpha=0.5)
        self.getAxis("left").setZValue(-200)
        self.getAxis("left").setStyle(hideOverlappingLabels=False)
        self.getViewBox().sigResized.connect(self._update_legend_position)

    def apply_theme(self) -> None:
        super().apply_theme()
        self.legend.setLabelTextColor(theme.colors.text)
        self.legend.setLabelTextSize(f"{11 * theme.scale:.0f}px")

    def resize_legend(self) -> None:
        """Fit the legend to its entries, and reserve its width in the right margin."""
        self.legend.resize(self.legend.layout.preferredSize())
        self.getPlotItem().setContentsMargins(2, 0, self.legend.geometry().width(), 2)
        self._update_legend_position()

    @staticmethod
    def get_series_color(names: Sequence[str], series_index: int) -> QColor:
        """Return the color of the method `names[series_index]`, or a color by index if the series is no method."""
        if names[series_index] in CLASSIFIERS:
            return QColor(get_method_color(names[series_index]))
        return QColor(SERIES_COLORS[series_index % len(SERIES_COLORS)])

    def create_curve(self, names: Sequence[str], series_index: int) -> pg.PlotDataItem:
        """Return an empty curve in the color, line style and symbol of the method `names[series_index]`."""
        color = self.get_series_color(names, series_index)
        style = Qt.PenStyle.SolidLine if series_index < len(SERIES_COLORS) else Qt.PenStyle.DashLine
        curve = pg.PlotDataItem(
            pen=pg.mkPen(color, width=2, style=style),
            symbol=SYMBOLS[series_index % len(SYMBOLS)],
            symbolSize=8,
            symbolBrush=color.name(),
            symbolPen=None,
        )
        # The legend uses the scatter item's brush and pen while the curve has no points.
        curve.scatter.setBrush(color.name())
        curve.scatter.setPen(None)
        curve.setZValue(1 - series_index / 100)
        return curve

    def _update_legend_position(self) -> None:
        self.legend.setPos(self.getViewBox().geometry().topRight() + QPointF(0, -4))


class TablePlot(SeriesPlot):
    """Plots each row of a `ResultTable` as a line, or as bars if the columns are categorical."""

    def __init__(self, title: str = "Results") -> None:
        super().__init__(title)
        self._table: ResultTable | None = None
        self._series: list[tuple[pg.PlotDataItem | pg.BarGraphItem, pg.ErrorBarItem]] = []
        self.tooltip_formatter = self._format_tooltip

    def show_table(self, table: ResultTable) -> None:
        """Plot `table`, reusing the plot items if only its values differ from the previous table's."""
        previous_table = self._table
        self._table = table
        if previous_table and _compute_layout_key(previous_table) == _compute_layout_key(table):
            changed_rows = [
                index for index, row in enumerate(table.rows) if row.values != previous_table.rows[index].values
            ]
            self._update_series(table, changed_rows)
        else:
            self.apply_theme()

    def clear_table(self) -> None:
        self._table = None
        self._series = []
        self.getPlotItem().clear()
        self.legend.clear()

    def apply_theme(self) -> None:
        super().apply_theme()
        table = self._table
        if not table:
            return
        self.getPlotItem().clear()
        self.legend.clear()
        self.set_labels(table.title, table.x_label, table.metric)
        names = [row.name for row in table.rows]
        self._series = []
        for row_index, row in enumerate(table.rows):
            color = self.get_series_color(names, row_index)
            if table.x_positions:
                item = self.create_curve(names, row_index)
            else:
                brush = QBrush(color, BRUSH_STYLES[row_index // len(SERIES_COLORS) % len(BRUSH_STYLES)])
                item = pg.BarGraphItem(x=[0], height=[0], width=table.bar_width, brush=brush, pen=theme.colors.card)
            error_bars = pg.ErrorBarItem(pen=color if table.x_positions else theme.colors.text)
            self.addItem(item)
            self.addItem(error_bars)
            self.legend.addItem(item, escape_rich_text(row.label))
            self._series.append((item, error_bars))
        ticks = table.tick_positions
        self.getAxis("bottom").setTicks([list(zip(ticks, table.columns, strict=True))])
        margin = 0.06 * (ticks[-1] - ticks[0] or 1) if table.x_positions else 0.5
        self.setXRange(ticks[0] - margin, ticks[-1] + margin, padding=0)
        self.resize_legend()
        self._update_series(table, range(len(table.rows)))

    def _update_series(self, table: ResultTable, row_indices: Sequence[int]) -> None:
        def scale_values(values: FloatArray) -> FloatArray:
            return np.log10(np.maximum(values, 1e-3)) if table.is_logarithmic else values

        for row_index in row_indices:
            (item, error_bars) = self._series[row_index]
            (x, means, deviations) = table.compute_plot_data(table.rows[row_index])
            y = scale_values(means)
            if len(x) and table.x_positions:
                item.setData(x, y)
            elif len(x):
                item.setOpts(x=x, height=y)
            upper_bounds = scale_values(means + deviations)
            lower_bounds = scale_values(means - deviations)
            error_bars.setData(x=x, y=y, top=upper_bounds - y, bottom=y - lower_bounds)
            error_bars.setVisible(bool(deviations.any()))
        values = [value for row in table.rows for value in row.values if value]
        min_value = min((value.mean for value in values), default=1)
        max_value = max((value.mean + (value.standard_deviation or 0) for value in values), default=1)
        if table.is_logarithmic:
            self.setYRange(*scale_values(np.array([min_value / 1.5, max_value * 1.5])), padding=0)
            tick_values = [digit * 10.0**power for power in range(-3, 6) for digit in (1, 2, 5)]
            self.getAxis("left").setTicks([[(np.log10(tick), f"{tick:g}") for tick in tick_values]])
        else:
            self.setYRange(0, 103 if table.is_percentage else 1.1 * max_value, padding=0)
            self.getAxis("left").setTicks(
                [[(percent, str(percent)) for percent in range(0, 101, 20)]] if table.is_percentage else None
            )

    def _format_tooltip(self, x: float, y: float) -> str:
        table = self._table
        if not table:
            return ""
        column_index = int(np.abs(np.array(table.tick_positions) - x).argmin())
        lines = (f"{row.label}: {row.values[column_index]}" for row in table.rows if row.values[column_index])
        return "\n".join([f"{table.x_label}: {table.columns[column_index]}", *lines])


def _compute_layout_key(table: ResultTable) -> object:
    """Return a key that is equal for tables that differ only in their values."""
    return table.title, table.metric, table.columns, table.subtitle, [row.name for row in table.rows]
