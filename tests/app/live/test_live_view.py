"""The live view through the real window. The tests supply each frame, so that none depends on timing."""

import cv2
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import compose_photo, read_demo_face
from ui_actions import click_button, map_face_to_widget, submit_name_dialog

from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.live import capture_controller
from ldmr_gui.app.live.paused_frame import PausedFrameIdentifier
from ldmr_gui.app.live.rendering import FrameRenderer, RenderOptions
from ldmr_gui.app.widgets.image_view import from_qimage
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.occlusion import ShapeOcclusion
from ldmr_gui.io.camera import VideoSource
from ldmr_gui.io.images import read_picture
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.live_recognizer import LiveRecognizer, TrackedFace, TrackedFrame

FRAME_INTERVAL_SECONDS = 0.2
MAX_FRAME_COUNT = 30


class ManualCamera:
    """Starts the window's camera stream without a device, and delivers one frame per call."""

    def __init__(self, window, wait_until_idle):
        self._tab = window.identify_tab
        self._wait_until_idle = wait_until_idle
        self._timestamp = 0.0
        self._tab.live_controller.stream.start_capture(VideoSource("Test camera", 99))
        window.notification_banner.hide()

    def show_image(self, image):
        self._timestamp += FRAME_INTERVAL_SECONDS
        self._tab.live_controller.stream.frame_received.emit(Frame(image, self._timestamp))
        self._wait_until_idle()

    def show_until_explained(self, image):
        for _ in range(MAX_FRAME_COUNT):
            self.show_image(image)
            if self._tab.current_probe.explanation:
                return
        pytest.fail("expected an explanation")

    def show_until_identified(self, image, person):
        for _ in range(MAX_FRAME_COUNT):
            self.show_image(image)
            if self._tab.canvas.labels == [person] and self._tab.current_probe.explanation:
                return
        pytest.fail(f"expected the label {person!r}, got {self._tab.canvas.labels}")


@pytest.fixture
def camera(small_gallery_window, wait_until_idle, monkeypatch):
    monkeypatch.setattr(FrameStream, "_start_reading", lambda _: None)
    return ManualCamera(small_gallery_window, wait_until_idle)


def get_captures(tab):
    return [tab.probe_list.probes_by_id[probe_id] for probe_id in tab.live_controller.capture_controller.probe_ids]


def test_capture_just_after_cut_gets_new_face(
    small_gallery_window, camera, wait_until_idle, stub_file_dialogs, tmp_path
):
    window = small_gallery_window
    tab = window.identify_tab
    camera.show_until_identified(compose_photo((read_demo_face(2, 1), 170, 240, 240)), "Person 02")
    assert tab.canvas.width() * tab.canvas.height() > window.width() * window.height() / 2
    assert tab.live_panel.headline_label.text() == "Person 02"
    click_button(tab, "Sunglasses")

    new_image = compose_photo((read_demo_face(5, 8), 470, 240, 240))
    camera.show_image(new_image)
    assert tab.current_probe.image is new_image
    assert all(crop.x > 0.5 for crop in tab.canvas.crops)
    assert "Person 02" not in (*tab.canvas.labels, tab.live_panel.headline_label.text())
    assert tab.live_panel.face_panel.candidate_bars.result is None
    QTest.keyClick(tab.canvas, Qt.Key.Key_Return, Qt.KeyboardModifier.ControlModifier)
    assert tab.get_close_warning() == "A capture is still being processed."
    wait_until_idle()
    assert tab.get_close_warning() == ""

    (capture,) = get_captures(tab)
    assert capture.source is new_image
    assert [crop.x for crop in capture.scene.crops] == pytest.approx([470 / 640], abs=0.03)
    assert capture.scene.occlusions == ()
    assert tab.prediction_model.get_prediction((capture.probe_id, 0)).person == "Person 05"

    stub_file_dialogs(tmp_path / "capture.png")
    click_button(tab.capture_strip, "Save")
    wait_until_idle()
    assert np.array_equal(np.atleast_3d(read_picture(tmp_path / "capture.png"))[..., 0], new_image[..., 0])
    image_count = len(window.context.gallery_model.gallery.entries)
    click_button(tab.capture_strip, "Enroll")
    submit_name_dialog(window, "Person 05")
    wait_until_idle()
    assert len(window.context.gallery_model.gallery.entries) == image_count + 1
    assert tab.live_controller.stream.is_active

    click_button(tab.capture_strip, "Paint")
    assert tab.current_probe.probe.probe_id == capture.probe_id
    assert tab.filmstrip_view.selected_keys == [capture.probe_id]
    assert window.gallery_panel.isVisible()


