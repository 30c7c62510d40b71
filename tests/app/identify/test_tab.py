"""The Identify tab, driven through the main window."""

import csv
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from scenes import compose_photo, get_demo_path, iter_moving_frames, read_demo_face, save_image, save_pages, save_video
from ui_actions import (
    click_button,
    click_item,
    click_widget,
    drag_on_face,
    drop_files,
    find_menu_action,
    map_face_to_widget,
    select_combo_item,
    submit_name_dialog,
)

from ldmr_gui import LDMR, Recogniser, read_picture
from ldmr_gui.app.review.grid_view import GroupHeading, format_caption
from ldmr_gui.app.state.selection_model import ProbeRequest, RecognizerConfig
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.figure_export import render_figure
from ldmr_gui.app.widgets.image_view import to_qimage
from ldmr_gui.face_analysis.extraction import read_image_id
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.occlusion import OcclusionRatioCalculator, occlude_face, occlude_image

CONTROL_MODIFIER = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def tab(small_gallery_window):
    return small_gallery_window.identify_tab


def compute_occlusion_ratio(tab):
    return OcclusionRatioCalculator().compute_ratio(tab.current_probe.scene.occlusions)


def test_first_launch_shows_confident_prediction(empty_window, wait_until_idle):
    empty_window.open_gallery()
    wait_until_idle()
    tab = empty_window.identify_tab
    assert tab.prediction_panel.headline_label.text() == tab.current_probe.probe.source.parent.name
    assert "Paint on the face" in tab.probe_panel.hint_label.text()
    assert not empty_window.notification_banner.isVisible()
    assert empty_window.minimumSizeHint().boundedTo(empty_window.size()) == empty_window.minimumSizeHint()


def test_prediction_after_brush_stroke_equals_api_result(tab, small_gallery_window, wait_until_idle):
    original_bytes = get_demo_path(2, 8).read_bytes()
    drag_on_face(tab.canvas, *((x, 0.8) for x in np.linspace(0.1, 0.9, 100)))
    wait_until_idle()
    assert 0.1 < compute_occlusion_ratio(tab) < 0.16
    assert f"{compute_occlusion_ratio(tab):.0%} occlusion" in tab.prediction_panel.detail_label.text()
    assert tab.prediction_panel.headline_label.text() == "Person 02"
    occluded_face = occlude_face(crop_face(read_demo_face(2, 8), FULL_IMAGE_CROP), tab.current_probe.scene.occlusions)
    assert occluded_face.tight[77, 42] == 0
    expected = Recogniser(small_gallery_window.context.gallery_model.gallery.entries).identify(occluded_face)
    assert tab.current_probe.explanation.result.residuals == pytest.approx(expected.residuals)
    assert get_demo_path(2, 8).read_bytes() == original_bytes
    QTest.keyClick(small_gallery_window, Qt.Key.Key_Z, CONTROL_MODIFIER)
    assert compute_occlusion_ratio(tab) == 0


def test_shapes_eraser_undo_and_redo_update_occlusion_ratio(tab):
    click_button(tab, "Rectangle")
    drag_on_face(tab.canvas, (0.6, 0.6), (0.3, 0.3), (0.1, 0.1))
    assert compute_occlusion_ratio(tab) == pytest.approx(0.25, abs=0.01)
    click_button(tab, "Ellipse")
    drag_on_face(tab.canvas, (0.6, 0.6), (1, 1))
    shapes_ratio = compute_occlusion_ratio(tab)
    assert shapes_ratio == pytest.approx(0.25 + np.pi * 0.04, abs=0.01)
    click_button(tab, "Eraser")
    drag_on_face(tab.canvas, (0.1, 0.3), (0.6, 0.3))
    erased_ratio = compute_occlusion_ratio(tab)
    assert erased_ratio == pytest.approx(shapes_ratio - 0.07, abs=0.01)
    for name, expected in [
        ("Undo", shapes_ratio),
        ("Redo", erased_ratio),
        ("Clear occlusions", 0),
        ("Undo", erased_ratio),
    ]:
        click_button(tab, name)
        assert compute_occlusion_ratio(tab) == expected


