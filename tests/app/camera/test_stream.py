"""The selection and reconnection of cameras, and the lifetime of a video file."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import create_portrait
from video_encoding import damage_file, encode_video

from ldmr_gui.app.camera.source_menu import SourceMenu
from ldmr_gui.app.camera.stream import CameraContext, FrameStream
from ldmr_gui.io import camera
from ldmr_gui.io.camera import VideoSource

TIMEOUT_MS = 60_000


def click_menu_item(menu, text):
    menu.popup(menu.pos())
    action = next(action for action in menu.actions() if action.text().startswith(text))
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(action).center())


def test_selected_camera_is_stored_and_resumes_at_new_index(empty_window, install_fake_camera, monkeypatch, qtbot):
    context = empty_window.context
    banner = empty_window.notification_banner
    twin = VideoSource("USB", 0, camera_id="usb|1")
    cameras = [twin, VideoSource("USB (2)", 2, camera_id="usb|2")]
    for module in ("stream", "source_menu"):
        monkeypatch.setattr(f"ldmr_gui.app.camera.{module}.list_cameras", lambda: list(cameras))
    monkeypatch.setattr(camera, "RECONNECT_INTERVAL_SECONDS", 0.01)
    image = np.full((48, 64, 3), 100, np.uint8)
    device = install_fake_camera([image])
    opened_indices = []
    monkeypatch.setattr("cv2.VideoCapture", lambda index, _: opened_indices.append(index) or device)
    stream = FrameStream(context.camera_context, empty_window)
    menu = SourceMenu(empty_window, stream)
    click_menu_item(menu, "720p")
    with qtbot.waitSignal(stream.frame_received, timeout=TIMEOUT_MS):
        click_menu_item(menu, "USB (2)")
    menu.aboutToShow.emit()
    checked_texts = [action.text() for action in menu.actions() if action.isChecked()]
    assert checked_texts == ["USB (2)", "720p (the camera sends 64 × 48)"]

    with monkeypatch.context() as patch:
        patch.setattr(camera, "FRAME_TIMEOUT_SECONDS", 0.2)
        cameras.pop()
        qtbot.waitSignal(stream.frame_received, timeout=TIMEOUT_MS).wait()
        device.frames = [None]
        qtbot.waitUntil(lambda: "stopped sending" in banner.text_label.text(), timeout=TIMEOUT_MS)
    qtbot.wait(50)  # the twin is listed meanwhile, and must not be opened
    device.frames = [image]
    with qtbot.waitSignal(stream.frame_received, timeout=TIMEOUT_MS):
        cameras.append(VideoSource("USB (2)", 4, camera_id="usb|3"))
    assert opened_indices == [2, 4]
    assert not banner.isVisible() or "stopped sending" not in banner.text_label.text()
    stream.stop_capture()

    next_context = CameraContext(context.camera_context.worker, context.notifications, context.settings, lambda: None)
    assert next_context.select_camera([twin, VideoSource("USB", 6, camera_id="usb|2")]).address == 6
    assert next_context.resolution == "720p"


def test_sideways_damaged_video_opens_once_plays_upright_and_reports_gap(
    empty_window, synchronous_playback, wait_until_idle, monkeypatch, qtbot, tmp_path
):
    images = [np.rot90(create_portrait(2, 1)[::2, ::2])] * 20
    path = damage_file(encode_video(images, tmp_path / "a.avi", "mjpeg", "yuvj420p", 10), 0.5, 0.7)
    files = []
    open_file = type(path).open

    def record_open(self, *args, **kwargs):
        file = open_file(self, *args, **kwargs)
        if self == path:
            files.append(file)
        return file

    monkeypatch.setattr(type(path), "open", record_open)
    stream = FrameStream(empty_window.context.camera_context, empty_window, pause_at_end=True)
    frames = []
    stream.frame_received.connect(frames.append)
    stream.open_video(path)
    wait_until_idle()
    assert round(frames[-1].timestamp, 3) == 1.9
    assert "In a.avi, frames are damaged or missing from 0:00." in empty_window.notification_banner.text_label.text()
    for seconds in (0.2, 1.7):
        stream.seek_to_time(seconds)
        wait_until_idle()
        assert round(frames[-1].timestamp, 3) == seconds
    assert {frame.image.shape for frame in frames} == {(240, 320, 3)}
    assert [file.closed for file in files] == [False]
    stream.stop_capture()
    qtbot.waitUntil(lambda: files[0].closed)
