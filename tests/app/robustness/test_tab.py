"""Tests of the Robustness tab, driven by mouse and keyboard events."""

import csv
import json
import shutil
from itertools import chain
from xml.etree import ElementTree

import pytest
from PIL import Image
from plugin_samples import NEAREST_PLUGIN_SOURCE, apply_yale_file_names, isolated_classifier_registry  # noqa: F401
from portability import get_supported_path_or_skip
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtWidgets import QLabel
from ui_actions import click_button, click_widget, find_menu_action, select_combo_item

from ldmr_gui.app.robustness.experiment_runs import ImpostorRun
from ldmr_gui.app.robustness.model import ExperimentState
from ldmr_gui.app.state.experiment_config import ExperimentId, ImpostorConfig
from ldmr_gui.cli.main import main
from ldmr_gui.evaluation.grid_search import GridSearchResult
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint
from ldmr_gui.evaluation.open_set import OpenSetResult
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

LEFT_BUTTON = Qt.MouseButton.LeftButton


@pytest.fixture
def tab(window):
    tab = window.show_tab("Robustness")
    tab.setup_bar.max_face_count_spinbox.setValue(12)
    return tab


@pytest.fixture
def curves_page(tab):
    page = tab.show_page("Accuracy curves")
    page.method_picker.set_selected_methods(["crc", "eigenfaces"])
    page.occlusion_step_spinbox.setValue(30)
    return page


@pytest.fixture
def run_experiment(qtbot, wait_until_idle):
    """Return a function that clicks a page's Run button and waits for the result."""

    def click_and_wait(page):
        qtbot.mouseClick(page.run_button, LEFT_BUTTON)
        wait_until_idle()
        qtbot.wait(20)

    return click_and_wait


def map_to_viewport(plot, x, y):
    """Return the viewport position of the data coordinates (x, y)."""
    return plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(x, y)))


def activate_item(combo_box, item_data):
    """Select the item that holds `item_data`, and emit `activated` as a click does."""
    combo_box.setCurrentIndex(combo_box.findData(item_data))
    combo_box.activated.emit(combo_box.currentIndex())


def trigger_export(page, text_prefix):
    actions = find_menu_action(page.window(), "Export").menu().actions()
    next(action for action in actions if action.text().startswith(text_prefix)).trigger()


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def get_table_texts(page):
    table = page.table_view.table_widget
    return [
        [table.item(row, column).text() for column in range(table.columnCount())] for row in range(table.rowCount())
    ]


def test_point_click_lists_misclassifications_that_open_with_same_prediction(
    qtbot, window, curves_page, run_experiment, wait_until_idle
):
    run_experiment(curves_page)
    points = curves_page.run.get_results(AccuracyPoint)
    assert len(points) == 8
    point = next(
        candidate for candidate in points if (candidate.method.name, candidate.occlusion_ratio) == ("crc", 0.3)
    )
    qtbot.mouseClick(
        curves_page.plot.viewport(), LEFT_BUTTON, pos=map_to_viewport(curves_page.plot, 30, 100 * point.accuracy)
    )
    assert (
        curves_page.error_panel.title_label.text() == "CRC"
        and curves_page.error_panel.detail_label.text().startswith("30%")
    )
    list_view = curves_page.error_panel.misclassification_view
    assert list_view.model().rowCount() == len(point.error_indices) > 0
    curves_page.error_panel.tab_widget.setCurrentWidget(curves_page.error_panel.cmc_plot)
    wait_until_idle()
    cmc_by_method = {curve.method.name: curve.accuracies[0] for curve in curves_page.run.cmc.curves}
    assert cmc_by_method["crc"][0] == point.accuracy < cmc_by_method["crc"][-1]
    assert len(curves_page.error_panel.cmc_plot.legend.items) == len(cmc_by_method) == 2
    curves_page.error_panel.tab_widget.setCurrentIndex(0)

    with qtbot.waitSignal(window.context.selection.probe_requested) as blocker:
        qtbot.mouseClick(
            list_view.viewport(), LEFT_BUTTON, pos=list_view.visualRect(list_view.model().index(0)).center()
        )
    wait_until_idle()
    test_set = curves_page.run.first_test_set
    probe_index = point.error_indices[0]
    (request,) = blocker.args
    assert window.context.recognition_model.method == "robust"
    assert (
        request.source == test_set.test_faces[probe_index].path and request.occlusions and not curves_page.isVisible()
    )
    assert (
        window.identify_tab.current_probe.explanation.prediction.person
        == test_set.split.people[point.predicted_labels[probe_index]]
    )


