"""`ldmr calibrate`"""

import shutil
import sys

import numpy as np
import pytest
from networks import save_toy_network

from ldmr_gui import InputError, Models
from ldmr_gui.cli.main import main
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY, get_cache_directory, get_data_directory


@pytest.fixture
def network_path(tmp_path):
    return save_toy_network(tmp_path / "toy.onnx")


def test_calibration_is_private_and_replaces_the_demo_calibration(network_path, tmp_path, capsys):
    face_directory = shutil.copytree(DEMO_PROBES_DIRECTORY, tmp_path / "faces")
    (face_directory / "broken.png").write_bytes(b"\x89PNG")
    demo_mean = Models.load(face_network=network_path).network.similarity.mean_embedding

    assert main(["calibrate", str(network_path), str(face_directory)]) == 1

    output = capsys.readouterr()
    assert "broken.png" in output.err
    assert "Calibrated on 1" in output.out
    shutil.rmtree(get_cache_directory())
    assert not np.allclose(Models.load(face_network=network_path).network.similarity.mean_embedding, demo_mean)
    (calibration_path,) = get_data_directory().glob("calibrations/*")
    assert sys.platform == "win32" or calibration_path.stat().st_mode & 0o077 == 0

    calibration_path.write_bytes(calibration_path.read_bytes()[:500])
    with pytest.raises(InputError, match="Delete the file"):
        Models.load(face_network=network_path)


def test_calibrate_rejects_too_few_faces(network_path, capsys):
    assert main(["calibrate", str(network_path), str(DEMO_PROBES_DIRECTORY / "Person 02")]) == 2
    assert "at least 50 faces, and 3 were found" in capsys.readouterr().err
    assert not get_data_directory().exists()


def test_calibrate_does_not_replace_shipped_calibration(shared_data_directory, capsys):
    assert main(["calibrate", str(shared_data_directory / "sface.onnx"), str(DEMO_PROBES_DIRECTORY)]) == 0
    assert "is SFace" in capsys.readouterr().out
    assert not get_data_directory().exists()
