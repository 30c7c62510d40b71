"""The panel that holds the canvas and the controls for its sources: files, the camera, videos and the filmstrip."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeyEvent
from PySide6.QtWidgets import QFrame, QMenu

from ldmr_gui.app.camera.playback_controls import PlaybackBar
from ldmr_gui.app.camera.source_menu import SourceMenu, prompt_and_open_video
from ldmr_gui.app.identify.canvas import ProbeCanvas
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.face_list import FaceListView
from ldmr_gui.app.identify.live_controller import LiveController
from ldmr_gui.app.identify.zoom_controls import ZoomControls
from ldmr_gui.app.live.controls import LiveControls
from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.state.notifications import Notification, NotificationCenter
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_button,
    create_column,
    create_panel,
    create_row,
    create_tool_button,
)
from ldmr_gui.app.widgets.labels import ElidedLabel, set_style_role
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP

PAINT_HINT = "Paint on the face to occlude it."


class ProbePanel(QFrame):
    """Lays out the canvas, its header and its source controls, and reports stream errors to the user."""

    def __init__(
        self,
        notifications: NotificationCenter,
        current_probe: CurrentProbeModel,
        live_controller: LiveController,
        canvas: ProbeCanvas,
        face_list_view: FaceListView,
        filmstrip_view: ReviewGridView,
        actions: dict[str, QAction],
    ) -> None:
        """Create the panel. `actions` must have the keys "open", "grid" and "crop"."""
        super().__init__()
        self._error_notification: Notification | None = None
        self._is_compact = False
        self._notifications = notifications
        self._current_probe = current_probe
        self._stream = live_controller.stream
        self._capture_controller = live_controller.capture_controller
        self.hint_label = ElidedLabel()
        self.framing_button = create_button(
            "", tooltip="Whether this image is treated as a cropped face, or as a photo in which faces are detected"
        )
        self.framing_button.setMenu(QMenu(self.framing_button))
        self.framing_button.setFlat(True)
        self.manual_crop_button = create_button(
            "Add crop",
            actions["crop"].trigger,
            tooltip="Add a crop at the center, to move onto the face",
            is_primary=True,
        )
        self.zoom_controls = ZoomControls(canvas)
        self.face_list_view = face_list_view
        face_list_view.current_key_changed.connect(canvas.reveal_face)
        face_list_view.activated.connect(canvas.zoom_to_face)
        self.filmstrip_view = filmstrip_view
        self.filmstrip_view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

        self.camera_action = create_action(
            self, "Camera", self._toggle_camera, "webcam", "Ctrl+K", "Turn the camera on or off"
        )
        self.camera_action.setCheckable(True)
        self.live_controls = LiveControls(live_controller)
        self.open_video_action = create_action(
            self, "Open a &video…", lambda: prompt_and_open_video(self, live_controller.stream), shortcut="Ctrl+Shift+K"
        )
        self.playback_bar = PlaybackBar(live_controller.stream, live_controller.timeline_model)
        source_menu_action = create_action(
            self, "Choose a camera or a video", lambda: self._source_button.showMenu(), "chevron-down"
        )
        self._source_button = create_tool_button(source_menu_action)
        self._source_button.setMenu(SourceMenu(self, live_controller.stream))
        self._source_button.setPopupMode(self._source_button.ToolButtonPopupMode.InstantPopup)
        open_button = create_tool_button(actions["open"], show_text=True)
        camera_button = create_tool_button(self.camera_action, show_text=True)
        self._grid_button = create_tool_button(actions["grid"], show_text=True)
        source_row = create_row(
            open_button,
            camera_button,
            self._source_button,
            (self.live_controls, 1000),
            None,
            self._grid_button,
            spacing=2,
        )
        self._header = create_panel(
            create_row(
                (self.hint_label, 1), self.manual_crop_button, self.framing_button, self.zoom_controls, spacing=2
            )
        )
        self.setLayout(
            create_column(
                self._header, (canvas, 1), face_list_view, self.playback_bar, source_row, self.filmstrip_view, margin=8
            )
        )
        set_style_role(self, "card")

        for signal in (current_probe.image_changed, current_probe.scene_changed, theme.changed):
            signal.connect(self.update_header)
        live_controller.stream.state_changed.connect(self._on_stream_state_changed)
        theme.changed.connect(self._update_heights)
        self._update_heights()
        self._on_stream_state_changed()

    def set_compact(self, is_compact: bool) -> None:
        """Allow a narrow panel, without the framing button and the grid button's text, or restore them."""
        self._is_compact = is_compact
        styles = Qt.ToolButtonStyle
        self._grid_button.setToolButtonStyle(
            styles.ToolButtonIconOnly if is_compact else styles.ToolButtonTextBesideIcon
        )
        self.update_header()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self._stream.video_path:
            self.playback_bar.play_pause_action.trigger()
        elif event.key() == Qt.Key.Key_Escape and self._capture_controller.remaining_steps:
            self._capture_controller.cancel_countdown()
        else:
            super().keyPressEvent(event)

    def _update_heights(self) -> None:
        for view in (self.face_list_view, self.filmstrip_view):
            view.setFixedHeight(view.verticalHeader().defaultSectionSize() + 13)
        self.hint_label.setFixedHeight(round(28 * theme.scale))

    def _toggle_camera(self) -> None:
        if self.camera_action.isChecked():
            self._stream.start_camera()
        else:
            self._stream.stop_capture()

    def _on_stream_state_changed(self) -> None:
        stream = self._stream
        self.camera_action.setChecked(stream.is_active and not stream.video_path)
        for widget in (self._header, self._grid_button, self.filmstrip_view):
            widget.setVisible(not stream.is_active)
        self._notifications.withdrawn.emit(self._error_notification)
        if stream.error_message:
            recovery_actions = [
                ("Try again", stream.start_capture),
                ("Choose a video…", lambda: prompt_and_open_video(self, stream)),
            ]
            self._error_notification = Notification(stream.error_message, recovery_actions, is_warning=True)
            self._notifications.posted.emit(self._error_notification)
        self.update_header()

    def update_header(self) -> None:
        """Update the hint, the crop and framing buttons, and the name of the live source."""
        current_probe = self._current_probe
        scene = current_probe.scene
        is_still = current_probe.image is not None and not current_probe.live_token
        self.live_controls.update_source_label()
        is_narrow = theme.is_lecture_mode or self._is_compact
        if not current_probe.probe or current_probe.probe.read_error:
            hint = ""
        elif current_probe.probe.recognizer_config:
            method_label = current_probe.get_method_label()
            hint = f"As in the experiment: {method_label}, without its test faces."
        elif not scene.crops:
            hint = "No face found. Drag a box."
        elif len(scene.crops) > 1:
            hint = f"{len(scene.crops)} faces." + ("" if is_narrow else " Click to select.")
        elif scene.occlusions:
            hint = current_probe.probe.name
        else:
            hint = "Paint on the face." if is_narrow else PAINT_HINT
        self.hint_label.setText(hint)
        self.manual_crop_button.setVisible(is_still and not scene.crops)
        has_still_face = bool(current_probe.probe and scene.crops) and not current_probe.live_token
        self.framing_button.setVisible(has_still_face and not is_narrow)
        self.framing_button.setText("Cropped" if scene.selected_crop == FULL_IMAGE_CROP else "Photo")