def test_arrow_keys_select_adjacent_points(qtbot, curves_page, run_experiment):
    run_experiment(curves_page)
    for key in (Qt.Key.Key_Left,) * 3 + (Qt.Key.Key_Right, Qt.Key.Key_Down):
        qtbot.keyClick(curves_page.plot, key)
    assert curves_page.error_panel.title_label.text() == "Eigenfaces"
    assert curves_page.error_panel.detail_label.text().startswith("30%")


def test_cancel_keeps_partial_results(qtbot, tab, curves_page):
    tab.setup_bar.max_face_count_spinbox.setValue(80)
    curves_page.method_picker.set_selected_methods(["crc", "rrc"])
    qtbot.mouseClick(curves_page.run_button, LEFT_BUTTON)
    qtbot.waitUntil(lambda: len(curves_page.run.results) >= 4, timeout=30_000)
    qtbot.mouseClick(curves_page.run_button, LEFT_BUTTON)
    assert curves_page.run.state is ExperimentState.CANCELLED and 4 <= len(curves_page.run.results) < 8
    assert "kept" in curves_page.status_label.text() and curves_page.plot.isVisible() and tab.export_button.isEnabled()


def test_export_actions_write_figures_and_csv(
    window, curves_page, run_experiment, wait_until_idle, stub_file_dialogs, tmp_path
):
    run_experiment(curves_page)
    window.set_dark_theme(True)
    for text_prefix, file_name in [
        ("Accuracy", "a.svg"),
        ("Confusion", "b.png"),
        ("CMC as PNG", "c.svg"),
        ("CMC as CSV", "cmc.md"),
        ("Table", "table.tex"),
        ("Results", "d.csv"),
    ]:
        stub_file_dialogs(tmp_path / file_name)
        trigger_export(curves_page, text_prefix)
        wait_until_idle()
    texts = [element.text for element in ElementTree.parse(tmp_path / "a.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert "Eigenfaces" in "".join(filter(None, texts)) and (tmp_path / "c.svg").exists()
    with Image.open(tmp_path / "b.png") as image:
        assert image.width > 800
        assert json.loads(image.text["Description"])["parameters"].keys() == {"crc", "eigenfaces"}
    description = ElementTree.parse(tmp_path / "c.svg").findtext("{http://www.w3.org/2000/svg}desc")
    assert len(json.loads(description)["settings"]["occlusion_ratios"]) == 1
    assert "| Rank | 1 | 2 |" in (tmp_path / "cmc.md").read_text("utf-8")
    assert "Eigenfaces & " in (tmp_path / "table.tex").read_text("ascii")
    rows = read_csv_rows(tmp_path / "d.csv")
    assert [float(row["accuracy"]) for row in rows] == [
        round(100 * point.accuracy, 2) for point in curves_page.run.results
    ]


def test_custom_occluders_are_used_or_report_errors(
    window, tab, curves_page, run_experiment, stub_file_dialogs, tmp_path
):
    activate_item(tab.setup_bar.occluder_combo, "painted")
    window.context.selection.probe_occlusions = ()
    run_experiment(curves_page)
    assert curves_page.empty_state.isVisible() and "Nothing is painted" in curves_page.empty_state.text_label.text()
    window.context.selection.probe_occlusions = [create_accessory("mask")]
    run_experiment(curves_page)
    assert curves_page.run.first_test_set.unscaled_occlusion_ratio in [
        point.occlusion_ratio for point in curves_page.run.results
    ]

    (tmp_path / "broken.png").write_bytes(b"no")
    stub_file_dialogs(tmp_path / "broken.png")
    activate_item(tab.setup_bar.occluder_combo, "picture")
    run_experiment(curves_page)
    assert "broken.png cannot be used" in curves_page.empty_state.text_label.text()


def test_new_gallery_is_split_and_markup_in_names_is_preserved(
    window, tab, curves_page, run_experiment, wait_until_idle, small_gallery, stub_file_dialogs
):
    run_experiment(curves_page)
    shutil.move(small_gallery / "Person 01", get_supported_path_or_skip(small_gallery, "<b>=1+1"))
    window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    assert not curves_page.run.results and tab.setup_bar.source_combo.currentData() == "split"
    run_experiment(curves_page)
    assert (
        len(curves_page.run.first_test_set.test_faces),
        len(curves_page.run.first_test_set.split.gallery_faces),
    ) == (10, 25)
    curves_page.error_panel.tab_widget.setCurrentWidget(curves_page.error_panel.confusion_plot)
    assert "Incorrect" in curves_page.error_panel.confusion_plot.legend_label.text
    assert any(name == "<b>=1+1" for name in curves_page.error_panel.confusion_plot.people)

    stub_file_dialogs(DEMO_PROBES_DIRECTORY)
    activate_item(tab.setup_bar.source_combo, "prompt")
    run_experiment(curves_page)
    assert len(curves_page.run.first_test_set.split.gallery_faces) == 35
    assert "nobody of that name" in curves_page.warnings_label.text()


def test_single_face_page_plays_and_exports_occlusion_sequence(
    qtbot, window, tab, wait_until_idle, stub_file_dialogs, tmp_path
):
    page = tab.show_page("One face")
    select_combo_item(window.method_bar.method_combo_box, "CRC")
    activate_item(page.face_combo, 0)
    wait_until_idle()
    assert page.face_combo.count() == 12 and not page.heatmap_view.image.isNull()
    qtbot.keyClick(page.frame_slider, Qt.Key.Key_End)
    assert page.probe_view.caption == "90% occlusion"
    qtbot.keyClick(page.frame_slider, Qt.Key.Key_Home)
    assert page.correctness_label.text().startswith("Correct")
    page.play_action.trigger()
    qtbot.waitUntil(lambda: page.frame_slider.value() > 0)
    stub_file_dialogs(tmp_path / "growing.gif")
    trigger_export(page, "Animation")
    wait_until_idle()
    with Image.open(tmp_path / "growing.gif") as animation:
        assert animation.n_frames == 19


def test_drag_on_open_set_curve_sets_threshold(qtbot, window, tab, run_experiment):
    tab.setup_bar.max_face_count_spinbox.setValue(40)
    page = tab.show_page("Strangers")
    page.method_picker.set_selected_methods(["robust", "src"])
    run_experiment(page)
    assert [label.text for _, label in page.plot.legend.items] == ["<qt>Robust LDMR</qt>", "<qt>SRC</qt>"]
    assert "the features differ" in page.features_label.text()
    assert "margin over the runner-up for SRC" in page.features_label.text()
    result = page.run.get_first_result(OpenSetResult)
    start = map_to_viewport(page.plot, *(100 * rate for rate in result.compute_rates(0.95)[::-1]))
    end = map_to_viewport(page.plot, *(100 * rate for rate in result.compute_rates(0.6)[::-1]))
    qtbot.mousePress(page.plot.viewport(), LEFT_BUTTON, pos=start)
    qtbot.mouseMove(page.plot.viewport(), end)
    qtbot.mouseRelease(page.plot.viewport(), LEFT_BUTTON, pos=end)
    assert (
        result.compute_rates(window.context.recognition_model.threshold)
        == result.compute_rates(0.6)
        != result.compute_rates(0.95)
    )
    assert page.fpir_label.text() == f"{result.compute_rates(0.6)[1]:.1%}"


def test_apply_button_sets_parameters_of_selected_grid_cell(
    qtbot, window, tab, run_experiment, wait_until_idle, small_gallery
):
    window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    tab.setup_bar.max_face_count_spinbox.setValue(2)
    page = tab.show_page("Parameter search")
    select_combo_item(window.method_bar.method_combo_box, "LDMR, as published")
    run_experiment(page)
    assert len(page.run.get_results(GridSearchResult)) == 76
    qtbot.mouseClick(
        page.grid_view.plots[0].viewport(), LEFT_BUTTON, pos=map_to_viewport(page.grid_view.plots[0], 3, 1)
    )
    qtbot.keyClick(page.grid_view.plots[0], Qt.Key.Key_Right)
    qtbot.mouseClick(page.grid_view.apply_button, LEFT_BUTTON)
    wait_until_idle()
    classifier = window.context.recognition_model.recognizer.classifier
    assert window.context.recognition_model.method == "ldmr"
    assert (classifier.alpha, classifier.beta, classifier.delta) == (0.5, 1e-5, 5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Accuracy curves", "--per-person 2 --levels 0 30 60 90"),
        ("Gallery size", "--per-person 1 3 5"),
        ("The paper", "--table pictures"),
    ],
)
def test_csv_export_matches_evaluate_command(
    tab, curves_page, run_experiment, stub_file_dialogs, tmp_path, name, arguments
):
    page = tab.show_page(name)
    activate_item(tab.setup_bar.source_combo, "split")
    tab.setup_bar.images_per_person_spinbox.setValue(2)
    tab.setup_bar.split_count_spinbox.setValue(2)
    page.method_picker.set_selected_methods(["crc"])
    run_experiment(page)
    stub_file_dialogs(tmp_path / "tab.csv")
    trigger_export(page, "Results")
    options = f"--method crc --faces 12 --splits 2 {arguments}".split()
    assert main(["evaluate", str(DEMO_GALLERY_DIRECTORY), "--csv", str(tmp_path / "command.csv"), *options]) == 0
    tab_rows = [row | {"milliseconds": 0} for row in read_csv_rows(tmp_path / "tab.csv")]
    command_rows = [row | {"milliseconds": 0} for row in read_csv_rows(tmp_path / "command.csv")]
    assert tab_rows == command_rows and len(tab_rows) >= 3 and tab_rows[0]["splits"] == "2"


def test_plugin_method_is_selected_and_supports_parameter_sweep(
    qtbot, window, tab, curves_page, run_experiment, wait_until_idle, stub_file_dialogs, tmp_path
):
    (tmp_path / "mine.py").write_text(NEAREST_PLUGIN_SOURCE)
    stub_file_dialogs(tmp_path / "mine.py")
    click_button(tab, "Add your method")
    wait_until_idle()
    assert curves_page.method_picker.selected_methods == ["crc", "eigenfaces", "nearest"]
    page = tab.show_page("Any parameter")
    activate_item(window.method_bar.method_combo_box, "nearest")
    window.identify_tab.add_files([DEMO_GALLERY_DIRECTORY / "Person 02" / "1.png"])
    wait_until_idle()
    assert window.identify_tab.current_probe.explanation.prediction.person == "Person 02"
    activate_item(page.parameter_combo, "sign")
    page.occlusion_spinbox.setValue(0)
    page.values_edit.setText("1, -1")
    qtbot.keyClick(page.values_edit, Qt.Key.Key_Return)
    wait_until_idle()
    ((nearest_accuracy, farthest_accuracy),) = get_table_texts(page)
    assert (
        float(nearest_accuracy) > 80
        and farthest_accuracy == "0.0"
        and "Nearest" in page.table_view.plot.tooltip_formatter(0, 50)
    )
    page.values_edit.setText("1, many")
    run_experiment(page)
    assert "must be a whole number" in page.empty_state.text_label.text()


def test_sweep_page_keeps_settings_and_results_of_each_variable(window, tab, run_experiment):
    select_combo_item(window.method_bar.method_combo_box, "CRC")
    page = tab.show_page(ExperimentId.GALLERY_SIZE)
    page.method_picker.set_selected_methods(["crc"])
    page.values_edit.setText("1, 2")
    run_experiment(page)
    size_config = page.get_config()
    size_texts = get_table_texts(page)

    select_combo_item(page.variable_combo, "One parameter")
    assert page.empty_state.isVisible() and not tab.export_button.isEnabled()
    assert tab.setup_bar.images_per_person_spinbox.isEnabled()
    assert page.values_edit.text() == "0.001, 0.003, 0.01, 0.03, 0.1"
    run_experiment(page)
    assert len(get_table_texts(page)[0]) == 5

    select_combo_item(page.variable_combo, "α, β and δ")
    run_experiment(page)
    assert "CRC does not have the parameters" in page.empty_state.text_label.text()

    select_combo_item(page.variable_combo, "Images per person")
    assert (page.get_config(), get_table_texts(page)) == (size_config, size_texts)
    assert tab.export_button.isEnabled() and not tab.setup_bar.images_per_person_spinbox.isEnabled()


def test_parameters_dialog_follows_method_and_applies_to_experiments(window, curves_page, run_experiment):
    click_button(window.method_bar, "Parameters")
    dialog = window.method_bar.parameters_dialog
    select_combo_item(window.method_bar.method_combo_box, "CRC")
    dialog.form.editor_widgets["penalty"].setValue(3)
    select_combo_item(window.method_bar.method_combo_box, "LDMR, as published")
    assert "α/2" in dialog.form.editor_widgets["alpha"].toolTip() and dialog.sizeHint().height() < 680
    click_button(dialog, "Close")
    run_experiment(curves_page)
    assert {
        row["parameters"].count('"penalty": 3.0')
        for row in curves_page.run.create_report().csv_rows
        if row["method"] == "crc"
    } == {1}


def test_method_picker_shows_descriptions_and_toggles_methods(qtbot, curves_page):
    menu = curves_page.method_picker.menu()
    menu.popup(curves_page.mapToGlobal(QPoint()))
    assert "Sparse representation classification" in [label.text() for label in menu.findChildren(QLabel)]
    click_widget(curves_page.method_picker.checkboxes["src"], QPoint(8, 8))
    menu.hide()
    assert curves_page.method_picker.selected_methods == ["src", "crc", "eigenfaces"]


def test_paper_page_requires_yale_and_omits_published_values_for_a_subset(
    window, tab, run_experiment, wait_until_idle, small_gallery, stub_file_dialogs, tmp_path
):
    page = tab.show_page("The paper")
    page.method_picker.set_selected_methods(["crc"])
    activate_item(page.protocol_combo, "black")
    run_experiment(page)
    assert "not the cropped Extended Yale B" in page.empty_state.text_label.text()
    assert not tab.setup_bar.source_combo.isEnabled()
    apply_yale_file_names(small_gallery)
    window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    run_experiment(page)
    assert page.table_view.table_widget.isVisible() and "(" not in get_table_texts(page)[0][3]
    activate_item(page.protocol_combo, "start")
    run_experiment(page)
    assert page.table_view.metric_combo.currentText() == "Iterations"
    assert list(chain.from_iterable(get_table_texts(page))) == [
        f"{row['iterations']:.1f}" for row in page.run.create_report().csv_rows
    ]
    stub_file_dialogs(tmp_path / "starts.pdf")
    trigger_export(page, "Plot")
    assert (tmp_path / "starts.pdf").read_bytes().startswith(b"%PDF")


def test_run_completes_and_publishes_its_config_without_a_page(window, tab, wait_until_idle):
    config = ImpostorConfig("crc", occlusion_percent=10)
    setup = tab.model.setup
    impostor_run = tab.model.get_run(ImpostorRun)

    impostor_run.start_experiment(config)
    tab.setup_bar.seed_spinbox.setValue(9)
    wait_until_idle()

    result = window.context.experiment_results.results_by_id[ExperimentId.IMPOSTORS]
    assert result.config == config
    assert result.setup == setup
    page = tab.show_page(ExperimentId.IMPOSTORS)
    assert page.get_config() == config
    assert page.run.get_first_result(OpenSetResult).occlusion_ratio == 0.1


def test_all_pages_fit_small_screen(tab):
    for experiment_id in ExperimentId:
        tab.show_page(experiment_id)
    size = tab.minimumSizeHint()
    assert size.width() <= 1000 and size.height() <= 540
