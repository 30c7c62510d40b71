"""The playback controls for a video file."""

from PySide6.QtWidgets import QWidget

from ldmr_gui.app.camera.stream import VIDEO_ENDED_TEXT, FrameStream
from ldmr_gui.app.camera.timeline_model import TimelineModel
from ldmr_gui.app.camera.timeline_view import TimelineView
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action, create_column, create_row, create_tool_button
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel
from ldmr_gui.io.video import format_timestamp

SEEK_STEP_SECONDS = 5


class PlaybackBar(QWidget):
    """The timeline and the playback buttons, which are visible and active only while a video is open."""

    def __init__(self, stream: FrameStream, timeline_model: TimelineModel) -> None:
        super().__init__()
        self._stream = stream
        self._timeline_model = timeline_model
        self.timeline_view = TimelineView(timeline_model, stream)
        self.play_pause_action = create_action(
            self, "Pause", lambda: stream.set_paused(not stream.is_paused), "pause", "K"
        )
        rewind_action = create_action(
            self, "Back 5 seconds", lambda: self._seek_relative(-SEEK_STEP_SECONDS), "rewind-5", "J"
        )
        forward_action = create_action(
            self, "Forward 5 seconds", lambda: self._seek_relative(SEEK_STEP_SECONDS), "fast-forward-5", "L"
        )
        close_action = create_action(self, "Close the video", stream.stop_capture, "close")
        self._play_pause_button = create_tool_button(self.play_pause_action)
        self.time_label = PlainLabel()
        self.status_label = ElidedLabel(role="muted")
        button_row = create_row(
            create_tool_button(rewind_action), self._play_pause_button, create_tool_button(forward_action), spacing=0
        )
        control_row = create_row(
            button_row, self.time_label, (self.status_label, 1), create_tool_button(close_action), spacing=10
        )
        self.setLayout(create_column(self.timeline_view, control_row, spacing=2))
        self.hide()

        stream.state_changed.connect(self._on_stream_state_changed)
        stream.paused_changed.connect(self._update_play_pause_action)
        for signal in (stream.frame_received, stream.seeked, timeline_model.changed):
            signal.connect(lambda *_: self._update_labels())

    def _seek_relative(self, offset_seconds: float) -> None:
        self.timeline_view.seek_to_time(self._stream.position_seconds + offset_seconds)

    def _on_stream_state_changed(self) -> None:
        self.setVisible(bool(self._stream.video_path))
        if self._stream.video_path:
            self.timeline_view.setFocus()
        self._update_play_pause_action()

    def _update_play_pause_action(self) -> None:
        text = "Play" if self._stream.is_paused else "Pause"
        self.play_pause_action.setText(text)
        self.play_pause_action.setToolTip(f"{text} (K or Space)")
        self._play_pause_button.setAccessibleName(text)
        theme.set_icon(self.play_pause_action, text.lower())
        self._update_labels()

    def _update_labels(self) -> None:
        if self._stream.video_path:
            self.time_label.setText(
                f"{format_timestamp(self._stream.position_seconds)} / {format_timestamp(self._timeline_model.duration)}"
            )
            self.status_label.setText(
                self._timeline_model.status_text or (VIDEO_ENDED_TEXT if self._stream.has_ended else "")
            )
