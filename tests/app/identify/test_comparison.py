"""The Compare page of the Identify tab."""

import numpy as np
import pytest
from networks import save_toy_network
from PIL import Image
from ui_actions import click_button, click_widget, drag_on_face, select_combo_item

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.identify.true_identity_model import IdentitySource
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.probe_conditions import PRESETS, Degradation
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.loader import load_gallery
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import create_block, occlude_face
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

LEVELS = 0, 0.4, 0.9


@pytest.fixture
def tab(small_gallery_window, wait_until_idle, monkeypatch):
    monkeypatch.setattr(Degradation, "levels", LEVELS)
    tab = small_gallery_window.identify_tab
    tab.details_panel.tab_widget.setCurrentWidget(tab.details_panel.comparison_panel)
    wait_until_idle()
    return tab


def compute_expected_margin(result, person):
    scores = dict(zip(result.people, result.decision_scores, strict=True))
    best_score, *other_scores = sorted(filter(np.isfinite, scores.values()), reverse=True)
    lead = scores.pop(person) - max(scores.values())
    return max(lead / (best_score - np.median(other_scores)), -1)


def test_columns_and_curves_equal_solver_results(tab, small_gallery_window, wait_until_idle, tmp_path):
    models = Models.load(face_network=save_toy_network(tmp_path / "toy.onnx"))
    small_gallery_window.context.gallery_model.set_models(models)
    wait_until_idle()
    tab.toolbar.block_size_slider.setValue(40)
    wait_until_idle()
    figure = tab.details_panel.comparison_panel.model.create_figure()
    faces = [
        occlude_face(tab.current_probe.probe.faces[0], [create_block(level, get_builtin_fill("black"), (0.5, 0.65))])
        for level in LEVELS
    ]

    assert not tab.prediction_panel.isVisible()
    assert [column.method for column in figure.columns] == ["least-squares", "ldmr", "network", "robust"]
    assert (figure.true_person, figure.level) == ("Person 02", 0.4)
    assert np.array_equal(figure.image, faces[1].tight)
    for column in figure.columns:
        recognizer = Recogniser(tab.current_probe.recognizer.entries, CLASSIFIERS.create(column.method), models)
        results = [recognizer.identify(face) for face in faces]
        margins = [compute_expected_margin(result, "Person 02") for result in results]
        wrong_levels = [level for level, result in zip(LEVELS, results, strict=True) if result.person != "Person 02"]
        assert column.result.person == results[1].person
        assert column.result.reconstruction == pytest.approx(results[1].reconstruction, abs=1e-4)
        assert column.result.error == pytest.approx(results[1].error, abs=1e-4)
        assert figure.get_margin(column) == pytest.approx(margins[1], abs=1e-3)
        assert np.array(figure.get_curve(column)) == pytest.approx(np.column_stack([LEVELS, margins]), abs=1e-3)
        assert figure.get_failure_level(column) == min(wrong_levels, default=None)


def test_preset_reports_demo_accuracy_until_user_paints(tab, wait_until_idle, preset_probe_directory):
    model = tab.details_panel.comparison_panel.model
    model.override_methods(["least-squares"])
    click_button(tab, "Block preset")
    wait_until_idle()
    classifier = CLASSIFIERS.create("least-squares")
    recognizer = Recogniser(load_gallery(DEMO_GALLERY_DIRECTORY).entries, classifier, Models())
    expected_checks = [
        recognizer.identify(occlude_face(face, tab.current_probe.scene.occlusions)).person == face.person
        for face in load_gallery(preset_probe_directory).entries
    ]
    assert model.create_figure().columns[0].preset_checks == expected_checks
    assert tab.toolbar.fill_combo_box.currentText() == "White"

    drag_on_face(tab.canvas, (0.1, 0.1), (0.9, 0.1))
    wait_until_idle()
    assert model.preset is None and model.create_figure().level > PRESETS["block"].level

    click_button(tab, "Pixel noise preset")
    wait_until_idle()
    assert model.methods == ["least-squares", "rcrc"] and not tab.current_probe.scene.occlusions
    assert np.isin(model.create_figure().image, (0, 255)).mean() == pytest.approx(PRESETS["noise"].level, abs=0.03)
    assert np.array_equal(tab.canvas.crop_image, model.create_figure().image)

    comparison_width = tab.details_panel.width()
    splitter_state = tab.get_splitter_state()
    tab.details_panel.tab_widget.setCurrentIndex(0)
    wait_until_idle()
    assert tab.canvas.crop_image is None
    assert tab.details_panel.width() < comparison_width and tab.splitter.saveState() == splitter_state


def test_true_identity_control_mask_and_export(tab, wait_until_idle, stub_file_dialogs, tmp_path):
    panel = tab.details_panel.comparison_panel
    true_identity = panel.model.true_identity
    assert true_identity.identity == ("Person 02", IdentitySource.DIRECTORY)
    tab.probe_list.add_probe(Probe(tab.current_probe.image, "Pasted image"))
    wait_until_idle()
    assert panel.identity_combo_box.currentText() == "Person 02 (assumed)"

    select_combo_item(panel.identity_combo_box, "Person 04")
    select_combo_item(tab.toolbar.fill_combo_box, "White")
    click_widget(panel.mask_check_box)
    wait_until_idle()
    figure = panel.model.create_figure()
    assert all(figure.get_margin(column) < 0 for column in figure.columns)
    assert np.ptp(figure.image[:10]) == 0
    assert figure.degradation.description == "a white block"

    (tmp_path / "sweep.gif").write_bytes(b"mine")
    stub_file_dialogs(tmp_path / "sweep.gif")
    panel.export_video_action.trigger()
    wait_until_idle()
    assert (tmp_path / "sweep.gif").read_bytes() == b"mine"
    with Image.open(tmp_path / "sweep (2).gif") as animation:
        assert (animation.n_frames, animation.size) == (len(LEVELS), (1280, 720))
