"""Annotations and gallery edits through the main window: no data is lost, and every step can be undone."""

import csv
import shutil
import threading

import pytest
from portability import create_symlink_or_skip, get_supported_path_or_skip
from PySide6.QtWidgets import QMessageBox
from scenes import compose_photo, get_demo_path, iter_moving_frames, read_demo_face, save_image, save_video
from ui_actions import (
    click_button,
    click_item,
    click_review_item,
    click_widget,
    drag_on_face,
    find_menu_action,
    press_undo_shortcut,
    submit_name_dialog,
    type_name,
)

from ldmr_gui import load_gallery
from ldmr_gui.app.camera.source_menu import prompt_and_open_video
from ldmr_gui.gallery.annotation_store import load_annotations
from ldmr_gui.gallery.journal import TRASH_DIRECTORY_NAME
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.tracking import frame_selection
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

TIMEOUT_MS = 60_000


def count_images_by_person(directory):
    return {
        person_directory.name: len(list(person_directory.iterdir()))
        for person_directory in directory.iterdir()
        if not person_directory.name.startswith(".")
    }


def trigger_person_action(window, person, action_text):
    window.context.selection.select_person(person)
    find_menu_action(window, action_text).trigger()


def remove_person(window, person):
    trigger_person_action(window, person, "Remove…")
    click_button(window, "Remove")


def label_selection(window, person):
    find_menu_action(window, "Label…").trigger()
    submit_name_dialog(window, person)


def get_message_box_text(window):
    return " ".join(message_box.text() for message_box in window.findChildren(QMessageBox) if message_box.isVisible())


@pytest.fixture
def export_by_person(small_gallery_window, stub_file_dialogs, wait_until_idle, tmp_path, qtbot):
    """A function that runs the "Images by person" action, and returns the number of copied images per person."""

    def export_images():
        output_directory = tmp_path / "out"
        output_directory.mkdir()
        stub_file_dialogs(output_directory)
        find_menu_action(small_gallery_window, "Images by person").trigger()
        qtbot.waitUntil(lambda: not small_gallery_window.identify_tab.get_close_warning(), timeout=TIMEOUT_MS)
        wait_until_idle()
        return count_images_by_person(output_directory)

    return export_images


@pytest.fixture
def copy_allowed(monkeypatch):
    """An event that blocks every image copy until it is set."""
    event = threading.Event()
    read_source = EnrollmentImage.read_source

    def read_source_when_allowed(image, output_directory):
        return event.wait(30) and read_source(image, output_directory)

    monkeypatch.setattr(EnrollmentImage, "read_source", read_source_when_allowed)
    yield event
    event.set()


def enroll_files(window, stub_file_dialogs, qtbot, person, *paths):
    click_button(window, "Add a person")
    dialog = window.gallery_actions.enrollment_dialog
    type_name(dialog.name_field, person)
    stub_file_dialogs(*paths)
    click_button(dialog, "Choose files…")
    qtbot.waitUntil(lambda: not dialog.model.staging.is_checking, timeout=TIMEOUT_MS)
    click_widget(dialog.save_button)


def test_merge_of_symlinked_person_preserves_link_target(empty_window, small_gallery, wait_until_idle, tmp_path):
    link_target = shutil.copytree(DEMO_GALLERY_DIRECTORY / "Person 09", tmp_path / "album")
    create_symlink_or_skip(small_gallery / "Linked", "../album")
    empty_window.open_gallery(small_gallery)
    wait_until_idle()
    trigger_person_action(empty_window, "Linked", "Merge")
    submit_name_dialog(empty_window, "Person 01")
    click_button(empty_window, "Merge")
    wait_until_idle()
    assert len(list(link_target.iterdir())) == 7
    assert len(empty_window.context.gallery_model.gallery.faces_by_person["Person 01"]) == 14


