"""The diagnostics panel, the magnifier and the tutorial of the Identify tab."""

import numpy as np
import pytest
from networks import save_toy_network
from PySide6.QtCore import QEvent, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from ui_actions import LEFT_BUTTON, click_button, click_widget, find_menu_action, select_combo_item

from ldmr_gui import LDMR
from ldmr_gui.app.identify import diagnostics_model, tutorial
from ldmr_gui.app.widgets.image_view import from_qimage, stretch_if_low_intensity
from ldmr_gui.app.widgets.magnifier import MagnifierOverlay
from ldmr_gui.face_analysis.models import Models


@pytest.fixture
def tab(small_gallery_window):
    return small_gallery_window.identify_tab


@pytest.fixture
def wait_for_views(qtbot, wait_until_idle):
    """Return a function that also waits for the throttled jobs that views submit shortly after a prediction."""

    def wait_for_jobs():
        wait_until_idle()
        qtbot.wait(200)
        wait_until_idle()

    return wait_for_jobs


@pytest.fixture
def load_network(empty_window, tmp_path, wait_for_views):
    def load_toy_network():
        empty_window.context.gallery_model.set_models(Models.load(face_network=save_toy_network(tmp_path / "toy.onnx")))
        wait_for_views()

    return load_toy_network


def open_diagnostics_page(tab, name):
    for tab_bar, index in [
        (tab.details_panel.tab_widget.tabBar(), 2),
        (tab.details_panel.diagnostics_panel.tab_bar, diagnostics_model.PAGES.index(name)),
    ]:
        click_widget(tab_bar, tab_bar.tabRect(index).center())


def solve_reference(tab, **parameters):
    """Return the published LDMR's result and steps for the current probe."""
    ldmr = LDMR(start="ridge", **parameters).fit_faces(tab.current_probe.recognizer.entries)
    probe = tab.current_probe.explanation.face.tight
    return ldmr.identify(probe), ldmr.steps(probe)


def assert_image_equals(view, expected):
    assert from_qimage(view.image)[..., 0] / 255 == pytest.approx(np.clip(expected, 0, 1), abs=0.005)


def test_objective_page_shows_the_solvers_values_and_follows_its_sliders(tab, small_gallery_window, wait_for_views):
    click_button(tab, "Mask")
    open_diagnostics_page(tab, diagnostics_model.OBJECTIVE_PAGE)
    page = tab.details_panel.diagnostics_panel.objective_page
    QTest.keyClick(page.sliders["alpha"].slider, Qt.Key.Key_Right)
    QTest.keyClick(page.sliders["delta"].slider, Qt.Key.Key_Left)
    wait_for_views()
    expected, steps = solve_reference(tab, alpha=1, delta=1)

    terms = page.error_term, page.alpha_term, page.beta_term
    values = [float(term.value_label.text().replace("−", "-")) for term in terms]
    assert values == pytest.approx([term.chart.values.sum() for term in terms], abs=0.006)
    assert values[0] == pytest.approx(np.linalg.norm(expected.error, "nuc"), abs=0.01)
    assert sum(values) == pytest.approx(steps[-1].objective, abs=0.02)
    assert page.weight_term.chart.values == pytest.approx(expected.weights[expected.ranked_indices])
    assert page.alpha_term.chart.format_tooltip(0).startswith(expected.person)
    largest_index = np.abs(expected.coefficients).argmax()
    assert page.sum_view.coefficient_labels[0].text() == f"= {expected.coefficients[largest_index]:.2f}×"
    assert page.sum_view.summand_views[0].caption == tab.current_probe.recognizer.entries[largest_index].person
    assert_image_equals(page.sum_view.probe_view, expected.probe)
    assert_image_equals(page.sum_view.error_view, 0.5 + expected.error / 2)
    assert small_gallery_window.context.recognition_model.parameters_by_method == {}

    QApplication.sendEvent(page.error_term, QEvent(QEvent.Type.Enter))
    assert page.sum_view.error_view.outline_color and not page.sum_view.summand_views[0].outline_color
    assert "nuclear norm" in page.description_label.text()

    select_combo_item(small_gallery_window.method_bar.method_combo_box, "LDMR, as published")
    QTest.keyClick(page.sliders["alpha"].slider, Qt.Key.Key_Home)
    QTest.keyClick(page.sliders["beta"].slider, Qt.Key.Key_End)
    wait_for_views()
    assert "indefinite" in page.description_label.text() and "indefinite" in tab.prediction_panel.status_label.text()
    click_widget(page.reset_button)
    wait_for_views()
    assert tab.details_panel.diagnostics_panel.model.trace.people[0] == tab.current_probe.explanation.result.person


