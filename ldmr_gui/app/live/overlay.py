"""The graphics that the canvas draws over an image: face boxes and capture feedback."""

from collections import defaultdict

import numpy as np
from PySide6.QtCore import QLineF, QObject, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.live.capture_controller import CaptureController
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.crop_editor import CropEditor
from ldmr_gui.app.widgets.face_labels import FaceLabel
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.utils.array_types import FloatArray

BRACKET_FRACTION = 0.22  # of an edge's length
FLASH_DURATION_MS = 180
COUNTDOWN_DIAMETER_FRACTION = 0.24  # of the image's shorter side
UNMATCHED_LABEL_COLOR = "#d0202020"
SHADOW_COLOR = QColor(0, 0, 0, 110)


def draw_probe_faces(painter: QPainter, canvas: CropEditor, current_probe: CurrentProbeModel) -> None:
    """Draw a box around the selected face, corner brackets around the others, and a label for each visible face.

    The accent color marks a match.
    """
    live_frame = current_probe.live_frame
    canvas_rect = QRectF(canvas.rect())
    face_labels = []
    corners_by_color = defaultdict(list)
    painter.save()
    if live_frame:
        painter.setClipRect(canvas.compute_image_rect())
    for index, (crop, label) in enumerate(zip(canvas.crops, canvas.labels, strict=True)):
        outline = canvas.compute_outline(crop)
        if (crop == FULL_IMAGE_CROP and not canvas.is_cropping) or not outline.boundingRect().intersects(canvas_rect):
            continue
        is_match = current_probe.is_face_matched(index)
        color = theme.colors.accent if is_match else "white"
        if index == canvas.selected_index:
            canvas.draw_box(painter, outline, color, show_handles=canvas.is_cropping)
        else:
            corners_by_color[color].append([point.toTuple() for point in outline.toList()[:4]])
        if label:
            key = live_frame.tracked_frame.faces[index].track_id if live_frame else crop
            colors = (color, theme.colors.on_accent) if is_match else (UNMATCHED_LABEL_COLOR, "white")
            face_labels.append(FaceLabel(key, outline.boundingRect(), label, *colors))
    for color, corners in corners_by_color.items():
        _draw_corner_brackets(painter, np.array(corners), color)
    painter.restore()
    canvas.label_painter.draw_labels(painter, face_labels, canvas_rect)


def _draw_corner_brackets(painter: QPainter, corners: FloatArray, color: str) -> None:
    """Draw brackets at `corners`, of shape (box_count, 4, 2), in one call for each pen."""
    segments = [
        np.concatenate([corners, corners + BRACKET_FRACTION * (np.roll(corners, shift, 1) - corners)], -1)
        for shift in (1, -1)
    ]
    lines = [QLineF(*coordinates) for coordinates in np.reshape(segments, (-1, 4)).tolist()]
    for pen in (QPen(SHADOW_COLOR, 4), QPen(QColor(color), 2)):
        painter.setPen(pen)
        painter.drawLines(lines)


class CaptureOverlay(QObject):
    """Draws the countdown, the progress of a burst and the flash after a capture, and repaints `widget` for them."""

    def __init__(self, capture_controller: CaptureController, widget: QWidget) -> None:
        super().__init__(widget)
        self._capture_controller = capture_controller
        self._flash_timer = QTimer(self, singleShot=True, interval=FLASH_DURATION_MS)
        capture_controller.frame_captured.connect(self._flash_timer.start)
        for signal in (capture_controller.state_changed, self._flash_timer.timeout):
            signal.connect(widget.update)

    def draw_feedback(self, painter: QPainter, image_rect: QRectF) -> None:
        """Draw the current feedback, if any, inside `image_rect`."""
        controller = self._capture_controller
        if controller.remaining_steps:
            diameter = COUNTDOWN_DIAMETER_FRACTION * min(image_rect.width(), image_rect.height())
            circle_rect = QRectF(
                image_rect.right() - 1.15 * diameter, image_rect.top() + 0.15 * diameter, diameter, diameter
            )
            painter.setPen(QPen(QColor("white"), 3))
            painter.setBrush(QColor(0, 0, 0, 170))
            painter.drawEllipse(circle_rect)
            font = painter.font()
            font.setPixelSize(max(1, round(0.6 * diameter)))
            font.setBold(True)
            painter.setFont(font)
            painter.drawText(circle_rect, Qt.AlignmentFlag.AlignCenter, str(controller.remaining_steps))
        if controller.burst_progress is not None:
            bar_rect = QRectF(image_rect.left(), image_rect.top(), image_rect.width(), 8 * theme.scale)
            painter.fillRect(bar_rect, SHADOW_COLOR)
            bar_rect.setWidth(controller.burst_progress * image_rect.width())
            painter.fillRect(bar_rect, QColor("white"))
        if self._flash_timer.isActive():
            painter.fillRect(image_rect, QColor(255, 255, 255, 90))
