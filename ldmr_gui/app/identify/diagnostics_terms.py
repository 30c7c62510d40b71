"""The widgets that show one term of LDMR's objective: its formula, its value, its slider and its bars."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QAbstractTextDocumentLayout,
    QColor,
    QFont,
    QHelpEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPalette,
    QTextDocument,
)
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_column, create_row, create_slider
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text
from ldmr_gui.utils.array_types import FloatArray

FORMULA_FONT_SIZE_PX = 15
FORMULA_HEIGHT_PX = 22
MAX_BAR_COUNT = 60


class FormulaLabel(QWidget):
    """Draws a formula, given as HTML, scaled down if it is wider than the widget."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self._document = QTextDocument(self)
        font = QFont("serif")
        font.setStyleHint(QFont.StyleHint.Serif)
        font.setPixelSize(FORMULA_FONT_SIZE_PX)
        self._document.setDefaultFont(font)
        self._document.setDocumentMargin(0)
        self._document.setHtml(html)
        self.setAccessibleName(self._document.toPlainText())
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        theme.changed.connect(self.updateGeometry)

    def sizeHint(self) -> QSize:
        return QSize(round(self._document.idealWidth()), round(FORMULA_HEIGHT_PX * theme.scale))

    def paintEvent(self, event: QPaintEvent) -> None:
        size = self._document.size()
        scale = min(theme.scale, self.width() / size.width())
        context = QAbstractTextDocumentLayout.PaintContext()
        palette = QPalette()
        palette.setColor(QPalette.ColorRole.Text, QColor(theme.colors.text))
        context.palette = palette
        with QPainter(self) as painter:
            painter.translate((self.width() - scale * size.width()) / 2, (self.height() - scale * size.height()) / 2)
            painter.scale(scale, scale)
            self._document.documentLayout().draw(painter, context)


class BarChart(QWidget):
    """A small chart of `values` as vertical bars from `baseline`. It draws the first `MAX_BAR_COUNT` of them."""

    bar_clicked = Signal(str)
    """Carries the bar's name."""

    def __init__(self, caption: str, baseline: float = 0) -> None:
        super().__init__()
        self._caption = caption
        self._baseline = baseline
        self._names: Sequence[str] = ()
        self._colors: Sequence[str] = ()
        self.values: FloatArray = np.empty(0)
        self.setAccessibleName(caption)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)

    def set_bars(self, values: FloatArray, names: Sequence[str], colors: Sequence[str]) -> None:
        """Draw a bar for each of `values`. `names` and `colors` have the same length."""
        self.values = values
        self._names = names
        self._colors = colors
        self.update()

    def format_tooltip(self, x: float) -> str:
        """Return the name and the value of the bar at the widget coordinate `x`, or "" if there is none."""
        index = self._find_bar_index(x)
        return "" if index is None else f"{self._names[index]}: {self.values[index]:.3g}"

    def _find_bar_index(self, x: float) -> int | None:
        bar_count = min(len(self.values), MAX_BAR_COUNT)
        index = int(x / self.width() * bar_count)
        return index if 0 <= index < bar_count else None

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and len(self.values):
            QToolTip.showText(event.globalPos(), escape_rich_text(self.format_tooltip(event.pos().x())), self)
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self._find_bar_index(event.position().x())
        if event.button() == Qt.MouseButton.LeftButton and index is not None:
            self.bar_clicked.emit(self._names[index])

    def paintEvent(self, event: QPaintEvent) -> None:
        heights = self.values[:MAX_BAR_COUNT] - self._baseline
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(round(10.5 * theme.scale))
            painter.setFont(font)
            metrics = painter.fontMetrics()
            painter.setPen(QColor(theme.colors.muted))
            is_truncated = len(heights) < len(self.values)
            caption = f"First {len(heights)} of {len(self.values):,}" if is_truncated else self._caption
            painter.drawText(
                self.rect(),
                Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom,
                metrics.elidedText(caption, Qt.TextElideMode.ElideRight, self.width()),
            )
            bounds = QRectF(self.rect()).adjusted(0, metrics.height(), 0, -metrics.height() - 2)
            if not len(heights) or bounds.height() <= 0:
                return
            top, bottom = max(float(heights.max()), 1e-12), min(float(heights.min()), 0)
            pixels_per_unit = bounds.height() / (top - bottom)
            baseline_y = bounds.top() + top * pixels_per_unit
            slot_width = bounds.width() / len(heights)
            top_text = f"{self._baseline + max(float(heights.max()), 0):.3g}"  # each chart has its own scale
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop, top_text)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.colors.border))
            for y in bounds.top(), baseline_y:
                painter.drawLine(QPointF(0, y), QPointF(self.width(), y))
            for index, (height, color) in enumerate(zip(heights.tolist(), self._colors, strict=False)):
                bar_rect = QRectF((index + 0.1) * slot_width, baseline_y, 0.8 * slot_width, -height * pixels_per_unit)
                painter.fillRect(bar_rect.normalized(), QColor(color))


class ParameterSlider(QWidget):
    """A slider over the `steps` of one parameter, after its `symbol` and its exact value."""

    value_selected = Signal(float)

    def __init__(self, name: str, symbol: str, steps: Sequence[float], tooltip: str) -> None:
        super().__init__()
        self._symbol = symbol
        self._steps = steps
        self.label = PlainLabel()
        self.slider = create_slider(name.capitalize(), 0, len(steps) - 1, 0, tooltip)
        self.slider.setPageStep(1)
        self.slider.actionTriggered.connect(lambda: self.value_selected.emit(steps[self.slider.sliderPosition()]))
        self.setLayout(create_row(self.label, (self.slider, 1), spacing=3))

    def set_value(self, value: float) -> None:
        """Show `value`, with the handle at the nearest step."""
        self.label.setText(f"{self._symbol} {value:g}")
        metrics = self.label.fontMetrics()
        self.label.setMinimumWidth(max(metrics.horizontalAdvance(f"{self._symbol} {step:g}") for step in self._steps))
        self.slider.setValue(int(np.abs(np.subtract(self._steps, value)).argmin()))


class TermView(QWidget):
    """A formula above its value, `control` and `chart`. It reports when the pointer or the focus enters or leaves."""

    pointed = Signal(bool)

    def __init__(self, name: str, formula_html: str, control: QWidget, chart: BarChart) -> None:
        super().__init__()
        self.is_highlighted = False
        self.formula_label = FormulaLabel(formula_html)
        self.value_label = ElidedLabel(role="title")
        self.value_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.control = control
        self.chart = chart
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setLayout(create_column(self.formula_label, self.value_label, control, (chart, 1), margin=4, spacing=1))
        sliders = [control.slider] if isinstance(control, ParameterSlider) else []
        if not sliders:
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for watched in (self, *sliders):
            watched.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        event_type = event.type()
        if event_type in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            self.pointed.emit(event_type == QEvent.Type.FocusIn)
        elif watched is self and event_type in (QEvent.Type.Enter, QEvent.Type.Leave):
            self.pointed.emit(event_type == QEvent.Type.Enter)
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.is_highlighted:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QColor(theme.colors.text))
                painter.setBrush(QColor(theme.colors.window))
                painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
