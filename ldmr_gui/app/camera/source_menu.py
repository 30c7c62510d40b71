"""Selection of a camera or a video file as the source of a stream."""

from functools import partial

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenu, QWidget

from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.widgets.file_dialogs import format_file_filter, prompt_open_path
from ldmr_gui.app.widgets.labels import escape_menu_text
from ldmr_gui.io.camera import CAMERA_RESOLUTIONS
from ldmr_gui.io.camera_devices import list_cameras
from ldmr_gui.io.video_formats import VIDEO_SUFFIXES
from ldmr_gui.utils.errors import InputError

VIDEO_FILTER = format_file_filter("Videos", VIDEO_SUFFIXES)


def prompt_and_open_video(parent: QWidget, stream: FrameStream) -> None:
    """Prompt for a video file, and play it in `stream` unless the user cancels."""
    path = prompt_open_path(parent, "Choose a video", VIDEO_FILTER)
    if path:
        stream.open_video(path)


class SourceMenu(QMenu):
    """A menu of the video sources. It enumerates the cameras whenever it opens, without activating any."""

    def __init__(self, parent: QWidget, stream: FrameStream) -> None:
        super().__init__(parent)
        self._parent_widget = parent
        self._stream = stream
        self._camera_group = QActionGroup(self)
        self._resolution_group = QActionGroup(self)
        self.setToolTipsVisible(True)
        self.aboutToShow.connect(self._populate_menu)

    def _populate_menu(self) -> None:
        self.clear()
        self._add_camera_actions()
        self.addSeparator()
        self._add_resolution_actions()
        self.addSeparator()
        self.addAction("Video file…", lambda: prompt_and_open_video(self._parent_widget, self._stream))

    def _add_camera_actions(self) -> None:
        try:
            cameras = list_cameras()
        except InputError as error:
            self.addAction(str(error)).setEnabled(False)
            return
        selected_camera = self._stream.camera_context.select_camera(cameras)
        for camera in cameras:
            action = self.addAction(escape_menu_text(camera.name), partial(self._stream.start_capture, camera))
            action.setToolTip("Start this camera, and use it from now on")
            action.setCheckable(True)
            action.setChecked(camera is selected_camera)
            self._camera_group.addAction(action)
        if not cameras:
            self.addAction("No camera found").setEnabled(False)

    def _add_resolution_actions(self) -> None:
        stream = self._stream
        for resolution, size in CAMERA_RESOLUTIONS.items():
            is_selected = resolution == stream.camera_context.resolution
            width, height = (is_selected and stream.camera_frame_size) or size
            text = f"{resolution} ({'' if (width, height) == size else 'the camera sends '}{width} × {height})"
            action = self.addAction(text, partial(stream.set_camera_resolution, resolution))
            action.setToolTip("A higher camera resolution detects more distant faces, and takes more processing")
            action.setCheckable(True)
            action.setChecked(is_selected)
            self._resolution_group.addAction(action)