def test_edit_applies_to_gallery_that_was_open_at_prompt(
    small_gallery_window, small_gallery, wait_until_idle, tmp_path
):
    other_gallery = shutil.copytree(small_gallery, tmp_path / "other")
    small_gallery_window.context.gallery_model.open_gallery(other_gallery)
    trigger_person_action(small_gallery_window, "Person 03", "Remove…")
    wait_until_idle()
    click_button(small_gallery_window, "Remove")
    wait_until_idle()
    assert "Person 03" not in count_images_by_person(small_gallery)
    assert "Person 03" in count_images_by_person(other_gallery)
    assert small_gallery_window.notification_banner.text_label.text().startswith("In gallery: Removed Person 03")


def test_close_waits_for_pending_writes(small_gallery_window, small_gallery, stub_file_dialogs, qtbot, copy_allowed):
    enroll_files(
        small_gallery_window, stub_file_dialogs, qtbot, "Ada", *(DEMO_GALLERY_DIRECTORY / "Person 09").iterdir()
    )
    label_selection(small_gallery_window, "Ben")
    assert not small_gallery_window.close()
    copy_allowed.set()
    qtbot.waitUntil(small_gallery_window.isHidden, timeout=TIMEOUT_MS)
    assert count_images_by_person(small_gallery)["Ada"] == 7
    assert load_annotations(small_gallery).people == {"Ben"}


def test_cancel_rolls_back_running_edit_and_keeps_queued_edit(
    small_gallery_window, small_gallery, stub_file_dialogs, qtbot, wait_until_idle, copy_allowed
):
    enroll_files(
        small_gallery_window, stub_file_dialogs, qtbot, "Ada", *(DEMO_GALLERY_DIRECTORY / "Person 09").iterdir()
    )
    label_selection(small_gallery_window, "Ben")
    small_gallery_window.statusBar().cancel_button.click()
    copy_allowed.set()
    wait_until_idle()
    assert "Ada" not in count_images_by_person(small_gallery)
    assert load_annotations(small_gallery).people == {"Ben"}
    assert press_undo_shortcut(small_gallery_window) == "Undo labeling 1 face as Ben"
    assert press_undo_shortcut(small_gallery_window) == "Undo"


def test_video_frames_are_retained_after_failed_save(
    small_gallery_window, synchronous_playback, small_gallery, stub_file_dialogs, wait_until_idle, tmp_path, monkeypatch
):
    monkeypatch.setattr(frame_selection, "POSE_DURATION_SECONDS", 0.15)
    (small_gallery / MANIFEST_FILE_NAME).write_text("{")
    click_button(small_gallery_window, "Add a person")
    dialog = small_gallery_window.gallery_actions.enrollment_dialog
    type_name(dialog.name_field, "Ada")
    faces = [read_demo_face(2, image_number) for image_number in range(1, 5)]
    stub_file_dialogs(save_video(iter_moving_frames(faces, 8), tmp_path / "enroll.avi", 20))
    prompt_and_open_video(dialog, dialog.model.stream)
    wait_until_idle()
    frame_count = len(dialog.model.selected_frames)
    click_widget(dialog.save_button)
    wait_until_idle()
    assert "still here" in dialog.prompt_label.text()
    assert "Ada" not in count_images_by_person(small_gallery)
    assert not small_gallery_window.close()
    assert "camera" in get_message_box_text(small_gallery_window)
    click_button(small_gallery_window.findChild(QMessageBox), "Cancel")
    (small_gallery / MANIFEST_FILE_NAME).unlink()
    click_widget(dialog.save_button)
    wait_until_idle()
    assert dialog.isHidden()
    assert count_images_by_person(small_gallery)["Ada"] == frame_count > 0


def test_label_is_retained_after_failed_save_and_close_prompts(
    small_gallery_window, small_gallery, wait_until_idle, tmp_path
):
    small_gallery.rename(tmp_path / "moved")
    label_selection(small_gallery_window, "Ada")
    wait_until_idle()
    assert not small_gallery.exists()
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text() == "Ada"
    assert not small_gallery_window.close()
    assert "could not be stored" in get_message_box_text(small_gallery_window)
    click_button(small_gallery_window.findChild(QMessageBox), "Cancel")
    wait_until_idle()
    (tmp_path / "moved").rename(small_gallery)
    small_gallery_window.close()
    wait_until_idle()
    assert load_annotations(small_gallery).people == {"Ada"}


