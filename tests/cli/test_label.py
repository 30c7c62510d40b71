import json
from pathlib import Path

import pytest
from PIL import Image

from ldmr_gui import GRAPHS
from ldmr_gui.cli.main import main


@pytest.fixture
def unlabeled_directory(small_gallery, tmp_path):
    """A directory into which all but two images of each person are moved from the gallery."""
    directory = tmp_path / "unlabelled"
    directory.mkdir()
    for person in small_gallery.iterdir():
        for path in sorted(person.iterdir())[2:]:
            path.rename(directory / f"{person.name}-{path.name}")
    return directory


def run_label(capsys, *arguments):
    """Run `ldmr label`, and return the exit status, the records by file name, and stderr."""
    status = main(["label", *map(str, arguments), "--json"])
    output = capsys.readouterr()
    return (
        status,
        {Path(record["probe"]).name: record for record in map(json.loads, output.out.splitlines())},
        output.err,
    )


@pytest.mark.parametrize("method", list(GRAPHS))
def test_label_is_accurate_with_every_graph(capsys, small_gallery, unlabeled_directory, method):
    status, records, _ = run_label(capsys, small_gallery, unlabeled_directory, "--method", method)
    assert (status, len(records)) == (0, 25)
    assert sum(name.startswith(record["person"]) for name, record in records.items()) >= 20


def test_label_isolates_file_errors_and_rejects_impostors(capsys, small_gallery, unlabeled_directory, demo_faces):
    (unlabeled_directory / "broken.png").write_bytes(next(unlabeled_directory.iterdir()).read_bytes()[:200])
    Image.new("L", (92, 112)).save(unlabeled_directory / "black.png")
    for index, image in enumerate(demo_faces[0][35:42]):
        Image.fromarray(image).save(unlabeled_directory / f"impostor{index}.png")
    status, records, _ = run_label(capsys, small_gallery, unlabeled_directory)
    assert status == 1
    assert {name for name, record in records.items() if "error" in record} == {"broken.png", "black.png"}
    impostor_records = [records[f"impostor{index}.png"] for index in range(7)]
    assert all(record["person"] for record in impostor_records)
    assert not any(record["match"] for record in impostor_records)
    assert (
        sum(record.get("match", False) for record in records.values()) >= 18
    )  # of 25, from two labeled images per person


def test_label_rejects_too_many_images_before_reading(capsys, small_gallery, unlabeled_directory):
    for index in range(5000):
        (unlabeled_directory / f"{index}.png").touch()
    status, records, stderr = run_label(capsys, small_gallery, unlabeled_directory)
    assert (status, records) == (2, {})
    assert "at most 5,000 images" in stderr


def test_label_table_has_one_row_per_image(capsys, small_gallery, unlabeled_directory):
    assert main(["label", str(small_gallery), str(unlabeled_directory)]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 26
