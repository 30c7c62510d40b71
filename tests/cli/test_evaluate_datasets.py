"""Tests of `ldmr evaluate` on `.mat` and `.npz` datasets."""

import csv

import numpy as np
import pytest
from dataset_samples import create_split_arrays, save_mat

from ldmr_gui.cli.main import main


@pytest.fixture
def run_evaluate(tmp_path, capsys):
    """A function that evaluates CRC without occlusion, and returns the exit status, stderr and the first CSV row."""

    def run_command(*arguments):
        csv_path = tmp_path / "report.csv"
        status = main(["evaluate", *map(str, arguments), "--methods", "crc", "--levels", "0", "--csv", str(csv_path)])
        row = next(csv.DictReader(csv_path.read_text("utf-8-sig").splitlines())) if status == 0 else None
        return status, capsys.readouterr().err, row

    return run_command


@pytest.fixture
def arrays(demo_faces):
    return create_split_arrays(demo_faces)


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [
        ((), ("20", "8")),
        (("--per-person", 2), ("8", "8")),
        (("--hold-out", 40), ("16", "12")),
        (("--images", "NewTrain_DAT", "--shape", "28x23"), ("12", "8")),
    ],
)
def test_file_split_is_honored_unless_overridden(run_evaluate, arrays, tmp_path, options, expected_counts):
    path = save_mat(tmp_path / "AR.mat", arrays)
    status, errors, row = run_evaluate(path, *options)

    assert status == 0
    assert "28 rows by 23 columns, stored by columns" in errors
    assert (row["gallery_faces"], row["test_faces"]) == expected_counts
    assert row["gallery"] == path.name
    assert float(row["accuracy"]) > 70


def test_second_file_gives_test_faces_and_unlabeled_images_are_reported(run_evaluate, arrays, tmp_path):
    path = save_mat(tmp_path / "a.mat", {"fea": arrays["NewTrain_DAT"].T, "gnd": arrays["trainlabels"]})
    np.savez(tmp_path / "b.npz", X=arrays["NewTest_DAT"].T / 255, y=[-1, *arrays["testlabels"][1:]])
    _, errors, row = run_evaluate(path, "--tests", tmp_path / "b.npz")

    assert "1 image in X left out" in errors
    assert (row["gallery_faces"], row["test_faces"]) == ("20", "7")
    assert float(row["accuracy"]) > 70


def test_second_file_of_indices_gives_split(run_evaluate, arrays, tmp_path):
    path = save_mat(tmp_path / "a.mat", {"fea": arrays["NewTrain_DAT"].T, "gnd": arrays["trainlabels"]})
    indices = np.arange(1, 21).reshape(4, 5)
    split_path = save_mat(tmp_path / "1.mat", {"trainIdx": indices[:, :2].ravel(), "testIdx": indices[:, 2:].ravel()})
    row = run_evaluate(path, "--tests", split_path)[2]
    assert (row["gallery_faces"], row["test_faces"]) == ("8", "12")


def test_errors_name_command_line_option(run_evaluate, arrays, tmp_path):
    path = save_mat(tmp_path / "a.mat", {"faces": arrays["NewTrain_DAT"]})
    for arguments, expected_message in [
        ((path,), "set --people to the number of people. It holds faces (644x20)."),
        ((path, "--people", 4, "--shape", "32x32"), "--shape must match the 644 values"),
        ((path, "--shape", "32"), "--shape must be ROWSxCOLUMNS"),
        ((tmp_path, "--shape", "32x32"), "--shape applies only to a .mat or .npz file"),
        ((tmp_path / "absent.mat",), "existing .mat or .npz file"),
    ]:
        status, errors, _ = run_evaluate(*arguments)
        assert status == 2
        assert expected_message in errors