def test_trash_failure_leaves_removed_images_restorable(small_gallery_window, small_gallery, wait_until_idle):
    remove_person(small_gallery_window, "Person 03")
    wait_until_idle()
    find_menu_action(small_gallery_window, "Move the removed").trigger()
    click_button(small_gallery_window, "Move to trash")
    wait_until_idle()
    assert "They stay in" in small_gallery_window.notification_banner.text_label.text()
    assert len(list((small_gallery / TRASH_DIRECTORY_NAME).rglob("*.png"))) == 7
    assert press_undo_shortcut(small_gallery_window) == "Undo removing Person 03"
    wait_until_idle()
    assert len(small_gallery_window.context.gallery_model.gallery.entries) == 35
    assert not (small_gallery / TRASH_DIRECTORY_NAME).exists()


def test_removal_keeps_labels_unless_option_is_checked(
    small_gallery_window, small_gallery, wait_until_idle, export_by_person
):
    label_selection(small_gallery_window, "Person 03")
    remove_person(small_gallery_window, "Person 03")
    wait_until_idle()
    assert "Person 03" not in count_images_by_person(small_gallery)
    assert load_annotations(small_gallery).people == {"Person 03"}
    press_undo_shortcut(small_gallery_window)
    wait_until_idle()
    trigger_person_action(small_gallery_window, "Person 03", "Remove…")
    click_button(small_gallery_window, "Also delete this person's labels on 1 face")
    click_button(small_gallery_window, "Remove")
    assert export_by_person() == {"Person 02": 3}
    assert not load_annotations(small_gallery).people


def test_export_after_reload_waits_for_predictions(small_gallery_window, export_by_person):
    small_gallery_window.context.recognition_model.set_method("robust")
    small_gallery_window.context.gallery_model.reload_gallery()
    assert export_by_person() == {"Person 02": 3}


def test_non_utf8_directory_name_is_displayed_and_exported(
    small_gallery_window, small_gallery, wait_until_idle, export_by_person
):
    (small_gallery / "Person 02").rename(get_supported_path_or_skip(small_gallery, b"Jos\xe9"))
    small_gallery_window.context.gallery_model.reload_gallery()
    wait_until_idle()
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text().startswith("Jos")
    assert [(person[:3], count) for person, count in export_by_person().items()] == [("Jos", 3)]


def test_label_changes_are_displayed_immediately(small_gallery_window, wait_until_idle, qtbot, export_by_person):
    tab = small_gallery_window.identify_tab
    label_selection(small_gallery_window, "Ada")
    assert tab.prediction_panel.headline_label.text() == "Ada"
    qtbot.waitUntil(lambda: list(tab.canvas.labels) == ["Ada"])
    find_menu_action(small_gallery_window, "Leave unlabeled").trigger()
    assert tab.prediction_panel.headline_label.text() == "Unlabeled"
    assert export_by_person() == {"Person 02": 2, "Unlabeled": 1}
    assert press_undo_shortcut(small_gallery_window) == "Undo leaving 1 face unlabeled"
    assert tab.prediction_panel.headline_label.text() == "Ada"


@pytest.mark.parametrize("has_manual_crop", [False, True], ids=["no face", "manual crop"])
def test_label_persists_for_image_without_detection(small_gallery_window, wait_until_idle, tmp_path, has_manual_crop):
    tab = small_gallery_window.identify_tab
    faceless_path = save_image(compose_photo(), tmp_path / "wall.png")
    tab.add_files([faceless_path])
    wait_until_idle()
    if has_manual_crop:
        click_button(tab, "Add crop")
        drag_on_face(tab.canvas, (0.5, 0.5), (1.3, 0.5))
    label_selection(small_gallery_window, "Ada")
    wait_until_idle()
    crops = tab.current_probe.scene.crops
    tab.clear_action.trigger()
    small_gallery_window.context.gallery_model.reload_gallery()
    tab.add_files([faceless_path])
    wait_until_idle()
    assert tab.prediction_panel.headline_label.text() == "Ada"
    assert tab.current_probe.scene.crops == crops
    assert len(crops) == has_manual_crop


