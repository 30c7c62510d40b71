"""The widget that draws the side-by-side figure."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QHelpEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from ldmr_gui.app.identify.comparison_model import MethodComparisonModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.image_view import to_qimage
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.classifiers.presentation import ReconstructionKind
from ldmr_gui.evaluation.side_by_side_figure import MARGIN_DEFINITION, FigurePainter, FigureStyle, Point, Rect
from ldmr_gui.utils.array_types import FloatArray, ImageArray

REPAINT_DELAY_MS = 25  # so that painting one column does not delay the fast columns that follow it
MIN_FONT_SIZE_PX = 12
MAX_FONT_SIZE_PX = 14  # before the lecture mode's scale
MIN_HEIGHT_IN_FONT_SIZES = 27
MIN_WIDTH_IN_FONT_SIZES = 44
IMAGE_DESCRIPTIONS = {
    ReconstructionKind.FIT: "The solver's reconstruction, and the input minus it. Mid-gray is zero error.",
    ReconstructionKind.BLEND: "The solver fits features. The blend applies its coefficients to the gallery's pixels, "
    "and the difference is the input minus the blend.",
    ReconstructionKind.NEAREST_IMAGE: "This method reconstructs nothing, so its nearest gallery image is shown.",
    ReconstructionKind.NONE: "This method reconstructs nothing.",
}
PLOT_TOOLTIP = (
    f"{MARGIN_DEFINITION}\nBelow 0 the best candidate is wrong. A dot is the current input.\n"
    "Each method scores in its own units, so compare heights only roughly. No threshold applies."
)


class SideBySideView(QWidget):
    """Draws the figure of a `MethodComparisonModel`, with a tooltip for each column and for the plot."""

    def __init__(self, model: MethodComparisonModel) -> None:
        super().__init__()
        self._model = model
        self._column_rects: list[Rect] = []
        self.setAccessibleName("Methods side by side")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(200, 120)
        add_export_action(self, "Compare")
        self._repaint_timer = QTimer(self, singleShot=True, interval=REPAINT_DELAY_MS)
        self._repaint_timer.timeout.connect(self.update)
        model.changed.connect(self._schedule_repaint)
        model.columns_updated.connect(self.update)
        theme.changed.connect(self.update)

    def _schedule_repaint(self) -> None:
        if not self._repaint_timer.isActive():
            self._repaint_timer.start()

    def paintEvent(self, event: QPaintEvent) -> None:
        self._repaint_timer.stop()
        figure = self._model.create_figure()
        self.setAccessibleDescription(". ".join(map(figure.describe_column, figure.columns)))
        colors = theme.colors
        fitted_size = min(self.height() / MIN_HEIGHT_IN_FONT_SIZES, self.width() / MIN_WIDTH_IN_FONT_SIZES)
        font_size = max(min(fitted_size, MAX_FONT_SIZE_PX * theme.scale), MIN_FONT_SIZE_PX)
        style = FigureStyle(
            font_size,
            background=colors.card,
            inset=colors.inset,
            text=colors.text,
            muted=colors.muted,
            correct=colors.accent,
            wrong=colors.warning,
            wrong_tint=colors.warning_tint,
        )
        with QPainter(self) as painter:
            figure_painter = FigurePainter(_PainterSurface(painter), figure, style)
            self._column_rects = figure_painter.draw_figure(Rect(0, 0, self.width(), self.height()))

    def get_tooltip(self, position: QPointF) -> str:
        """Return the plain text that explains the part of the figure at `position`."""
        figure = self._model.create_figure()
        for column, rect in zip(figure.columns, self._column_rects, strict=False):
            if QRectF(*rect).contains(position):
                image_text = IMAGE_DESCRIPTIONS[column.result.image_kind] if column.result else ""
                return f"{figure.describe_column(column)}\n{image_text}".strip()
        return PLOT_TOOLTIP

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), escape_rich_text(self.get_tooltip(QPointF(event.pos()))), self)
            return True
        return super().event(event)


class _PainterSurface:
    """A `Surface` that draws with a `QPainter`."""

    def __init__(self, painter: QPainter) -> None:
        self._painter = painter
        self._fonts: dict[tuple[int, bool], tuple[QFont, QFontMetricsF]] = {}
        painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing)

    def _get_font(self, font_size: int, is_bold: bool) -> tuple[QFont, QFontMetricsF]:
        if (font_size, is_bold) not in self._fonts:
            font = QFont(self._painter.font())
            font.setPixelSize(font_size)
            font.setBold(is_bold)
            self._fonts[font_size, is_bold] = font, QFontMetricsF(font)
        return self._fonts[font_size, is_bold]

    def measure_text(self, text: str, font_size: int, is_bold: bool) -> float:
        return self._get_font(font_size, is_bold)[1].horizontalAdvance(text)

    def draw_text(self, text: str, baseline_start: Point, font_size: int, is_bold: bool, color: str) -> None:
        self._painter.setFont(self._get_font(font_size, is_bold)[0])
        self._painter.setPen(QColor(color))
        self._painter.drawText(QPointF(*baseline_start), text)

    def draw_image(self, image: ImageArray | FloatArray, rect: Rect) -> None:
        self._painter.drawImage(QRectF(*rect), to_qimage(image))

    def draw_polyline(self, points: Sequence[Point], color: str, width: float) -> None:
        pen = QPen(QColor(color), width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin)
        self._painter.setPen(pen)
        self._painter.drawPolyline([QPointF(*point) for point in points])

    def fill_circle(self, center: Point, radius: float, color: str) -> None:
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(color))
        self._painter.drawEllipse(QPointF(*center), radius, radius)

    def fill_rect(self, rect: Rect, color: str) -> None:
        self._painter.fillRect(QRectF(*rect), QColor(color))
