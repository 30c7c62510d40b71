"""The base class of all plots."""

from collections.abc import Callable

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPoint, Qt, Signal
from PySide6.QtGui import QFont, QHelpEvent, QMouseEvent, QPaintEvent
from PySide6.QtWidgets import QApplication, QToolTip

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.figure_export import is_exporting, scale_pen_widths
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.magnifier import MagnifierOverlay
from ldmr_gui.app.widgets.thinned_axis import ThinnedAxis

pg.setConfigOptions(imageAxisOrder="row-major", antialias=True)


class BasePlot(pg.PlotWidget):
    """A themed plot with a title, hover tooltips and an export action. A double click or its menu magnifies it.

    Panning and zooming are disabled until `setMouseEnabled`. Subclasses recolor their items in `apply_theme`.
    """

    clicked = Signal(float, float)
    """Carries x and y in data coordinates."""

    def __init__(self, title: str, x_label: str = "", y_label: str = "") -> None:
        super().__init__(enableMenu=False, axisItems={side: ThinnedAxis(side) for side in ("left", "bottom")})
        self.tooltip_formatter: Callable[[float, float], str] = lambda x, y: ""
        """Returns the tooltip for a point in data coordinates."""
        self._title_and_labels = title, x_label, y_label
        self._press_position = QPoint()
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setMinimumSize(140, 100)
        self.getPlotItem().setContentsMargins(2, 0, 10, 2)
        self.setAccessibleName(title)
        add_export_action(self, title)
        create_action(self, "Enlarge", self._open_magnifier)
        self._style_title_and_axes()
        theme.changed.connect(self._on_theme_changed)

    def _on_theme_changed(self) -> None:
        theme.schedule_restyle(self, self._apply_theme_if_open)

    def _apply_theme_if_open(self) -> None:
        if self.getPlotItem() is not None:  # pyqtgraph's `close` removes the item
            self.apply_theme()

    def set_labels(self, title: str, x_label: str = "", y_label: str = "") -> None:
        """Set the title and the axis labels."""
        if self._title_and_labels != (title, x_label, y_label):
            self._title_and_labels = title, x_label, y_label
            self._style_title_and_axes()

    def apply_theme(self) -> None:
        """Apply the current theme's colors and font sizes."""
        self._style_title_and_axes()

    def _style_title_and_axes(self) -> None:
        colors = theme.colors
        font = QFont(QApplication.font())
        font.setPixelSize(round(11 * theme.scale))
        title, *axis_labels = self._title_and_labels
        self.setBackground(colors.card)
        plot_item = self.getPlotItem()
        plot_item.setTitle(
            escape_rich_text(title) if title else None, color=colors.text, size=f"{13 * theme.scale:.0f}px", bold=True
        )
        # A long title would otherwise make the plot wider than its widget.
        plot_item.titleLabel.updateMin = lambda: None
        plot_item.titleLabel.setMinimumWidth(0)
        for side, label in zip(("bottom", "left"), axis_labels, strict=True):
            axis = self.getAxis(side)
            axis.setPen(colors.border)
            axis.setTextPen(colors.muted)
            axis.setTickFont(font)
            axis.setStyle(maxTickLevel=0)
            axis.setLabel(
                escape_rich_text(label) if label else None,
                siPrefixEnableRanges=(),
                color=colors.muted,
                **{"font-size": f"{font.pixelSize()}px"},
            )

    def _open_magnifier(self) -> None:
        MagnifierOverlay(self, self.scene().changed)

    def _map_to_data(self, position: QPoint) -> tuple[float, float]:
        point = self.getViewBox().mapSceneToView(self.mapToScene(position))
        return point.x(), point.y()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            text = self.tooltip_formatter(*self._map_to_data(event.pos()))
            QToolTip.showText(event.globalPos(), escape_rich_text(text) if text else self.toolTip(), self)
            return True
        return super().viewportEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Paint curves at their logical width on a high-DPI screen. An export scales them for its own device."""
        if self.devicePixelRatio() == 1 or is_exporting.get():
            super().paintEvent(event)
        else:
            with scale_pen_widths(self, self.devicePixelRatio()):
                super().paintEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press_position = event.position().toPoint()
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._open_magnifier()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        position = event.position().toPoint()
        if event.button() == Qt.MouseButton.LeftButton and (position - self._press_position).manhattanLength() < 4:
            self.clicked.emit(*self._map_to_data(position))
