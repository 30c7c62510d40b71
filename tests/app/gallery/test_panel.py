"""The gallery panel and its actions, through the main window."""

from pathlib import Path

import pytest
from PySide6.QtTest import QTest
from scenes import create_portrait, get_demo_path, iter_moving_frames, read_demo_face, save_image, save_video
from ui_actions import click_button, click_item, drag_on_face, submit_name_dialog, type_name

from ldmr_gui import load_gallery
from ldmr_gui.app.state import gallery_model


def trigger_person_action(window, text):
    (action,) = [action for action in window.gallery_actions.person_actions if action.text().replace("&", "") == text]
    action.trigger()


def test_search_filters_people_list(window):
    QTest.keyClicks(window.gallery_panel.search_edit, "son 3")
    assert window.gallery_panel.people_view.model().stringList() == [
        f"Person {person_number}" for person_number in range(30, 40)
    ]


def test_show_in_folder_reports_file_manager_failure(small_gallery_window, monkeypatch):
    monkeypatch.setattr("PySide6.QtGui.QDesktopServices.openUrl", lambda _: False)
    click_button(small_gallery_window.gallery_panel, "Show in folder")
    assert "The file manager did not open" in small_gallery_window.notification_banner.text_label.text()


def test_open_missing_gallery_keeps_current_gallery(small_gallery_window, wait_until_idle, stub_file_dialogs, tmp_path):
    stub_file_dialogs(tmp_path / "gone")
    click_button(small_gallery_window, "Open gallery…")
    wait_until_idle()
    assert "does not exist" in small_gallery_window.notification_banner.text_label.text()
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text() == "Person 02"


def test_gallery_reloads_after_external_file_changes(empty_window, small_gallery, wait_until_idle, qtbot, monkeypatch):
    monkeypatch.setattr(gallery_model, "POLL_INTERVAL_SECONDS", 0.05)
    empty_window.open_gallery(small_gallery)
    wait_until_idle()
    save_image(read_demo_face(9, 1), small_gallery / "Ada" / "1.png")
    (small_gallery / "Ada" / "2.png").write_bytes(b"broken")
    qtbot.waitUntil(lambda: bool(empty_window.context.gallery_model.gallery.skipped), timeout=30_000)
    assert "Ada" in empty_window.gallery_panel.people_view.model().stringList()
    click_button(empty_window, "1 file skipped")
    assert "damaged" in empty_window.gallery_actions.images_dialog.model.items[0].description


def test_rename_merge_and_remove_update_image_counts(small_gallery_window, wait_until_idle, small_gallery):
    people_view = small_gallery_window.gallery_panel.people_view
    for row, action_text, new_name, expected_counts in [
        (1, "Rename…", "Ada", {"Ada": 7, "Person 01": 7, "Person 03": 7, "Person 04": 7, "Person 05": 7}),
        (1, "Merge with…", "Person 03", {"Ada": 7, "Person 03": 14, "Person 04": 7, "Person 05": 7}),
        (3, "Remove…", None, {"Ada": 7, "Person 03": 14, "Person 04": 7}),
    ]:
        click_item(people_view, row, 0)
        trigger_person_action(small_gallery_window, action_text)
        if new_name:
            submit_name_dialog(small_gallery_window, new_name)
        if action_text != "Rename…":
            assert not small_gallery_window.context.jobs.is_busy
            click_button(small_gallery_window, action_text.removesuffix(" with…"))
        wait_until_idle()
        faces_by_person = small_gallery_window.context.gallery_model.gallery.faces_by_person
        assert {person: len(faces) for person, faces in faces_by_person.items()} == expected_counts
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text() == "Ada"
    assert len(list((small_gallery / ".ldmr-removed").rglob("*.png"))) == 7


