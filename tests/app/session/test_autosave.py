"""The user's work across restarts, through the main window."""

import errno
import random
import shutil

import pytest
from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtWidgets import QMessageBox
from scenes import get_demo_path, read_demo_face
from ui_actions import click_button, find_menu_action

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.app.photos.directory_controller import PhotoDirectoryController
from ldmr_gui.app.session import schema
from ldmr_gui.app.session.storage import get_autosave_path
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import FaceId

TIMEOUT_MS = 60_000
FACE_IDS = [FaceId("image", x, 0.5) for x in (0.1, 0.2, 0.3)]


def copy_people(directory, person_numbers, image_numbers):
    for person_number in person_numbers:
        for image_number in image_numbers:
            source = get_demo_path(person_number, image_number)
            (directory / source.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, directory / source.parent.name)
    return directory


class Application:
    """Starts and closes windows as `ldmr-gui` does."""

    def __init__(self, qtbot):
        self.qtbot = qtbot
        self.window = None

    def start_window(self, gallery_directory=None, probe_paths=()):
        self.delete_window()
        self.window = MainWindow()
        self.window.context.jobs.crashed.connect(pytest.fail)
        self.window.autosave.is_enabled = True
        if gallery_directory:
            self.window.open_gallery(gallery_directory, probe_paths)
        else:
            self.window.autosave.resume_last_session()
        self.window.show()
        self.wait_until_idle()
        return self.window

    def delete_window(self):
        if self.window:
            self.window.shut_down()
            self.window.deleteLater()
            QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def wait_until_idle(self):
        def is_idle():
            QCoreApplication.sendPostedEvents(None, QEvent.Type.MetaCall)
            return not self.window.context.jobs.is_busy

        self.qtbot.waitUntil(is_idle, timeout=TIMEOUT_MS)

    def close_window(self):
        self.window.close()
        self.qtbot.waitUntil(self.window.isHidden, timeout=TIMEOUT_MS)

    def answer_prompt(self, label):
        (message_box,) = [box for box in self.window.findChildren(QMessageBox) if box.isVisible()]
        text = message_box.text()
        click_button(message_box, label)
        self.wait_until_idle()
        return text

    def paint_mask(self):
        click_button(self.window.identify_tab, "Mask")
        self.wait_until_idle()

    def run_experiment(self):
        self.window.context.recognition_model.set_method("crc")
        tab = self.window.show_tab("Robustness")
        page = tab.show_page("Accuracy curves")
        page.method_picker.set_selected_methods(["crc"])
        page.occlusion_step_spinbox.setValue(45)
        page.start_experiment()
        self.wait_until_idle()
        self.window.show_tab("Identify")
        return page

    def list_work(self):
        """Return the names of the probes with work, and the ids of the open gallery's experiments."""
        probes = self.window.identify_tab.probe_list.probes_by_id.values()
        return [probe.name for probe in probes if probe.has_work], [
            *self.window.context.experiment_results.results_by_id
        ]


@pytest.fixture
def application(qtbot, tmp_path, monkeypatch):
    """An `Application` whose bundled demo has two people and one probe."""
    resources = tmp_path / "resources"
    demo_gallery = copy_people(resources / "gallery", [7, 8], [1, 2])
    demo_probes = copy_people(resources / "probes", [7], [8])
    for module in ("main_window", "session.autosave", "session.controller"):
        monkeypatch.setattr(f"ldmr_gui.app.{module}.DEMO_GALLERY_DIRECTORY", demo_gallery)
    for module in ("main_window", "identify.probe"):
        monkeypatch.setattr(f"ldmr_gui.app.{module}.DEMO_PROBES_DIRECTORY", demo_probes)
    monkeypatch.setattr("ldmr_gui.gallery.loader.RESOURCES_DIRECTORY", resources)
    monkeypatch.setattr("ldmr_gui.app.session.autosave.POLL_INTERVAL_MS", 20)
    application = Application(qtbot)
    yield application
    application.delete_window()