def test_accessory_can_be_moved_resized_and_removed(tab):
    click_button(tab, "Sunglasses")
    box = tab.current_probe.scene.occlusions[0].box
    left, top, right, bottom = box
    drag_on_face(tab.canvas, (0.5, 0.46), (0.5, 0.66))
    assert tab.current_probe.scene.occlusions[0].box == pytest.approx(np.add(box, [0, 0.2, 0, 0.2]), abs=0.01)
    drag_on_face(tab.canvas, (right, bottom + 0.2), (0.6, 0.9))
    assert tab.current_probe.scene.occlusions[0].box == pytest.approx((left, top + 0.2, 0.6, 0.9), abs=0.01)
    QTest.keyClick(tab.canvas, Qt.Key.Key_Left)
    assert tab.current_probe.scene.occlusions[0].box[2] == pytest.approx(0.58, abs=0.01)
    click_button(tab, "Sunglasses")
    assert not tab.current_probe.scene.occlusions


def test_block_occlusion_uses_selected_size_and_fill(tab, wait_until_idle, stub_file_dialogs, tmp_path):
    QTest.keyClick(tab.toolbar.block_size_slider, Qt.Key.Key_End)
    assert compute_occlusion_ratio(tab) == pytest.approx(0.9, abs=0.01)
    stub_file_dialogs(save_image(np.full((9, 9), 77, np.uint8), tmp_path / "mine.png"))
    pixels_by_fill = {}
    for fill in ("White", "Noise", "Texture", "Another face", "Image file…", "Black"):
        select_combo_item(tab.toolbar.fill_combo_box, fill)
        wait_until_idle()
        pixels_by_fill[fill] = tab.current_probe.explanation.face.tight[30:70, 20:60]
    assert [np.unique(pixels_by_fill[fill]).tolist() for fill in ("White", "Image file…", "Black")] == [
        [255],
        [77],
        [0],
    ]
    assert len({pixels.tobytes() for pixels in pixels_by_fill.values()}) == 6
    assert tab.prediction_panel.headline_label.text() == "Unknown"


def test_image_export_does_not_overwrite_existing_file(tab, wait_until_idle, stub_file_dialogs, tmp_path):
    existing_path = save_image(read_demo_face(9, 1), tmp_path / "out.png")
    stub_file_dialogs(existing_path)
    click_button(tab, "Mask")
    find_menu_action(tab.window(), "Occluded image").trigger()
    wait_until_idle()
    assert (read_picture(existing_path) == read_demo_face(9, 1)).all()
    assert (
        read_picture(tmp_path / "out (2).png")
        == occlude_image(read_demo_face(2, 8), FULL_IMAGE_CROP, tab.current_probe.scene.occlusions)
    ).all()


def test_probe_switch_discards_stale_prediction(tab, small_gallery_window, wait_until_idle):
    drop_files(small_gallery_window, tab, get_demo_path(5, 8))
    wait_until_idle()
    predicted_people = []

    def record_prediction():
        if tab.current_probe.explanation:
            predicted_people.append(tab.current_probe.explanation.prediction.person)

    tab.current_probe.prediction_changed.connect(record_prediction)
    drag_on_face(tab.canvas, (0.1, 0.1), (0.2, 0.1))
    click_item(tab.filmstrip_view, 0, 0)
    assert not tab.prediction_panel.headline_label.text()
    wait_until_idle()
    assert set(predicted_people) == {"Person 02"}


def test_drop_and_paste_open_probes_and_directory_drop_opens_gallery(
    tab, small_gallery_window, wait_until_idle, tmp_path
):
    assert drop_files(small_gallery_window, tab, get_demo_path(5, 8)) == Qt.DropAction.CopyAction
    wait_until_idle()
    assert tab.prediction_panel.headline_label.text() == "Person 05"
    QApplication.clipboard().setImage(to_qimage(read_demo_face(4, 8)))
    QTest.keyClick(small_gallery_window, Qt.Key.Key_V, CONTROL_MODIFIER)
    wait_until_idle()
    QApplication.clipboard().clear()
    assert (tab.current_probe.probe.name, tab.prediction_panel.headline_label.text()) == ("Pasted image", "Person 04")
    drop_files(
        small_gallery_window,
        small_gallery_window.gallery_panel,
        save_image(read_demo_face(9, 1), tmp_path / "new" / "Ada" / "1.png").parents[1],
    )
    wait_until_idle()
    assert small_gallery_window.context.gallery_model.gallery.people == ["Ada"]


