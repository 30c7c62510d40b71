"""Camera capture with OpenCV, which survives a stalled read and a reconnected device."""

import os
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, Queue
from threading import Event, Thread

import cv2

from ldmr_gui.io.camera_permission import wait_for_macos_permission
from ldmr_gui.io.video import POLL_INTERVAL_SECONDS, Frame
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

CAMERA_RESOLUTIONS = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}
DEFAULT_RESOLUTION = "1080p"
CAMERA_FRAME_RATE = 30
OPEN_TIMEOUT_SECONDS = 20.0  # the Windows backends restart the device for each property
FRAME_TIMEOUT_SECONDS = 4.0  # for a camera that is warming up, or has stopped sending
RELEASE_TIMEOUT_SECONDS = 1.0
RECONNECT_TIMEOUT_SECONDS = 60.0
RECONNECT_INTERVAL_SECONDS = 0.5
MIN_READ_INTERVAL_SECONDS = 0.01  # a failed read, or a virtual camera, can return immediately
BLACK_FRAME_THRESHOLD = 8

# A stalled V4L2 read holds the device for this many seconds (10 by default), which delays reopening it.
os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(round(FRAME_TIMEOUT_SECONDS)))


@dataclass(frozen=True)
class VideoSource:
    """A camera or a video file, with its display name and OpenCV capture backend."""

    name: str
    address: int | Path
    """A camera's index, which changes when devices are connected, or a video file."""
    backend: int = cv2.CAP_ANY
    camera_id: str = ""
    """Identifies a camera across reconnections and restarts. See `camera_devices.find_camera`."""

    @property
    def is_camera(self) -> bool:
        return isinstance(self.address, int)


def stream_camera(
    camera: VideoSource, resolution: str, progress: Progress, find_again: Callable[[], VideoSource | None]
) -> Generator[Frame | None]:
    """Yield the latest frames of `camera`, at the supported size closest to `CAMERA_RESOLUTIONS[resolution]`.

    If the camera stops, yield None once, and resume with the camera that `find_again` returns. Raise `InputError` if
    it sends no first frame, or does not resume within `RECONNECT_TIMEOUT_SECONDS`.
    """
    if sys.platform == "darwin":
        wait_for_macos_permission(progress)
    yield from _iter_camera_frames(camera, resolution, progress)
    while True:
        yield None
        deadline = time.monotonic() + RECONNECT_TIMEOUT_SECONDS
        while True:
            if time.monotonic() >= deadline:
                raise InputError(f"{camera.name} stopped. It may have been unplugged, or another program took it.")
            _sleep_cancellably(RECONNECT_INTERVAL_SECONDS, progress)
            if reconnected_camera := find_again():
                with suppress(InputError):  # the device can be listed before it is usable
                    yield from _iter_camera_frames(reconnected_camera, resolution, progress)
                    break


def _sleep_cancellably(seconds: float, progress: Progress) -> None:
    deadline = time.monotonic() + seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        progress.report_step(0, 0)
        time.sleep(min(remaining_seconds, POLL_INTERVAL_SECONDS))


def _iter_camera_frames(camera: VideoSource, resolution: str, progress: Progress) -> Iterator[Frame]:
    """Yield frames, from the first that is not black, until there is none for `FRAME_TIMEOUT_SECONDS`.

    Raises `InputError` instead if no frame was yielded. A camera that is busy or warming up can send black frames.
    """
    with closing(_CaptureThread(camera, resolution)) as capture_thread:
        capture_thread.start()
        deadline = time.monotonic() + OPEN_TIMEOUT_SECONDS
        while not capture_thread.open_finished.wait(POLL_INTERVAL_SECONDS) and time.monotonic() < deadline:
            progress.report_step(0, 0)
        if not capture_thread.is_opened:
            raise InputError(_describe_open_failure(camera))
        has_started = False
        has_pixels = False
        deadline = time.monotonic() + FRAME_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            progress.report_step(0, 0)
            if (pixels := capture_thread.take_pixels()) is None:
                continue
            has_pixels = True
            has_started = has_started or int(pixels[::8, ::8].max()) >= BLACK_FRAME_THRESHOLD
            if has_started:
                conversion = cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB  # gray from DirectShow
                yield Frame(cv2.cvtColor(pixels, conversion), time.monotonic())
                deadline = time.monotonic() + FRAME_TIMEOUT_SECONDS
    if not has_pixels:
        raise InputError(f"{camera.name} sends no frames. Close other programs that use it, or try a lower resolution.")
    if not has_started:
        raise InputError(f"{camera.name} sends only black. Open its shutter, or close other programs that use it.")