def test_comparison_follows_camera_with_assumed_identity(small_gallery_window, camera, monkeypatch):
    monkeypatch.setattr("ldmr_gui.evaluation.probe_conditions.Degradation.levels", (0, 0.4))
    monkeypatch.setattr("ldmr_gui.app.identify.comparison_measurements.LIVE_START_DELAY_SECONDS", 0)
    tab = small_gallery_window.identify_tab
    panel = tab.details_panel.comparison_panel
    panel.model.override_methods(["ldmr", "robust"])
    tab.probe_panel.live_controls.compare_action.trigger()
    for person_number, x in (5, 170), (2, 470):
        person = f"Person {person_number:02}"
        camera.show_until_identified(compose_photo((read_demo_face(person_number, 1), x, 240, 240)), person)
        figure = panel.model.create_figure()
        assert panel.identity_combo_box.currentText() == f"{person} (assumed)"
        assert np.array_equal(figure.image, tab.current_probe.explanation.face.tight_color)
        assert np.array_equal(figure.points[0].image, figure.image)
        assert panel.model.label_by_method["robust"] == person


def test_countdown_burst_reconstruction_and_comparison(small_gallery_window, camera, qtbot, monkeypatch):
    tab = small_gallery_window.identify_tab
    controller = tab.live_controller.capture_controller
    image = compose_photo((read_demo_face(5, 1), 320, 240, 240))
    camera.show_until_identified(image, "Person 05")
    for key in (Qt.Key.Key_T, Qt.Key.Key_U):
        QTest.keyClick(tab.canvas, key)
    click_button(tab, "Capture")
    assert controller.remaining_steps == 3
    QTest.keyClick(tab.canvas, Qt.Key.Key_Escape)
    assert (controller.remaining_steps, controller.burst_progress) == (0, None)

    blurred_image = cv2.GaussianBlur(image, (0, 0), 2.5)
    camera.show_image(blurred_image)
    monkeypatch.setattr(capture_controller, "COUNTDOWN_STEP_MS", 1)
    click_button(tab, "Capture")
    qtbot.waitUntil(lambda: controller.burst_progress is not None)
    for burst_image in (blurred_image, image, *[blurred_image] * 4):
        camera.show_image(burst_image)
    (capture,) = get_captures(tab)
    assert capture.source is image

    def get_mouth_level():
        return tab.canvas.grab().toImage().pixelColor(map_face_to_widget(tab.canvas, 0.5, 0.7)).lightness()

    camera.show_until_identified(image, "Person 05")
    tab.toolbar.block_size_slider.setValue(20)
    for _ in range(3):
        camera.show_image(image)
    assert get_mouth_level() < 10
    QTest.keyClick(tab.canvas, Qt.Key.Key_X)
    camera.show_image(image)
    explanation = tab.current_probe.explanation
    assert explanation.face.tight[67, 42] < 10
    assert get_mouth_level() == pytest.approx(255 * explanation.result.reconstruction[67, 42], abs=25)

    QTest.keyClick(tab.canvas, Qt.Key.Key_D)
    assert tab.details_panel.comparison_panel.isVisible()
    assert tab.live_controller.stream.is_active


