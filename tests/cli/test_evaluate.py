import csv
import json

import av
import pytest
from PIL import Image
from plugin_samples import NEAREST_PLUGIN_SOURCE, apply_yale_file_names, isolated_classifier_registry  # noqa: F401

from ldmr_gui.cli.main import main
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY


@pytest.fixture
def run_evaluate(small_gallery, tmp_path, capsys):
    """A function that runs `ldmr evaluate`, and returns the exit status, the captured output and the CSV rows."""

    def run_command(*arguments):
        csv_path = tmp_path / "report.csv"
        status = main(["evaluate", str(small_gallery), "--csv", str(csv_path), *map(str, arguments)])
        rows = list(csv.DictReader(csv_path.read_text("utf-8-sig").splitlines())) if csv_path.exists() else []
        return status, capsys.readouterr(), rows

    return run_command


def test_curves_are_printed_and_saved_with_settings(run_evaluate):
    arguments = "--methods", "crc", "ldmr", "--levels", 0, 60, "--seed", 7
    status, output, rows = run_evaluate(*arguments)
    assert status == 0 and len(rows) == 4
    crc_rows = [row for row in rows if row["method"] == "crc"]
    assert ["crc", *(row["accuracy"] for row in crc_rows)] in [line.split() for line in output.out.splitlines()]
    assert float(crc_rows[0]["accuracy"]) > float(crc_rows[1]["accuracy"])
    assert (crc_rows[0]["seed"], crc_rows[0]["occluder"], crc_rows[0]["test_faces"]) == ("7", "black", "10")
    assert "penalty" in json.loads(crc_rows[0]["parameters"])
    assert run_evaluate(*arguments)[1].out == output.out


def test_separate_test_directory_and_image_occluder_are_used(run_evaluate, small_gallery):
    image_path = next(small_gallery.glob("*/*.png"))
    status, output, rows = run_evaluate(
        "--tests", DEMO_PROBES_DIRECTORY, "--occluder", image_path, "--method", "crc", "--levels", 20
    )
    assert status == 0 and "nobody of that name" in output.err
    assert rows[0]["gallery_faces"] == "35" and rows[0]["occluder"].endswith(image_path.name)


def test_open_set_and_grid_search_print_and_save_results(run_evaluate):
    status, output, rows = run_evaluate("--experiment", "strangers", "--method", "src")
    assert status == 0 and "FPIR (%)" in output.out and "0.95" in [row["threshold"] for row in rows]
    status, output, rows = run_evaluate("--experiment", "search", "--faces", 2)
    assert status == 0 and "Best" in output.out and len(rows) == 76


def test_sensitivity_outputs_do_not_overwrite_files(run_evaluate, tmp_path):
    (tmp_path / "map.png").write_bytes(b"mine")
    output_options = "--gif", tmp_path / "a.gif", "--heat-map", tmp_path / "map.png"
    status, _, rows = run_evaluate("--experiment", "face", "--method", "crc", "--person", "Person 03", *output_options)
    assert status == 0 and {row["person"] for row in rows} == {"Person 03"}
    assert (tmp_path / "map.png").read_bytes() == b"mine"
    with Image.open(tmp_path / "a.gif") as animation, Image.open(tmp_path / "map (2).png") as heat_map:
        assert animation.n_frames == len(rows) and heat_map.mode == "RGB"
        for record in animation.info["comment"], heat_map.text["Description"]:
            assert json.loads(record)["parameters"].keys() == {"crc"}


def test_face_experiment_writes_side_by_side_video(run_evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr("ldmr_gui.evaluation.probe_conditions.Degradation.levels", (0, 0.5))
    monkeypatch.setattr("ldmr_gui.evaluation.side_by_side_video.END_SECONDS", 0.2)
    video_path = tmp_path / "sweep.mp4"
    status, output, _ = run_evaluate("--experiment", "face", "--methods", "least-squares", "crc", "--video", video_path)
    assert status == 0 and "Least squares  CRC" in output.out
    with av.open(video_path) as container:
        assert json.loads(container.metadata["comment"])["parameters"].keys() == {"least-squares", "crc"}
        codec = container.streams.video[0].cctx
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 1920, 1080)
        frames = [frame.to_ndarray(format="gray") for frame in container.decode()]
    assert len(frames) == 4 and frames[-1].mean() < frames[0].mean() - 1


def test_paper_experiments_run_on_yale_file_names(run_evaluate, small_gallery):
    apply_yale_file_names(small_gallery)
    status, output, rows = run_evaluate("--experiment", "paper", "--method", "crc")
    assert status == 0 and len(rows) == 2 + 4 * 6 + 1 and rows[0]["gallery_faces"] == "15"
    assert "Table III" in output.out and "(54.0)" not in output.out
    assert "The paper's figures are left out" in output.err and not any(row["published"] for row in rows)
    assert "textured block stands in" in output.err and "Mask (Table IV)" in output.out
    image_path = next(small_gallery.glob("*/*.png"))
    status, output, rows = run_evaluate("--tables", "baboon", "networks", "--method", "crc", "--occluder", image_path)
    assert status == 0 and [row["occluder"] for row in rows] == [f"picture {image_path.name}"] * 6 + ["black", "mask"]


def test_per_person_counts_report_mean_and_deviation(run_evaluate):
    status, output, rows = run_evaluate("--per-person", 1, 3, "--splits", 3, "--method", "crc", "--levels", 30)
    assert status == 0 and [(row["gallery_faces"], row["splits"]) for row in rows] == [("5", "3"), ("15", "3")]
    assert f"{float(rows[0]['accuracy']):.1f} ± {float(rows[0]['deviation']):.1f}" in output.out
    assert "time per face" in output.out
    _, _, (single_row,) = run_evaluate("--per-person", 3, "--splits", 3, "--method", "crc", "--levels", 30)
    assert (single_row["accuracy"], single_row["deviation"]) == (rows[1]["accuracy"], rows[1]["deviation"])


