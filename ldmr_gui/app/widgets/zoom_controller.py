"""Zoom and pan of an image in a widget, by wheel, pinch, drag and keyboard."""

from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QNativeGestureEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.widgets.image_view import compute_fitted_rect

ZOOM_STEP = 2**0.5  # for one key press or one wheel notch
WHEEL_NOTCH_ANGLE = 120  # in Qt's units of 1/8 degree
MIN_VISIBLE_PIXELS = 28  # of the image's longer side; this determines the maximum zoom
KEY_PAN_FRACTION = 0.15  # of the viewport's size
PAN_BUTTONS = Qt.MouseButton.MiddleButton | Qt.MouseButton.RightButton

_PAN_DIRECTIONS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (1, 0),
    Qt.Key.Key_Right: (-1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}
_ZOOM_FACTORS: dict[int, float] = {
    Qt.Key.Key_Plus: ZOOM_STEP,
    Qt.Key.Key_Equal: ZOOM_STEP,
    Qt.Key.Key_Minus: 1 / ZOOM_STEP,
}


class ZoomController(QObject):
    """Holds the magnification and position of the image in `widget`, and filters the events that change them."""

    changed = Signal()

    def __init__(self, widget: QWidget) -> None:
        super().__init__(widget)
        self._widget = widget
        self._image_size = QSize()
        self._center = QPointF(0.5, 0.5)
        """The image point at the viewport's center, in fractions of the image size."""
        self._pan_position: QPointF | None = None
        self.zoom = 1.0
        """The magnification relative to the image that fits the viewport."""
        widget.installEventFilter(self)

    @property
    def is_enabled(self) -> bool:
        return not self._image_size.isEmpty()

    @property
    def max_zoom(self) -> float:
        return max(self._image_size.width(), self._image_size.height(), 2 * MIN_VISIBLE_PIXELS) / MIN_VISIBLE_PIXELS

    @property
    def viewport_rect(self) -> QRectF:
        """The widget's rectangle inside its border."""
        return QRectF(self._widget.rect()).adjusted(1, 1, -1, -1)

    def set_image_size(self, size: QSize) -> None:
        """Fit a new image of `size` to the viewport. An empty `size` disables zooming."""
        self._image_size = size
        self._pan_position = None
        self.reset_zoom()

    def compute_image_rect(self) -> QRectF:
        """Return the whole image's rectangle in widget coordinates. It leaves no avoidable gap in the viewport."""
        viewport = self.viewport_rect
        size = self._compute_fitted_size() * self.zoom

        def compute_offset(extent: float, viewport_extent: float, center: float) -> float:
            excess = extent - viewport_extent
            return -excess / 2 if excess <= 0 else min(max(viewport_extent / 2 - center * extent, -excess), 0)

        offset = QPointF(
            compute_offset(size.width(), viewport.width(), self._center.x()),
            compute_offset(size.height(), viewport.height(), self._center.y()),
        )
        return QRectF(viewport.topLeft() + offset, size)

    def reset_zoom(self) -> None:
        """Fit the whole image to the viewport."""
        self._set_view(1, QPointF(0.5, 0.5))

    def zoom_by(self, factor: float, anchor: QPointF | None = None) -> None:
        """Multiply `zoom` by `factor`, keeping the image fixed at `anchor` or else at the viewport's center."""
        if self.is_enabled:
            center = self.viewport_rect.center()
            anchor = center if anchor is None else anchor
            zoom = min(max(self.zoom * factor, 1), self.max_zoom)
            self._set_view(zoom, self._map_to_normalized(anchor + (center - anchor) * (self.zoom / zoom)))

    def zoom_to_rect(self, rect: QRectF) -> None:
        """Fit `rect`, which is in widget coordinates, to the viewport."""
        if self.is_enabled:
            viewport = self.viewport_rect
            factor = min(viewport.width() / rect.width(), viewport.height() / rect.height())
            self._set_view(min(max(self.zoom * factor, 1), self.max_zoom), self._map_to_normalized(rect.center()))

    def pan_by(self, offset: QPointF) -> None:
        """Move the image by `offset`, in widget coordinates."""
        if self.is_enabled:
            self._set_view(self.zoom, self._map_to_normalized(self.viewport_rect.center() - offset))

    def start_pan(self, position: QPointF) -> None:
        """Make the image follow the mouse from `position` until a button is released."""
        self._pan_position = position

    def try_handle_key(self, event: QKeyEvent) -> bool:
        """Zoom for + and -, or pan for an arrow key. Return whether `event` was one of those."""
        if not self.is_enabled:
            return False
        if event.key() in _ZOOM_FACTORS:
            self.zoom_by(_ZOOM_FACTORS[event.key()])
        elif event.key() in _PAN_DIRECTIONS and self.zoom > 1:
            x, y = _PAN_DIRECTIONS[event.key()]
            self.pan_by(QPointF(x * self._widget.width(), y * self._widget.height()) * KEY_PAN_FRACTION)
        else:
            return False
        return True

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QWheelEvent | QNativeGestureEvent | QMouseEvent) or not self.is_enabled:
            return False
        if isinstance(event, QMouseEvent):
            return self._try_pan(event)
        if isinstance(event, QWheelEvent):
            # Only a touchpad reports scroll phases. Windows reports a pinch as a wheel event with Ctrl.
            is_touchpad = event.phase() != Qt.ScrollPhase.NoScrollPhase
            if is_touchpad and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
                self.pan_by(event.pixelDelta().toPointF())
            else:
                self.zoom_by(ZOOM_STEP ** (event.angleDelta().y() / WHEEL_NOTCH_ANGLE), event.position())
        elif event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_by(1 + event.value(), event.position())
        event.accept()
        return True

    def _try_pan(self, event: QMouseEvent) -> bool:
        """Start, continue or end a drag that pans. Return whether `event` belongs to such a drag."""
        if event.type() == QEvent.Type.MouseButtonRelease:
            self._pan_position = None
        elif event.button() & PAN_BUTTONS:
            self.start_pan(event.position())
        elif event.type() == QEvent.Type.MouseMove and self._pan_position is not None:
            self.pan_by(event.position() - self._pan_position)
            self._pan_position = event.position()
        return self._pan_position is not None

    def _compute_fitted_size(self) -> QSizeF:
        return compute_fitted_rect(self._image_size, self.viewport_rect).size()

    def _map_to_normalized(self, position: QPointF) -> QPointF:
        rect = self.compute_image_rect()
        return QPointF((position.x() - rect.left()) / rect.width(), (position.y() - rect.top()) / rect.height())

    def _set_view(self, zoom: float, center: QPointF) -> None:
        self.zoom = 1.0 if zoom < 1.001 else zoom  # opposite steps must return to exactly 1
        self._center = center
        self.changed.emit()
