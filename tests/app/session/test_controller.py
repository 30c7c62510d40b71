import json
import shutil

import pytest
from scenes import compose_photo, get_demo_path, read_demo_face, save_image
from ui_actions import click_button, click_item, drag_on_face, drop_files, find_menu_action, select_combo_item

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.app.robustness.model import ExperimentState
from ldmr_gui.app.session import schema
from ldmr_gui.app.session.codec import SessionDecoder
from ldmr_gui.app.session.restore import LoadedSession
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.utils.progress import NULL_PROGRESS


@pytest.fixture
def session_directory(tmp_path, small_gallery, empty_window, wait_until_idle):
    """A directory with a gallery and two probes, which are open in `empty_window`."""
    directory = tmp_path / "session"
    directory.mkdir()
    small_gallery.rename(directory / "gallery")
    save_image(read_demo_face(2, 8), directory / "probes" / "a.png")
    save_image(
        compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 9), 130, 240, 220)),
        directory / "probes" / "b.png",
    )
    empty_window.open_gallery(directory / "gallery", [directory / "probes"])
    wait_until_idle()
    return directory


@pytest.fixture
def save_session(session_directory, empty_window, stub_file_dialogs, wait_until_idle):
    """Return a function that saves the session through the menu, and returns the file's path."""

    def save_through_menu():
        path = session_directory / "Demo.ldmr-demo"
        stub_file_dialogs(path)
        find_menu_action(empty_window, "Save as a demo").trigger()
        wait_until_idle()
        return path

    return save_through_menu


@pytest.fixture
def open_new_window(qtbot):
    """Return a function that shows a new window, calls `action` with it, and returns it once it is idle."""
    windows = []

    def create_window(action):
        window = MainWindow()
        windows.append(window)
        window.context.jobs.crashed.connect(pytest.fail)
        window.show()
        action(window)
        qtbot.waitUntil(lambda: not window.context.jobs.is_busy, timeout=60_000)
        return window

    yield create_window
    for window in windows:
        window.shut_down()
        window.deleteLater()


def get_window_state(window):
    tab = window.identify_tab
    recognition_model = window.context.recognition_model
    probes = [
        (probe.name, probe.image_id, probe.scene.crops, probe.scene.selected_index)
        for probe in tab.probe_list.probes_by_id.values()
    ]
    explanation = tab.current_probe.explanation
    current_probe_state = (
        tab.current_probe.probe.name,
        explanation.face.pixels.tobytes(),
        explanation.result.residuals.round(3).tolist(),
    )
    return (
        probes,
        current_probe_state,
        recognition_model.method,
        dict(recognition_model.parameters_by_method),
        recognition_model.threshold,
    )


def test_session_restores_fully_after_moving_with_its_images(
    session_directory, empty_window, save_session, open_new_window, wait_until_idle, stub_file_dialogs, qtbot
):
    tab = empty_window.identify_tab
    recognition_model = empty_window.context.recognition_model
    tab.probe_list.add_probe(Probe(read_demo_face(4, 8), "Camera capture"))
    wait_until_idle()
    qtbot.waitUntil(lambda: len(tab.filmstrip_view.grid_model.rows[0]) == 3)
    click_item(tab.filmstrip_view, 0, 1)
    wait_until_idle()
    tab.current_probe.select_face(1)
    for tool, fill in [("Brush", "Another face"), ("Ellipse", "Noise"), ("Eraser", "White")]:
        select_combo_item(tab.toolbar.fill_combo_box, fill)
        click_button(tab, tool)
        drag_on_face(tab.canvas, (0.2, 0.1 * len(tool)), (0.5, 0.3))
    click_button(tab, "Scarf")
    tab.toolbar.block_size_slider.setValue(10)
    recognition_model.set_method("ldmr", {"alpha": 0.7, "start": "zero", "height": 40})
    recognition_model.set_threshold(0.99)
    wait_until_idle()
    expected_state = get_window_state(empty_window)
    file_name = save_session().name
    recognition_model.restore_defaults()
    wait_until_idle()

    moved_directory = session_directory.rename(session_directory.with_name("élsewhere"))
    stub_file_dialogs(moved_directory / file_name)
    restored_window = open_new_window(lambda window: find_menu_action(window, "Open a saved demo").trigger())
    assert get_window_state(restored_window) == expected_state
    assert restored_window.context.gallery_model.gallery.directory == moved_directory / "gallery"
    assert restored_window.identify_tab.toolbar.block_size_slider.value() == 10
    assert "Opened, but" not in restored_window.notification_banner.text_label.text()


