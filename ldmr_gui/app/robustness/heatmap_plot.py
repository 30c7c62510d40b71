"""A heat map with labeled rows and columns."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Signal
from PySide6.QtGui import QColor, QFontMetrics

from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.text import truncate_text

MAX_TICK_LABEL_LENGTH = 12
MAX_TICK_COUNT = 60


def blend_colors(background: str, foreground: str, alpha: FloatArray) -> ImageArray:
    """Interpolate from `background` at `alpha` = 0 to `foreground` at 1. Return RGB of shape (*alpha.shape, 3)."""
    background_rgb, foreground_rgb = (np.array(QColor(color).toTuple())[:3] for color in (background, foreground))
    return (background_rgb + alpha[..., None] * (foreground_rgb - background_rgb)).astype(np.uint8)


class HeatmapPlot(BasePlot):
    """A grid of colored cells. Cell (row, column) is centered on x = column, y = row, with row 0 at the top."""

    cell_clicked = Signal(int, int)

    def __init__(self, title: str, x_label: str, y_label: str) -> None:
        super().__init__(title, x_label, y_label)
        self._image_item = pg.ImageItem()
        self._tick_labels: tuple[Sequence[str], Sequence[str]] = (), ()
        self.addItem(self._image_item)
        self.invertY()
        self.tooltip_formatter = self._format_tooltip
        self.clicked.connect(self._on_clicked)

    def format_cell_tooltip(self, row: int, column: int) -> str:
        raise NotImplementedError

    def show_grid(self, colors: ImageArray, row_labels: Sequence[str], column_labels: Sequence[str]) -> None:
        """Display `colors`, an RGB array of shape (len(row_labels), len(column_labels), 3)."""
        # SVG viewers interpolate an enlarged image, which would blur cells of one pixel.
        cell_size = max(1, 400 // max(colors.shape))
        self._image_item.setImage(colors.repeat(cell_size, 0).repeat(cell_size, 1), levels=(0, 255))
        self._image_item.setRect(-0.5, -0.5, len(column_labels), len(row_labels))
        if self._tick_labels != (row_labels, column_labels):
            self._tick_labels = row_labels, column_labels
            self.setRange(xRange=(-0.5, len(column_labels) - 0.5), yRange=(-0.5, len(row_labels) - 0.5), padding=0)
            self._update_ticks()

    def apply_theme(self) -> None:
        super().apply_theme()
        self._update_ticks()

    def _update_ticks(self) -> None:
        """Label the rows and columns, at most `MAX_TICK_COUNT` of each. The tooltips name the others."""
        for side, labels in zip(("left", "bottom"), self._tick_labels, strict=True):
            axis = self.getAxis(side)
            ticks = [(index, truncate_text(label, MAX_TICK_LABEL_LENGTH)) for index, label in enumerate(labels)]
            axis.setTicks([ticks[:: 1 + len(ticks) // MAX_TICK_COUNT]])
            if side == "left":
                metrics = QFontMetrics(axis.style["tickFont"])
                label_width = max((metrics.horizontalAdvance(label) for _, label in ticks), default=0)
                axis.setWidth(label_width + 2 * metrics.height())

    def _format_tooltip(self, x: float, y: float) -> str:
        cell = self._find_cell(x, y)
        return self.format_cell_tooltip(*cell) if cell else ""

    def _on_clicked(self, x: float, y: float) -> None:
        cell = self._find_cell(x, y)
        if cell:
            self.cell_clicked.emit(*cell)

    def _find_cell(self, x: float, y: float) -> tuple[int, int] | None:
        row = round(y)
        column = round(x)
        row_labels, column_labels = self._tick_labels
        return (row, column) if 0 <= row < len(row_labels) and 0 <= column < len(column_labels) else None
