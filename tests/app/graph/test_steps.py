"""Tests that the Graph tab's pages and its part of the tour display the solver's values."""

import numpy as np
from graph_tab_actions import show_page
from PySide6.QtCore import QPoint, Qt

from ldmr_gui import SPLRR
from ldmr_gui.app.graph.feature_images import render_features
from ldmr_gui.app.graph.tutorial import GraphTutorial
from ldmr_gui.app.widgets.image_view import to_qimage
from ldmr_gui.evaluation.label_propagation import evaluate_label_propagation


def test_gradient_image_draws_each_value_in_its_cell_and_direction():
    histograms = np.zeros((8, 11, 11), np.float32)
    histograms[2, 1, 5] = -1  # downward
    image = render_features(histograms.ravel(), "gradients", 1)
    rows, columns = 11 * np.array(np.nonzero(image[..., 0])) / len(image)
    assert 1.5 <= rows.min() < rows.max() < 2
    assert 5 < columns.min() < columns.max() < 6
    assert image[..., 0].sum() > 2 * image[..., 2].sum()


def test_pages_display_solver_values_and_follow_term_switches(built_tab, qtbot, click_and_wait, wait_until_idle):
    panel = built_tab.results_panel
    result = built_tab.model.propagation_result
    graph = result.build_result.graph
    images = [face.tight for face in result.faces]

    page = panel.node_link_page
    qtbot.keyClick(page.player.slider, Qt.Key.Key_Home)
    assert [bool(style.color) for style in page.plot.graph_item.node_styles] == result.labeling.is_seed.tolist()
    qtbot.keyClick(page.player.slider, Qt.Key.Key_Right)
    is_reached = result.labeling.is_seed | graph.weights_[result.labeling.is_seed].any(axis=0)
    assert [bool(style.color) for style in page.plot.graph_item.node_styles] == is_reached.tolist()
    assert f"reached {is_reached.sum()} of 35 faces" in page.step_label.text()

    page = show_page(built_tab, panel.decomposition_page, qtbot)
    click_and_wait(page.next_button)
    columns = graph._samples[:, 1], graph._samples @ graph._coefficients[:, 1], graph._error[:, 1]
    for view, column in zip(page.feature_views, columns, strict=True):
        assert view.image == to_qimage(render_features(column, "gradients", float(columns[0].max())))
        assert f"norm {np.linalg.norm(column):.2f}" in view.caption
    assert page.term_views[0].caption.startswith(f"{graph._coefficients[:, 1].max():+.3f}")

    page = show_page(built_tab, panel.solver_page, qtbot)
    wait_until_idle()
    page.player.slider.setValue(2)
    expected = SPLRR(max_iterations=2).fit(images)._coefficients
    np.testing.assert_allclose(page.matrix_plot.image_item.image, expected, atol=1e-5)
    squares = (expected - np.diag(expected.diagonal())) ** 2
    block_sum = sum(squares[start : start + 7, start : start + 7].sum() for start in range(0, 35, 7))
    assert f"{block_sum / squares.sum():.1%}" in page.summary_label.text()

    show_page(built_tab, panel.comparison_page, qtbot)
    wait_until_idle()
    curves = panel.ablation_panel.ablation.result
    checkbox = panel.term_checkboxes["alpha"]
    click_and_wait(checkbox, QPoint(8, checkbox.height() // 2))
    expected_graph = SPLRR(alpha=0).fit(images)
    expected_accuracy = evaluate_label_propagation(expected_graph, result.true_labels, (0.3,), 30).means[0]
    np.testing.assert_allclose(built_tab.model.propagation_result.build_result.graph.weights_, expected_graph.weights_)
    assert panel.ablation_panel.plot.effects["Repulsion"].accuracy == expected_accuracy
    assert panel.ablation_panel.ablation.result is curves
    assert built_tab.model.selected_index == 1
    click_and_wait(checkbox, QPoint(8, checkbox.height() // 2))
    assert built_tab.model.propagation_result.build_result.graph.alpha == graph.alpha
    assert not built_tab.model.is_stale


def test_features_combo_reverts_after_failed_refit(built_tab, wait_until_idle, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr("ldmr_gui.app.graph.model.refit_graph", raise_memory_error)
    combo_box = built_tab.results_panel.decomposition_page.features_combo
    combo_box.setCurrentIndex(combo_box.findData("pixels"))
    combo_box.activated.emit(combo_box.currentIndex())
    wait_until_idle()
    assert built_tab.model.error_message
    assert combo_box.currentData() == "gradients"


def test_tutorial_reports_computed_values_and_restores_state(tab, wait_until_idle, monkeypatch):
    monkeypatch.setattr("ldmr_gui.app.graph.tutorial.TUTORIAL_FACE_INDEX", 3)
    tab.model.set_method("knn")
    tutorial = GraphTutorial(lambda: tab, tab)
    texts = []
    for step in tutorial.create_steps():
        step.activate()
        wait_until_idle()
        texts.append(step.get_text())
    result = tab.model.propagation_result
    assert not any("…" in text for text in texts)
    assert f"Of the 30 hidden labels, {30 - result.is_misclassified.sum()} are" in texts[2]
    assert f"{tab.results_panel.ablation_panel.plot.effects['Both'].difference:+.2f}" in texts[3]
    tutorial.restore_state()
    assert (tab.model.method, tab.model.labeled_fraction, tab.model.propagation_result) == ("knn", 0.3, None)