def test_iterations_and_low_rank_pages_show_the_solvers_values(tab, wait_for_views, qtbot, monkeypatch):
    monkeypatch.setattr("ldmr_gui.app.identify.diagnostics_pages.MAX_STEP_DURATION_MS", 1)
    click_button(tab, "Sunglasses")
    open_diagnostics_page(tab, diagnostics_model.ITERATIONS_PAGE)
    wait_for_views()
    expected, steps = solve_reference(tab)
    page = tab.details_panel.diagnostics_panel.iterations_page

    assert 10**page.objective_plot.curve.yData == pytest.approx([step.objective for step in steps])
    for curve, values in zip(page.convergence_plot.curves, expected.history.T, strict=True):
        assert 10**curve.yData == pytest.approx(values)
    assert_image_equals(page.reconstruction_view, stretch_if_low_intensity(expected.reconstruction))
    click_button(page, "Play")
    assert_image_equals(page.error_view, 0.5 + steps[0].error / 2)
    qtbot.waitUntil(lambda: page.description_label.text().startswith(f"Converged after {len(expected.history)} "))

    open_diagnostics_page(tab, diagnostics_model.LOW_RANK_PAGE)
    page = tab.details_panel.diagnostics_panel.low_rank_page
    QTest.keyClick(page.rank_slider, Qt.Key.Key_Home)
    left_vectors, singular_values, right_vectors = np.linalg.svd(expected.error)
    assert page.spectrum_plot.bar_item.opts["height"] == pytest.approx(singular_values, abs=1e-4)
    rank_one_error = singular_values[0] * np.outer(left_vectors[:, 0], right_vectors[0])
    assert_image_equals(page.approximation_view, 0.5 + rank_one_error / 2)
    assert page.approximation_view.caption == f"Rank 1: {singular_values[0] ** 2 / np.sum(expected.error**2):.0%}"

    tab.probe_list.clear_probes()
    wait_for_views()
    assert page.error_view.image.isNull() and page.description_label.text().startswith("Drop an image here")


def test_double_click_opens_magnifier_that_updates_with_its_source(tab, small_gallery_window, wait_for_views):
    wait_for_views()
    for source_widget in (tab.details_panel.decomposition_view.error_view, tab.details_panel.residual_plot.viewport()):
        QTest.mouseDClick(source_widget, LEFT_BUTTON)
        (magnifier,) = [
            overlay for overlay in small_gallery_window.findChildren(MagnifierOverlay) if overlay.isVisible()
        ]
        initial_image = magnifier.image
        assert initial_image.height() > 2.5 * source_widget.height()
        tab.toolbar.template_actions["mask"].trigger()
        wait_for_views()
        assert magnifier.image != initial_image
        QTest.keyClick(magnifier, Qt.Key.Key_Escape)
        assert not magnifier.isVisible()


def test_space_opens_magnifier_of_focused_image(tab, small_gallery_window, wait_for_views):
    wait_for_views()
    view = tab.details_panel.decomposition_view.error_view
    assert view.focusPolicy() == Qt.FocusPolicy.TabFocus
    QTest.keyClick(view, Qt.Key.Key_Space)
    assert small_gallery_window.findChild(MagnifierOverlay).isVisible()


def test_contrast_stretching_and_axis_truncation_are_applied_and_labeled(tab, small_gallery_window, wait_for_views):
    select_combo_item(small_gallery_window.method_bar.method_combo_box, "LDMR, as published")
    assert "matrix regression" in small_gallery_window.method_bar.description_label.text()
    tab.toolbar.block_size_slider.setValue(70)
    wait_for_views()
    view = tab.details_panel.decomposition_view.reconstruction_view
    residual_plot = tab.details_panel.residual_plot
    assert "stretched" in view.overlay_text
    assert from_qimage(view.image).max() == 255
    assert "Truncated axis" in residual_plot.axis_label
    assert 0 < residual_plot.viewRange()[0][0] < residual_plot.result.residuals.min()


