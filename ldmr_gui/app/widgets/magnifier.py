"""An overlay that magnifies an image or a plot to fill the window."""

from PySide6.QtCore import QEvent, QObject, QPoint, QRectF, Qt, SignalInstance
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QGraphicsView, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.throttle import Throttle

REDRAW_INTERVAL_MS = 100
MARGIN_PX = 16
FOOTER_HEIGHT_PX = 26
DISMISS_HINT = "Click, or press Esc, to go back"


class MagnifierOverlay(QWidget):
    """Renders `source_widget` at the window's size on each `changed_signal`. Deletes itself when dismissed."""

    def __init__(self, source_widget: QWidget, changed_signal: SignalInstance) -> None:
        window = source_widget.window()
        super().__init__(window)
        self._source_widget = source_widget
        self._previous_focus_widget = window.focusWidget()
        self.setAccessibleName(f"{source_widget.accessibleName()}, enlarged")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._throttle = Throttle(self, REDRAW_INTERVAL_MS, self._render_source)
        changed_signal.connect(self._throttle.schedule_call)
        for watched in (window, source_widget):
            watched.installEventFilter(self)
        self.setGeometry(window.rect())
        self._render_source()
        self.show()
        self.setFocus()

    def _render_source(self) -> None:
        source = self._source_widget
        bounds = self.rect().adjusted(MARGIN_PX, MARGIN_PX, -MARGIN_PX, -FOOTER_HEIGHT_PX)
        self._zoom = min(bounds.width() / source.width(), bounds.height() / source.height())
        pixel_ratio = self._zoom * self.devicePixelRatio()
        self.image = QImage(source.size() * pixel_ratio, QImage.Format.Format_RGB32)
        self.image.setDevicePixelRatio(pixel_ratio)
        self.image.fill(theme.colors.card)
        with QPainter(self.image) as painter:
            if isinstance(source, QGraphicsView):
                QGraphicsView.render(source, painter, QRectF(source.rect()), source.viewport().rect())
            else:
                source.render(painter, QPoint(), renderFlags=QWidget.RenderFlag.DrawChildren)
        self.update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide and not event.spontaneous():
            self.close()
        elif event.type() == QEvent.Type.Resize:
            self.setGeometry(self.window().rect())
            self._throttle.schedule_call()
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        image_rect = QRectF(QPoint(), self.image.deviceIndependentSize() * self._zoom)
        image_rect.moveCenter(QRectF(self.rect()).adjusted(0, MARGIN_PX, 0, -FOOTER_HEIGHT_PX).center())
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.colors.card)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(image_rect, self.image)
            painter.setPen(theme.colors.muted)
            painter.drawText(
                0,
                self.height() - FOOTER_HEIGHT_PX,
                self.width(),
                FOOTER_HEIGHT_PX,
                Qt.AlignmentFlag.AlignCenter,
                DISMISS_HINT,
            )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._close_and_restore_focus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Space):
            self._close_and_restore_focus()

    def _close_and_restore_focus(self) -> None:
        if self._previous_focus_widget:
            self._previous_focus_widget.setFocus()
        self.close()
