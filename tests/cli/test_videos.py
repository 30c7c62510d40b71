import csv
import re

import pytest
from scenes import compose_photo, read_demo_face, save_image, save_video
from video_encoding import damage_file
from video_scenes import FRAME_RATE, create_stationary_frames

from ldmr_gui.cli.main import main


@pytest.fixture
def video_path(tmp_path):
    directory = tmp_path / "probes"
    directory.mkdir()
    return save_video(
        [
            *create_stationary_frames(read_demo_face(2, 1), 2 * FRAME_RATE),
            *create_stationary_frames(read_demo_face(30, 1), FRAME_RATE),
        ],
        directory / "a.AVI",
        FRAME_RATE,
    )


def test_identify_reads_videos_in_directory_and_isolates_errors(run_cli, small_gallery, video_path):
    save_image(read_demo_face(5, 8), video_path.with_name("b.png"))
    video_path.with_name("0 broken.mp4").write_bytes(b"nothing")
    save_video([compose_photo()] * 5, video_path.with_name("wall.avi"))
    status, (image, broken, genuine, impostor, faceless), _ = run_cli(
        "identify", small_gallery, video_path.parent, "--xmp"
    )
    assert status == 1
    assert "not a video" in broken["error"]
    assert faceless["error"] == "no face found"
    assert set(genuine) == set(impostor) == {*image, "start", "end"}
    assert (genuine["probe"], genuine["person"], genuine["match"], impostor["match"]) == (
        str(video_path),
        "Person 02",
        True,
        False,
    )
    assert [genuine["start"], genuine["end"], impostor["start"], impostor["end"]] == pytest.approx(
        [0, 2, 2, 3], abs=0.3
    )
    assert [path.name for path in video_path.parent.glob("*.xmp")] == ["b.png.xmp"]


def test_table_shows_appearance_times(small_gallery, video_path, capsys):
    assert main(["identify", str(small_gallery), str(video_path)]) == 0
    assert capsys.readouterr().out.splitlines()[1].endswith("a.AVI 0:00.0 to 0:01.8")


def test_log_numbers_unknown_person_across_videos_and_escapes_formulas(run_cli, small_gallery, tmp_path):
    (small_gallery / "Person 02").rename(small_gallery / "=Ada")
    paths = [
        save_video(create_stationary_frames(read_demo_face(person, 1), 3), tmp_path / f"{index}.avi", FRAME_RATE)
        for index, person in enumerate((30, 2, 21, 30))
    ]
    status, records, _ = run_cli("identify", small_gallery, *paths, "--log", tmp_path / "log.csv")
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text("utf-8-sig").splitlines()))
    assert status == 0
    assert [row["name"] for row in rows] == ["Unknown 1", "'=Ada", "Unknown 2", "Unknown 1"]
    assert [(row["probe"], float(row["confidence"]), float(row["start"]), float(row["end"])) for row in rows] == [
        (record["probe"], record["confidence"], record["start"], record["end"]) for record in records
    ]


@pytest.mark.parametrize(("name", "message"), [("a.avi", "ends in .csv"), ("missing/a.csv", "does not exist")])
def test_invalid_log_path_is_refused_before_scanning(tmp_path, capsys, name, message):
    with pytest.raises(SystemExit, match="2"):
        main(["identify", str(tmp_path), str(tmp_path), "--log", str(tmp_path / name)])
    assert message in capsys.readouterr().err


def test_identify_reports_damage_and_truncation(run_cli, small_gallery, tmp_path):
    path = save_video(create_stationary_frames(read_demo_face(2, 1), 10), tmp_path / "a.avi", 2)
    truncated_path = tmp_path / "b.avi"
    truncated_path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for probe_path, expected_pattern, min_end_seconds in [
        (damage_file(path, 0.3, 0.5), r"from 0:0[01].. to 0:02..", 4),
        (truncated_path, r"from 0:0[12].. to 0:05.0", 1),
    ]:
        status, (damage_record, *records), _ = run_cli("identify", small_gallery, probe_path)
        assert status == 1
        assert re.fullmatch(f"frames are damaged or missing {expected_pattern}", damage_record["error"])
        assert records[-1]["person"] == "Person 02"
        assert records[-1]["end"] >= min_end_seconds
