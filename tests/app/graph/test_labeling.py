"""Tests of annotation, label propagation and review in the Graph tab."""

import csv
import shutil
from collections import defaultdict

import pytest
from graph_tab_actions import click_face, find_face_indices, show_page, submit_name
from PySide6.QtCore import Qt
from ui_actions import click_button, click_review_item, find_menu_action, press_undo_shortcut, submit_name_dialog

from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.app.review.confirm_dialog import ConfirmPredictionsDialog
from ldmr_gui.app.widgets.name_input import NameDialog
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.annotation_store import load_annotations
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

LEFT_BUTTON = Qt.MouseButton.LeftButton


def export_label_rows(tab, path, stub_file_dialogs, wait_until_idle):
    stub_file_dialogs(path)
    tab.export_menu.labels_action.trigger()
    wait_until_idle()
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_fraction_slider_propagates_without_rebuild(built_tab, qtbot, wait_until_idle):
    build_result = built_tab.model.propagation_result.build_result
    for key, expected_seed_count in (Qt.Key.Key_Home, 5), (Qt.Key.Key_End, 35):
        qtbot.keyClick(built_tab.results_panel.labeled_fraction_slider, key)
        wait_until_idle()
        assert built_tab.model.propagation_result.labeling.is_seed.sum() == expected_seed_count
    assert built_tab.model.propagation_result.build_result is build_result
    assert built_tab.results_panel.score_label.text() == "35 of 35 faces are labeled"


def test_annotation_propagates_persists_across_rebuild_and_can_be_cleared(
    tab_with_images, qtbot, click_and_wait, wait_until_idle
):
    model = tab_with_images.model
    impostor_indices = find_face_indices(tab_with_images, "Person 21")
    assert [model.propagation_result.labels[face_index] for face_index in impostor_indices] == [None] * 7
    click_face(tab_with_images, impostor_indices[0], click_and_wait)
    submit_name(tab_with_images, "a/b", qtbot, wait_until_idle)
    assert "cannot hold" in tab_with_images.results_panel.inspector.explanation_label.text()
    submit_name(tab_with_images, "=Zoë & co", qtbot, wait_until_idle)
    click_and_wait(tab_with_images.rebuild_button)
    assert [model.propagation_result.get_best_candidate(face_index) for face_index in impostor_indices] == [
        "=Zoë & co"
    ] * 7
    confident_indices = [
        face_index
        for face_index in impostor_indices[1:]
        if model.propagation_result.labeling.certainty[face_index] >= 0.95
    ]
    assert confident_indices
    assert [
        face_index for face_index in impostor_indices[1:] if model.propagation_result.labels[face_index]
    ] == confident_indices
    assert "% confidence" in model.propagation_result.explain_label(confident_indices[0])
    click_face(tab_with_images, impostor_indices[0], click_and_wait)
    click_and_wait(tab_with_images.results_panel.inspector.clear_annotation_button)
    assert "=Zoë & co" not in model.propagation_result.labels


def test_review_starts_at_least_certain_face_and_copies_only_accepted_faces(
    tab_with_images, qtbot, click_and_wait, wait_until_idle, small_gallery, image_directory, stub_file_dialogs, tmp_path
):
    model = tab_with_images.model
    review_page = show_page(tab_with_images, tab_with_images.results_panel.review_page, qtbot)
    first_index = model.selected_index
    assert model.propagation_result.labeling.certainty[first_index] == model.propagation_result.labeling.certainty.min()
    # A low-confidence candidate is not filled in.
    assert not tab_with_images.results_panel.inspector.name_edit.text()
    click_and_wait(tab_with_images.results_panel.inspector.leave_unlabeled_button)
    assert model.selected_index != first_index
    rejected_index = find_face_indices(tab_with_images, "Person 02")[0]
    model.select_face(rejected_index)
    click_and_wait(tab_with_images.results_panel.inspector.leave_unlabeled_button)
    assert model.propagation_result.labels[rejected_index] is None

    click_button(review_page, "Accept high-confidence labels…")
    dialog = tab_with_images.findChild(ConfirmPredictionsDialog)
    excluded_item = dialog.items[0]
    click_review_item(dialog.grid_view, excluded_item)
    click_button(dialog, "Exclude")
    accepted_count = len(dialog.items)
    original_paths = sorted(image_directory.iterdir())
    click_and_wait(dialog.accept_button)
    click_button(review_page, "Enroll labeled faces")
    wait_until_idle()
    copied_paths = list(small_gallery.glob("*/Person *.png"))
    assert 11 <= len(copied_paths) == accepted_count <= 13
    assert excluded_item.source.name not in [path.name for path in copied_paths]
    assert all(path.name.startswith(path.parent.name) for path in copied_paths)
    assert sorted(image_directory.iterdir()) == original_paths
    assert "Out of date" in tab_with_images.sources_label.text()
    click_and_wait(tab_with_images.rebuild_button)
    rows = {
        row["file"]: row
        for row in export_label_rows(tab_with_images, tmp_path / "labels.csv", stub_file_dialogs, wait_until_idle)
    }
    assert [rows[str(image_directory / path.name)]["person"] for path in copied_paths] == [
        path.parent.name for path in copied_paths
    ]

    assert press_undo_shortcut(tab_with_images.window()) == f"Undo enrolling {accepted_count} images"
    wait_until_idle()
    assert press_undo_shortcut(tab_with_images.window()) == f"Undo accepting {accepted_count} labels"
    wait_until_idle()
    assert not list(small_gallery.glob("*/Person *.png"))
    assert not load_annotations(small_gallery).people