@pytest.fixture
def drive(tmp_path):
    """A directory with a gallery of three people and the probes 8.png and 9.png."""
    copy_people(tmp_path / "drive" / "gallery", [1, 2, 3], [1, 2, 3])
    copy_people(tmp_path / "drive" / "probes", [2], [8, 9])
    return tmp_path / "drive"


def test_work_survives_another_gallery_and_an_empty_mount_point(application, drive, tmp_path, qtbot):
    expected_work = (["8.png"], ["Accuracy curves"])
    other_gallery = copy_people(tmp_path / "other", [4, 5], [1, 2])
    window = application.start_window(drive / "gallery", [drive / "probes"])
    application.paint_mask()
    page = application.run_experiment()
    cluster_key = object()
    overrides = dict(zip(FACE_IDS, [cluster_key, cluster_key, None], strict=True))
    window.context.cluster_edits.set_overrides(drive / "gallery", overrides)
    for directory in (other_gallery, drive / "gallery"):
        window.context.gallery_model.open_gallery(directory)
        application.wait_until_idle()
        assert bool(page.run.results) == (directory != other_gallery)
    application.close_window()
    expected_content = get_autosave_path().read_bytes()

    application.start_window(other_gallery, [drive / "probes" / "Person 02" / "9.png"])
    assert application.list_work() == ([], [])
    application.paint_mask()
    application.close_window()

    unplugged_drive = drive.rename(tmp_path / "unplugged")
    (drive / "gallery").mkdir(parents=True)
    window = application.start_window()
    assert f"{drive / 'gallery'} is not available" in window.notification_banner.text_label.text()
    label = Annotation("image", FULL_IMAGE_CROP, "Ada", ("Ben",))
    window.context.gallery_editor.apply_annotations(window.context.gallery_editor.directory, "labeling", [label])
    application.close_window()
    assert get_autosave_path().read_bytes() == expected_content

    window = application.start_window()
    assert list(window.context.gallery_model.annotations) == [label]
    shutil.rmtree(drive)
    unplugged_drive.rename(drive)
    qtbot.waitUntil(lambda: application.list_work() == expected_work, timeout=TIMEOUT_MS)
    assert len(window.identify_tab.probe_list.probes_by_id) == 2
    assert window.context.recognition_model.method == "crc"
    assert "not available" not in window.notification_banner.text_label.text() or window.notification_banner.isHidden()
    first_key, second_key, third_key = map(window.context.cluster_edits.get_overrides(drive / "gallery").get, FACE_IDS)
    assert first_key is second_key is not None
    assert third_key is None
    window.context.gallery_model.open_gallery(other_gallery)
    application.wait_until_idle()
    assert application.list_work() == (["8.png", "9.png"], [])


def test_random_operations_and_kills_lose_no_work(application, drive, tmp_path, qtbot, monkeypatch):
    monkeypatch.setattr("ldmr_gui.app.session.autosave.SAVE_DELAY_MS", 0)
    generator = random.Random(3)
    directories = [drive / "gallery", copy_people(tmp_path / "other", [4, 5], [1, 2])]
    operations = ["paste"] * 3 + ["capture", "remove", "switch", "switch", "close", "kill"]
    generator.shuffle(operations)
    expected_names = set()
    window = application.start_window(directories[0])
    for index, operation in enumerate(["paste", "paste", *operations]):
        probe_list = window.identify_tab.probe_list
        if operation in ("paste", "capture"):
            probe_list.add_probe(Probe(read_demo_face(1, 8), str(index), is_camera_frame=operation == "capture"))
            expected_names.update([str(index)] if operation == "paste" else [])
        elif operation == "remove":
            for probe in list(probe_list.probes_by_id.values())[:1]:
                probe_list.remove_probes([probe.probe_id])
                expected_names.discard(probe.name)
        elif operation == "switch":
            window.context.gallery_model.open_gallery(generator.choice(directories))
        else:
            window.autosave.is_enabled = operation == "close"  # A killed process does not save on exit.
            window = application.start_window(generator.choice(directories))
        application.wait_until_idle()
        qtbot.wait(5)  # The save timer fires.
        application.wait_until_idle()
    window = application.start_window(directories[0])
    window.context.gallery_model.open_gallery(directories[1])
    application.wait_until_idle()
    assert sorted(application.list_work()[0]) == sorted(expected_names)