def test_video_drop_starts_playback_and_identification(tab, small_gallery_window, qtbot, tmp_path):
    drop_files(
        small_gallery_window, tab, save_video(iter_moving_frames([read_demo_face(5, 8)], 60), tmp_path / "clip.avi")
    )
    qtbot.waitUntil(lambda: bool(tab.current_probe.live_token and tab.current_probe.explanation), timeout=30_000)
    assert tab.current_probe.explanation.prediction.person == "Person 05"


def test_bar_click_selects_person_in_all_views(tab, small_gallery_window, qtbot):
    residual_plot = tab.details_panel.residual_plot
    qtbot.waitUntil(lambda: len(residual_plot.visible_person_indices) > 2)
    person = residual_plot.result.people[residual_plot.visible_person_indices[2]]
    click_widget(
        residual_plot.viewport(), residual_plot.mapFromScene(residual_plot.getViewBox().mapViewToScene(QPointF(0.1, 2)))
    )
    assert small_gallery_window.gallery_panel.people_view.currentIndex().data() == person
    assert tab.details_panel.decomposition_view.component_view.caption == f"Part of the blend\n{person}"
    assert person in residual_plot.tooltip_formatter(0.1, 2)
    assert tab.details_panel.decomposition_view.reconstruction_view.caption == "Gallery blend\nnot the solver's fit"
    tab.add_files([get_demo_path(5, 8)])
    qtbot.waitUntil(lambda: tab.details_panel.decomposition_view.component_view.caption.endswith("Person 05"))
    assert small_gallery_window.context.selection.person is None


@pytest.mark.parametrize("page_index", range(3))
def test_details_page_exports_as_png_and_svg(tab, stub_file_dialogs, tmp_path, wait_until_idle, qtbot, page_index):
    qtbot.waitUntil(lambda: bool(tab.details_panel.residual_plot.visible_person_indices))
    tab_bar = tab.details_panel.tab_widget.tabBar()
    click_widget(tab_bar, tab_bar.tabRect(page_index).center())
    wait_until_idle()
    for name in ("a.png", "a.svg"):
        stub_file_dialogs(tmp_path / name)
        find_menu_action(tab.window(), "This page").trigger()
    assert len(np.unique(read_picture(tmp_path / "a.png"))) > 50
    assert ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")


def test_svg_export_renders_markers_as_vector_shapes(tab):
    plot = tab.details_panel.residual_plot
    plot.plot([1, 3, 2], symbol="o")
    assert b"<image" not in render_figure(plot, ".svg")


def test_parameters_dialog_applies_values_reports_failure_and_resets(tab, small_gallery_window, wait_until_idle):
    select_combo_item(small_gallery_window.method_bar.method_combo_box, "LDMR, as published")
    click_button(small_gallery_window.method_bar, "Parameters")
    dialog = small_gallery_window.method_bar.parameters_dialog
    for name, value, expected_shape in [("height", "20", (20, 42)), ("beta", "10", None)]:
        dialog.form.editor_widgets[name].selectAll()
        QTest.keyClicks(dialog.form.editor_widgets[name], value)
        QTest.keyClick(dialog.form.editor_widgets[name], Qt.Key.Key_Return)
        wait_until_idle()
        assert (tab.current_probe.explanation and tab.current_probe.explanation.result.probe.shape) == expected_shape
    assert "indefinite" in tab.prediction_panel.status_label.text()
    click_button(dialog, "Reset to defaults")
    wait_until_idle()
    assert tab.current_probe.explanation.result.probe.shape == (48, 42)


