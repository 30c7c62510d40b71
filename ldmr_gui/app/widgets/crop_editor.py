"""An image view with labeled face boxes, in which the user selects and edits a crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QTransform
from PySide6.QtWidgets import QSizePolicy, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.face_labels import FaceLabel, FaceLabelPainter
from ldmr_gui.app.widgets.image_view import compute_fitted_rect, to_qimage
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP, Crop
from ldmr_gui.utils.array_types import ImageArray

UNIT_SQUARE = QRectF(0, 0, 1, 1)
HANDLE_RADIUS_PX = 12  # A press resizes a large crop within a Manhattan distance of twice this from a corner.
MIN_DRAG_DISTANCE_PX = 12  # a Manhattan distance; a shorter drag is treated as accidental
MIN_CROP_HEIGHT = 0.004  # fraction of the image height
CROP_HELP_TEXT = "Drag the box or a corner, or draw a new one.\nKeys: arrows move, + and − resize, [ and ] rotate."


@dataclass(frozen=True)
class BoxAdjustment:
    """The effect of one key press: an offset in fractions of the box size, a scale factor, and degrees of rotation."""

    x: float = 0
    y: float = 0
    scale: float = 1
    angle: float = 0


KEY_ADJUSTMENTS: dict[int, BoxAdjustment] = {
    Qt.Key.Key_Left: BoxAdjustment(x=-0.02),
    Qt.Key.Key_Right: BoxAdjustment(x=0.02),
    Qt.Key.Key_Up: BoxAdjustment(y=-0.02),
    Qt.Key.Key_Down: BoxAdjustment(y=0.02),
    Qt.Key.Key_Plus: BoxAdjustment(scale=1.04),
    Qt.Key.Key_Equal: BoxAdjustment(scale=1.04),
    Qt.Key.Key_Minus: BoxAdjustment(scale=1 / 1.04),
    Qt.Key.Key_BracketLeft: BoxAdjustment(angle=-2),
    Qt.Key.Key_BracketRight: BoxAdjustment(angle=2),
}


def create_face_crop(x: float, y: float, height: float, image_shape: tuple[int, ...], angle: float = 0) -> Crop:
    """Return a crop with the aspect ratio of `FACE_SHAPE`, whose center is clamped to the image.

    `x`, `y` and `height` are fractions of the image size, and `angle` is in degrees.
    """
    height = float(np.clip(height, MIN_CROP_HEIGHT, 2))
    width = height * image_shape[0] / image_shape[1] * FACE_SHAPE[1] / FACE_SHAPE[0]
    return Crop(float(np.clip(x, 0, 1)), float(np.clip(y, 0, 1)), width, height, angle)


def find_corner_handle(corners: Sequence[QPointF], position: QPointF, max_distance: float) -> int | None:
    """Return the index of the one of the four `corners` within the Manhattan `max_distance` of `position`, or None.

    The handles of a small box are smaller, so that its center remains free for moving it.
    """
    for index, corner in enumerate(corners):
        diagonal = (corner - corners[index - 2]).manhattanLength()
        if (corner - position).manhattanLength() < min(max_distance, diagonal / 4):
            return index
    return None


class CropEditor(QWidget):
    """Displays an image with one box per face. While `is_cropping`, it emits the edits to the selected box."""

    face_selected = Signal(int)
    crop_moved = Signal(object, bool)
    """Carries the new crop, and whether it continues a drag or a key repeat."""

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.crops: Sequence[Crop] = ()
        self.labels: Sequence[str] = ()
        self.selected_index = 0
        self.is_mirrored = False
        self.is_cropping = False
        self.placeholder_text = ""
        """Displayed while there is no image."""
        self._crop_drag: tuple[Crop, QPointF, bool] | None = None
        """The crop at the start of the drag, the normalized anchor point, and whether the drag resizes."""
        self._has_dragged = False
        self.label_painter = FaceLabelPainter()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(200, 160)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    @property
    def selected_crop(self) -> Crop | None:
        return self.crops[self.selected_index] if self.crops else None

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.image.height(), self.image.width()

    def set_image(self, image: ImageArray | None, placeholder_text: str = "") -> None:
        """Display `image`, or `placeholder_text` if it is None."""
        self.image = QImage() if image is None else to_qimage(image)
        self.placeholder_text = placeholder_text
        self.update()

    def set_faces(self, crops: Sequence[Crop], selected_index: int = 0, labels: Sequence[str] = ()) -> None:
        """Display one box for each of `crops`, captioned with the corresponding item of `labels`."""
        self.crops = crops
        self.selected_index = selected_index
        self.labels = labels
        self.update()

    def compute_face_transform(self, crop: Crop) -> QTransform:
        """Return the transform from the unit square of `crop` to widget coordinates."""
        (m11, m21, x), (m12, m22, y) = crop.compute_transform(self.image_shape).tolist()
        return QTransform(m11, m12, m21, m22, x, y) * self._compute_image_transform()

    def compute_image_rect(self) -> QRectF:
        """Return the rectangle that the image occupies, in widget coordinates."""
        return compute_fitted_rect(self.image.size(), QRectF(self.rect()).adjusted(1, 1, -1, -1))

    def _compute_image_transform(self) -> QTransform:
        image_rect = self.compute_image_rect()
        scale = image_rect.width() / self.image.width()
        if self.is_mirrored:
            return QTransform(-scale, 0, 0, scale, image_rect.right(), image_rect.top())
        return QTransform(scale, 0, 0, scale, image_rect.left(), image_rect.top())

    def compute_outline(self, crop: Crop) -> QPolygonF:
        """Return the corners of `crop` in widget coordinates."""
        return self.compute_face_transform(crop).map(QPolygonF(UNIT_SQUARE))

    def _is_inside_crop(self, crop: Crop, position: QPointF) -> bool:
        return self.compute_outline(crop).containsPoint(position, Qt.FillRule.OddEvenFill)

    def _map_to_normalized(self, position: QPointF) -> QPointF:
        point = self._compute_image_transform().inverted()[0].map(position)
        return QPointF(point.x() / self.image.width(), point.y() / self.image.height())

    def create_default_crop(self) -> Crop:
        """Return a crop at the center of the visible part of the image."""
        image_rect = self.compute_image_rect()
        visible_rect = image_rect.intersected(QRectF(self.rect()))
        center = self._map_to_normalized(visible_rect.center())
        height = 0.6 * min(visible_rect.width(), visible_rect.height()) / image_rect.height()
        return create_face_crop(center.x(), center.y(), height, self.image_shape)

    def try_select_face(self, event: QMouseEvent) -> bool:
        """Emit `face_selected` and return True if `event` is inside another face's box but not the selected one."""
        if not self.selected_crop or self._is_inside_crop(self.selected_crop, event.position()):
            return False
        for index, crop in enumerate(self.crops):
            if self._is_inside_crop(crop, event.position()):
                self.face_selected.emit(index)
                return True
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.image.isNull() or event.button() != Qt.MouseButton.LeftButton:
            return
        if self.try_select_face(event) or not self.is_cropping:
            return
        crop = self.selected_crop
        position = event.position()
        point = self._map_to_normalized(position)
        self._has_dragged = False
        corners = self.compute_outline(crop).toList()[:4] if crop else []
        corner_index = find_corner_handle(corners, position, 2 * HANDLE_RADIUS_PX)
        if crop and corner_index is not None:
            self._crop_drag = crop, self._map_to_normalized(corners[corner_index - 2]), True
        elif crop and crop != FULL_IMAGE_CROP and self._is_inside_crop(crop, position):
            self._crop_drag = crop, point, False
        else:
            self._crop_drag = FULL_IMAGE_CROP, point, True

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._crop_drag or self.image.isNull():
            return
        crop, anchor, is_resizing = self._crop_drag
        point = self._map_to_normalized(event.position())
        offset = point - anchor
        image_rect = self.compute_image_rect()
        distance = abs(offset.x()) * image_rect.width() + abs(offset.y()) * image_rect.height()
        if is_resizing and distance < MIN_DRAG_DISTANCE_PX:
            return
        if is_resizing:
            diagonal = np.hypot(offset.x() * self.image_shape[1] / self.image_shape[0], offset.y())
            center = (anchor + point) / 2
            height = diagonal * FACE_SHAPE[0] / np.hypot(*FACE_SHAPE)
            new_crop = create_face_crop(center.x(), center.y(), height, self.image_shape, crop.angle)
        else:
            new_crop = create_face_crop(
                crop.x + offset.x(), crop.y + offset.y(), crop.height, self.image_shape, crop.angle
            )
        self.crop_moved.emit(new_crop, self._has_dragged)
        self._has_dragged = True

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._crop_drag = None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        adjustment = KEY_ADJUSTMENTS.get(event.key())
        if event.key() == Qt.Key.Key_Space and len(self.crops) > 1:
            self.face_selected.emit((self.selected_index + 1) % len(self.crops))
        elif adjustment and self.is_cropping and not self.image.isNull():
            crop = self.selected_crop or self.create_default_crop()
            x = crop.x + adjustment.x * crop.width
            y = crop.y + adjustment.y * crop.height
            new_crop = replace(
                create_face_crop(x, y, crop.height * adjustment.scale, self.image_shape),
                angle=crop.angle + adjustment.angle,
            )
            self.crop_moved.emit(new_crop, event.isAutoRepeat())
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(QColor(theme.colors.accent if self.hasFocus() else theme.colors.inset))
            painter.setBrush(QColor(theme.colors.inset))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
            if self.image.isNull():
                painter.setPen(QColor(theme.colors.muted))
                text_rect = self.rect().adjusted(24, 0, -24, 0)
                painter.drawText(
                    text_rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.placeholder_text
                )
                return
            painter.setClipRect(self.rect().adjusted(1, 1, -1, -1))
            self.draw_image(painter)
            self.draw_faces(painter)
            self.draw_overlay(painter)

    def draw_image(self, painter: QPainter) -> None:
        """Draw the image, scaled to fit."""
        painter.save()
        painter.setTransform(self._compute_image_transform(), True)
        painter.drawImage(0, 0, self.image)
        painter.restore()

    def draw_faces(self, painter: QPainter) -> None:
        """Draw the boxes and their labels."""
        face_labels = []
        for index, crop in enumerate(self.crops):
            if crop == FULL_IMAGE_CROP and not self.is_cropping:
                continue
            is_selected = index == self.selected_index
            outline = self.compute_outline(crop)
            color = theme.colors.accent if is_selected else "#ffffff"
            self.draw_box(painter, outline, color, is_selected and self.is_cropping)
            if index < len(self.labels) and self.labels[index]:
                text_color = theme.colors.on_accent if is_selected else "black"
                face_labels.append(FaceLabel(crop, outline.boundingRect(), self.labels[index], color, text_color))
        self.label_painter.draw_labels(painter, face_labels, QRectF(self.rect()))

    def draw_overlay(self, painter: QPainter) -> None:
        """Draw on top of the image and the boxes, in widget coordinates. The base implementation draws nothing."""

    def draw_box(self, painter: QPainter, outline: QPolygonF, color: str, show_handles: bool) -> None:
        """Draw `outline` in `color` over a shadow, with corner handles if `show_handles`."""
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for pen in (QPen(QColor(0, 0, 0, 90), 4), QPen(QColor(color), 2)):
            painter.setPen(pen)
            painter.drawPolygon(outline)
        painter.setBrush(QColor("white"))
        for corner in outline.toList()[:4] if show_handles else ():
            painter.drawEllipse(corner, 5, 5)
