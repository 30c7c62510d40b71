"""Images are staged and checked before they are added to a gallery."""

import shutil

import cv2
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox
from scenes import compose_photo, get_demo_path, iter_moving_frames, read_demo_face, save_image, save_video
from ui_actions import click_button, click_item, click_widget, submit_name_dialog, type_name

from ldmr_gui.recognition.enrollment_checks import ImageProblem
from ldmr_gui.utils.errors import InputError


@pytest.fixture
def dialog(small_gallery_window):
    click_button(small_gallery_window, "Add a person")
    type_name(small_gallery_window.gallery_actions.enrollment_dialog.name_field, "Ada")
    return small_gallery_window.gallery_actions.enrollment_dialog


@pytest.fixture
def stage_files(dialog, stub_file_dialogs, wait_until_idle):
    def stage_paths(*paths):
        stub_file_dialogs(*paths)
        click_button(dialog, "Choose files…")
        wait_until_idle()

    return stage_paths


@pytest.fixture
def blurred_path(tmp_path):
    return save_image(cv2.GaussianBlur(read_demo_face(21, 3), (0, 0), 3), tmp_path / "blurred.png")


@pytest.fixture
def enroll_probe(small_gallery_window, wait_until_idle):
    def enroll_path(path, person):
        small_gallery_window.identify_tab.add_files([path])
        wait_until_idle()
        small_gallery_window.identify_tab.review_actions.enroll_action.trigger()
        submit_name_dialog(small_gallery_window, person)
        return small_gallery_window.identify_tab.review_actions.check_dialog

    return enroll_path


def list_rows(dialog):
    model = dialog.staging_view.image_grid.model()
    return [model.index(row).data() for row in range(model.rowCount())]


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_files_are_staged_with_their_problems_and_saved_only_on_save(
    dialog, stage_files, wait_until_idle, small_gallery, blurred_path, tmp_path
):
    faceless_path = save_image(compose_photo(), tmp_path / "wall.png")
    (tmp_path / "notes.txt").write_text("text")

    stage_files(get_demo_path(20, 1), blurred_path, faceless_path, tmp_path / "notes.txt", get_demo_path(20, 2))

    assert list_rows(dialog) == [
        "blurred.png: blurred",
        "wall.png: no face",
        "notes.txt: not an image",
        "1.png",
        "2.png",
    ]
    assert not (small_gallery / "Ada").exists()
    assert dialog.save_button.text() == "Save 2 images"
    for row in 0, 2, 4:  # includes the blurred image, cannot include the unreadable file, excludes 2.png
        click_item(dialog.staging_view.image_grid, row)
    click_widget(dialog.save_button)
    wait_until_idle()
    assert list_file_names(small_gallery / "Ada") == ["1.png", "blurred.png"]
    assert dialog.isHidden()


def test_space_and_keep_all_toggle_flagged_images(dialog, stage_files, blurred_path):
    stage_files(blurred_path)
    assert not dialog.save_button.isEnabled()

    click_button(dialog, "Keep all")
    assert dialog.save_button.isEnabled()

    QTest.keyClick(dialog.staging_view.image_grid, Qt.Key.Key_Home)
    QTest.keyClick(dialog.staging_view.image_grid, Qt.Key.Key_Space)
    assert not dialog.save_button.isEnabled()


def test_grid_lists_flagged_image_first(dialog, stage_files, blurred_path, tmp_path):
    paths = [shutil.copy(get_demo_path(20, 1), tmp_path / f"{index}.png") for index in range(200)]

    stage_files(*paths, blurred_path)
    stage_files(paths[0])

    assert len(list_rows(dialog)) == 201
    assert list_rows(dialog)[0] == "blurred.png: blurred"


def test_close_prompts_for_staged_files_and_cancel_discards_them(
    small_gallery_window, dialog, stage_files, small_gallery
):
    stage_files(get_demo_path(20, 1))

    assert not small_gallery_window.close()
    assert "have not been saved" in small_gallery_window.findChild(QMessageBox).text()
    click_button(small_gallery_window.findChild(QMessageBox), "Cancel")
    click_button(dialog, "Cancel")
    click_button(small_gallery_window, "Add a person")
    assert list_rows(dialog) == []
    assert not (small_gallery / "Ada").exists()