def test_all_faces_of_group_photo_are_exported_and_enrolled(
    small_gallery_window, small_gallery, wait_until_idle, stub_file_dialogs, tmp_path, export_by_person
):
    tab = small_gallery_window.identify_tab
    tab.clear_action.trigger()
    photo = compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 8), 130, 240, 220))
    tab.add_files([save_image(photo, tmp_path / "two.png")])
    wait_until_idle()
    click_button(tab, "All probes")
    assert tab.review_page.summary_label.text().startswith("2 faces")
    for key, person in zip(tab.prediction_model.get_keys(), ("Ada", "Ben"), strict=True):
        click_review_item(tab.review_page.grid_view, key)
        label_selection(small_gallery_window, person)
    assert export_by_person() == {"Ada": 1, "Ben": 1}
    stub_file_dialogs(tmp_path / "predictions.csv")
    tab.export_menu.predictions_action.trigger()
    click_button(tab, "Enroll labeled faces")
    wait_until_idle()
    check_dialog = tab.review_actions.check_dialog
    for _ in check_dialog.model.staging.duplicates:  # both faces show people who are already enrolled
        click_widget(check_dialog.staging_view.keep_name_button)
    click_button(check_dialog, "Save 2 images")
    wait_until_idle()
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["person"], row["source"]) for row in rows] == [("Ada", "user"), ("Ben", "user")]
    faces_by_person = load_gallery(small_gallery).faces_by_person
    assert tuple(faces_by_person[person][0].crop for person in ("Ada", "Ben")) == tab.current_probe.scene.crops


def test_undo_is_blocked_by_rename_in_another_tab(small_gallery_window, small_gallery, wait_until_idle):
    label_selection(small_gallery_window, "Person 03")
    label_selection(small_gallery_window, "Person 04")
    small_gallery_window.show_tab("Graph")
    trigger_person_action(small_gallery_window, "Person 03", "Rename")
    submit_name_dialog(small_gallery_window, "Cleo")
    wait_until_idle()
    small_gallery_window.show_tab("Identify")
    press_undo_shortcut(small_gallery_window)
    assert "First undo renaming Person 03" in small_gallery_window.notification_banner.text_label.text()
    for tab in ("Graph", "Identify"):
        small_gallery_window.show_tab(tab)
        press_undo_shortcut(small_gallery_window)
        wait_until_idle()
    assert load_annotations(small_gallery).people == {"Person 03"}


def test_undo_selects_affected_probe_and_restores_probe_list(small_gallery_window, wait_until_idle):
    tab = small_gallery_window.identify_tab
    first_probe_id = tab.current_probe.probe.probe_id
    probe_ids = list(tab.probe_list.probes_by_id)
    click_button(tab, "Mask")
    click_item(tab.filmstrip_view, 0, 1)
    find_menu_action(small_gallery_window, "Remove from the list").trigger()
    assert press_undo_shortcut(small_gallery_window) == "Undo removing 1 probe from the list"
    assert press_undo_shortcut(small_gallery_window) == "Undo editing the occlusions"
    wait_until_idle()
    assert list(tab.probe_list.probes_by_id) == probe_ids
    assert tab.current_probe.probe.probe_id == first_probe_id
    assert tab.current_probe.scene.occlusions == ()


def test_demo_gallery_copy_inherits_annotations(window, wait_until_idle, stub_file_dialogs, tmp_path):
    window.identify_tab.add_files([get_demo_path(2, 8)])
    wait_until_idle()
    label_selection(window, "Person 03")
    trigger_person_action(window, "Person 03", "Rename")
    submit_name_dialog(window, "Cleo")
    stub_file_dialogs(tmp_path)
    click_button(window.notification_banner, "Make a copy…")
    wait_until_idle()
    assert count_images_by_person(tmp_path)["Cleo"] == 7
    assert load_annotations(tmp_path).people == {"Cleo"}