def test_impostor_is_rejected_and_slider_sets_threshold(tab, small_gallery_window, wait_until_idle):
    tab.add_files([get_demo_path(20, 8)])
    wait_until_idle()
    assert tab.prediction_panel.headline_label.text() == "Unknown"
    assert tab.prediction_panel.detail_label.text().startswith("No enrolled person is similar enough")
    assert tab.prediction_panel.portrait_view.caption == "Unknown"
    assert not any(view.isVisible() for view in tab.prediction_panel.runner_up_views)
    residual_plot = tab.details_panel.residual_plot
    result = tab.current_probe.explanation.result
    assert residual_plot.get_person_color(result, result.best_index) == theme.colors.neutral
    assert tab.details_panel.decomposition_view.component_view.image.isNull()
    QTest.keyClick(tab.prediction_panel.threshold_slider, Qt.Key.Key_Right)
    assert small_gallery_window.context.recognition_model.threshold == 0.98


def test_click_selects_face_and_crop_tool_moves_its_crop(tab, wait_until_idle, tmp_path):
    photo = compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 8), 130, 240, 220))
    tab.add_files([save_image(photo, tmp_path / "two.png")])
    wait_until_idle()
    assert tab.current_probe.explanation.prediction.person == "Person 05"
    click_widget(tab.canvas, map_face_to_widget(tab.canvas, 0.5, 0.5, tab.canvas.crops[1]))
    wait_until_idle()
    assert (tab.current_probe.explanation.prediction.person, tab.current_probe.scene.occlusions) == ("Person 02", ())
    crop = tab.current_probe.scene.selected_crop
    click_button(tab, "Mask")
    assert tab.current_probe.scene.selected_crop == crop
    click_button(tab, "Crop")
    drag_on_face(tab.canvas, (0.5, 0.5), (0.5, 0.7))
    assert tab.current_probe.scene.selected_crop.y == pytest.approx(crop.y + 0.2 * crop.height, abs=0.01)


def test_image_without_detected_face_offers_manual_crop(tab, wait_until_idle, tmp_path):
    tab.add_files([save_image(compose_photo(), tmp_path / "wall.png")])
    wait_until_idle()
    assert tab.prediction_panel.status_label.text() == "No face found."
    click_button(tab, "Add crop")
    wait_until_idle()
    assert tab.prediction_panel.headline_label.text() == "Unknown"
    click_button(tab, "Undo")
    wait_until_idle()
    assert tab.prediction_panel.status_label.text() == "No face found."


def test_probe_with_deleted_file_shows_read_error(tab, wait_until_idle, tmp_path):
    directory = shutil.copytree(get_demo_path(5, 8).parent, tmp_path / "probes")
    tab.add_files([directory])
    wait_until_idle()
    shutil.rmtree(directory)
    QTest.keyClick(tab.filmstrip_view, Qt.Key.Key_Right)
    wait_until_idle()
    assert "No such file" in tab.prediction_panel.status_label.text()


