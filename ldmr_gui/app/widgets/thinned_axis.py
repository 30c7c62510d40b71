"""A plot axis whose tick labels never overlap."""

from itertools import count, pairwise
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

MIN_HORIZONTAL_GAP_PX = 6
LABEL_OVERHANG_PX = 10


class ThinnedAxis(pg.AxisItem):
    """Draws every n-th tick label, with the smallest n at which none overlap. pyqtgraph draws all major labels."""

    def boundingRect(self) -> QRectF:
        """Include the overhang of the outermost labels, which pyqtgraph drops from a vertical axis with a grid."""
        rect: QRectF = super().boundingRect()
        has_vertical_grid = self.orientation == "left" and self.grid is not False
        return rect.adjusted(0, -LABEL_OVERHANG_PX, 0, LABEL_OVERHANG_PX) if has_vertical_grid else rect

    def generateDrawSpecs(self, painter: QPainter) -> Any:
        specs = super().generateDrawSpecs(painter)
        if not specs:
            return specs
        axis_spec, tick_specs, text_specs = specs
        is_horizontal = self.orientation in ("bottom", "top")
        text_specs = sorted(text_specs, key=lambda spec: spec[0].center().x() if is_horizontal else -spec[0].y())
        for stride in count(1):
            rects = [rect.adjusted(0, 0, MIN_HORIZONTAL_GAP_PX, 0) for rect, _, _ in text_specs[::stride]]
            if not any(first.intersects(second) for first, second in pairwise(rects)):
                break
        return axis_spec, tick_specs, text_specs[::stride]