def test_close_asks_about_camera_frames_and_reports_a_failed_save(application, drive, monkeypatch):
    window = application.start_window(drive / "gallery")
    window.identify_tab.probe_list.add_probe(Probe(read_demo_face(1, 8), "Pasted"))
    window.identify_tab.probe_list.add_probe(Probe(read_demo_face(2, 8), "Camera", is_camera_frame=True))
    application.wait_until_idle()

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(schema, "replace_file", raise_disk_full)
        window.close()
        assert "1 camera capture" in application.answer_prompt("Discard")
        assert "space left" in application.answer_prompt("Cancel")
    assert window.isVisible()
    for answer, expected_names in [("Discard", ["Pasted"]), ("Keep", ["Pasted", "Camera"])]:
        with monkeypatch.context() as patch:
            patch.setattr(window, "shut_down", lambda: None)
            window.close()
            application.answer_prompt(answer)
        session = schema.read_session(get_autosave_path())
        assert [probe.name for probe in session.probes] == expected_names
        assert len(session.images) == len(expected_names)
        assert window.isHidden()
        window._is_close_confirmed = False
        window.show()


def test_paint_survives_a_saved_demo_and_an_absent_file(application, drive, tmp_path, qtbot):
    window = application.start_window(drive / "gallery", [drive / "probes"])
    window.session_controller.save_session(drive / "Talk.ldmr-demo")
    application.paint_mask()
    application.run_experiment()
    window.session_controller.open_session(drive / "Talk.ldmr-demo")
    application.wait_until_idle()
    assert application.list_work() == ([], [])
    (drive / "probes").rename(tmp_path / "unplugged")

    window = application.start_window()
    assert "Your work on them is kept" in window.notification_banner.text_label.text()
    window.autosave.create_writer()()
    assert [probe.name for probe in schema.read_session(get_autosave_path()).probes] == ["8.png"]
    (tmp_path / "unplugged").rename(drive / "probes")
    qtbot.waitUntil(lambda: application.list_work() == (["8.png"], ["Accuracy curves"]), timeout=TIMEOUT_MS)


def test_removals_clear_the_last_session_at_once(application, drive, tmp_path):
    album = tmp_path / "private album"
    album.mkdir()
    shutil.copy(get_demo_path(1, 8), album)
    window = application.start_window(drive / "gallery", [drive / "probes", album])
    directory_controller = PhotoDirectoryController(window.context, window)
    directory_controller.add_directory(album)
    application.run_experiment()
    window.context.cluster_edits.set_overrides(drive / "gallery", dict.fromkeys([FaceId("photo", 0, 0), FACE_IDS[0]]))
    window.autosave.create_writer()()
    assert all(text in get_autosave_path().read_text() for text in ("Person 02", album.name))

    assert len(schema.read_session(get_autosave_path()).cluster_edits) == 2
    directory_controller.remove_directory(album, frozenset(["photo"]))
    application.answer_prompt("Forget")
    assert album.name not in get_autosave_path().read_text()
    assert schema.read_session(get_autosave_path()).cluster_edits == [(*FACE_IDS[0], None)]
    assert schema.read_session(get_autosave_path()).experiments

    window.context.selection.select_person("Person 02")
    find_menu_action(window, "Remove…").trigger()
    application.answer_prompt("Remove")
    assert "Person 02" not in get_autosave_path().read_text()

    window.context.undo_history.undo_action.trigger()
    application.wait_until_idle()
    assert schema.read_session(get_autosave_path()).experiments