def test_demo_gallery_copy_accepts_new_person(window, wait_until_idle, stub_file_dialogs, tmp_path):
    stub_file_dialogs(tmp_path)
    window.gallery_actions.copy_demo_action.trigger()
    wait_until_idle()
    click_button(window, "Add a person")
    dialog = window.gallery_actions.enrollment_dialog
    type_name(dialog.name_field, "a/b")
    assert "cannot hold" in dialog.name_field.warning_label.text()
    type_name(dialog.name_field, "O'Neil")
    stub_file_dialogs(get_demo_path(1, 8), get_demo_path(1, 9), __file__)
    click_button(dialog, "Choose files…")
    wait_until_idle()
    assert dialog.staging_view.image_grid.model().index(0).data() == f"{Path(__file__).name}: not an image"
    click_button(dialog, "Save 2 images")
    wait_until_idle()
    assert len(window.context.gallery_model.gallery.entries) == 282
    assert len(list((tmp_path / "O'Neil").iterdir())) == 2


def test_enroll_action_adds_probe_to_gallery(small_gallery_window, wait_until_idle):
    small_gallery_window.identify_tab.add_files([get_demo_path(20, 8)])
    wait_until_idle()
    small_gallery_window.identify_tab.review_actions.enroll_action.trigger()
    submit_name_dialog(small_gallery_window, "Ada")
    wait_until_idle()
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text() == "Ada"


def test_manual_crop_persists_until_reset(empty_window, wait_until_idle, tmp_path):
    save_image(create_portrait(5, 1), tmp_path / "Ada" / "1.png")
    empty_window.open_gallery(tmp_path)
    wait_until_idle()
    detected_crop = empty_window.context.gallery_model.gallery.entries[0].crop
    click_item(empty_window.gallery_panel.people_view, 0, 0)
    trigger_person_action(empty_window, "Show images…")
    wait_until_idle()
    dialog = empty_window.gallery_actions.images_dialog
    drag_on_face(dialog.photo_view, (0.5, 0.5), (0.75, 0.5))
    click_button(dialog, "Keep this crop")
    wait_until_idle()
    assert load_gallery(tmp_path).entries[0].crop.x == pytest.approx(
        detected_crop.x + detected_crop.width / 4, abs=0.01
    )
    click_button(dialog, "Automatic crop")
    wait_until_idle()
    assert load_gallery(tmp_path).entries[0].crop == detected_crop


def test_audit_finds_mislabeled_image_and_move_relabels_it(empty_window, small_gallery, wait_until_idle):
    save_image(read_demo_face(2, 8), small_gallery / "Person 04" / "wrong.png")
    empty_window.open_gallery(small_gallery)
    wait_until_idle()
    empty_window.gallery_actions.audit_action.trigger()
    wait_until_idle()
    click_button(empty_window.gallery_actions.images_dialog, "Move to…")
    click_button(empty_window, "OK")
    wait_until_idle()
    assert (small_gallery / "Person 02" / "wrong.png").exists()
    assert not empty_window.gallery_actions.images_dialog.model.items


def test_audit_describes_outlier_without_suggested_person(small_gallery_window, wait_until_idle, monkeypatch):
    monkeypatch.setattr("ldmr_gui.app.gallery.actions.find_mislabeled_faces", lambda entries, *_: [(entries[0], "")])
    small_gallery_window.gallery_actions.audit_action.trigger()
    wait_until_idle()
    (item,) = small_gallery_window.gallery_actions.images_dialog.model.items
    assert item.description == "looks unlike Person 01's other images, and like nobody else"
    assert item.suggested_person == ""


def test_video_file_enrolls_its_selected_frames(
    small_gallery_window, wait_until_idle, stub_file_dialogs, small_gallery, tmp_path
):
    faces = [read_demo_face(30, image_number) for image_number in range(1, 4)]
    stub_file_dialogs(save_video(iter_moving_frames(faces, 10), tmp_path / "clip.avi"))
    click_button(small_gallery_window, "Add a person")
    dialog = small_gallery_window.gallery_actions.enrollment_dialog
    type_name(dialog.name_field, "Ada")
    click_button(dialog, "Choose files…")
    wait_until_idle()
    frame_count = len(dialog.model.selected_frames)
    click_button(dialog, dialog.save_button.accessibleName())
    wait_until_idle()
    assert len(load_gallery(small_gallery).faces_by_person["Ada"]) == frame_count > 0
