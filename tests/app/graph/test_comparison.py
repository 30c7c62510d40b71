"""Tests of the Graph tab's comparison page."""

from networks import save_toy_network
from ui_actions import click_button

from ldmr_gui import Models


def test_tooltip_shows_nearest_measured_fraction(window, small_gallery, wait_until_idle):
    window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    tab = window.show_tab("Graph")
    tab.model.start_build()
    wait_until_idle()
    page = tab.results_panel.comparison_page
    tab.results_panel.tab_widget.setCurrentWidget(page)
    for method, checkbox in page.method_checkboxes.items():
        checkbox.setChecked(method == "knn")
    click_button(page, "Compare")
    wait_until_idle()
    curve = page.comparison.scores[0].curve
    assert curve.labeled_fractions == (1 / 7, 2 / 7, 3 / 7, 4 / 7)
    assert (
        page.comparison.scores[0].features == tab.model.propagation_result.build_result.graph.features_ == "gradients"
    )
    for x, index in [(10, 0), (20, 0), (30, 1), (40, 2), (52, 3), (60, 3)]:
        accuracy_text = f"{curve.means[index]:.1f} ± {curve.standard_deviations[index]:.1f}"
        expected = f"{curve.labeled_fractions[index]:.0%} labeled\nkNN: {accuracy_text}"
        assert page.plot.tooltip_formatter(x, 90) == expected


def test_new_models_make_graph_stale_and_provide_features_for_comparison(
    small_gallery_window, wait_until_idle, tmp_path
):
    tab = small_gallery_window.show_tab("Graph")
    tab.model.start_build()
    wait_until_idle()
    small_gallery_window.context.gallery_model.set_models(
        Models.load(face_network=save_toy_network(tmp_path / "toy.onnx"))
    )
    wait_until_idle()
    assert tab.model.is_stale
    tab.model.start_build()
    wait_until_idle()
    assert not tab.model.is_stale
    comparison = tab.results_panel.comparison_page.comparison
    comparison.start_comparison(["splrr", "knn"], "network", 2)
    wait_until_idle()
    assert comparison.error == "" and comparison.scores[0].curve.means[-1] > 80
    rows = [comparison.protocol.create_csv_rows(score)[0] for score in comparison.scores]
    assert [(row["features"], row["network"]) for row in rows] == [("network", "toy.onnx")] * 2
