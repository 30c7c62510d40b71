"""The first run, from launch to a prediction on the user's own people, with every click and drop counted."""

import os
import stat

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QWindow
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication
from scenes import create_portrait, get_demo_path, read_demo_face, save_image
from ui_actions import drop_files

from ldmr_gui.app.gallery import image_groups
from ldmr_gui.app.session.storage import SessionStorage, get_gallery_directory
from ldmr_gui.gallery.default_gallery import ensure_default_gallery, get_default_gallery_directory
from ldmr_gui.io.camera import VideoSource
from ldmr_gui.tracking import frame_selection
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY
from ldmr_gui.utils.progress import NULL_PROGRESS

MAX_CLICK_COUNT = 5
TIMEOUT_MS = 60_000


class ClickCounter(QObject):
    """Counts the mouse presses and drops that a window and its enrollment dialog receive."""

    def __init__(self, window):
        super().__init__(window)
        self.click_count = 0
        for top_level in (window, window.gallery_actions.enrollment_dialog):
            top_level.winId()  # creates the native window
            top_level.installEventFilter(self)
            top_level.windowHandle().installEventFilter(self)

    def eventFilter(self, watched, event):
        counted_type = QEvent.Type.MouseButtonPress if isinstance(watched, QWindow) else QEvent.Type.Drop
        self.click_count += event.type() == counted_type
        return False


@pytest.fixture
def click_counter(launched_window):
    return ClickCounter(launched_window)


