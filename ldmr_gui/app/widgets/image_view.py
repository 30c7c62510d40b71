"""Conversion between image arrays and Qt images, and a widget that displays them."""

import numpy as np
from PySide6.QtCore import QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.magnifier import MagnifierOverlay
from ldmr_gui.utils.array_types import FloatArray, ImageArray

LOW_INTENSITY_THRESHOLD = 0.45  # An image whose 98th percentile is below this is too dark to read.
CONTRAST_STRETCHED_TEXT = "stretched"
CAPTION_FONT_SIZE_PX = 11.5
MIN_CAPTION_SCALE = 0.8  # relative to `CAPTION_FONT_SIZE_PX`

_QIMAGE_FORMATS = {
    (): QImage.Format.Format_Grayscale8,
    (3,): QImage.Format.Format_RGB888,
    (4,): QImage.Format.Format_RGBA8888,
}


def to_qimage(image: ImageArray | FloatArray) -> QImage:
    """Convert a grayscale, RGB or RGBA array of shape (height, width[, channels]), uint8 or float in [0, 1]."""
    if image.dtype != np.uint8:
        image = (np.clip(image, 0, 1) * 255 + 0.5).astype(np.uint8)
    pixels = np.ascontiguousarray(image)
    height, width = pixels.shape[:2]
    return QImage(pixels.data, width, height, pixels.nbytes // height, _QIMAGE_FORMATS[pixels.shape[2:]]).copy()


def to_pixmap(image: ImageArray | FloatArray) -> QPixmap:
    """Convert an array that `to_qimage` accepts to a pixmap."""
    return QPixmap.fromImage(to_qimage(image))


def from_qimage(qimage: QImage) -> ImageArray:
    """Return a uint8 RGB array of shape (height, width, 3). Transparency is composited over gray, as for files."""
    opaque_image = QImage(qimage.size(), QImage.Format.Format_RGBX8888)
    opaque_image.fill(QColor("grey"))
    with QPainter(opaque_image) as painter:
        painter.drawImage(opaque_image.rect(), qimage)
    return np.array(opaque_image.constBits()).reshape(opaque_image.height(), opaque_image.width(), 4)[..., :3].copy()


def map_signed_to_gray(values: FloatArray) -> FloatArray:
    """Map signed `values`, such as errors, from [-1, 1] to [0, 1], so that zero is mid-gray."""
    return 0.5 + values / 2


def stretch_contrast(values: FloatArray) -> FloatArray:
    """Rescale `values`, such as a low-contrast component, to span [0, 1]."""
    return (values - values.min()) / max(float(np.ptp(values)), 1e-6)


def is_low_intensity(values: FloatArray) -> bool:
    """Return whether `values` is too dark to read, as is the reconstruction of a face under a large black block."""
    return bool(np.percentile(values, 98) < LOW_INTENSITY_THRESHOLD)


def stretch_if_low_intensity(values: FloatArray) -> FloatArray:
    """Stretch the contrast of `values` if they are too dark. Label such an image with `CONTRAST_STRETCHED_TEXT`."""
    return stretch_contrast(values) if is_low_intensity(values) else values


def compute_fitted_rect(size: QSize, bounds: QRectF) -> QRectF:
    """Return the largest rectangle with the aspect ratio of `size` that fits in `bounds`, centered."""
    rect = QRectF(bounds.topLeft(), QSizeF(size).scaled(bounds.size(), Qt.AspectRatioMode.KeepAspectRatio))
    rect.moveCenter(bounds.center())
    return rect


def draw_fitted_image(painter: QPainter, image: QImage, bounds: QRectF, outline_color: str | None = None) -> QRectF:
    """Draw `image` scaled to fit `bounds`, with an optional outline, and return the rectangle that it occupies."""
    image_rect = compute_fitted_rect(image.size(), bounds)
    painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing)
    painter.drawImage(image_rect, image)
    if outline_color:
        pen = painter.pen()
        pen.setColor(QColor(outline_color))
        pen.setWidth(3)
        painter.save()
        painter.setPen(pen)
        painter.drawRoundedRect(image_rect, 2, 2)
        painter.restore()
    return image_rect


class ImageView(QWidget):
    """Displays an image scaled to fit, above a caption. A double click or Space magnifies it, and Enter clicks it."""

    clicked = Signal()
    changed = Signal()

    def __init__(self, caption: str = "", caption_line_count: int = 1) -> None:
        super().__init__()
        self.image = QImage()
        self.caption = caption
        self.overlay_text = ""
        self.outline_color: str | None = None
        self._caption_line_count = caption_line_count
        self.setAccessibleName(caption or "Face image")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(36, 40)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        create_action(self, "Enlarge", self._open_magnifier)

    def set_image(
        self,
        image: ImageArray | FloatArray | None,
        caption: str | None = None,
        outline_color: str | None = None,
        overlay_text: str = "",
    ) -> None:
        """Display `image`, with `overlay_text` on its bottom edge. A `caption` of None keeps the current caption."""
        self.image = QImage() if image is None else to_qimage(image)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus if image is None else Qt.FocusPolicy.TabFocus)
        self.outline_color = outline_color
        self.overlay_text = overlay_text
        if caption is not None:
            self.caption = caption
            self.setAccessibleDescription(caption)
        self.update()
        self.changed.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._open_magnifier()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._open_magnifier()
            return
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.clicked.emit()
        super().keyPressEvent(event)

    def _open_magnifier(self) -> None:
        if not self.image.isNull():
            MagnifierOverlay(self, self.changed)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            font = painter.font()
            font_size = round(CAPTION_FONT_SIZE_PX * theme.scale)
            font.setPixelSize(font_size)
            painter.setFont(font)
            metrics = painter.fontMetrics()
            bounds = QRectF(self.rect()).adjusted(2, 2, -2, -2 - self._caption_line_count * (metrics.height() + 1))
            if self.image.isNull():
                image_rect = compute_fitted_rect(QSize(7, 8), bounds)
                painter.fillRect(image_rect, theme.colors.inset)
            else:
                image_rect = draw_fitted_image(painter, self.image, bounds, self.outline_color)
            if self.hasFocus():
                painter.setPen(QPen(QColor(theme.colors.text), 1, Qt.PenStyle.DotLine))
                painter.drawRect(image_rect.adjusted(-1.5, -1.5, 1.5, 1.5))
            if self.overlay_text:
                overlay_rect = QRectF(
                    image_rect.left(), image_rect.bottom() - metrics.height(), image_rect.width(), metrics.height()
                )
                painter.fillRect(overlay_rect, QColor(0, 0, 0, 150))
                painter.setPen(QColor("white"))
                painter.drawText(overlay_rect, Qt.AlignmentFlag.AlignCenter, self.overlay_text)
            for line_index, line in enumerate(self.caption.split("\n")[: self._caption_line_count]):
                painter.setPen(QColor(theme.colors.muted if line_index else theme.colors.text))
                line_rect = QRectF(
                    0, image_rect.bottom() + 3 + line_index * metrics.height(), self.width(), metrics.height()
                )
                # A long line is drawn in a smaller font before it is elided.
                fit_scale = (self.width() - 4) / max(metrics.horizontalAdvance(line), 1)
                font.setPixelSize(int(font_size * min(max(fit_scale, MIN_CAPTION_SCALE), 1)))
                painter.setFont(font)
                elided_line = painter.fontMetrics().elidedText(line, Qt.TextElideMode.ElideMiddle, self.width())
                painter.drawText(line_rect, Qt.AlignmentFlag.AlignCenter, elided_line)
