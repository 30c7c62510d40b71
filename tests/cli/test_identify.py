import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from portability import get_supported_path_or_skip
from scenes import compose_photo, get_demo_path, read_demo_face, save_image, save_pages

from ldmr_gui.cli.main import main


@pytest.fixture
def run_identify(run_cli):
    return partial(run_cli, "identify")


@pytest.mark.parametrize("method", ["robust", "ldmr"])
def test_identify_reports_directory_in_order(run_identify, small_gallery, method):
    status, records, stderr = run_identify(small_gallery, get_demo_path(2, 8).parent, "--method", method)
    assert (status, stderr) == (0, "")
    expected = [(str(get_demo_path(2, image_number)), "Person 02", True) for image_number in (8, 9, 10)]
    assert [(record["probe"], record["person"], record["match"]) for record in records] == expected


def test_identify_continues_after_file_errors(run_identify, small_gallery, tmp_path):
    probe_directory = tmp_path / "probes"
    save_image(np.zeros((40, 40), np.uint8), probe_directory / "a.png")
    save_image(compose_photo(), probe_directory / "b.png")
    save_image(read_demo_face(2, 8), probe_directory / "c.png")
    (probe_directory / "d.jpg").write_bytes(b"")
    (probe_directory / "notes.txt").write_bytes(b"not an image")
    status, records, stderr = run_identify(small_gallery, probe_directory, tmp_path / "gone.png")
    assert status == 1
    summaries = [record.get("person") or record["error"] for record in records]
    assert all(
        expected in summary
        for expected, summary in zip(["blank", "no face", "Person 02", "damaged", "no such"], summaries, strict=True)
    )
    assert "notes.txt: not an image" in stderr
    assert run_identify(small_gallery, probe_directory / "d.jpg")[0] == 1


def test_identify_exits_with_status_2_for_unusable_arguments(run_identify, small_gallery, tmp_path):
    empty_directory = tmp_path / "empty"
    empty_directory.mkdir()
    probe = get_demo_path(1, 8)
    for arguments, expected_message in [
        ((tmp_path / "gone", probe), "does not exist"),
        ((empty_directory, probe), "one directory for each person"),
        ((small_gallery, empty_directory), "no images"),
        ((small_gallery, probe, "--face-model", probe), "not a YuNet"),
    ]:
        status, records, stderr = run_identify(*arguments)
        assert (status, records) == (2, [])
        assert expected_message in stderr


def test_identify_lists_other_faces(run_identify, small_gallery, tmp_path):
    path = save_image(
        compose_photo((read_demo_face(5, 8), 380, 240, 280), (read_demo_face(2, 8), 120, 240, 200)),
        tmp_path / "two.png",
    )
    _, (record,), _ = run_identify(small_gallery, path)
    assert [record["person"], *(face["person"] for face in record["other_faces"])] == ["Person 05", "Person 02"]


def test_threshold_option_decides_match(run_identify, small_gallery):
    _, (record,), _ = run_identify(small_gallery, get_demo_path(20, 8))
    _, (low_threshold_record,), _ = run_identify(small_gallery, get_demo_path(20, 8), "--threshold", "1e-12")
    assert (record["match"], low_threshold_record["match"]) == (False, True)


def test_table_escapes_control_characters(small_gallery, tmp_path, capsys):
    path = get_supported_path_or_skip(tmp_path, "\x1b[2Ja\nb.png")
    shutil.copy(get_demo_path(2, 8), path)
    assert main(["identify", str(small_gallery), str(path)]) == 0
    _, row = capsys.readouterr().out.splitlines()
    assert row.split()[:3] == ["Person", "02", "yes"]
    assert row.endswith(r"\x1b[2Ja\nb.png")


def test_cli_import_does_not_load_numpy():
    code = "import sys, ldmr_gui.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_identify_reports_each_page_and_writes_only_the_first(run_cli, small_gallery, tmp_path):
    path = save_pages([read_demo_face(1, 1), read_demo_face(2, 1)], tmp_path / "probes" / "scan.tif")
    for index in range(25):
        path.with_name(f"{index}.txt").write_text("text")
    status, (record,), stderr = run_cli("identify", small_gallery, path.parent, "--xmp")
    faces = [(face["person"], face.get("page"), face["match"]) for face in (record, *record["other_faces"])]
    assert (status, faces) == (0, [("Person 01", None, True), ("Person 02", 2, True)])
    sidecar_text = path.with_name("scan.tif.xmp").read_text()
    assert "Person 01" in sidecar_text and "Person 02" not in sidecar_text
    assert stderr.count("not an image") == 11 and "skipped 15 more: not an image" in stderr