@pytest.mark.parametrize("choice", ["Add to Person 02", "Keep the name Ada"])
def test_duplicate_person_offers_both_names(dialog, stage_files, wait_until_idle, small_gallery, choice):
    stage_files(get_demo_path(2, 1), get_demo_path(2, 2), get_demo_path(2, 8))
    assert "as Person 02" in dialog.staging_view.duplicate_label.text()

    click_button(dialog, choice)
    if choice == "Keep the name Ada":
        assert not dialog.staging_view.duplicate_panel.isVisible()
        click_widget(dialog.save_button)
    wait_until_idle()

    assert (small_gallery / "Person 02" / "8.png").exists() == (choice == "Add to Person 02")
    assert (small_gallery / "Ada").exists() == (choice == "Keep the name Ada")


def test_duplicate_warning_clears_when_enrolled_name_is_typed(dialog, stage_files, wait_until_idle):
    stage_files(get_demo_path(2, 1))
    assert dialog.staging_view.duplicate_panel.isVisible()
    grid_geometry = dialog.staging_view.image_grid.geometry()

    type_name(dialog.name_field, "Person 02")
    wait_until_idle()

    assert dialog.staging_view.image_grid.geometry() == grid_geometry
    assert not dialog.staging_view.duplicate_panel.isVisible()


@pytest.mark.parametrize("has_problem", [False, True])
def test_save_during_the_check_takes_effect_only_without_warnings(
    dialog, stub_file_dialogs, wait_until_idle, small_gallery, blurred_path, has_problem
):
    stub_file_dialogs(get_demo_path(20, 1), blurred_path if has_problem else get_demo_path(20, 2))
    click_button(dialog, "Choose files…")
    assert dialog.model.staging.is_checking

    click_widget(dialog.save_button)
    wait_until_idle()

    assert dialog.isVisible() == has_problem
    assert (small_gallery / "Ada").exists() != has_problem


def test_check_failure_is_reported_and_allows_saving(dialog, stage_files, wait_until_idle, small_gallery, monkeypatch):
    def fail_check(*_):
        raise InputError("The gallery is too large.")

    monkeypatch.setattr("ldmr_gui.app.state.staging.check_enrollment", fail_check)
    stage_files(get_demo_path(20, 1))

    assert dialog.staging_view.summary_label.text() == "The check failed. The gallery is too large."
    click_widget(dialog.save_button)
    wait_until_idle()
    assert list_file_names(small_gallery / "Ada") == ["1.png"]


def test_video_frames_are_checked_before_enrollment(dialog, synchronous_playback, stage_files, tmp_path, monkeypatch):
    monkeypatch.setattr("ldmr_gui.app.state.staging.find_image_problem", lambda _: ImageProblem.OCCLUDED)

    faces = [read_demo_face(30, image_number) for image_number in range(1, 4)]
    stage_files(save_video(iter_moving_frames(faces, 10), tmp_path / "clip.avi"))

    assert list_rows(dialog)[0] == "Frame 1: heavily occluded"
    assert len(list_rows(dialog)) == len(dialog.model.selected_frames)
    assert not dialog.save_button.isEnabled()


def test_probe_without_warnings_is_enrolled_without_prompt(enroll_probe, wait_until_idle, small_gallery):
    check_dialog = enroll_probe(get_demo_path(20, 1), "Ada")
    wait_until_idle()

    assert check_dialog.isHidden()
    assert list_file_names(small_gallery / "Ada") == ["1.png"]


def test_probe_with_blur_is_enrolled_only_if_included(enroll_probe, wait_until_idle, small_gallery, blurred_path):
    check_dialog = enroll_probe(blurred_path, "Ada")
    wait_until_idle()
    assert list_rows(check_dialog) == ["blurred.png: blurred"]
    assert not (small_gallery / "Ada").exists()

    click_item(check_dialog.staging_view.image_grid, 0)
    click_widget(check_dialog.save_button)
    wait_until_idle()
    assert list_file_names(small_gallery / "Ada") == ["blurred.png"]


def test_duplicate_probe_gets_the_enrolled_name(
    small_gallery_window, enroll_probe, wait_until_idle, small_gallery, tmp_path
):
    check_dialog = enroll_probe(save_image(read_demo_face(3, 1), tmp_path / "copy.bmp"), "Ada")
    wait_until_idle()

    click_button(check_dialog, "Add to Person 03")
    wait_until_idle()

    assert (small_gallery / "Person 03" / "copy.bmp").exists()
    assert "Ada" not in small_gallery_window.context.gallery_model.people


def test_cancel_during_probe_check_enrolls_nothing(small_gallery_window, enroll_probe, wait_until_idle, small_gallery):
    check_dialog = enroll_probe(get_demo_path(20, 1), "Ada")

    small_gallery_window.statusBar().cancel_button.click()
    wait_until_idle()

    assert not check_dialog.model.has_requests
    assert not (small_gallery / "Ada").exists()