def test_name_input_labels_all_selected_faces(tab_with_images, qtbot, wait_until_idle, small_gallery):
    review_page = show_page(tab_with_images, tab_with_images.results_panel.review_page, qtbot)
    impostor_indices = find_face_indices(tab_with_images, "Person 21")
    for name, face_indices in [("Ada", impostor_indices[:5]), ("Ben", impostor_indices[5:])]:
        click_review_item(review_page.grid_view, face_indices[0])
        for face_index in face_indices[1:]:
            click_review_item(review_page.grid_view, face_index, Qt.KeyboardModifier.ControlModifier)
        if name == "Ada":
            submit_name(tab_with_images, name, qtbot, wait_until_idle)
        else:
            qtbot.keyClicks(review_page.grid_view, "B")
            qtbot.keyClicks(tab_with_images.window().findChild(NameDialog).name_input.combo_box, "en")
            click_button(tab_with_images.window(), "OK")
            wait_until_idle()
    assert sorted(annotation.person for annotation in load_annotations(small_gallery)) == ["Ada"] * 5 + ["Ben"] * 2


def test_undo_applies_to_current_tab(small_gallery_window, qtbot, wait_until_idle, click_and_wait, small_gallery):
    click_button(small_gallery_window.identify_tab, "Mask")
    tab = small_gallery_window.show_tab("Graph")
    click_and_wait(tab.build_button)
    click_face(tab, 3, click_and_wait)
    tab.results_panel.inspector.name_edit.setFocus()
    submit_name(tab, "Ada", qtbot, wait_until_idle)
    assert press_undo_shortcut(small_gallery_window) == "Undo labeling 1 face as Ada"
    wait_until_idle()
    assert press_undo_shortcut(small_gallery_window) == "Undo"
    assert "Ada" not in tab.model.propagation_result.labels and not load_annotations(small_gallery).people
    assert small_gallery_window.identify_tab.current_probe.scene.occlusions
    small_gallery_window.show_tab("Identify")
    assert press_undo_shortcut(small_gallery_window) == "Undo editing the occlusions"
    assert not small_gallery_window.identify_tab.current_probe.scene.occlusions


def test_annotations_follow_rename_and_are_scoped_to_gallery(
    tab_with_images, qtbot, click_and_wait, wait_until_idle, tmp_path
):
    window = tab_with_images.window()
    model = tab_with_images.model
    face_index = find_face_indices(tab_with_images, "Person 21")[0]
    click_face(tab_with_images, face_index, click_and_wait)
    submit_name(tab_with_images, "Person 03", qtbot, wait_until_idle)
    window.context.selection.select_person("Person 03")
    find_menu_action(window, "Rename").trigger()
    submit_name_dialog(window, "Cleo")
    wait_until_idle()
    for _ in range(2):
        assert (
            model.propagation_result.labels[face_index] == "Cleo" and "Person 03" not in model.propagation_result.labels
        )
        click_and_wait(tab_with_images.rebuild_button)
    window.context.gallery_model.open_gallery(
        shutil.copytree(DEMO_GALLERY_DIRECTORY / "Person 09", tmp_path / "other" / "Ida").parent
    )
    wait_until_idle()
    click_and_wait(tab_with_images.build_button)
    assert set(model.propagation_result.labels) <= {"Ida", None}