def test_network_adds_fusion_scores_and_compared_method(tab, small_gallery_window, wait_for_views, load_network):
    details_panel = tab.details_panel
    method_combo_box = small_gallery_window.method_bar.method_combo_box
    details_panel.tab_widget.setCurrentWidget(details_panel.comparison_panel)
    wait_for_views()
    assert "network" not in details_panel.comparison_panel.model.methods
    assert method_combo_box.view().isRowHidden(method_combo_box.findData("network"))
    assert not details_panel.fusion_score_plot.isVisible()
    assert details_panel.residual_plot.axis_label == "Lowest wins"
    load_network()
    assert details_panel.comparison_panel.model.label_by_method["network"] == "Person 02"
    details_panel.tab_widget.setCurrentIndex(0)
    wait_for_views()
    assert not method_combo_box.view().isRowHidden(method_combo_box.findData("network"))
    result = tab.current_probe.explanation.result
    decision_scores = result.decision_scores[details_panel.fusion_score_plot.visible_person_indices].tolist()
    assert details_panel.fusion_score_plot.visible_person_indices[0] == result.best_index
    assert decision_scores == sorted(decision_scores, reverse=True)
    assert "from the network" in details_panel.fusion_score_plot.tooltip_formatter(0, 0)
    assert "wins" not in details_panel.residual_plot.axis_label


@pytest.mark.parametrize("has_network", [False, True])
def test_tutorial_reports_computed_predictions_and_restores_state(
    tab, small_gallery_window, wait_for_views, load_network, has_network, monkeypatch
):
    monkeypatch.setattr("ldmr_gui.evaluation.probe_conditions.Degradation.levels", (0, 0.4))
    context = small_gallery_window.context
    if has_network:
        load_network()
    context.recognition_model.set_method("src")
    initial_state = context.gallery_model.gallery.directory, tab.current_probe.probe, list(tab.probe_list.probes_by_id)
    find_menu_action(small_gallery_window, "Take the tour").trigger()
    wait_for_views()
    step_texts = []
    step_count = len(tab.tutorial.create_steps())
    for step_index in range(step_count):
        step_texts.append(small_gallery_window.tour.bar.text_label.text())
        if len(step_texts) == 3:
            figure = tab.details_panel.comparison_panel.model.create_figure()
            assert tab.toolbar.fill_combo_box.currentText() == "White"
        tour_bar = small_gallery_window.tour.bar
        click_widget(tour_bar.next_button if step_index < step_count - 1 else tour_bar.close_button)
        wait_for_views()
    assert len(step_texts) == 9
    assert not any("…" in text for text in step_texts)
    correct_text, wrong_text = step_texts[2].split("Wrong:")
    assert len(figure.columns) == 3 + has_network
    for column in figure.columns:
        assert column.label in (correct_text if column.result.person == tutorial.TUTORIAL_PERSON else wrong_text)
    assert f"{tutorial.TUTORIAL_PERSON}, which is correct" in step_texts[-1]
    assert (
        context.gallery_model.gallery.directory,
        tab.current_probe.probe,
        list(tab.probe_list.probes_by_id),
    ) == initial_state
    assert context.recognition_model.method == "src"


def test_stored_page_ids_select_the_pages_that_hold_their_content(tab):
    details_panel = tab.details_panel
    restored_ids = []
    for page_id in range(6):
        details_panel.set_page_id(page_id)
        restored_ids.append(details_panel.get_page_id())
        assert details_panel.residual_plot.isVisible() == (page_id == 0)
    assert restored_ids == [0, 1, 2, 4, 4, 5]


def test_detail_models_compute_only_while_their_views_are_visible(tab, wait_for_views):
    details_panel = tab.details_panel
    diagnostics = details_panel.diagnostics_panel.model
    comparison = details_panel.comparison_panel.model
    wait_for_views()
    assert diagnostics.trace is None
    assert comparison.label_by_method == {}

    details_panel.show_diagnostics_page(diagnostics_model.LOW_RANK_PAGE)
    wait_for_views()
    unoccluded_trace = diagnostics.trace
    assert unoccluded_trace is not None

    details_panel.tab_widget.setCurrentWidget(details_panel.comparison_panel)
    click_button(tab, "Sunglasses")
    wait_for_views()
    assert diagnostics.trace is unoccluded_trace
    assert list(comparison.label_by_method) == comparison.methods
