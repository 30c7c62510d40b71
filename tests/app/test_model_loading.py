"""The face models load in a job, and the window stays usable while a network is calibrated."""

import shutil
import threading

import pytest
from networks import save_toy_network
from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtWidgets import QLabel
from scenes import create_portrait, get_demo_path, save_image
from ui_actions import click_button, click_widget, drag_on_face, find_menu_action

from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.app.state import gallery_model
from ldmr_gui.face_analysis import calibration_fit
from ldmr_gui.face_analysis.models import Models, load_detector, resolve_channel_order, save_model_selection
from ldmr_gui.utils.errors import InputError

TIMEOUT_MS = 60_000
BGR_ACTION_TEXT = "The face network expects BGR"


@pytest.fixture
def network_path(tmp_path):
    """The path of the selected network, which has no calibration yet."""
    path = save_toy_network(tmp_path / "toy.onnx")
    save_model_selection(face_network=path)
    return path


@pytest.fixture
def calibration_gate(monkeypatch):
    """Calibration reports progress, and does not finish until this event is set."""
    gate = threading.Event()
    calibrate = calibration_fit.calibrate_on_demo_faces

    def calibrate_when_released(network, progress):
        while not gate.wait(0.02):
            progress.report_step(1, 4, "Calibrating the face network")
        return calibrate(network, progress)

    monkeypatch.setattr(calibration_fit, "calibrate_on_demo_faces", calibrate_when_released)
    return gate


@pytest.fixture
def start_window():
    """Return a function that shows a new window. Its `notification_texts` lists every notification."""
    windows = []
    crashes = []

    def create_window():
        window = MainWindow()
        window.notification_texts = []
        window.context.notifications.posted.connect(
            lambda notification: window.notification_texts.append(notification.text)
        )
        window.context.jobs.crashed.connect(crashes.append)
        window.show()
        windows.append(window)
        return window

    yield create_window
    for window in windows:
        window.shut_down()
        window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not crashes, crashes[0]


def wait_until_idle(qtbot, window):
    qtbot.waitUntil(lambda: not window.context.jobs.is_busy, timeout=10 * TIMEOUT_MS)


def wait_for_calibration_status(qtbot, window):
    def is_displayed():
        labels = window.statusBar().findChildren(QLabel)
        return any(label.isVisible() and label.text() == "Calibrating the face network… 1 of 4" for label in labels)

    qtbot.waitUntil(is_displayed, timeout=TIMEOUT_MS)


def get_network(window):
    return window.context.gallery_model.gallery.preparer.models.network


def test_startup_with_calibrated_network_loads_gallery_once_without_notification(
    qtbot, start_window, network_path, small_gallery, monkeypatch
):
    Models.load()
    loaded_networks = []
    load_gallery = gallery_model.load_gallery

    def record_load(directory, preparer, *arguments):
        loaded_networks.append(preparer.models.network.path)
        return load_gallery(directory, preparer, *arguments)

    monkeypatch.setattr(gallery_model, "load_gallery", record_load)
    window = start_window()
    window.open_gallery(small_gallery, [get_demo_path(2, 8)])

    assert window.identify_tab.prediction_panel.status_label.text() == "Loading the face models…"
    assert not window.gallery_panel.models_button.isVisible()
    wait_until_idle(qtbot, window)
    assert loaded_networks == [network_path]
    assert window.notification_texts == []
    assert window.identify_tab.current_probe.explanation.result.contributions is not None


def test_window_identifies_during_calibration_then_switches_to_the_network(
    qtbot, start_window, network_path, calibration_gate, small_gallery, tmp_path
):
    window = start_window()
    window.open_gallery(small_gallery, [save_image(create_portrait(2, 8), tmp_path / "photo.png")])

    qtbot.waitUntil(lambda: bool(window.identify_tab.current_probe.explanation), timeout=TIMEOUT_MS)
    wait_for_calibration_status(qtbot, window)
    assert window.identify_tab.current_probe.explanation.result.contributions is None
    assert window.gallery_panel.models_button.text() == "Calibrating…"
    assert not find_menu_action(window, BGR_ACTION_TEXT).isEnabled()
    assert window.notification_texts == []

    calibration_gate.set()
    wait_until_idle(qtbot, window)
    assert window.identify_tab.current_probe.explanation.result.contributions is not None


def test_resume_restarts_cancelled_calibration(qtbot, start_window, network_path, calibration_gate, small_gallery):
    window = start_window()
    window.open_gallery(small_gallery, [get_demo_path(2, 8)])
    qtbot.waitUntil(lambda: bool(window.identify_tab.current_probe.explanation), timeout=TIMEOUT_MS)
    wait_for_calibration_status(qtbot, window)

    click_widget(window.statusBar().cancel_button)
    wait_until_idle(qtbot, window)
    assert "canceled" in window.notification_banner.text_label.text()
    assert "with no face network" in window.notification_banner.text_label.text()
    assert get_network(window) is None

    click_button(window.notification_banner, "Dismiss")
    click_widget(window.gallery_panel.models_button)
    calibration_gate.set()
    click_button(window.notification_banner, "Resume")
    wait_until_idle(qtbot, window)
    assert get_network(window).path == network_path