@pytest.mark.parametrize(("is_mirrored", "expected_column"), [(False, 105), (True, 375)])
def test_sticker_follows_position_and_roll_of_its_face(is_mirrored, expected_column):
    # The sticker's center is a quarter of the face's height below the face's. A roll of 90 degrees moves it left.
    sticker = ShapeOcclusion((0.4, 0.7, 0.6, 0.8), np.full((1, 1, 3), (255, 0, 0), np.uint8))
    face = TrackedFace(7, Crop(0.25, 0.5, 210 / 1920, 240 / 1080, 90), None)
    larger_face = TrackedFace(3, Crop(0.7, 0.5, 0.2, 0.4), None)
    tracked_frame = TrackedFrame(Frame(np.zeros((1080, 1920, 3), np.uint8), 0), 0, (larger_face, face))

    options = RenderOptions((480, 400), is_mirrored, (sticker,), face)
    pixels = from_qimage(FrameRenderer().render_frame(tracked_frame, options).display_image)

    assert pixels.shape == (270, 480, 3)
    assert np.argwhere(pixels[..., 0]).mean(0) + 0.5 == pytest.approx([135, expected_column], abs=1)
    assert not pixels[..., 1:].any()


@pytest.mark.parametrize(("seconds", "shot_index", "has_sticker"), [(0.5, 0, False), (1.5, 0, True), (0.5, 1, True)])
def test_sticker_stays_off_other_faces_while_its_face_is_briefly_missing(seconds, shot_index, has_sticker):
    image = np.zeros((90, 160, 3), np.uint8)
    sticker = ShapeOcclusion((0, 0, 1, 1), np.full((1, 1), 255, np.uint8))
    face = TrackedFace(0, Crop(0.25, 0.5, 0.2, 0.4), None)
    other_face = TrackedFace(1, Crop(0.75, 0.5, 0.2, 0.4), None)
    options = RenderOptions((160, 90), False, (sticker,), face, TrackedFrame(Frame(image, 0), 0, (face, other_face)))

    live_frame = FrameRenderer().render_frame(TrackedFrame(Frame(image, seconds), shot_index, (other_face,)), options)

    assert from_qimage(live_frame.display_image).any() == has_sticker


def test_paused_frame_explains_face_at_selected_position(small_gallery_window):
    recognizer = small_gallery_window.context.recognition_model.recognizer
    image = compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 1), 130, 240, 220))
    identifier = PausedFrameIdentifier(LiveRecognizer(recognizer.models.detector, recognizer), Frame(image, 0))
    for x, expected_person in (130, "Person 02"), (400, "Person 05"):
        running_face = TrackedFace(0, Crop(x / 640, 0.5, 0.2, 0.4), None)
        tracked_frame, (track_id, explanation) = identifier.identify_faces(running_face, ())
        (face,) = [face for face in tracked_frame.faces if face.track_id == track_id]
        assert explanation.prediction.person == face.prediction.person == expected_person


def test_camera_never_runs_while_its_preview_is_hidden(small_gallery_window, camera):
    window = small_gallery_window
    stream = window.identify_tab.live_controller.stream
    window.showMinimized()
    assert not stream.is_active

    window.showNormal()
    window.show_tab("Photos")
    click_button(window.notification_banner, "Try again")
    assert stream.is_active
    assert window.identify_tab.canvas.isVisible()


def test_assumed_identity_of_new_live_face_ignores_its_occlusions(small_gallery_window, camera, wait_until_idle):
    tab = small_gallery_window.identify_tab
    true_identity = tab.details_panel.comparison_panel.model.true_identity
    camera.show_until_identified(compose_photo((read_demo_face(5, 1), 320, 240, 240)), "Person 05")
    true_identity.update_identity()
    tab.toolbar.block_size_slider.setValue(90)
    tab.live_controller.stream.seeked.emit()  # the next face gets the same track id

    camera.show_until_explained(compose_photo((read_demo_face(2, 1), 320, 240, 240)))
    true_identity.update_identity()
    wait_until_idle()

    assert true_identity.identity.person == "Person 02"


def test_live_panel_shows_distances_for_nearest_neighbor_method(small_gallery_window, camera, wait_until_idle):
    small_gallery_window.context.recognition_model.set_method("eigenfaces")
    wait_until_idle()
    face_panel = small_gallery_window.identify_tab.live_panel.face_panel
    camera.show_until_explained(compose_photo((read_demo_face(5, 1), 320, 240, 240)))

    assert not face_panel.grab().isNull()
    assert face_panel.candidate_bars.column_titles == ("Distance",)
