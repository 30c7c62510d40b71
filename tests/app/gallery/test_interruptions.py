"""Labels and the undo history survive unplugged drives and failed writes."""

import errno
import random
import threading
from functools import partial

import pytest
from drives import RemovableDrive, create_tiny_gallery
from PySide6.QtCore import QObject
from PySide6.QtGui import QUndoStack
from scenes import get_demo_path
from ui_actions import click_button, find_menu_action, press_undo_shortcut, submit_name_dialog

from ldmr_gui.app.settings import AppSettings
from ldmr_gui.app.state import availability_monitor, gallery_model
from ldmr_gui.app.state.gallery_editor import GalleryEdit, GalleryEditor
from ldmr_gui.app.state.notifications import NotificationCenter
from ldmr_gui.app.state.undo import UndoHistory, UndoStep
from ldmr_gui.app.workers import JobManager
from ldmr_gui.gallery import journal, operations
from ldmr_gui.gallery.annotation_store import load_annotations
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """A tiny gallery on a drive. Its lock cannot be created while `is_read_only` is set."""
    drive = RemovableDrive(create_tiny_gallery(tmp_path / "gallery"))
    drive.is_read_only = False
    create_lock = journal.FileLock

    def create_lock_unless_read_only(path):
        if drive.is_read_only:
            raise OSError(errno.EROFS, "Read-only file system")
        return create_lock(path)

    monkeypatch.setattr(journal, "FileLock", create_lock_unless_read_only)
    monkeypatch.setattr(availability_monitor, "POLL_INTERVAL_MS", 20)
    return drive


def list_people(directory):
    return {path.parent.name for path in directory.glob("[!.]*/*.png")}


def test_window_resumes_after_unplugged_drive_and_failed_undo(drive, empty_window, wait_until_idle, qtbot):
    window = empty_window
    banner = window.notification_banner
    model = window.context.gallery_model
    model.open_gallery(drive.directory)
    wait_until_idle()
    window.identify_tab.add_files([get_demo_path(1, 8)])
    wait_until_idle()
    drive.unplug()
    find_menu_action(window, "Label…").trigger()
    submit_name_dialog(window, "Cleo")
    model.reload_gallery()
    wait_until_idle()
    assert "unplugged" in banner.text_label.text()
    assert model.people == ["Ada", "Ben", "Cleo"]
    drive.plug_in()
    qtbot.waitUntil(banner.isHidden, timeout=60_000)
    wait_until_idle()
    assert load_annotations(drive.directory).people == {"Cleo"}

    window.context.selection.select_person("Ben")
    find_menu_action(window, "Remove…").trigger()
    click_button(window, "Remove")
    wait_until_idle()
    drive.is_read_only = True
    for _ in range(2):
        assert press_undo_shortcut(window) == "Undo removing Ben"
        wait_until_idle()
        assert "Read-only" in banner.text_label.text()
    click_button(banner, "Skip this step")
    assert press_undo_shortcut(window) == "Undo labeling 1 face as Cleo"


def test_gallery_that_is_unplugged_at_start_opens_when_it_returns(drive, editor_fixture, qtbot):
    model, _, _, wait_until_idle = editor_fixture
    drive.unplug(leave_mount_point=False)
    model.open_gallery(drive.directory)
    wait_until_idle()
    assert model.gallery is None
    drive.plug_in()
    qtbot.waitUntil(lambda: model.people == ["Ada", "Ben"], timeout=60_000)


@pytest.fixture
def editor_fixture(drive, qtbot):
    """The gallery model, the editor and the undo history without a window, and a function that waits for their jobs."""
    parent = QObject()
    jobs = JobManager(parent)
    crashes = []
    jobs.crashed.connect(crashes.append)
    notifications = NotificationCenter(parent)
    history = UndoHistory(notifications, parent)
    history.activate_stack(QUndoStack(parent))
    model = gallery_model.GalleryModel(jobs, AppSettings(), notifications, parent)
    editor = GalleryEditor(jobs, notifications, model, history, parent)

    def is_idle():
        return not (jobs.is_busy or (drive.is_plugged and model.availability_monitor.is_watching(drive.directory)))

    yield model, editor, history, partial(qtbot.waitUntil, is_idle, timeout=60_000)
    jobs.shut_down()
    assert not crashes, crashes[0]