def test_copy_to_demo_gallery_requires_copy_and_leaves_it_unmodified(window, image_directory, wait_until_idle, qtbot):
    tab = window.show_tab("Graph")
    tab.model.set_directories([image_directory])
    wait_until_idle()
    tab.model.select_face(280)
    submit_name(tab, "Ada", qtbot, wait_until_idle)
    find_menu_action(window, "Enroll labeled faces").trigger()
    wait_until_idle()
    check_dialog = tab.review_actions.check_dialog
    # The face matches a demo identity, so the dialog asks whether to keep the name.
    qtbot.mouseClick(check_dialog.staging_view.keep_name_button, LEFT_BUTTON)
    with qtbot.waitSignal(window.context.gallery_editor.demo_copy_required):
        qtbot.mouseClick(check_dialog.save_button, LEFT_BUTTON)
    assert not (DEMO_GALLERY_DIRECTORY / "Ada").exists() and not list(DEMO_GALLERY_DIRECTORY.glob(".*"))


def test_first_annotation_propagates_with_empty_gallery(
    empty_window, tab, tmp_path, image_directory, stub_file_dialogs, click_and_wait, wait_until_idle, qtbot
):
    (tmp_path / "empty").mkdir()
    tab.model.galleries.open_gallery(tmp_path / "empty")
    wait_until_idle()
    click_and_wait(tab.build_button)
    assert "two different images" in tab.empty_state.text_label.text()
    stub_file_dialogs(image_directory)
    click_and_wait(tab.initial_add_photos_button)
    assert tab.results_panel.score_label.text() == "No face is labeled yet"
    # A single seed image does not give 95% confidence for every other pose.
    empty_window.context.recognition_model.set_threshold(0.9)
    click_face(tab, find_face_indices(tab, "Person 21")[0], click_and_wait)
    submit_name(tab, "Ada", qtbot, wait_until_idle)
    assert tab.model.propagation_result.labels.count("Ada") >= 7


def test_annotation_persists_across_windows(built_tab, wait_until_idle, qtbot):
    built_tab.model.select_face(3)
    submit_name(built_tab, "Ada", qtbot, wait_until_idle)
    built_tab.window().shut_down()
    new_window = MainWindow()
    new_window.open_gallery(built_tab.model.galleries.gallery.directory)
    model = new_window.show_tab("Graph").model
    qtbot.waitUntil(lambda: not new_window.context.jobs.is_busy, timeout=60_000)
    model.start_build()
    qtbot.waitUntil(lambda: not new_window.context.jobs.is_busy, timeout=60_000)
    new_window.close()
    assert model.propagation_result.labels[3] == "Ada"


@pytest.mark.slow
def test_propagation_labels_lfw_from_one_image_per_person(
    empty_window, shared_data_directory, yunet_path, tmp_path, qtbot
):
    lfw_directory = shared_data_directory / "lfw"
    for person_directory in lfw_directory.iterdir():
        (tmp_path / "gallery" / person_directory.name).mkdir(parents=True)
        shutil.copy(min(person_directory.iterdir()), tmp_path / "gallery" / person_directory.name)
    context = empty_window.context
    model = empty_window.show_tab("Graph").model
    context.gallery_model.set_models(Models.load(yunet_path, shared_data_directory / "sface.onnx"))
    context.gallery_model.open_gallery(tmp_path / "gallery", lambda: model.set_directories([lfw_directory]))
    qtbot.waitUntil(lambda: not context.jobs.is_busy, timeout=600_000)
    enrolled_ids = {face.image_id for face in context.gallery_model.gallery.entries}
    labels_by_path = defaultdict(list)
    for face, label in zip(model.propagation_result.faces, model.propagation_result.labels, strict=True):
        if label and face.image_id not in enrolled_ids:
            labels_by_path[face.path].append(label)
    correct_count = sum(path.parent.name in labels for path, labels in labels_by_path.items())
    error_count = sum(map(len, labels_by_path.values())) - correct_count
    print(f"Of 360 photos, {correct_count} get the right name; {error_count} names are wrong")
    assert model.propagation_result.build_result.graph.features_ == "network"
    assert correct_count >= 0.85 * 360
    assert error_count <= 0.02 * correct_count


def test_label_propagation_requires_recognition_threshold(tab_with_images, empty_window, wait_until_idle):
    model = tab_with_images.model
    match_masks = []
    for threshold in (0.5, 0.999):
        empty_window.context.recognition_model.set_threshold(threshold)
        wait_until_idle()
        result = model.propagation_result
        probe_slice = slice(len(model.propagation_result.build_result.gallery.entries), None)
        match_masks.append([label is not None for label in result.labels[probe_slice]])
        assert match_masks[-1] == list(result.labeling.certainty[probe_slice] >= threshold)
    assert match_masks[0] != match_masks[1]