def test_set_option_applies_globally_per_method_or_as_sweep(run_evaluate):
    settings = "--set", "crc.height=12", "--set", "height=20", "--set", "weighting=eq12"
    _, _, rows = run_evaluate("--methods", "crc", "ldmr", "--levels", 0, *settings)
    parameters_by_method = {row["method"]: json.loads(row["parameters"]) for row in rows}
    assert (
        parameters_by_method["crc"]["height"],
        parameters_by_method["ldmr"]["height"],
        parameters_by_method["ldmr"]["weighting"],
    ) == (12, 20, "eq12")
    _, _, rows = run_evaluate("--set", "start=zero,ridge")
    assert [json.loads(row["parameters"])["start"] for row in rows] == ["zero", "ridge"]


@pytest.mark.parametrize(
    "source",
    [
        NEAREST_PLUGIN_SOURCE,
        NEAREST_PLUGIN_SOURCE.replace("class ", "from dataclasses import dataclass\n@dataclass\nclass "),
        f"{NEAREST_PLUGIN_SOURCE}\n    def __init__(self):\n        self.images = None\n",
        "\ufeff" + NEAREST_PLUGIN_SOURCE.replace("\n", "\r\n"),
    ],
    ids=["plain", "dataclass", "custom __init__", "BOM and CRLF"],
)
def test_plugin_runs_with_parameters_and_joins_default_methods(run_evaluate, tmp_path, source):
    plugin_path = tmp_path / "mine.py"
    plugin_path.write_bytes(source.encode())
    status, _, rows = run_evaluate("--plugin", plugin_path, "--methods", "nearest", "--set", "sign=1,-1", "--levels", 0)
    assert status == 0 and [float(row["accuracy"]) for row in rows] == [100, 0]
    _, _, rows = run_evaluate("--plugin", plugin_path, "--levels", 0, "--faces", 2)
    assert {row["method"] for row in rows} > {"nearest", "ldmr"}


@pytest.mark.parametrize(
    ("old_code", "new_code", "exit_status", "expected_message"),
    [
        ("self.sign *", "1 / 0 *", 1, "Nearest failed in line 15 (ZeroDivisionError"),
        ("np.unique(self.owners)", "range(2)", 1, "must return 5 numbers"),
        ("self.sign *", "np.nan *", 1, "must return finite numbers"),
        ("class Nearest", "clas Nearest", 2, "SyntaxError"),
        ("def learn", "def fit_it", 2, "defines no subclass"),
        ("class Nearest", "class CRC", 2, "name of a built-in"),
    ],
)
def test_plugin_error_is_reported(run_evaluate, tmp_path, old_code, new_code, exit_status, expected_message):
    plugin_path = tmp_path / "mine.py"
    plugin_path.write_text(NEAREST_PLUGIN_SOURCE.replace(old_code, new_code))
    status, output, rows = run_evaluate("--plugin", plugin_path, "--methods", "nearest", "crc", "--levels", 0)
    assert (status, len(rows)) == (exit_status, 2 - exit_status) and expected_message in output.err


@pytest.mark.parametrize(
    ("name", "signature", "arguments"),
    [
        ("a.pdf", b"%PDF", ["--splits", 2]),
        ("a.svg", b"<?xml", ["--experiment", "strangers"]),
        ("a.png", b"\x89PNG", ["--per-person", 1, 2]),
    ],
)
def test_figure_does_not_overwrite_file(run_evaluate, tmp_path, name, signature, arguments):
    path = tmp_path / name
    path.write_bytes(b"mine")
    assert run_evaluate("--method", "crc", "--figure", path, *arguments)[0] == 0
    assert path.read_bytes() == b"mine" and path.with_stem("a (2)").read_bytes().startswith(signature)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--experiment", "paper"], "not the cropped Extended Yale B"),
        (["--experiment", "paper", "--levels", "10"], "does not apply"),
        (["--methods", "lmdr"], "no method 'lmdr'"),
        (["--set", "lambda=1", "--method", "crc"], "crc has height, width, penalty"),
        (["--set", "alpha=much"], "must be a number"),
        (["--set", "alpha=-1"], "must lie between"),
        (["--set", "wcrc.sigma=1"], "not being run"),
        (["--set", "alpha=1,2", "--methods", "ldmr", "crc"], "does not apply to crc"),
        (["--experiment", "sweep"], "list of values"),
        (["--experiment", "strangers", "--splits", "3"], "does not apply"),
        (["--per-person", "7"], "8 images each"),
        (["--table", "lfw"], "10 images each"),
        (["--figure", "a.jpg"], "must end in .pdf"),
        (["--plugin", "absent.py"], "not a Python file"),
        (["--gif", "a.gif"], "does not apply"),
        (["--csv", "holiday.jpg"], "must end in .csv"),
        (["--experiment", "face", "--video", "a.avi"], "must end in .mp4 or .gif"),
        (["--experiment", "face", "--video", "a.mp4", "--methods", "all"], "at most 6 --methods"),
        (["--occluder", "blak"], "not an occluder"),
        (["--experiment", "face", "--person", "Nobody"], "has a test face, got 'Nobody'"),
    ],
)
def test_invalid_options_exit_with_status_2(run_evaluate, arguments, expected_message):
    status, output, rows = run_evaluate(*arguments)
    assert (status, rows) == (2, []) and expected_message in output.err