@pytest.mark.parametrize("seed", range(3))
def test_gallery_matches_undo_history_after_random_interruptions(drive, editor_fixture, seed):
    """Each step enrolls a new person, with or without a label. The gallery must hold exactly the applied steps."""
    model, editor, history, wait_until_idle = editor_fixture
    rng = random.Random(seed)
    stack = history.activeStack()
    model.open_gallery(drive.directory)
    wait_until_idle()

    def push_step(person, is_labeled):
        edit = GalleryEdit(
            person, partial(operations.add_images, images=[EnrollmentImage(get_demo_path(3, 1), person)])
        )
        if is_labeled:
            editor.apply_annotations(drive.directory, person, [Annotation(person, FULL_IMAGE_CROP, person)], edit)
        else:
            editor.apply_edit(drive.directory, edit)

    for round_index in range(8):
        interruption = rng.choice(["none", "read-only", "missing", "empty"])
        drive.is_read_only = interruption == "read-only"
        if interruption in ("missing", "empty"):
            drive.unplug(leave_mount_point=interruption == "empty")
        for action_index in range(rng.randint(1, 4)):
            action = rng.choice(["undo", "undo", "redo"] + ([] if drive.is_read_only else ["Labeled", "Enrolled"] * 2))
            if action in ("undo", "redo"):
                previous_index = stack.index()
                getattr(history, f"{action}_action").trigger()
                wait_until_idle()
                assert not drive.is_read_only or stack.index() == previous_index
            else:
                push_step(f"{action} {round_index} {action_index}", action == "Labeled")
                wait_until_idle()
        drive.is_read_only = False
        if not drive.is_plugged:
            drive.plug_in()
        elif interruption == "read-only":
            editor.save_annotations()
        wait_until_idle()
        applied_people = {stack.text(index) for index in range(stack.index())}
        assert list_people(drive.directory) == {"Ada", "Ben"} | applied_people
        assert load_annotations(drive.directory).people == {name for name in applied_people if "Labeled" in name}


@pytest.mark.parametrize("action_names", [["undo", "undo"], ["undo", "undo", "undo", "redo", "redo"]])
def test_undo_of_label_is_ordered_after_queued_transactions(drive, editor_fixture, action_names):
    model, editor, history, wait_until_idle = editor_fixture
    model.open_gallery(drive.directory)
    wait_until_idle()
    for person in ("Cleo", "Ada"):
        editor.apply_annotations(drive.directory, person, [Annotation("image", FULL_IMAGE_CROP, person)])
    set_label = partial(operations.set_annotations, annotations=[Annotation("image", FULL_IMAGE_CROP, "Ben")])
    editor.apply_edit(drive.directory, GalleryEdit("Ben", set_label))
    wait_until_idle()

    actions_triggered = threading.Event()
    editor.write_worker.submit_job(lambda _: actions_triggered.wait(60), lambda _: None)
    for action_name in action_names:
        getattr(history, f"{action_name}_action").trigger()
    actions_triggered.set()
    wait_until_idle()

    expected_people = {history.activeStack().undoText()}
    assert load_annotations(drive.directory).people == model.annotations.people == expected_people


@pytest.mark.parametrize("is_labeled", [False, True])
def test_failed_undo_can_be_retried_after_a_newer_step(drive, editor_fixture, is_labeled):
    model, editor, history, wait_until_idle = editor_fixture
    stack = history.activeStack()
    model.open_gallery(drive.directory)
    wait_until_idle()
    edit = GalleryEdit("Cleo", partial(operations.add_images, images=[EnrollmentImage(get_demo_path(3, 1), "Cleo")]))
    if is_labeled:
        editor.apply_annotations(drive.directory, "Cleo", [Annotation("photo", FULL_IMAGE_CROP, "Cleo")], edit)
    else:
        editor.apply_edit(drive.directory, edit)
    wait_until_idle()

    drive.is_read_only = True
    history.undo_action.trigger()
    applied_states = []
    history.push_step(UndoStep("newer", applied_states.append, "old", "new"))  # before the failure is reported
    wait_until_idle()
    assert [stack.text(index) for index in range(stack.index())] == ["Cleo", "newer"]
    assert ("Cleo" in model.annotations.people) == is_labeled

    drive.is_read_only = False
    for _ in range(2):
        history.undo_action.trigger()
    wait_until_idle()
    assert applied_states == ["new", "old"]
    assert list_people(drive.directory) == {"Ada", "Ben"}
    assert not load_annotations(drive.directory).people


def test_unplugged_warning_is_withdrawn_when_its_photo_directory_is_forgotten(drive, editor_fixture, tmp_path):
    model, editor, _, wait_until_idle = editor_fixture
    photo_directory = tmp_path / "drive" / "album"
    model.open_gallery(drive.directory)
    wait_until_idle()

    def set_directories(*directories):
        edit = GalleryEdit(
            "directories", lambda transaction: operations.set_photo_directories(transaction, directories)
        )
        editor.apply_edit(drive.directory, edit)
        wait_until_idle()

    set_directories(photo_directory)
    model.availability_monitor.report_unavailable(photo_directory)
    withdrawn_warnings = []
    editor._notifications.withdrawn.connect(withdrawn_warnings.append)
    set_directories()
    assert ["unplugged" in warning.text for warning in withdrawn_warnings] == [True]
    assert not model.availability_monitor.is_watching(photo_directory)