@pytest.fixture(autouse=True)
def fast_demo(monkeypatch, tmp_path, session_home_directory):
    """Give the demo one probe, and share its face cache among these tests."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: session_home_directory / "first run cache")
    save_image(read_demo_face(3, 8), tmp_path / "demo probes" / "Person 03" / "8.png")
    monkeypatch.setattr("ldmr_gui.app.main_window.DEMO_PROBES_DIRECTORY", tmp_path / "demo probes")


@pytest.fixture
def launched_window(empty_window, wait_until_idle):
    """The window as `ldmr-gui` first shows it."""
    empty_window.autosave.is_enabled = True
    empty_window.autosave.resume_last_session()
    wait_until_idle()
    return empty_window


def click_on_screen(window, text):
    """Click the position of the button `text` in `window`, which fails if the button is disabled or covered."""
    QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
    (button,) = [
        button
        for button in window.findChildren(QAbstractButton)
        if button.isVisible() and button.window() is window and button.text() == text
    ]
    position = button.mapTo(window, button.rect().center())
    assert button.isEnabled() and window.childAt(position) is button
    QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=position)


def type_text(text):
    """Type `text` into whichever window has the focus, without waiting for the application."""
    for character in text:
        QTest.keyClick(QApplication.focusWindow(), Qt.Key.Key_Return if character == "\r" else character)


def save_portraits(person_number, directory):
    return [save_image(create_portrait(person_number, number), directory / f"{number}.png") for number in (1, 2, 3)]


def count_enrolled_images(window):
    return {person: len(faces) for person, faces in window.context.gallery_model.gallery.faces_by_person.items()}


def test_dropped_photos_give_a_prediction_within_five_clicks(
    launched_window, click_counter, wait_until_idle, qtbot, tmp_path
):
    window = launched_window
    directory = get_default_gallery_directory()
    assert window.identify_tab.current_probe.explanation

    click_on_screen(window, "Add my own people")
    type_text("Amelie")
    dialog = window.gallery_actions.enrollment_dialog
    qtbot.waitUntil(lambda: dialog.model.label == "Amelie")
    assert dialog.model_offer.download_button.isVisible()
    assert drop_files(dialog, dialog.drop_view, *save_portraits(2, tmp_path)) == Qt.DropAction.CopyAction
    wait_until_idle()
    assert dialog.staging_view.isVisible()
    assert window.context.gallery_model.gallery.is_demo
    assert not directory.exists()
    click_on_screen(dialog, "Save 3 images")
    wait_until_idle()
    drop_files(window, window.identify_tab, save_image(create_portrait(2, 8), tmp_path / "probe.png"))
    wait_until_idle()

    assert window.identify_tab.prediction_panel.headline_label.text() == "Amelie"
    assert click_counter.click_count == 4 <= MAX_CLICK_COUNT
    assert window.gallery_panel.title_label.text() == "My gallery"
    assert not window.gallery_panel.welcome_card.isVisible()
    assert len(list((directory / "Amelie").iterdir())) == 3
    assert os.name == "nt" or stat.S_IMODE(directory.stat().st_mode) == 0o700
    window.autosave.create_writer()()
    assert get_gallery_directory(SessionStorage().read_last_session()) == directory

    window.open_gallery()
    wait_until_idle()
    click_on_screen(window, "Open My gallery")
    wait_until_idle()
    assert count_enrolled_images(window) == {"Amelie": 3}


def test_camera_gives_a_prediction_within_five_clicks(
    launched_window, click_counter, install_fake_camera, qtbot, monkeypatch
):
    window = launched_window
    portrait = create_portrait(2, 1)
    install_fake_camera([portrait, portrait + np.uint8(1)] * 5000)
    monkeypatch.setattr("ldmr_gui.app.camera.stream.list_cameras", lambda: [VideoSource("Test camera", 99)])
    monkeypatch.setattr(frame_selection, "POSE_DURATION_SECONDS", 0.05)

    click_on_screen(window, "Use the camera")
    type_text("Amelie")
    dialog = window.gallery_actions.enrollment_dialog
    qtbot.waitUntil(lambda: dialog.model.can_save, timeout=TIMEOUT_MS)
    assert dialog.preview_view.isVisible()
    click_on_screen(dialog, dialog.save_button.text())

    headline_label = window.identify_tab.live_panel.headline_label
    qtbot.waitUntil(lambda: headline_label.text() == "Amelie", timeout=TIMEOUT_MS)
    assert headline_label.isVisible()
    assert click_counter.click_count == 2 <= MAX_CLICK_COUNT


def test_camera_start_without_camera_enrolls_dropped_directories(empty_window, wait_until_idle, monkeypatch, tmp_path):
    window = empty_window
    monkeypatch.setattr("ldmr_gui.app.camera.stream.list_cameras", list)
    for person_number, name in [(2, "Ada"), (4, "IMG"), (5, "Misc")]:
        save_image(create_portrait(person_number, 1), tmp_path / "people" / name / "1.png")
    window.open_gallery()

    click_on_screen(window, "Use the camera")
    wait_until_idle()
    dialog = window.gallery_actions.enrollment_dialog
    assert dialog.drop_view.isVisible()
    assert dialog.drop_view.title_label.text().startswith("No camera was found")
    drop_files(dialog, dialog.drop_view, tmp_path / "people")
    wait_until_idle()
    type_text("\rBen")  # The name is typed while Ada is being saved.
    wait_until_idle()
    QTest.qWait(50)
    assert dialog.model.label == "Ben"
    type_text("\r")
    wait_until_idle()
    assert dialog.model.label == "Misc"
    assert dialog.prompt_label.text() == "Nothing is stored until you save"
    click_on_screen(dialog, "Cancel")

    assert count_enrolled_images(window) == {"Ada": 1, "Ben": 1}
    assert not window.identify_tab.live_controller.stream.error_message


def test_unread_demo_probes_do_not_enter_default_gallery(empty_window, wait_until_idle):
    save_image(read_demo_face(2, 1), ensure_default_gallery() / "Ada" / "1.png")
    empty_window.context.gallery_model.open_gallery(DEMO_GALLERY_DIRECTORY)
    empty_window.identify_tab.add_files([DEMO_PROBES_DIRECTORY / "Person 03"])
    click_on_screen(empty_window, "Add my own people")
    wait_until_idle()
    assert count_enrolled_images(empty_window) == {"Ada": 1}
    assert not empty_window.identify_tab.probe_list.probes_by_id


def test_model_offer_reports_failed_download_and_hides_once_models_load(
    empty_window, wait_until_idle, monkeypatch, request
):
    def fail_download(_progress):
        raise InputError("There is no connection.")

    monkeypatch.setattr("ldmr_gui.app.model_actions.download_models", fail_download)
    wait_until_idle()
    empty_window.gallery_actions.add_person(paths=[get_demo_path(2, 1)])
    dialog = empty_window.gallery_actions.enrollment_dialog
    assert "masked faces are often missed" in dialog.model_offer.text_label.text()
    click_on_screen(dialog, "Download (39 MB)")
    wait_until_idle()
    assert dialog.model_offer.text_label.text() == "There is no connection."
    assert dialog.model_offer.download_button.isEnabled()

    empty_window.context.gallery_model.set_models(request.getfixturevalue("real_models"))
    assert not dialog.model_offer.isVisible()
    assert dialog.model.image_count == 1


def test_list_image_groups_names_directories_and_limits_file_count(monkeypatch):
    first_path = get_demo_path(1, 1)
    directory = get_demo_path(2, 1).parent
    groups, _ = image_groups.list_image_groups([first_path, directory], NULL_PROGRESS)
    assert [(group.name, len(group.paths)) for group in groups] == [("", 1), ("Person 02", 7)]
    monkeypatch.setattr(image_groups, "MAX_FILE_COUNT", 6)
    with pytest.raises(InputError, match="At most 6 files"):
        image_groups.list_image_groups([directory], NULL_PROGRESS)
