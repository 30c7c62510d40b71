"""The Identify tab states which score decided the prediction, and its plots are consistent with that score."""

from dataclasses import replace

import numpy as np
import pytest

from ldmr_gui.classifiers.result import DecisionSource

LDMR_SCORES = [0.0, 9.0, 1.0, 0.0, 0.0]
NETWORK_SCORES = [5.0, 2.0, 3.0, 1.0, 0.5]


@pytest.mark.parametrize(
    ("source", "expected_text", "expected_order", "expected_label"),
    [
        (DecisionSource.NETWORK, "The network's score decided alone", [0, 2, 1, 3, 4], "□ network, ■ LDMR"),
        (DecisionSource.FUSION, "The sum of", [1, 0, 2, 3, 4], "□ network + ■ LDMR"),
    ],
)
def test_decision_label_and_fusion_plot_match_decision_source(
    small_gallery_window, qtbot, source, expected_text, expected_order, expected_label
):
    current_probe = small_gallery_window.identify_tab.current_probe
    details_panel = small_gallery_window.identify_tab.details_panel
    qtbot.waitUntil(lambda: details_panel.decision_label.text() == "The lowest residual decided.")
    geometries = details_panel.decision_label.geometry(), details_panel.tab_widget.geometry()
    result = replace(
        current_probe.explanation.result,
        best_index=expected_order[0],
        contributions=np.array([LDMR_SCORES, NETWORK_SCORES]),
        decided_by=source,
    )

    current_probe.explanation = replace(current_probe.explanation, result=result)
    current_probe.prediction_changed.emit()
    qtbot.waitUntil(lambda: details_panel.fusion_score_plot.visible_person_indices == expected_order)

    assert details_panel.decision_label.text().startswith(expected_text)
    assert details_panel.fusion_score_plot.axis_label == expected_label
    assert details_panel.fusion_score_plot.network_bar_item.opts["width"].tolist() == [
        NETWORK_SCORES[index] for index in expected_order
    ]
    assert "wins" not in details_panel.residual_plot.axis_label
    assert (details_panel.decision_label.geometry(), details_panel.tab_widget.geometry()) == geometries


def test_decision_label_is_visible_exactly_with_the_bar_plots(small_gallery_window):
    details_panel = small_gallery_window.identify_tab.details_panel
    small_gallery_window.set_lecture_mode(True)
    for index in range(details_panel.tab_widget.count()):
        details_panel.tab_widget.setCurrentIndex(index)
        assert details_panel.decision_label.isVisible() == details_panel.residual_plot.isVisible() == (index == 0)
    small_gallery_window.set_lecture_mode(False)
