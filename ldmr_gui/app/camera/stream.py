"""A stream of frames from a camera or a video file, read off the GUI thread."""

import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.settings import AppSettings
from ldmr_gui.app.state.notifications import Notification, NotificationCenter
from ldmr_gui.app.workers import Worker
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.io.camera import CAMERA_RESOLUTIONS, DEFAULT_RESOLUTION, VideoSource, stream_camera
from ldmr_gui.io.camera_devices import NO_CAMERA_MESSAGE, find_camera, list_cameras
from ldmr_gui.io.video import Frame, VideoReader, open_video, play_video
from ldmr_gui.tracking.orientation import correct_orientation
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

VIDEO_ENDED_TEXT = "The video has ended."
CAMERA_ID_KEY = "camera_id"
CAMERA_RESOLUTION_KEY = "camera_resolution"


class CameraContext:
    """The state that all `FrameStream` instances share, including the stored camera and resolution."""

    def __init__(
        self,
        worker: Worker,
        notifications: NotificationCenter,
        settings: AppSettings,
        get_detector: Callable[[], FaceDetector],
    ) -> None:
        self.worker = worker
        """A single worker for all streams, so that a camera is released before it is reopened."""
        self.notifications = notifications
        self.get_detector = get_detector
        self.active_stream: FrameStream | None = None
        self._settings = settings
        self._camera_id = settings.get_value(CAMERA_ID_KEY, "")
        resolution = settings.get_value(CAMERA_RESOLUTION_KEY, "")
        self.resolution = resolution if resolution in CAMERA_RESOLUTIONS else DEFAULT_RESOLUTION

    def select_camera(self, cameras: Sequence[VideoSource]) -> VideoSource | None:
        """Return the stored camera if it is among `cameras`, or else the first. Any thread may call this."""
        return find_camera(cameras, self._camera_id) or next(iter(cameras), None)

    def store_camera(self, camera: VideoSource) -> None:
        self._camera_id = camera.camera_id
        self._settings.set_value(CAMERA_ID_KEY, camera.camera_id)

    def store_resolution(self, resolution: str) -> None:
        self.resolution = resolution
        self._settings.set_value(CAMERA_RESOLUTION_KEY, resolution)


class _VideoFile:
    """A video that the first job opens and later jobs reuse.

    It is closed when neither its stream nor a job refers to it, because a cancelled job may still be reading it.
    """

    def __init__(self, source: VideoSource, path: Path, detector: FaceDetector) -> None:
        self.source = source
        self.path = path
        self._detector = detector
        self._reader: VideoReader | None = None
        self._is_upright = False
        self._exit_stack = ExitStack()
        weakref.finalize(self, self._exit_stack.close)

    def get_reader(self, progress: Progress) -> VideoReader:
        """Return the reader, opening the file if necessary. Only jobs may call this."""
        if not self._reader:
            self._reader = self._exit_stack.enter_context(open_video(self.path))
        if not self._is_upright:  # a seek can cancel the job that opened the file
            correct_orientation(self._reader, self._detector, progress)
            self._is_upright = True
        return self._reader

    def describe_damage(self, position_seconds: float) -> str:
        """Return a warning about the damage found so far, or "" if there is none before `position_seconds`."""
        reader = self._reader
        if not reader or not any(start <= position_seconds for start, _ in reader.damaged_intervals):
            return ""
        return f"In {self.source.name}, {reader.describe_damage()}."


