"""Tests of the Graph tab's builds, views and exports."""

import csv
import threading

import networkx as nx
import numpy as np
from graph_tab_actions import click_face, find_face_indices, map_to_viewport, show_page, submit_name
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QWheelEvent
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from ldmr_gui.app.graph.node_sprites import MIN_THUMBNAIL_SIZE_PX
from ldmr_gui.graphs import splrr
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

LEFT_BUTTON = Qt.MouseButton.LeftButton


def test_build_button_builds_demo_graph_that_fits_small_screen(window, click_and_wait):
    tab = window.show_tab("Graph")
    click_and_wait(tab.build_button)
    result = tab.model.propagation_result
    assert tab.results_panel.node_link_page.plot.isVisible()
    assert tab.results_panel.score_label.text().startswith(f"{1 - result.is_misclassified.sum() / 200:.1%}")
    assert result.is_misclassified.sum() < 30
    click_face(tab, 0, click_and_wait)
    assert tab.minimumSizeHint().width() <= 1000 and tab.minimumSizeHint().height() <= 540


def test_build_shows_live_convergence_and_restarts_after_cancel(tab, qtbot, click_and_wait, monkeypatch):
    release_event = threading.Event()
    original_solve = splrr.solve_structured_lrr

    def solve_and_block(*arguments):
        solution = original_solve(*arguments)
        release_event.wait(30)
        return solution

    monkeypatch.setattr(splrr, "solve_structured_lrr", solve_and_block)
    qtbot.mouseClick(tab.build_button, LEFT_BUTTON)
    qtbot.waitUntil(lambda: len(tab.progress_panel.plot.convergence.history) > 3)
    assert tab.progress_panel.plot.isVisible()
    click_and_wait(tab.progress_panel.cancel_button)
    release_event.set()
    assert tab.model.propagation_result is None
    click_and_wait(tab.build_button)
    assert tab.results_panel.isVisible()


def test_parameter_change_makes_graph_stale_until_rebuild(built_tab, click_and_wait):
    edge_count = np.count_nonzero(built_tab.model.propagation_result.build_result.graph.weights_)
    assert {"lam", "alpha", "beta", "affinity_neighbours", "repulsion_neighbours"} < set(
        built_tab.parameters_dialog.form.editor_widgets
    )
    click_and_wait(built_tab.parameters_button)
    built_tab.parameters_dialog.form.editor_widgets["edges"].setValue(2)
    assert built_tab.parameters_dialog.isVisible()
    assert "Out of date" in built_tab.sources_label.text()
    click_and_wait(built_tab.rebuild_button)
    assert np.count_nonzero(built_tab.model.propagation_result.build_result.graph.weights_) < edge_count / 2
    assert built_tab.sources_label.text() == "35 faces: gallery"


def test_inspector_shows_neighbors_and_opens_face_as_probe(built_tab, qtbot, click_and_wait):
    inspector = built_tab.results_panel.inspector
    result = built_tab.model.propagation_result
    context = built_tab.window().context
    click_face(built_tab, 9, click_and_wait)
    assert (built_tab.model.selected_index, context.selection.person) == (9, "Person 02")
    weights = result.build_result.graph.weights_[9]
    assert f"{weights.max():.3f}" in inspector.neighbor_views[0].caption
    click_and_wait(inspector.neighbor_views[0])
    assert built_tab.model.selected_index == weights.argmax()
    with qtbot.waitSignal(context.selection.probe_requested) as blocker:
        click_and_wait(inspector.identify_button)
    assert blocker.args[0].source == result.build_result.faces[weights.argmax()].path
    assert built_tab.window().identify_tab.isVisible()


def test_node_link_plot_supports_pan_zoom_tooltip_and_arrow_keys(built_tab, qtbot, click_and_wait):
    plot = built_tab.results_panel.node_link_page.plot
    positions = built_tab.model.propagation_result.build_result.node_positions
    viewport = plot.viewport()
    initial_position = map_to_viewport(plot, *positions[0])
    qtbot.mousePress(viewport, LEFT_BUTTON, pos=QPoint(100, 100))
    for x in range(110, 190, 10):
        qtbot.mouseMove(viewport, QPoint(x, 100))
        qtbot.wait(15)
    qtbot.mouseRelease(viewport, LEFT_BUTTON, pos=QPoint(180, 100))
    assert map_to_viewport(plot, *positions[0]).x() > initial_position.x() + 50
    assert built_tab.model.selected_index is None
    for angle_delta, expects_thumbnails in (-600, False), (1500, True):
        position = QPointF(map_to_viewport(plot, *positions[0]))
        wheel_arguments = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
        QApplication.sendEvent(
            viewport,
            QWheelEvent(position, viewport.mapToGlobal(position), QPoint(), QPoint(0, angle_delta), *wheel_arguments),
        )
        map_to_viewport(plot, 0, 0)
        assert (plot.graph_item.node_size >= MIN_THUMBNAIL_SIZE_PX) == expects_thumbnails
    assert plot.tooltip_formatter(*positions[0]).startswith("Person 01")
    click_and_wait(built_tab.results_panel.node_link_page.zoom_to_fit_button)
    leftmost_index = int(positions[:, 0].argmin())
    click_face(built_tab, leftmost_index, click_and_wait)
    qtbot.keyClick(plot, Qt.Key.Key_Right)
    assert positions[built_tab.model.selected_index, 0] > positions[leftmost_index, 0]


