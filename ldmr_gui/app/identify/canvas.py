"""The canvas that displays the current probe, on which the user draws occlusions."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
    QResizeEvent,
    QTransform,
)

from ldmr_gui.app.identify.current_probe_model import NO_PROBE_TEXT, CurrentProbeModel
from ldmr_gui.app.identify.live_controller import LiveController
from ldmr_gui.app.identify.probe_rendering import ImageRegion, RegionRenderer, RenderedRegion
from ldmr_gui.app.live.overlay import CaptureOverlay, draw_probe_faces
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.crop_editor import HANDLE_RADIUS_PX, KEY_ADJUSTMENTS, CropEditor, find_corner_handle
from ldmr_gui.app.widgets.image_view import to_qimage
from ldmr_gui.app.widgets.zoom_controller import ZoomController
from ldmr_gui.app.workers import JobManager
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import (
    BoxOcclusion,
    FacePoint,
    Occlusion,
    ShapeOcclusion,
    StrokeOcclusion,
)
from ldmr_gui.utils.array_types import ImageArray

FACE_ZOOM_MARGIN = 0.4  # of the face's size, on each side
MIN_BOX_SIZE = 0.03  # fraction of the crop's width or height
MAX_STROKE_POINTS = 64  # a longer stroke continues as a new occlusion, which limits the rendering per mouse event


class CanvasTool(Enum):
    """The operation that a mouse drag performs."""

    BRUSH = auto()
    RECTANGLE = auto()
    ELLIPSE = auto()
    ERASER = auto()
    MOVE = auto()
    CROP = auto()


@dataclass
class BrushSettings:
    """The selected tool, the brush radius in face coordinates, and the fill image of new occlusions."""

    tool: CanvasTool = CanvasTool.BRUSH
    radius: float = 0.07
    fill: ImageArray = field(default_factory=lambda: get_builtin_fill("black"))


@dataclass
class _OcclusionDrag:
    """The state of a mouse drag that creates, moves or resizes one occlusion on top of `base_occlusions`."""

    start_point: FacePoint
    base_occlusions: tuple[Occlusion, ...]
    dragged_occlusion: BoxOcclusion | None = None
    """The occlusion being moved or, if `is_resizing`, resized with one corner fixed at `start_point`."""
    is_resizing: bool = False
    points: tuple[FacePoint, ...] = ()
    has_started: bool = False


class ProbeCanvas(CropEditor):
    """A crop editor that also draws, moves and erases the occlusions of the current probe, at any zoom."""

    def __init__(self, jobs: JobManager, current_probe: CurrentProbeModel, live_controller: LiveController) -> None:
        super().__init__()
        self._live_controller = live_controller
        self._capture_overlay = CaptureOverlay(live_controller.capture_controller, self)
        self._current_probe = current_probe
        self.brush = BrushSettings()
        self.zoom_controller = ZoomController(self)
        self._render_worker = jobs.create_worker()
        self._renderer = RegionRenderer()
        self._rendered_region: RenderedRegion | None = None
        self.crop_image: ImageArray | None = None
        """Drawn over the selected crop."""
        self._drag: _OcclusionDrag | None = None
        self._cursor_position: QPointF | None = None
        self.setAccessibleName("Probe image")
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)  # a frame then repaints none of the parent widgets
        current_probe.image_changed.connect(self._on_image_changed)
        current_probe.frame_changed.connect(self._on_frame_changed)
        current_probe.scene_changed.connect(self._on_scene_changed)
        current_probe.detail_image_loaded.connect(self._request_rendering)
        self.zoom_controller.changed.connect(self._on_zoom_changed)
        current_probe.prediction_changed.connect(self.update_labels)
        self._on_image_changed()

    def set_tool(self, tool: CanvasTool) -> None:
        """Select `tool` and end any drag in progress."""
        self.brush.tool = tool
        self.is_cropping = tool is CanvasTool.CROP
        self._drag = None
        self.setCursor(Qt.CursorShape.OpenHandCursor if tool is CanvasTool.MOVE else Qt.CursorShape.CrossCursor)
        self.update()

    def set_crop_image(self, image: ImageArray | None) -> None:
        """Draw `image` over the selected crop, or nothing if it is None."""
        if image is not None or self.crop_image is not None:
            self.crop_image = image
            self.update()

    def update_labels(self) -> None:
        """Update the face boxes and their labels from the model, if any has changed."""
        scene = self._current_probe.scene
        labels = [*map(self._current_probe.get_face_label, range(len(scene.crops)))]
        if (scene.crops, scene.selected_index, labels) != (self.crops, self.selected_index, self.labels):
            self.set_faces(scene.crops, scene.selected_index, labels)

    def compute_image_rect(self) -> QRectF:
        controller = self.zoom_controller
        return controller.compute_image_rect() if controller.is_enabled else super().compute_image_rect()

    def zoom_by(self, factor: float) -> None:
        """Multiply the zoom by `factor`, about the selected face if its center is visible."""
        center = self._compute_face_rect().center()
        self.zoom_controller.zoom_by(factor, center if QRectF(self.rect()).contains(center) else None)

    def zoom_to_face(self) -> None:
        """Fit the selected face and a margin to the canvas."""
        rect = self._compute_face_rect()
        margin = FACE_ZOOM_MARGIN * rect.width()
        self.zoom_controller.zoom_to_rect(rect.adjusted(-margin, -margin, margin, margin))

    def reveal_face(self) -> None:
        """Pan to the selected face if it is not entirely visible."""
        rect = self._compute_face_rect()
        if not QRectF(self.rect()).contains(rect):
            self.zoom_controller.pan_by(QRectF(self.rect()).center() - rect.center())

    def _compute_face_rect(self) -> QRectF:
        if self.selected_crop and not self.image.isNull():
            return self.compute_outline(self.selected_crop).boundingRect()
        return QRectF(self.rect())

    def _on_frame_changed(self) -> None:
        live_frame = self._current_probe.live_frame
        if live_frame:
            self.image = live_frame.display_image
            self.is_mirrored = live_frame.is_mirrored
            self._update_viewport_size()  # the pixel ratio changes without a resize event
            self.update_labels()
            self.update()

    def _update_viewport_size(self) -> None:
        size = (self.size() - QSize(2, 2)) * self.devicePixelRatioF()
        self._live_controller.set_viewport_size(size.width(), size.height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_viewport_size()
        self._request_rendering()

    def _on_image_changed(self) -> None:
        image = None if self._current_probe.live_token else self._current_probe.image
        self._drag = None
        self.is_mirrored = False
        self._render_worker.cancel_jobs()
        self._renderer = RegionRenderer()
        self._rendered_region = None
        probe = self._current_probe.probe
        if probe:
            message = probe.read_error and f"{probe.name}: {probe.read_error}"
        else:
            live_text = "Opening the video…" if self._live_controller.stream.video_path else "Starting the camera…"
            message = live_text if self._current_probe.live_token else NO_PROBE_TEXT
        self.set_image(image, message)
        self.update_labels()
        self.zoom_controller.set_image_size(self.image.size())

    def _on_scene_changed(self) -> None:
        self.update_labels()
        self._request_rendering()

    def _on_zoom_changed(self) -> None:
        self._request_rendering()
        self.update()

    def _request_rendering(self) -> None:
        """Render the visible region of a still image in the background. The `LiveController` renders live frames."""
        current_probe = self._current_probe
        image = current_probe.image
        if image is None or not self.zoom_controller.is_enabled:
            return
        to_device = QTransform.fromScale(self.devicePixelRatioF(), self.devicePixelRatioF())
        image_rect = to_device.mapRect(self.compute_image_rect())
        rect = image_rect.intersected(to_device.mapRect(self.zoom_controller.viewport_rect)).toAlignedRect()
        if image_rect.width() > image.shape[1]:
            current_probe.request_detail_image()
            image = image if current_probe.detail_image is None else current_probe.detail_image
        region = ImageRegion(
            (rect.x() - image_rect.x()) / image_rect.width(),
            (rect.y() - image_rect.y()) / image_rect.height(),
            rect.width() / image_rect.width(),
            rect.height() / image_rect.height(),
        )
        render_region = partial(
            self._renderer.render_region, image, current_probe.scene, region, (rect.width(), rect.height())
        )
        self._render_worker.submit_job(lambda _: render_region(), self._set_rendered_region, queue_policy="collapse")

    def _set_rendered_region(self, rendered_region: RenderedRegion) -> None:
        self._rendered_region = rendered_region
        self.update()

    def _map_to_face(self, position: QPointF, crop: Crop) -> FacePoint:
        """Convert `position` from widget coordinates to the face coordinates of `crop`."""
        point = self.compute_face_transform(crop).inverted()[0].map(position)
        return point.x(), point.y()

    def _find_topmost_box(self) -> BoxOcclusion | None:
        occlusions = self._current_probe.scene.occlusions
        return next((occlusion for occlusion in reversed(occlusions) if isinstance(occlusion, BoxOcclusion)), None)

    def _get_other_occlusions(self, occlusion: Occlusion) -> tuple[Occlusion, ...]:
        return tuple(other for other in self._current_probe.scene.occlusions if other is not occlusion)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_left_button = event.button() == Qt.MouseButton.LeftButton and not self.image.isNull()
        if is_left_button and self.brush.tool is CanvasTool.MOVE:
            self._drag = self._start_box_drag(event.position(), self.selected_crop) if self.selected_crop else None
            if not self._drag:
                self.try_select_face(event)
                self.zoom_controller.start_pan(event.position())
        elif self.is_cropping or not is_left_button or not self.selected_crop:
            super().mousePressEvent(event)
        elif not self.try_select_face(event):
            start_point = self._map_to_face(event.position(), self.selected_crop)
            self._drag = _OcclusionDrag(start_point, self._current_probe.scene.occlusions)
            if self.brush.tool in (CanvasTool.BRUSH, CanvasTool.ERASER):
                self.mouseMoveEvent(event)

    def _start_box_drag(self, position: QPointF, crop: Crop) -> _OcclusionDrag | None:
        """Return a drag that resizes or moves the topmost box occlusion at `position`, or None if there is none."""
        x, y = self._map_to_face(position, crop)
        for occlusion in reversed(self._current_probe.scene.occlusions):
            if isinstance(occlusion, BoxOcclusion):
                left, top, right, bottom = occlusion.box
                corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
                handles = [self.compute_face_transform(crop).map(QPointF(*corner)) for corner in corners]
                corner_index = find_corner_handle(handles, position, 1.5 * HANDLE_RADIUS_PX)
                if corner_index is not None:
                    return _OcclusionDrag(
                        corners[corner_index - 2], self._get_other_occlusions(occlusion), occlusion, is_resizing=True
                    )
                if left <= x <= right and top <= y <= bottom:
                    return _OcclusionDrag((x, y), self._get_other_occlusions(occlusion), occlusion)
        return None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._cursor_position = event.position()
        self.update()
        drag = self._drag
        if not drag or not self.selected_crop or self.image.isNull():
            super().mouseMoveEvent(event)
            return
        occlusion = self._create_dragged_occlusion(drag, self._map_to_face(event.position(), self.selected_crop))
        self._current_probe.set_occlusions((*drag.base_occlusions, occlusion), drag.has_started)
        drag.has_started = True
        if len(drag.points) >= MAX_STROKE_POINTS:
            drag.base_occlusions = (*drag.base_occlusions, occlusion)
            drag.points = drag.points[-1:]

    def _create_dragged_occlusion(self, drag: _OcclusionDrag, point: FacePoint) -> Occlusion:
        """Return the occlusion that results from extending `drag` to `point`. A stroke appends to `drag.points`."""
        brush = self.brush
        left, top = np.minimum(drag.start_point, point)
        right, bottom = np.maximum(np.maximum(drag.start_point, point), (left + MIN_BOX_SIZE, top + MIN_BOX_SIZE))
        if drag.dragged_occlusion and drag.is_resizing:
            return replace(drag.dragged_occlusion, box=(left, top, right, bottom))
        if drag.dragged_occlusion:
            return drag.dragged_occlusion.apply_transform(np.ones(2), np.subtract(point, drag.start_point))
        if brush.tool in (CanvasTool.RECTANGLE, CanvasTool.ELLIPSE):
            return ShapeOcclusion((left, top, right, bottom), brush.fill, brush.tool is CanvasTool.ELLIPSE)
        drag.points += (point,)
        return StrokeOcclusion(drag.points, brush.radius, None if brush.tool is CanvasTool.ERASER else brush.fill)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag = None
        super().mouseReleaseEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._cursor_position = None
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        occlusion = self._find_topmost_box() if self.brush.tool is CanvasTool.MOVE else None
        adjustment = KEY_ADJUSTMENTS.get(event.key())
        is_shifted_arrow = (
            adjustment and (adjustment.x or adjustment.y) and event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        )
        if (is_shifted_arrow or not (occlusion or self.is_cropping)) and self.zoom_controller.try_handle_key(event):
            return
        if occlusion and adjustment:
            center = np.reshape(occlusion.box, (2, 2)).mean(0)
            shift = center * (1 - adjustment.scale) + (
                -adjustment.x if self.is_mirrored else adjustment.x,
                adjustment.y,
            )
            self._current_probe.set_occlusions(
                (
                    *self._get_other_occlusions(occlusion),
                    occlusion.apply_transform(np.full(2, adjustment.scale), shift),
                ),
                event.isAutoRepeat(),
            )
        elif occlusion and event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._current_probe.set_occlusions(self._get_other_occlusions(occlusion))
        else:
            selected_index = self.selected_index
            super().keyPressEvent(event)
            if self.selected_index != selected_index:
                self.reveal_face()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.colors.card)  # the background of the rounded corners
        super().paintEvent(event)

    def draw_image(self, painter: QPainter) -> None:
        if not self._current_probe.live_frame:
            self._draw_still_image(painter)
            return
        # A live frame is already mirrored and, except during a resize, scaled. Aligned pixels are copied unfiltered.
        image_rect = self.compute_image_rect()
        pixel_ratio = self.devicePixelRatioF()
        if abs(image_rect.width() * pixel_ratio - self.image.width()) < 2:
            top_left = (image_rect.topLeft() * pixel_ratio).toPoint().toPointF() / pixel_ratio
            image_rect = QRectF(top_left, self.image.size().toSizeF() / pixel_ratio)
        painter.drawImage(image_rect, self.image)

    def _draw_still_image(self, painter: QPainter) -> None:
        """Draw the last rendered region. Until the next one arrives, the plain image fills the rest of the view."""
        if not self._rendered_region:
            if not self._current_probe.scene.occlusions:
                super().draw_image(painter)
            return
        image_rect = self.compute_image_rect()
        to_widget = QTransform(image_rect.width(), 0, 0, image_rect.height(), image_rect.x(), image_rect.y())
        region_rect = to_widget.mapRect(QRectF(*self._rendered_region.region))
        if not region_rect.adjusted(-1, -1, 1, 1).contains(image_rect.intersected(self.zoom_controller.viewport_rect)):
            super().draw_image(painter)
        painter.drawImage(region_rect, self._rendered_region.display_image)

    def draw_faces(self, painter: QPainter) -> None:
        if self.crop_image is not None and self.selected_crop:
            painter.save()
            painter.setTransform(self.compute_face_transform(self.selected_crop), combine=True)
            painter.drawImage(QRectF(0, 0, 1, 1), to_qimage(self.crop_image))
            painter.restore()
        draw_probe_faces(painter, self, self._current_probe)
        if self._current_probe.live_frame:
            self._capture_overlay.draw_feedback(painter, self.compute_image_rect())

    def draw_overlay(self, painter: QPainter) -> None:
        """Draw the resize handles of the topmost box occlusion, or the brush outline, depending on the tool."""
        if not self.selected_crop:
            return
        transform = self.compute_face_transform(self.selected_crop)
        occlusion = self._find_topmost_box() if self.brush.tool is CanvasTool.MOVE else None
        if occlusion and (self._cursor_position or not self._current_probe.live_frame):
            box = QRectF(QPointF(*occlusion.box[:2]), QPointF(*occlusion.box[2:]))
            self.draw_box(painter, transform.map(QPolygonF(box)), theme.colors.accent, show_handles=True)
        elif self.brush.tool in (CanvasTool.BRUSH, CanvasTool.ERASER) and self._cursor_position:
            radius = self.brush.radius * float(np.hypot(transform.m21(), transform.m22()))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for pen in (QPen(QColor(0, 0, 0, 120), 3), QPen(QColor("white"), 1.2)):
                painter.setPen(pen)
                painter.drawEllipse(self._cursor_position, radius, radius)