class FrameStream(QObject):
    """Emits the frames of a camera or a video. The source is open only between `start_capture` and `stop_capture`."""

    frame_received = Signal(object)
    state_changed = Signal()
    """The stream started or stopped."""
    paused_changed = Signal()
    seeked = Signal()
    """The next frame is not consecutive with the previous one."""

    def __init__(self, camera_context: CameraContext, parent: QObject, pause_at_end: bool = False) -> None:
        """Create an inactive stream. If `pause_at_end` is True, the end of a video pauses it instead of stopping it."""
        super().__init__(parent)
        self.camera_context = camera_context
        self._worker = camera_context.worker
        self._pause_at_end = pause_at_end
        self._previous_video: VideoSource | None = None
        self._video_file: _VideoFile | None = None
        self._damage_warning = ""
        self._reconnect_notification: Notification | None = None
        self.camera_frame_size: tuple[int, int] | None = None
        """The (width, height) that the active camera sends, which can differ from the requested resolution."""
        self.source: VideoSource | None = None
        self.is_active = False
        self.is_paused = False
        self.has_ended = False
        self.position_seconds = 0.0
        """The playback position in a video."""
        self.error_message = ""
        """The reason that the stream stopped, or "" if it was stopped on request."""
        self._worker.cancelled.connect(self._on_cancelled)

    @property
    def video_path(self) -> Path | None:
        """The path of the open video, or None if the stream is inactive or its source is a camera."""
        return self._video_file.path if self._video_file else None

    def start_capture(self, source: VideoSource | None = None) -> None:
        """Stop the active stream, if any, and start reading `source`.

        `source` defaults to this stream's previous source if it was a video, and otherwise to the stored camera.
        """
        context = self.camera_context
        if context.active_stream:
            context.active_stream.stop_capture()
        source = source or self._previous_video
        self.source = source
        self._previous_video = None
        if source and isinstance(source.address, Path):
            self._previous_video = source
            self._video_file = _VideoFile(source, source.address, context.get_detector())
        elif source:
            context.store_camera(source)
        context.active_stream = self
        context.notifications.face_models_recommended.emit()
        self.is_active = True
        self.is_paused = False
        self.has_ended = False
        self.position_seconds = 0.0
        self.error_message = ""
        self._damage_warning = ""
        self._start_reading()
        self.state_changed.emit()

    def open_video(self, path: Path) -> None:
        """Start playing the video file at `path`."""
        self.start_capture(VideoSource(escape_file_name(path.name), path))

    def start_camera(self) -> None:
        """Start reading the stored camera, or else the first camera."""
        self._previous_video = None
        self.start_capture()

    def set_camera_resolution(self, resolution: str) -> None:
        """Store `resolution`, a key of `CAMERA_RESOLUTIONS`, and apply it to the active camera."""
        if resolution == self.camera_context.resolution:
            return
        self.camera_context.store_resolution(resolution)
        if self.is_active and not self._video_file:
            self._start_reading()
            self.seeked.emit()

    def stop_capture(self) -> None:
        """Stop reading and release the source."""
        if self.is_active:
            self._set_stopped()
            self._worker.cancel_jobs()

    def stop_camera(self, reason: str) -> None:
        """If the source is a camera, stop it with `reason` as the `error_message`. A video continues."""
        if self.is_active and not self._video_file:
            self._set_stopped(reason)
            self._worker.cancel_jobs()

    def set_paused(self, is_paused: bool) -> None:
        """Pause or resume a video. Resuming a video that has ended restarts it from the beginning."""
        if not self.video_path or is_paused == self.is_paused:
            return
        self.is_paused = is_paused
        if is_paused:
            self._worker.cancel_jobs()
            self.seek_to_time(self.position_seconds)  # the last requested frame may not have been emitted yet
        elif self.has_ended:
            self.seek_to_time(0)
        elif self._worker.is_busy:  # resuming cancels the pending seek, so its `seeked` must be repeated
            self.seek_to_time(self.position_seconds)
        else:
            self._start_reading()
        self.paused_changed.emit()

    def seek_to_time(self, seconds: float) -> None:
        """Move a video's position to `seconds`. If it is paused, read only the frame at that position."""
        video_file = self._video_file
        if not video_file:
            return
        target_seconds = max(seconds, 0.0)
        self.position_seconds = target_seconds
        self.has_ended = False
        if self.is_paused:
            # While paused, all jobs are single-frame reads. "collapse" lets the running one finish during a drag.
            self._worker.submit_job(
                lambda progress: video_file.get_reader(progress).read_frame(target_seconds, progress),
                self._on_seek_finished,
                self._set_stopped,
                queue_policy="collapse",
            )
        else:
            self._start_reading()
        self.seeked.emit()

    def _on_seek_finished(self, frame: Frame) -> None:
        if not self._worker.is_busy:
            self.position_seconds = frame.timestamp
        self.frame_received.emit(frame)
        self._report_damage(frame.timestamp)

    def _start_reading(self) -> None:
        """Submit the job that reads frames from `position_seconds` until the source ends."""
        context = self.camera_context
        requested_source = self.source
        resolution = context.resolution
        video_file = self._video_file
        start_seconds = self.position_seconds
        ready_for_frame = Event()

        def read_frames(progress: Progress) -> Frame | None:
            frames: Generator[Frame | None]
            if video_file:
                source = video_file.source
                frames = play_video(video_file.get_reader(progress), progress, start_seconds)
            else:
                source, find_again = _resolve_camera(context, requested_source)
                frames = stream_camera(source, resolution, progress, find_again)
            ready_for_frame.set()
            frame = None
            with closing(frames):
                for frame in frames:
                    if not frame or ready_for_frame.is_set():  # frames are dropped while the GUI thread is busy
                        ready_for_frame.clear()
                        progress.report_partial_result((source, frame))
            return frame

        def on_frame_read(partial_result: tuple[VideoSource, Frame | None]) -> None:
            ready_for_frame.set()
            self._on_frame_read(*partial_result)

        self._worker.submit_job(read_frames, self._on_end_reached, self._set_stopped, on_frame_read)

    def _on_frame_read(self, source: VideoSource, frame: Frame | None) -> None:
        """Emit `frame`. None means that the camera has stopped, and is being reconnected."""
        self.source = source
        self._withdraw_reconnect_notification()
        if not frame:
            self._reconnect_notification = Notification(
                f"{source.name} stopped sending frames. Check its cable; it resumes when it is back.",
                is_warning=True,
                should_restore=lambda: self._reconnect_notification is not None,
            )
            self.camera_context.notifications.posted.emit(self._reconnect_notification)
            self.seeked.emit()
            return
        self.position_seconds = frame.timestamp
        if source.is_camera:
            self.camera_frame_size = frame.image.shape[1], frame.image.shape[0]
        self._report_damage(frame.timestamp)
        self.frame_received.emit(frame)

    def _withdraw_reconnect_notification(self) -> None:
        if self._reconnect_notification:
            self.camera_context.notifications.withdrawn.emit(self._reconnect_notification)
            self._reconnect_notification = None

    def _report_damage(self, position_seconds: float) -> None:
        """Post a warning if the video has damage before `position_seconds` that has not been reported."""
        warning = self._video_file.describe_damage(position_seconds) if self._video_file else ""
        if warning and warning != self._damage_warning:
            self._damage_warning = warning
            self.camera_context.notifications.post_warning(warning)

    def _on_end_reached(self, last_frame: Frame | None) -> None:
        self._report_damage(float("inf"))
        if self._pause_at_end:
            if last_frame and last_frame.timestamp != self.position_seconds:  # the last frame was dropped
                self.position_seconds = last_frame.timestamp
                self.frame_received.emit(last_frame)
            self.is_paused = True
            if not last_frame:  # no frame was read, because of a seek past the end
                self.seek_to_time(self.position_seconds)
            self.has_ended = True
            self.paused_changed.emit()
        else:
            self._set_stopped(VIDEO_ENDED_TEXT)

    def _on_cancelled(self) -> None:
        if not self.is_paused:
            self._set_stopped()

    def _set_stopped(self, error_message: str = "") -> None:
        if self.is_active:
            self.is_active = False
            self.is_paused = False
            self.has_ended = False
            self.error_message = error_message
            self.camera_frame_size = None
            self._video_file = None
            self._withdraw_reconnect_notification()
            self.state_changed.emit()


def _resolve_camera(
    context: CameraContext, requested_camera: VideoSource | None
) -> tuple[VideoSource, Callable[[], VideoSource | None]]:
    """Return the camera to open, with its current index, and a function that finds it after a reconnection."""
    cameras = list_cameras()
    camera = find_camera(cameras, requested_camera.camera_id) if requested_camera else context.select_camera(cameras)
    if not camera:
        raise InputError(f"{requested_camera.name} is not connected." if requested_camera else NO_CAMERA_MESSAGE)
    camera_id = camera.camera_id
    other_ids = {other.camera_id for other in cameras} - {camera_id}  # never switch to another camera of the model
    return camera, lambda: find_camera(
        [other for other in list_cameras() if other.camera_id not in other_ids], camera_id
    )