def test_session_restores_every_experiment_without_rerunning(
    session_directory, empty_window, save_session, open_new_window, wait_until_idle, monkeypatch
):
    robustness_tab = empty_window.show_tab("Robustness")
    expected_rows = {}
    shutil.copytree(get_demo_path(2, 8).parent, session_directory / "tests" / "Person 02")
    (session_directory / "tests" / "Person 02" / "broken.png").write_bytes(b"no image")
    robustness_tab.model.update_setup(
        max_test_faces=3, seed=4, occluder="mask", test_directory=session_directory / "tests"
    )
    for experiment_id in ExperimentId:
        page = robustness_tab.show_page(experiment_id)
        method = "ldmr" if experiment_id is ExperimentId.PARAMETER_SEARCH else "crc"
        empty_window.context.recognition_model.set_method(method)
        if hasattr(page, "method_picker"):
            page.method_picker.set_selected_methods(["crc", "nmr"])
        if experiment_id == "Accuracy curves":
            page.occlusion_step_spinbox.setValue(45)
        page.start_experiment()
        wait_until_idle()
        assert page.run.state is ExperimentState.DONE, page.run.error_message
        expected_rows[experiment_id] = page.run.create_report().csv_rows
    file_name = save_session().name
    assert str(session_directory.parent.name) not in (session_directory / file_name).read_text()
    moved_directory = session_directory.with_name("moved")
    session_directory.rename(moved_directory)

    monkeypatch.setattr("ldmr_gui.evaluation.methods.MethodConfig.fit_identifier", None)
    restored_window = open_new_window(
        lambda window: drop_files(window, window.identify_tab, moved_directory / file_name)
    )
    assert restored_window.current_tab_name == "Robustness"
    assert "Opened, but" not in restored_window.notification_banner.text_label.text()
    restored_tab = restored_window.show_tab("Robustness")
    assert restored_tab.model.setup.seed == 4
    for experiment_id in ExperimentId:
        page = restored_tab.show_page(experiment_id)
        assert page.run.create_report().csv_rows == expected_rows[experiment_id]
    curves_page = restored_tab.show_page("Accuracy curves")
    assert curves_page.occlusion_step_spinbox.value() == 45
    assert curves_page.method_picker.selected_methods == ["nmr", "crc"]
    assert curves_page.plot.selected_point in curves_page.run.results
    assert list(restored_window.context.experiment_results.results_by_id).count("Accuracy curves") == 1


def test_missing_experiment_is_reported_by_its_label(tmp_path):
    record = schema.SessionRecord(method="ldmr", threshold=0.9)
    session = LoadedSession(record, SessionDecoder(record, tmp_path))
    assert session.decode_experiments([ExperimentId.IMPOSTORS.value], None, NULL_PROGRESS) == {}
    assert session.missing_items == ["the experiment Open-set ROC (it needs the gallery)"]


def test_open_session_reports_missing_items_and_restores_the_rest(session_directory, save_session, open_new_window):
    path = save_session()
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"method": "mine", "parameters": {"ldmr": {"alpha": -1}}}))
    (session_directory / "probes" / "b.png").unlink()
    (session_directory / "gallery" / "Person 03" / "2.png").unlink()
    restored_window = open_new_window(lambda window: window.session_controller.open_session(path))
    for expected_text in ("method mine", "alpha must lie", "probes/b.png", "Person 03/2.png"):
        assert expected_text in restored_window.notification_banner.text_label.text()
    assert restored_window.identify_tab.prediction_panel.headline_label.text() == "Person 02"


def test_earlier_demo_moved_without_images_falls_back_to_absolute_paths(
    session_directory, save_session, open_new_window, tmp_path
):
    document = json.loads(save_session().read_text())
    for record in [document["gallery"], *(probe["source"] for probe in document["probes"])]:
        record["was"] = str(session_directory / record["path"])
    path = tmp_path / "alone.ldmr-demo"
    path.write_text(json.dumps(document))
    restored_window = open_new_window(lambda window: window.session_controller.open_session(path))
    assert len(restored_window.identify_tab.probe_list.probes_by_id) == 2
    assert "Opened, but" not in restored_window.notification_banner.text_label.text()


@pytest.mark.parametrize(
    ("corrupt_text", "expected_message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[1]", "not a saved demo"),
        (lambda text: text.replace('"version":1', '"version":2'), "Update the app"),
        (lambda text: text.replace('"threshold":0.95', '"threshold":NaN'), "threshold"),
        (lambda text: text.replace('"pictures":[]', '"pictures":["AAAA"]'), "cannot be read"),
        (lambda text: text.replace('"details":0', f'"details":{10**30}'), "details"),
        (lambda text: text + " " * schema.MAX_FILE_BYTES, "at most 64 MB"),
    ],
)
def test_invalid_session_file_leaves_state_unchanged(
    empty_window, save_session, wait_until_idle, corrupt_text, expected_message
):
    path = save_session()
    expected_state = get_window_state(empty_window)
    path.write_text(corrupt_text(path.read_text()))
    empty_window.session_controller.open_session(path)
    wait_until_idle()
    assert expected_message in empty_window.notification_banner.text_label.text()
    assert get_window_state(empty_window) == expected_state