def test_edge_threshold_slider_hides_weak_edges(built_tab, qtbot):
    page = built_tab.results_panel.node_link_page

    def count_dark_pixels():
        image = page.plot.grab().toImage().convertToFormat(QImage.Format.Format_Grayscale8)
        return (np.array(image.constBits()) < 250).sum()

    initial_count = count_dark_pixels()
    qtbot.keyClick(page.edge_threshold_slider, Qt.Key.Key_End)
    assert count_dark_pixels() < initial_count - 500


def test_weight_matrix_is_sorted_by_person_and_tracks_selection(tab_with_images, qtbot, click_and_wait):
    matrix_plot = show_page(tab_with_images, tab_with_images.results_panel.solver_page, qtbot).matrix_plot
    result = tab_with_images.model.propagation_result
    people = [result.true_labels[face_index] or result.labels[face_index] for face_index in matrix_plot.face_indices]
    sorted_people = sorted(filter(None, people))
    assert people == sorted_people + [None] * people.count(None)
    assert sorted_people.count("Person 01") > 7
    expected = result.build_result.graph.weights_[np.ix_(matrix_plot.face_indices, matrix_plot.face_indices)]
    np.testing.assert_array_equal(matrix_plot.image_item.image, expected)
    click_and_wait(matrix_plot.viewport(), map_to_viewport(matrix_plot, 3.5, 12.5))
    assert tab_with_images.model.selected_index == matrix_plot.face_indices[12]
    tab_with_images.model.select_face(int(matrix_plot.face_indices[20]))
    assert [line.value() for line in matrix_plot.crosshair_lines] == [20.5, 20.5]


def test_build_reports_skipped_files_and_rejects_too_many_images(
    built_tab, image_directory, stub_file_dialogs, click_and_wait, qtbot
):
    Image.new("L", (92, 112)).save(image_directory / "black.png")
    stub_file_dialogs(image_directory)
    click_and_wait(built_tab.add_photos_button)
    with qtbot.waitSignal(built_tab.model.notifications.posted) as blocker:
        click_and_wait(built_tab.skipped_button)
    assert "black.png (the image is blank)" in blocker.args[0].text
    for index in range(5000):
        (image_directory / f"{index}.png").touch()
    with qtbot.waitSignal(built_tab.model.notifications.posted) as blocker:
        click_and_wait(built_tab.rebuild_button)
    assert "at most 5,000" in blocker.args[0].text
    assert built_tab.results_panel.isVisible()


def test_gallery_change_clears_graph(built_tab, wait_until_idle):
    built_tab.model.select_face(0)
    built_tab.model.galleries.open_gallery(DEMO_GALLERY_DIRECTORY)
    wait_until_idle()
    assert built_tab.model.propagation_result is None
    assert built_tab.build_button.isVisible()


def test_comparison_plots_and_exports_checked_methods(built_tab, qtbot, click_and_wait, stub_file_dialogs, tmp_path):
    page = show_page(built_tab, built_tab.results_panel.comparison_page, qtbot)
    for method in "splrr-paper", "lrr", "lnp", "l1", "spg":
        click_and_wait(page.method_checkboxes[method], QPoint(8, page.method_checkboxes[method].height() // 2))
    page.split_count_spinbox.setValue(3)
    click_and_wait(page.compare_button)
    assert {curve.name() for curve in page.plot.listDataItems() if curve.name()} == {"SPLRR", "kNN"}
    assert "±" in page.plot.tooltip_formatter(10, 90)
    stub_file_dialogs(tmp_path / "table.csv")
    built_tab.export_menu.comparison_action.trigger()
    assert len((tmp_path / "table.csv").read_text().splitlines()) == 1 + 2 * 4  # 1 to 4 seeds of 7 labels per person


def test_export_actions_write_labels_graph_and_figures(
    tab_with_images, tmp_path, stub_file_dialogs, wait_until_idle, qtbot
):
    face_index = find_face_indices(tab_with_images, "Person 21")[0]
    tab_with_images.model.select_face(face_index)
    submit_name(tab_with_images, "=1+1", qtbot, wait_until_idle)
    for action, file_name in (
        (tab_with_images.export_menu.labels_action, "labels.csv"),
        (tab_with_images.export_menu.graph_action, "graph.graphml"),
    ):
        stub_file_dialogs(tmp_path / file_name)
        action.trigger()
        wait_until_idle()
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[face_index]["person"], rows[face_index]["source"]) == (57, "'=1+1", "user")
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert graph.nodes[str(face_index)]["person"] == "=1+1"
    np.testing.assert_allclose(
        nx.to_numpy_array(graph), tab_with_images.model.propagation_result.build_result.graph.weights_
    )
    for page_index, page in enumerate(
        [
            tab_with_images.results_panel.node_link_page,
            tab_with_images.results_panel.solver_page,
            tab_with_images.results_panel.decomposition_page,
        ]
    ):
        show_page(tab_with_images, page, qtbot)
        for suffix in "png", "svg":
            stub_file_dialogs(tmp_path / f"view{page_index}.{suffix}")
            tab_with_images.export_menu.view_action.trigger()
        assert np.asarray(Image.open(tmp_path / f"view{page_index}.png")).std() > 5
        assert QSvgRenderer(str(tmp_path / f"view{page_index}.svg")).isValid()