def test_cancel_before_any_model_has_loaded_still_opens_the_gallery(qtbot, start_window, small_gallery, monkeypatch):
    def load_until_cancelled(progress):
        while not threading.Event().wait(0.02):
            progress.report_step(0, 0, "Loading the face models")

    monkeypatch.setattr("ldmr_gui.app.model_actions.load_models", load_until_cancelled)
    window = start_window()
    window.open_gallery(small_gallery, [get_demo_path(2, 8)])
    qtbot.waitUntil(window.statusBar().cancel_button.isVisible, timeout=TIMEOUT_MS)

    click_widget(window.statusBar().cancel_button)
    wait_until_idle(qtbot, window)

    assert window.identify_tab.current_probe.explanation.prediction.person == "Person 02"
    assert "canceled" in window.notification_banner.text_label.text()


def test_unreadable_network_keeps_the_detector_and_can_be_retried(
    qtbot, start_window, network_path, small_gallery, monkeypatch
):
    detector = load_detector()
    monkeypatch.setattr("ldmr_gui.app.state.model_loader.load_detector", lambda _: detector)
    backup_path = shutil.copy(network_path, network_path.with_suffix(".bak"))
    network_path.write_bytes(b"damaged")
    window = start_window()
    window.open_gallery(small_gallery)
    wait_until_idle(qtbot, window)

    assert "with no face network" in window.notification_banner.text_label.text()
    assert window.context.gallery_model.gallery.preparer.detector is detector

    shutil.copy(backup_path, network_path)
    click_button(window.notification_banner, "Try again")
    wait_until_idle(qtbot, window)
    assert get_network(window).path == network_path


@pytest.mark.parametrize("needs_calibration", [False, True])
def test_open_session_does_not_report_loading_network_as_missing(
    qtbot, start_window, network_path, small_gallery, tmp_path, request, needs_calibration
):
    session_path = tmp_path / "talk.ldmr-demo"
    first_window = start_window()
    first_window.open_gallery(small_gallery, [get_demo_path(2, 8)])
    wait_until_idle(qtbot, first_window)
    first_window.session_controller.save_session(session_path)
    wait_until_idle(qtbot, first_window)
    if needs_calibration:
        save_model_selection(bgr_face_network=network_path)
        request.getfixturevalue("calibration_gate")

    window = start_window()
    window.session_controller.open_session(session_path)
    qtbot.waitUntil(lambda: bool(window.identify_tab.current_probe.explanation), timeout=TIMEOUT_MS)
    if needs_calibration:
        wait_for_calibration_status(qtbot, window)
    else:
        wait_until_idle(qtbot, window)

    assert window.context.gallery_model.is_open(small_gallery)
    assert (get_network(window) is None) == needs_calibration
    assert window.notification_texts == []


def test_bgr_action_reloads_network_and_persists_channel_order(qtbot, start_window, network_path, small_gallery):
    window = start_window()
    window.open_gallery(small_gallery)
    wait_until_idle(qtbot, window)
    bgr_action = find_menu_action(window, BGR_ACTION_TEXT)

    for expected_order in "bgr", "rgb":
        bgr_action.trigger()
        wait_until_idle(qtbot, window)
        assert get_network(window).model.channel_order == expected_order
        assert resolve_channel_order(network_path) == expected_order
        assert bgr_action.isChecked() == (expected_order == "bgr")


def test_bgr_reload_failure_keeps_rgb_network(qtbot, start_window, network_path, small_gallery, monkeypatch):
    def fail_calibration(*_):
        raise InputError("The calibration failed.")

    window = start_window()
    window.open_gallery(small_gallery)
    wait_until_idle(qtbot, window)
    monkeypatch.setattr(calibration_fit, "calibrate_on_demo_faces", fail_calibration)

    find_menu_action(window, BGR_ACTION_TEXT).trigger()
    wait_until_idle(qtbot, window)

    assert (
        window.notification_banner.text_label.text()
        == "The calibration failed. The network toy.onnx stays in use, with RGB input."
    )
    assert not find_menu_action(window, BGR_ACTION_TEXT).isChecked()
    assert resolve_channel_order(network_path) == "rgb"


def test_brush_shows_a_draft_then_records_the_final_prediction(qtbot, start_window, network_path, small_gallery):
    window = start_window()
    window.open_gallery(small_gallery, [get_demo_path(2, 8)])
    wait_until_idle(qtbot, window)
    tab = window.identify_tab
    captions = []
    tab.current_probe.prediction_changed.connect(lambda: captions.append(tab.prediction_panel.detail_label.text()))

    drag_on_face(tab.canvas, (0.2, 0.7), (0.8, 0.7))
    wait_until_idle(qtbot, window)

    assert len(captions) > 1
    assert all("preliminary" in caption for caption in captions[:-1])
    assert "preliminary" not in captions[-1]
    expected_result = tab.current_probe.recognizer.identify(tab.current_probe.explanation.face)
    assert tab.prediction_model.get_prediction(tab.current_probe.key).confidence == expected_result.confidence