def test_animation_probe_switches_to_its_annotated_first_frame(tab, small_gallery_window, wait_until_idle, tmp_path):
    path = save_pages([read_demo_face(2, 8) // 3, read_demo_face(2, 8)], tmp_path / "a.gif")
    editor = small_gallery_window.context.gallery_editor
    rejection = Annotation(read_image_id(path), FULL_IMAGE_CROP, rejected_people=("Person 02",))
    editor.apply_annotations(editor.directory, "rejecting", [rejection])
    tab.add_files([path])
    wait_until_idle()
    assert tab.current_probe.probe.page == 1
    assert tab.prediction_model.get_annotation(tab.current_probe.key) == rejection


def test_label_correction_applies_to_grid_copy_csv_and_reopened_probe(
    tab, small_gallery_window, wait_until_idle, stub_file_dialogs, tmp_path, qtbot
):
    tab.add_files([get_demo_path(5, 8), get_demo_path(20, 8)])
    wait_until_idle()
    click_button(tab, "All probes")
    view = tab.review_page.grid_view
    headings = [
        (cell.name.strip(), cell.face_count) for cell in view.grid_model.rows[0] if isinstance(cell, GroupHeading)
    ]
    assert headings == [("Unlabeled", 1), ("Person 02", 3), ("Person 05", 1)]
    click_widget(
        tab.review_page.unlabeled_only_checkbox,
        QPointF(8, tab.review_page.unlabeled_only_checkbox.height() / 2).toPoint(),
    )
    assert [len(row) for row in view.grid_model.rows] == [2]
    assert format_caption(view.grid_model.get_cell(view.model().index(0, 1))) == "Unknown"
    click_item(view, 0, 1)
    small_gallery_window.activateWindow()
    QTest.qWaitForWindowActive(small_gallery_window)
    view.setFocus()
    for shortcut, expected_count in ("Del", 1), ("Shift+F4", 0):
        QTest.keySequence(view, QKeySequence(shortcut))
        annotations = small_gallery_window.context.gallery_model.annotations
        assert sum(len(annotation.rejected_people) for annotation in annotations) == expected_count
    click_button(tab, "Label…")
    submit_name_dialog(small_gallery_window, "=1+1")
    qtbot.waitUntil(lambda: not view.grid_model.rows)

    output_directory = tmp_path / "out"
    output_directory.mkdir()
    stub_file_dialogs(output_directory)
    find_menu_action(tab.window(), "Images by person").trigger()
    stub_file_dialogs(tmp_path / "predictions")
    find_menu_action(tab.window(), "Predictions as CSV").trigger()
    wait_until_idle()
    assert {directory.name: len(list(directory.iterdir())) for directory in output_directory.iterdir()} == {
        "Person 02": 3,
        "Person 05": 1,
        "=1+1": 1,
    }
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["match"], row["corrected"]) for row in rows] == [("True", "")] * 4 + [("True", "'=1+1")]

    tab.probe_list.clear_probes()
    tab.add_files([get_demo_path(20, 8)])
    wait_until_idle()
    assert tab.prediction_panel.headline_label.text() == "=1+1"


def test_experiment_probe_uses_its_recognizer_config_without_changing_settings(
    tab, small_gallery_window, small_gallery, wait_until_idle
):
    path = small_gallery / "Person 05" / "1.png"
    small_gallery_window.context.selection.probe_requested.emit(
        ProbeRequest(path, recognizer_config=RecognizerConfig("ldmr", excluded_paths=frozenset([path])))
    )
    wait_until_idle()
    assert len(tab.current_probe.explanation.result.coefficients) == 34
    assert type(tab.current_probe.recognizer.classifier) is LDMR
    assert small_gallery_window.context.recognition_model.method == "robust"
    assert small_gallery_window.context.settings.get_value("method", "robust") == "robust"
    assert len(small_gallery_window.context.recognition_model.recognizer.entries) == 35
    click_item(tab.filmstrip_view, 0, 0)
    wait_until_idle()
    assert len(tab.current_probe.explanation.result.coefficients) == 35


def test_probe_deactivated_while_pending_is_identified_with_its_occlusions(tab, wait_until_idle):
    probe = tab.current_probe.probe
    QTest.keyClick(tab.toolbar.block_size_slider, Qt.Key.Key_End)
    click_item(tab.filmstrip_view, 0, 1)
    wait_until_idle()
    assert tab.current_probe.probe.probe_id != probe.probe_id
    assert tab.prediction_model.get_prediction((probe.probe_id, 0)).confidence < 0.95


def test_each_page_of_dropped_file_is_a_probe(small_gallery_window, tab, tmp_path, wait_until_idle):
    pages = [read_demo_face(1, 8), read_demo_face(3, 8)]
    drop_files(small_gallery_window, tab, save_pages(pages, tmp_path / "scan.tif"))
    wait_until_idle()
    probes = list(tab.probe_list.probes_by_id.values())[-2:]
    assert [probe.name for probe in probes] == ["scan.tif", "scan.tif (page 2)"]
    tab.current_probe.activate_probe(probes[1].probe_id)
    wait_until_idle()
    assert (tab.current_probe.image == pages[1]).all()
    assert tab.current_probe.explanation.prediction.person == "Person 03"