def _describe_open_failure(camera: VideoSource) -> str:
    device = Path(f"/dev/video{camera.address}")
    if device.exists() and not os.access(device, os.R_OK | os.W_OK):
        return f"You have no permission to use {camera.name}. Join the “video” group, then log in again."
    return f"{camera.name} did not open. Another program may be using it, or the system's privacy settings deny it."


class _CaptureThread(Thread):
    """Opens, reads and releases a camera. OpenCV's calls cannot be interrupted, so no job may block on them.

    All calls are on one thread, because DirectShow initializes COM per thread.
    """

    def __init__(self, camera: VideoSource, resolution: str) -> None:
        super().__init__(name="camera", daemon=True)
        self._camera = camera
        self._resolution = resolution
        self._latest_pixels: Queue[ImageArray] = Queue(maxsize=1)
        self._stop_requested = Event()
        self.open_finished = Event()
        self.is_opened = False

    def take_pixels(self) -> ImageArray | None:
        """Return the latest unread BGR or gray image, or None if none arrives within `POLL_INTERVAL_SECONDS`."""
        try:
            return self._latest_pixels.get(timeout=POLL_INTERVAL_SECONDS)
        except Empty:
            return None

    def close(self) -> None:
        """Stop reading, and wait until the camera is released. A stalled call releases it when it returns."""
        self._stop_requested.set()
        self.join(RELEASE_TIMEOUT_SECONDS)

    def run(self) -> None:
        capture = None
        try:
            with suppress(cv2.error):
                capture = cv2.VideoCapture(self._camera.address, self._camera.backend)
                if capture.isOpened():
                    for property_id, value in _list_capture_properties(self._camera.backend, self._resolution):
                        capture.set(property_id, value)
                    self.is_opened = True
            self.open_finished.set()
            if capture and self.is_opened:
                self._read_frames(capture)
        finally:
            if capture:
                capture.release()

    def _read_frames(self, capture: cv2.VideoCapture) -> None:
        delay_seconds = 0.0
        while not self._stop_requested.wait(delay_seconds):
            start_time = time.monotonic()
            with suppress(cv2.error):  # a corrupt MJPG frame
                has_frame, pixels = capture.read()
                if has_frame and pixels is not None and pixels.size:
                    with suppress(Empty):
                        self._latest_pixels.get_nowait()
                    self._latest_pixels.put(pixels)
            delay_seconds = max(0.0, start_time + MIN_READ_INTERVAL_SECONDS - time.monotonic())


def _list_capture_properties(backend: int, resolution: str) -> list[tuple[int, int]]:
    """Return the (property, value) pairs that select `resolution`, in the order that `backend` requires.

    Uncompressed frames above 480p exceed the bandwidth of USB 2 at `CAMERA_FRAME_RATE`, so MJPG is requested.
    """
    width, height = CAMERA_RESOLUTIONS[resolution]
    size = [(cv2.CAP_PROP_FRAME_WIDTH, width), (cv2.CAP_PROP_FRAME_HEIGHT, height)]
    codec = [(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))] if height > 480 else []
    frame_rate = [(cv2.CAP_PROP_FPS, CAMERA_FRAME_RATE)]
    match backend:
        case cv2.CAP_DSHOW:  # setting the rate or the size resets the codec
            return frame_rate + size + codec
        case cv2.CAP_MSMF:  # FOURCC is the output format there, and the size and the rate select the device's codec
            return size + frame_rate
        case cv2.CAP_AVFOUNDATION:  # it has no codec property
            return size
        case _:  # V4L2 fits the size to the current codec, and requests 30 frames per second by default
            return codec + size
