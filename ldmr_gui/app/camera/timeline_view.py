"""The timeline of a video: a seek bar, with one bar below it for each appearance."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QToolTip, QWidget

from ldmr_gui.app.camera.appearance_text import format_entry
from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.camera.timeline_model import TimelineModel
from ldmr_gui.app.theme import LIGHT_COLORS, SERIES_COLORS, theme
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.tracking.appearance_log import EntryLabel
from ldmr_gui.tracking.appearances import Appearance

MAX_LANES = 4
MARGIN_PX = 8
GROOVE_HEIGHT_PX = 18
LANE_HEIGHT_PX = 21
MIN_BAR_WIDTH_PX = 3
KEY_STEP_SECONDS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_PageUp: -10, Qt.Key.Key_PageDown: 10}
FINE_STEP_FACTOR = 0.1  # scales the step while Shift is held
PREVIOUS_TOLERANCE_SECONDS = 0.3  # within this time of an appearance's start, Up seeks to the preceding appearance
KEYBOARD_HELP_TEXT = (
    "Click to go there. Space plays and pauses, ← and → move by a second, ↑ and ↓ go to the previous and next "
    "appearance."
)


class TimelineView(QWidget):
    """Draws the appearances and the playback position, and seeks on mouse and keyboard input."""

    def __init__(self, timeline_model: TimelineModel, stream: FrameStream) -> None:
        super().__init__()
        self._timeline_model = timeline_model
        self._stream = stream
        self._lane_by_appearance: dict[Appearance, int] = {}
        self._labels: dict[Appearance, EntryLabel] = {}
        self._pixmap_cache: tuple[object, QPixmap] | None = None
        self._resume_after_drag = False
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleName("Timeline")
        self.setAccessibleDescription(KEYBOARD_HELP_TEXT)
        for signal in (timeline_model.changed, theme.changed):
            signal.connect(self._assign_lanes)
        for position_signal in (stream.frame_received, stream.seeked):
            position_signal.connect(lambda *_: self.update())
        self._assign_lanes()

    def compute_bar_rect(self, appearance: Appearance) -> QRectF:
        """Return the rectangle of the bar of `appearance`, in widget coordinates."""
        left = self._map_time_to_x(appearance.start)
        lane_height = LANE_HEIGHT_PX * theme.scale
        width = max(self._map_time_to_x(appearance.end) - left, MIN_BAR_WIDTH_PX)
        return QRectF(
            left, GROOVE_HEIGHT_PX + self._lane_by_appearance[appearance] * lane_height, width, lane_height - 2
        )

    def _map_time_to_x(self, seconds: float) -> float:
        return MARGIN_PX + min(seconds / self._timeline_model.duration, 1) * (self.width() - 2 * MARGIN_PX)

    def _assign_lanes(self) -> None:
        """Assign each appearance to the first free lane, or else to the lane that becomes free first.

        Matches are ordered last, so that they are drawn on top where bars overlap.
        """
        lane_end_times = [-1.0] * MAX_LANES
        lane_by_appearance = {}
        log = self._timeline_model.log
        self._labels = {entry.appearance: log.resolve_label(entry) for entry in log.list_entries()} if log else {}
        for appearance in self._labels:
            free_lanes = (index for index, end in enumerate(lane_end_times) if end < appearance.start)
            lane = next(free_lanes, lane_end_times.index(min(lane_end_times)))
            lane_by_appearance[appearance] = lane
            lane_end_times[lane] = max(lane_end_times[lane], appearance.end)
        self._lane_by_appearance = dict(
            sorted(lane_by_appearance.items(), key=lambda item: self._labels[item[0]].is_match)
        )
        self._pixmap_cache = None
        self.setFixedHeight(
            round(
                GROOVE_HEIGHT_PX + (max(lane_by_appearance.values(), default=0) + 1) * LANE_HEIGHT_PX * theme.scale + 3
            )
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = theme.colors
        x = self._map_time_to_x(self._stream.position_seconds)
        groove_y = GROOVE_HEIGHT_PX / 2
        # Cache the bars: a long video has thousands, and the position is repainted 30 times per second.
        cache_key = self.size(), self.devicePixelRatio(), self._timeline_model.duration
        if not self._pixmap_cache or self._pixmap_cache[0] != cache_key:
            self._pixmap_cache = cache_key, self._render_bars()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.drawPixmap(0, 0, self._pixmap_cache[1])
            for color, right in ((colors.border, self.width() - MARGIN_PX), (colors.accent, x)):
                painter.setPen(QPen(QColor(color), 4, c=Qt.PenCapStyle.RoundCap))
                painter.drawLine(QPointF(MARGIN_PX, groove_y), QPointF(right, groove_y))
            painter.setPen(QPen(QColor(colors.accent), 2))
            painter.drawLine(QPointF(x, groove_y), QPointF(x, self.height()))
            painter.setBrush(QColor(colors.accent if self.hasFocus() else colors.card))
            painter.drawEllipse(QPointF(x, groove_y), 6, 6)

    def _render_bars(self) -> QPixmap:
        pixmap = QPixmap(self.size() * self.devicePixelRatio())
        pixmap.setDevicePixelRatio(self.devicePixelRatio())
        pixmap.fill(Qt.GlobalColor.transparent)
        colors = theme.colors
        timeline = self._timeline_model
        matched_people = dict.fromkeys(label.name for label in self._labels.values() if label.is_match)
        index_by_person = {person: index for index, person in enumerate(matched_people)}
        with QPainter(pixmap) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(self.font())
            scanned_seconds = timeline.duration if timeline.is_complete else timeline.scanned_seconds
            scanned_width = self._map_time_to_x(scanned_seconds) - MARGIN_PX
            painter.fillRect(
                QRectF(MARGIN_PX, GROOVE_HEIGHT_PX - 1, scanned_width, self.height() - GROOVE_HEIGHT_PX - 2),
                QColor(colors.window),
            )
            for appearance in self._lane_by_appearance:
                bar_rect = self.compute_bar_rect(appearance)
                painter.setPen(Qt.PenStyle.NoPen)
                label = self._labels[appearance]
                if label.is_match:
                    # Skip the last series color, which is gray like the bar of an unknown face.
                    color_index = index_by_person[label.name] % (len(SERIES_COLORS) - 1)
                    painter.setBrush(QColor(SERIES_COLORS[color_index]).lighter(115))
                else:
                    painter.setBrush(QColor(colors.border))
                painter.drawRoundedRect(bar_rect, 4, 4)
                text_rect = bar_rect.adjusted(5, 0, -2, 0)
                if text_rect.width() > LANE_HEIGHT_PX:
                    text = self.fontMetrics().elidedText(
                        label.name, Qt.TextElideMode.ElideRight, int(text_rect.width())
                    )
                    painter.setPen(QColor(LIGHT_COLORS.text if label.is_match else colors.text))
                    painter.drawText(text_rect, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
        return pixmap

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            hovered_appearances = [
                appearance
                for appearance in self._lane_by_appearance
                if self.compute_bar_rect(appearance).contains(event.pos())
            ]
            QToolTip.showText(
                event.globalPos(),
                escape_rich_text(
                    format_entry(hovered_appearances[-1], self._labels[hovered_appearances[-1]])
                    if hovered_appearances
                    else KEYBOARD_HELP_TEXT
                ),
                self,
            )
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._resume_after_drag = not self._stream.is_paused
            self._stream.set_paused(True)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            fraction = (event.position().x() - MARGIN_PX) / (self.width() - 2 * MARGIN_PX)
            self.seek_to_time(fraction * self._timeline_model.duration)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self._resume_after_drag:
            self._stream.set_paused(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        position_seconds = self._stream.position_seconds
        start_times = [appearance.start for appearance in self._timeline_model.appearances]
        if key in KEY_STEP_SECONDS:
            step_factor = FINE_STEP_FACTOR if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1
            self.seek_to_time(position_seconds + KEY_STEP_SECONDS[key] * step_factor)
        elif key in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self.seek_to_time(0 if key == Qt.Key.Key_Home else self._timeline_model.duration)
        elif key == Qt.Key.Key_Up:
            self.seek_to_time(
                max(
                    (start for start in start_times if start < position_seconds - PREVIOUS_TOLERANCE_SECONDS), default=0
                )
            )
        elif key == Qt.Key.Key_Down:
            self.seek_to_time(
                min((start for start in start_times if start > position_seconds + 1e-3), default=position_seconds)
            )
        else:
            super().keyPressEvent(event)

    def seek_to_time(self, seconds: float) -> None:
        """Seek the stream to `seconds`, limited to the video's duration."""
        self._stream.seek_to_time(min(seconds, self._timeline_model.duration))
