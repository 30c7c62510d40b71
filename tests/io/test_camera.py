import sys
from itertools import islice
from threading import Event, Timer
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from ldmr_gui import InputError
from ldmr_gui.io import camera, camera_devices
from ldmr_gui.io.camera import VideoSource, stream_camera
from ldmr_gui.io.camera_devices import find_camera, list_cameras
from ldmr_gui.utils.progress import NULL_PROGRESS, Cancelled, Progress

CAMERA = VideoSource("Test camera", 99)
MJPG = cv2.VideoWriter.fourcc(*"MJPG")


def create_bgr_frame(blue_level):
    return np.full((48, 64, 3), (blue_level, 0, 0), np.uint8)


def open_stream(source=CAMERA, progress=NULL_PROGRESS, find_again=lambda: None):
    return stream_camera(source, "720p", progress, find_again)


@pytest.fixture
def short_timeouts(monkeypatch):
    for name, seconds in [("FRAME_TIMEOUT", 0.3), ("RECONNECT_INTERVAL", 0.01), ("RELEASE_TIMEOUT", 0.3)]:
        monkeypatch.setattr(camera, f"{name}_SECONDS", seconds)


def test_stream_skips_initial_black_frames_and_keeps_still_image(install_fake_camera):
    device = install_fake_camera([create_bgr_frame(0), create_bgr_frame(0), None, create_bgr_frame(100)])
    stream = open_stream()
    assert [frame.image[0, 0].tolist() for frame in islice(stream, 3)] == [[0, 0, 100]] * 3
    device.frames = [np.zeros((48, 64), np.uint8)]  # a covered lens, in DirectShow's gray layout
    assert next(frame for frame in stream if not frame.image.any()).image.shape == (48, 64, 3)
    stream.close()
    assert device.released


@pytest.mark.parametrize(
    ("frames", "expected_message"),
    [
        (None, "did not open"),
        ([None], "sends no frames"),
        ([create_bgr_frame(0)], "only black"),
        ([create_bgr_frame(50), None], "unplugged"),
    ],
    ids=["denied", "busy", "shutter", "unplugged"],
)
def test_camera_failure_reports_cause_and_releases_device(
    install_fake_camera, monkeypatch, short_timeouts, frames, expected_message
):
    monkeypatch.setattr(camera, "RECONNECT_TIMEOUT_SECONDS", 0.05)
    device = install_fake_camera(frames)
    with pytest.raises(InputError, match=expected_message):
        list(open_stream())
    assert device.released


def test_stalled_read_blocks_neither_reconnection_nor_cancellation(install_fake_camera, short_timeouts):
    stall_ended = Event()

    def start_stalling(stream, device):
        next(stream)
        device.read = lambda: (not stall_ended.wait(60), None)

    class CancellableProgress(Progress):
        is_cancelled = False

        def report_step(self, *_):
            if self.is_cancelled:
                raise Cancelled

    progress = CancellableProgress()
    stream = open_stream(progress=progress, find_again=iter([None, CAMERA]).__next__)
    try:
        first_device = install_fake_camera([create_bgr_frame(50)])
        start_stalling(stream, first_device)
        assert None in stream
        second_device = install_fake_camera([create_bgr_frame(60)])
        assert next(stream).image[0, 0, 2] == 60
        start_stalling(stream, second_device)
        progress.is_cancelled = True
        with pytest.raises(Cancelled):
            next(stream)
        assert not first_device.released
    finally:
        stall_ended.set()


@pytest.mark.parametrize(
    ("backend", "expected_values"),
    [
        (cv2.CAP_V4L2, [MJPG, 1280, 720]),
        (cv2.CAP_DSHOW, [30, 1280, 720, MJPG]),
        (cv2.CAP_MSMF, [1280, 720, 30]),
        (cv2.CAP_AVFOUNDATION, [1280, 720]),
    ],
)
def test_properties_are_set_in_backend_order(install_fake_camera, backend, expected_values):
    device = install_fake_camera([create_bgr_frame(100)])
    values = []
    device.set = lambda _, value: values.append(value)
    next(open_stream(VideoSource("Test camera", 99, backend)))
    assert values == expected_values


