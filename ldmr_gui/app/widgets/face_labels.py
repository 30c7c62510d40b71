"""Drawing of the text labels of face boxes."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter, QPen

from ldmr_gui.app.theme import FONT_SIZES_PX, theme
from ldmr_gui.app.widgets.label_placement import GAP_PX, LabelPlacer, LabelRequest, Rect

MAX_TEXT_WIDTH_EM = 12
CROWD_FACE_COUNT = 9  # from this many faces on, labels use a smaller font
LABEL_CACHE_SIZE = 256


class FaceLabel(NamedTuple):
    """The `text` for `box`, in widget coordinates. `key` identifies the face across frames."""

    key: Hashable
    box: QRectF
    text: str
    background_color: str
    text_color: str


class FaceLabelPainter:
    """Draws labels that never overlap. A label that is not adjacent to its box gets a leader line."""

    def __init__(self) -> None:
        self._placer = LabelPlacer()
        self.label_rects: list[QRectF] = []
        """The rectangles of the labels that were drawn last."""

    def draw_labels(self, painter: QPainter, labels: Sequence[FaceLabel], bounds: QRectF) -> None:
        """Draw `labels` inside `bounds`. Earlier labels have priority for the positions next to their boxes."""
        font_size = round(FONT_SIZES_PX["body"] * theme.scale)
        if len(labels) >= CROWD_FACE_COUNT:
            font_size = FONT_SIZES_PX["body" if theme.is_lecture_mode else "small"]
        pixel_ratio = painter.device().devicePixelRatioF()
        images = [
            _render_label(label.text, label.background_color, label.text_color, font_size, pixel_ratio)
            for label in labels
        ]
        requests = [
            LabelRequest(label.key, _to_rect(label.box), image.width() / pixel_ratio, image.height() / pixel_ratio)
            for label, image in zip(labels, images, strict=True)
        ]
        placements = [
            (label, image, QRectF(QPointF(*rect[:2]), QPointF(*rect[2:])))
            for label, image, rect in zip(
                labels, images, self._placer.place_labels(requests, _to_rect(bounds)), strict=True
            )
            if rect
        ]
        leader_lines = [
            QLineF(_clamp_point(rect.center(), label.box), rect.center())
            for label, _, rect in placements
            if not label.box.adjusted(0, -2 * GAP_PX, 0, 2 * GAP_PX).intersects(rect)
        ]
        for pen in (QPen(QColor(0, 0, 0, 120), 3), QPen(QColor("white"), 1.2)) if leader_lines else ():
            painter.setPen(pen)
            painter.drawLines(leader_lines)
        for _, image, rect in placements:
            painter.drawImage(rect.topLeft().toPoint(), image)
        self.label_rects = [rect for _, _, rect in placements]


def _to_rect(rect: QRectF) -> Rect:
    return rect.left(), rect.top(), rect.right(), rect.bottom()


def _clamp_point(point: QPointF, rect: QRectF) -> QPointF:
    return QPointF(min(max(point.x(), rect.left()), rect.right()), min(max(point.y(), rect.top()), rect.bottom()))


@lru_cache(LABEL_CACHE_SIZE)
def _render_label(text: str, background_color: str, text_color: str, font_size: int, pixel_ratio: float) -> QImage:
    """Return `text` on a rounded rectangle, with a transparent border that separates adjacent labels."""
    font = QFont()
    font.setPixelSize(font_size)
    metrics = QFontMetrics(font)
    elided_text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, MAX_TEXT_WIDTH_EM * font_size)
    size = QSize(metrics.horizontalAdvance(elided_text) + font_size, metrics.height() + 6)
    image = QImage(size * pixel_ratio, QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(pixel_ratio)
    image.fill(Qt.GlobalColor.transparent)
    rect = QRectF(1, 1, size.width() - 2, size.height() - 2)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(background_color))
        painter.drawRoundedRect(rect, 4, 4)
        painter.setFont(font)
        painter.setPen(QColor(text_color))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, elided_text)
    return image
