"""Live identification from cameras and video files, and the playback controls."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import compose_photo, create_portrait, iter_moving_frames, read_demo_face, save_image, save_video
from ui_actions import click_button, click_widget, drag_on_face, map_face_to_widget, type_name
from video_scenes import FRAME_RATE, create_stationary_frames

from ldmr_gui.app.camera.source_menu import prompt_and_open_video
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.io import camera
from ldmr_gui.io.camera import VideoSource
from ldmr_gui.tracking import frame_selection

TIMEOUT_MS = 60_000


def create_noisy_frames(image):
    """Return frames that alternate between `image` and `image + 1`, because a real sensor never repeats a frame."""
    frame_pair = [image, image + np.uint8(1)]
    return frame_pair * 5000


@pytest.fixture
def connect_camera(monkeypatch, install_fake_camera):
    """Make the stream list one camera, and return the function that installs its frames."""
    monkeypatch.setattr("ldmr_gui.app.camera.stream.list_cameras", lambda: [VideoSource("Test camera", 99)])
    return install_fake_camera


@pytest.mark.parametrize("detector", ["built-in", "yunet"])
@pytest.mark.slow
def test_person_enrolled_from_video_is_identified_masked_in_another_video(
    empty_window, synchronous_playback, wait_until_idle, stub_file_dialogs, tmp_path, monkeypatch, request, detector
):
    window = empty_window
    tab = empty_window.identify_tab
    if detector == "yunet":
        window.context.gallery_model.set_models(Models.load(request.getfixturevalue("yunet_path")))
    monkeypatch.setattr(frame_selection, "POSE_DURATION_SECONDS", 0.15)
    gallery_directory = tmp_path / "gallery"
    gallery_directory.mkdir()
    stub_file_dialogs(gallery_directory)
    window.gallery_actions.new_action.trigger()
    wait_until_idle()
    for name, person in [("Ada", 2), ("Ben", 6)]:
        dialog = window.gallery_actions.enrollment_dialog
        if not dialog.isVisible():
            click_button(window, "Add a person")
        type_name(dialog.name_field, name)
        faces = [read_demo_face(person, image_number) for image_number in range(1, 8)]
        stub_file_dialogs(save_video(iter_moving_frames(faces, 8), tmp_path / "enroll.avi", 20))
        prompt_and_open_video(dialog, dialog.model.stream)
        wait_until_idle()
        assert not (gallery_directory / name).exists()
        click_widget(dialog.save_button)
        wait_until_idle()
        assert len(window.context.gallery_model.gallery.faces_by_person[name]) >= 3

    for person, expected_headline in [(2, "Ada"), (6, "Ben"), (21, "Unknown")]:
        # The video starts unmasked, because the built-in detector may miss a face that is masked from the start.
        faces = [read_demo_face(person, 8)] + [read_demo_face(person, 8, "mask")] * 4
        stub_file_dialogs(save_video(iter_moving_frames(faces, 15), tmp_path / "live.avi", 20))
        headlines = []

        def record_headline(_tracked_frame, headlines=headlines):
            if tab.current_probe.explanation:
                headlines.append(tab.prediction_panel.headline_label.text().removeprefix("Probably "))

        tab.live_controller.frame_tracked.connect(record_headline)
        prompt_and_open_video(tab, tab.live_controller.stream)
        wait_until_idle()
        tab.live_controller.frame_tracked.disconnect(record_headline)
        assert headlines[-3:] == [expected_headline] * 3
        masked_headlines = headlines[15:]
        assert masked_headlines.count(expected_headline) > 0.7 * len(masked_headlines)
        assert set(headlines) <= {expected_headline, "Unknown"}


@pytest.fixture
def playback_bar(small_gallery_window, wait_until_idle, stub_file_dialogs, tmp_path):
    """Return the playback bar of a paused video of Person 02, an impostor and Person 05, for two seconds each."""
    tab = small_gallery_window.identify_tab
    images = [
        image for person in (2, 30, 5) for image in create_stationary_frames(read_demo_face(person, 1), 2 * FRAME_RATE)
    ]
    stub_file_dialogs(save_video(images, tmp_path / "three.avi", FRAME_RATE))
    tab.probe_panel.open_video_action.trigger()
    click_button(tab, "Pause")
    wait_until_idle()
    return tab.probe_panel.playback_bar


def test_timeline_lists_appearances_and_click_seeks_to_them(small_gallery_window, playback_bar, wait_until_idle):
    tab = small_gallery_window.identify_tab
    appearances = tab.live_controller.timeline_model.appearances
    assert [(appearance.match and appearance.person, round(appearance.start)) for appearance in appearances] == [
        ("Person 02", 0),
        (False, 2),
        ("Person 05", 4),
    ]
    assert tab.current_probe.image is not None
    for appearance, expected_headline in zip(appearances[::-1], ["Person 05", "Unknown", "Person 02"], strict=True):
        click_widget(
            playback_bar.timeline_view, playback_bar.timeline_view.compute_bar_rect(appearance).center().toPoint()
        )
        wait_until_idle()
        assert appearance.start < tab.live_controller.stream.position_seconds < appearance.end
        assert (tab.live_controller.stream.is_paused, tab.prediction_panel.headline_label.text()) == (
            True,
            expected_headline,
        )

    unoccluded_pixels = tab.current_probe.explanation.face.tight
    drag_on_face(tab.canvas, (0.2, 0.8), (0.8, 0.8))
    wait_until_idle()
    assert tab.current_probe.explanation.face.tight[77, 42] < 10 < unoccluded_pixels[77, 42]
    click_button(tab, "Capture")
    wait_until_idle()
    assert playback_bar.isVisible()
    click_button(tab, "Paint")
    assert tab.current_probe.probe.name[:16] == "three.avi at 0:0"
    assert not playback_bar.isVisible()
    assert tab.filmstrip_view.isVisible()


def test_keyboard_shortcuts_control_playback(small_gallery_window, playback_bar, wait_until_idle):
    stream = small_gallery_window.identify_tab.live_controller.stream
    key = Qt.Key

    def press_key_and_get_position(pressed_key):
        QTest.keyClick(small_gallery_window.focusWidget(), pressed_key)
        wait_until_idle()
        return round(stream.position_seconds, 1)

    keys = key.Key_Home, key.Key_Right, key.Key_Down, key.Key_Down, key.Key_Up, key.Key_Left, key.Key_J, key.Key_L
    assert [*map(press_key_and_get_position, keys)] == [0, 1, 2, 4, 2, 1, 0, 5]
    assert playback_bar.time_label.text() == "0:05 / 0:06"
    assert press_key_and_get_position(key.Key_Space) == 5.9
    assert (playback_bar.status_label.text(), stream.is_paused) == ("The video has ended.", True)
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text() == "Person 05"
    QTest.keyClick(playback_bar.timeline_view, key.Key_K)
    assert (playback_bar.status_label.text(), stream.is_paused, stream.position_seconds) == ("", False, 0)
    press_key_and_get_position(key.Key_K)
    assert press_key_and_get_position(key.Key_End) == 5.9
    click_button(playback_bar, "Close the video")
    assert not stream.is_active


def test_timeline_updates_when_threshold_or_gallery_changes(
    small_gallery_window, playback_bar, wait_until_idle, small_gallery, monkeypatch
):
    timeline_model = small_gallery_window.identify_tab.live_controller.timeline_model
    recognition_model = small_gallery_window.context.recognition_model
    monkeypatch.setattr("ldmr_gui.app.state.recognition_model.THRESHOLD_RANGE", (0.01, 0.999))
    recognition_model.set_threshold(0.01)
    wait_until_idle()
    assert [appearance.match for appearance in timeline_model.appearances] == [True] * 3
    recognition_model.restore_defaults()
    (small_gallery / "Person 05").rename(small_gallery / "Ada")
    small_gallery_window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    assert [appearance.person for appearance in timeline_model.appearances if appearance.match] == ["Person 02", "Ada"]


def test_invalid_video_file_shows_error(small_gallery_window, wait_until_idle, tmp_path):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"nothing")
    assert small_gallery_window.identify_tab.live_controller.try_open_video([path]) == []
    wait_until_idle()
    assert "not a video" in small_gallery_window.notification_banner.text_label.text()
    assert not small_gallery_window.identify_tab.probe_panel.playback_bar.isVisible()


def test_camera_preview_is_mirrored_and_captured_frame_is_not(
    small_gallery_window, connect_camera, qtbot, wait_until_idle, small_gallery
):
    tab = small_gallery_window.identify_tab
    initial_paths = sorted(small_gallery.rglob("*"))
    device = connect_camera(create_noisy_frames(compose_photo((read_demo_face(5, 8), 170, 240, 240))))
    assert not device.reads
    click_button(tab, "Camera")
    qtbot.waitUntil(lambda: tab.current_probe.explanation is not None, timeout=TIMEOUT_MS)
    assert map_face_to_widget(tab.canvas, 0.5, 0.5).x() > tab.canvas.width() / 2
    click_button(tab, "Sunglasses")
    qtbot.waitUntil(lambda: tab.current_probe.explanation.face.tight[40, 27] < 60, timeout=TIMEOUT_MS)
    click_button(tab, "Capture")
    qtbot.waitUntil(lambda: bool(tab.capture_strip.filmstrip_view.selected_keys), timeout=TIMEOUT_MS)
    assert not device.released
    click_button(tab, "Camera")
    wait_until_idle()
    qtbot.waitUntil(lambda: device.released)
    assert map_face_to_widget(tab.canvas, 0.5, 0.5).x() < tab.canvas.width() / 2
    assert tab.current_probe.probe.name == "Camera capture 1"
    assert tab.current_probe.explanation.prediction.person == "Person 05"
    assert len(tab.current_probe.scene.occlusions) == 1
    assert sorted(small_gallery.rglob("*")) == initial_paths


def test_camera_labels_every_face_and_click_selects_one(small_gallery_window, connect_camera, qtbot):
    tab = small_gallery_window.identify_tab
    connect_camera(
        create_noisy_frames(compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 8), 130, 240, 220)))
    )
    click_button(tab, "Camera")
    qtbot.waitUntil(lambda: len([*filter(None, tab.canvas.labels)]) == 2, timeout=TIMEOUT_MS)
    qtbot.waitUntil(lambda: tab.current_probe.explanation is not None, timeout=TIMEOUT_MS)
    assert tab.current_probe.explanation.prediction.person == "Person 05"
    click_widget(tab.canvas, map_face_to_widget(tab.canvas, 0.5, 0.5, tab.canvas.crops[1]))
    qtbot.waitUntil(lambda: tab.live_panel.headline_label.text().endswith("Person 02"), timeout=TIMEOUT_MS)
    small_gallery_window.show_tab("Graph")
    assert not tab.live_controller.stream.is_active


def test_camera_errors_are_reported_and_offer_retry(
    small_gallery_window, connect_camera, qtbot, wait_until_idle, monkeypatch
):
    tab = small_gallery_window.identify_tab
    with monkeypatch.context() as patch:
        patch.setattr("ldmr_gui.app.camera.stream.list_cameras", list)
        click_button(tab, "Camera")
        wait_until_idle()
    assert "No camera was found" in small_gallery_window.notification_banner.text_label.text()
    monkeypatch.setattr(camera, "FRAME_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(camera, "RECONNECT_TIMEOUT_SECONDS", 0)
    connect_camera([*create_noisy_frames(create_portrait(5, 8))[:6], None])
    click_button(small_gallery_window.notification_banner, "Try again")
    wait_until_idle()
    assert "unplugged" in small_gallery_window.notification_banner.text_label.text()
    assert not tab.probe_panel.camera_action.isChecked()
    assert tab.prediction_panel.headline_label.text() == "Person 02"


def test_first_photo_offers_yunet_download_with_retry(
    small_gallery_window, wait_until_idle, model_hub, tmp_path, request
):
    small_gallery_window.identify_tab.add_files([save_image(create_portrait(5, 8), tmp_path / "a.png")])
    wait_until_idle()
    assert not model_hub.requests
    click_button(small_gallery_window.notification_banner, "Download")
    wait_until_idle()
    assert "could not be downloaded" in small_gallery_window.notification_banner.text_label.text()
    assert small_gallery_window.identify_tab.current_probe.explanation.prediction.person == "Person 05"
    detector_path = request.getfixturevalue("yunet_path")
    model_hub.publish_models(
        detector=detector_path.read_bytes(), network=detector_path.with_name("sface.onnx").read_bytes()
    )
    click_button(small_gallery_window.notification_banner, "Try the download")
    wait_until_idle()
    assert (
        small_gallery_window.context.gallery_model.preparer.detector.model_path.read_bytes()
        == detector_path.read_bytes()
    )


def test_resuming_during_pending_seek_restarts_tracking(small_gallery_window, playback_bar, qtbot):
    controller = small_gallery_window.identify_tab.live_controller
    stream = controller.stream
    displayed_frame = small_gallery_window.identify_tab.current_probe.live_frame.tracked_frame.frame
    stream.seek_to_time(5)
    stream.frame_received.emit(displayed_frame)  # the result of the read that a pause submits before the seek
    with qtbot.waitSignal(controller.tracking_restarted, timeout=TIMEOUT_MS):
        stream.set_paused(False)
    stream.stop_capture()