@pytest.fixture
def list_fake_cameras(monkeypatch):
    """Return a function that lists Linux devices, each given as (index, name, USB interface, pixel format)."""
    monkeypatch.setattr(camera_devices, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr("cv2.videoio_registry.hasBackend", lambda _: True)
    monkeypatch.setattr(camera_devices, "_get_location", lambda device, _: device.interface)
    monkeypatch.setattr(camera_devices, "_list_v4l2_pixel_formats", lambda pixel_format: [pixel_format])

    def list_devices(*rows):
        devices = [
            SimpleNamespace(index=index, name=name, interface=interface, path=pixel_format, vid=1, pid=2)
            for index, name, interface, pixel_format in rows
        ]
        monkeypatch.setitem(sys.modules, "cv2_enumerate_cameras", SimpleNamespace(enumerate_cameras=lambda _: devices))
        return list_cameras()

    return list_devices


def test_cameras_are_sorted_with_color_first(list_fake_cameras):
    cameras = list_fake_cameras(
        (10, "USB", "1-2", b"YUYV"),
        (0, "Laptop", "1-5:1.2", b"GREY"),
        (1, "IR Camera", "1-6", b"YUYV"),
        (4, "USB", "1-1", b"MJPG"),
        (2, "Laptop", "1-5:1.0", b"YUYV"),
    )
    assert [(source.address, source.name) for source in cameras] == [
        (2, "Laptop"),
        (4, "USB"),
        (10, "USB (2)"),
        (0, "Laptop (monochrome)"),
        (1, "IR Camera (monochrome)"),
    ]


def test_camera_id_survives_new_index_and_port(list_fake_cameras):
    camera_id = list_fake_cameras((0, "USB", "1-1", b"YUYV"))[0].camera_id
    laptop = (0, "Laptop", "1-1", b"YUYV")
    twins = list_fake_cameras((0, "USB", "1-2", b"YUYV"), (2, "USB", "1-1", b"YUYV"))
    assert find_camera(twins, camera_id).address == 2
    assert find_camera(list_fake_cameras(laptop, (4, "USB", "1-3", b"YUYV")), camera_id).address == 4
    assert find_camera(list_fake_cameras(laptop), camera_id) is None


def test_missing_platform_features_are_named(monkeypatch):
    monkeypatch.setattr(camera_devices, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "cv2_enumerate_cameras", None)  # makes the import fail, as on Windows on ARM
    monkeypatch.setattr("cv2.videoio_registry.hasBackend", lambda backend: backend == cv2.CAP_MSMF)
    first_camera = list_cameras()[0]
    assert (first_camera.address, first_camera.backend) == (0, cv2.CAP_MSMF)
    assert "cannot list cameras" in first_camera.name
    monkeypatch.setattr("cv2.videoio_registry.hasBackend", lambda _: False)
    with pytest.raises(InputError, match="no camera support"):
        list_cameras()


@pytest.mark.parametrize("is_granted", [True, False])
def test_macos_camera_opens_only_after_permission_is_granted(install_fake_camera, monkeypatch, is_granted):
    device = install_fake_camera([create_bgr_frame(100)])
    status = [0]
    device.isOpened = lambda: status == [3]

    def request_access(_, completion_handler):
        def complete_request():
            status[0] = 3 if is_granted else 2
            completion_handler(is_granted)

        Timer(0.1, complete_request).start()

    capture_device = SimpleNamespace(
        authorizationStatusForMediaType_=lambda _: status[0],
        requestAccessForMediaType_completionHandler_=request_access,
    )
    monkeypatch.setitem(
        sys.modules, "AVFoundation", SimpleNamespace(AVCaptureDevice=capture_device, AVMediaTypeVideo="vide")
    )
    monkeypatch.setattr(camera, "sys", SimpleNamespace(platform="darwin"))
    if is_granted:
        assert next(open_stream()).image[0, 0, 2] == 100
    else:
        with pytest.raises(InputError, match="System Settings"):
            next(open_stream())
