import pytest
from networks import save_toy_network
from scenes import compose_photo, get_demo_path, read_demo_face, save_image

from ldmr_gui.cli.main import main


@pytest.fixture(scope="module")
def network_options(tmp_path_factory):
    return "--face-network", str(save_toy_network(tmp_path_factory.mktemp("network") / "toy.onnx"))


def test_group_clusters_by_person_and_isolates_file_errors(run_cli, network_options, tmp_path, capsys):
    demo_images = [(2, 1), (6, 1), (2, 2), (6, 2), (2, 3), (6, 3), (2, 4), (21, 1)]
    broken_path = tmp_path / "broken.png"
    broken_path.write_bytes(b"")
    paths = [
        *(get_demo_path(person, image_number) for person, image_number in demo_images),
        broken_path,
        save_image(compose_photo(), tmp_path / "wall.png"),
    ]
    status, records, _ = run_cli("group", *paths, *network_options)
    assert status == 1
    assert [record["probe"] for record in records] == [*map(str, paths)]
    assert [record.get("group", "error") for record in records] == [0, 1, 0, 1, 0, 1, 0, None, "error", "error"]
    assert main(["group", *map(str, paths), *network_options]) == 1
    group_column = [row.split()[0] for row in capsys.readouterr().out.splitlines()]
    assert group_column == ["Group", *"0000111", "alone", "-", "-"]


def test_group_assigns_cluster_per_face(run_cli, network_options, tmp_path):
    for index, (main_person, other_person) in enumerate([(5, 6), (6, 5)]):
        save_image(
            compose_photo(
                (read_demo_face(main_person, 1), 420, 240, 280), (read_demo_face(other_person, 1), 130, 240, 220)
            ),
            tmp_path / f"{index}.png",
        )
    _, records, _ = run_cli("group", tmp_path, *network_options)
    first_groups, second_groups = (
        [record["group"], *(face["group"] for face in record["other_faces"])] for record in records
    )
    assert sorted(first_groups) == [0, 1]
    assert second_groups == first_groups[::-1]


def test_group_validates_before_reading_images(run_cli, network_options, monkeypatch):
    monkeypatch.delattr("ldmr_gui.face_analysis.extraction.read_picture")
    monkeypatch.setattr("ldmr_gui.recognition.clustering.MAX_FACES", 6)
    for options, expected_message in [((), "needs a face network"), (network_options, "At most 6 faces")]:
        status, records, stderr = run_cli("group", get_demo_path(1, 1).parent, *options)
        assert (status, records) == (2, [])
        assert expected_message in stderr
