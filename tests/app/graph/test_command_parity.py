"""Tests that the window and the commands agree, given user annotations and copies of gallery images."""

import json
import shutil

import pytest
from scenes import create_portrait, get_demo_path, save_image
from ui_actions import find_menu_action, submit_name_dialog

from ldmr_gui.cli.main import main


@pytest.fixture
def image_directory(small_gallery_window, wait_until_idle, tmp_path):
    """Return a directory of six probe images, the first of which is annotated as Ada."""
    directory = tmp_path / "photos"
    save_image(create_portrait(4, 8), directory / "photo.png")
    for person_number, image_number in [(20, 8), (20, 9), (1, 1), (2, 8), (3, 9)]:
        shutil.copy(get_demo_path(person_number, image_number), directory / f"{person_number % 20}-{image_number}.png")
    small_gallery_window.identify_tab.clear_action.trigger()
    small_gallery_window.identify_tab.add_files([directory])
    wait_until_idle()
    find_menu_action(small_gallery_window, "Label…").trigger()
    submit_name_dialog(small_gallery_window, "Ada")
    wait_until_idle()
    return directory


def run_json_command(capsys, *arguments):
    """Run `ldmr` with `arguments` and --json, and return the (probe, person, match) of each record."""
    assert main([*map(str, arguments), "--json"]) == 0
    records = map(json.loads, capsys.readouterr().out.splitlines())
    return [(record["probe"], record["person"], record["match"]) for record in records]


def test_identify_tab_matches_identify_command(small_gallery_window, small_gallery, image_directory, capsys):
    _, *rows = small_gallery_window.identify_tab.prediction_model.iter_csv_rows()
    window_predictions = [(str(path), person, match) for path, person, match, *_ in rows]
    assert window_predictions[0][1:] == ("Ada", True)
    assert window_predictions == run_json_command(capsys, "identify", small_gallery, image_directory)


def test_graph_tab_matches_label_command(small_gallery_window, small_gallery, image_directory, wait_until_idle, capsys):
    model = small_gallery_window.show_tab("Graph").model
    model.set_directories([image_directory])
    wait_until_idle()
    window_predictions = [
        (row["file"], row["person"], row["match"]) for row in model.propagation_result.to_records()[35:]
    ]
    assert window_predictions[0][1:] == ("Ada", True)
    assert window_predictions == run_json_command(capsys, "label", small_gallery, image_directory)
