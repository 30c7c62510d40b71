"""Tests of the graph comparison protocol and of `ldmr evaluate --experiment graphs`."""

import csv
from pathlib import Path

import numpy as np
import pytest

from ldmr_gui import GRAPHS, load_gallery, read_picture
from ldmr_gui.cli.main import main
from ldmr_gui.evaluation.graph_comparison import TABLE_1_CONFIGS, GraphProtocol
from ldmr_gui.evaluation.graph_datasets import is_orl_dataset, select_yale_faces
from ldmr_gui.evaluation.label_propagation import evaluate_label_propagation
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY


def test_command_scores_graphs_on_same_features(small_gallery, tmp_path, capsys):
    csv_path = tmp_path / "table.csv"
    options = ["--experiment", "graphs", "--methods", "splrr", "knn-8", "--splits", "2", "--csv", str(csv_path)]
    assert main(["evaluate", str(small_gallery), *options]) == 0
    assert "35 faces of 5 people, 2 splits, seed 0; all on pixels" in capsys.readouterr().out
    rows = list(csv.DictReader(csv_path.read_text("utf-8-sig").splitlines()))
    faces = load_gallery(small_gallery).entries
    graph = GRAPHS.create("knn", count=8).fit([face.tight for face in faces])
    expected = evaluate_label_propagation(graph, [face.person for face in faces], (0.2, 0.3, 0.4, 0.6), 2).means
    assert {(row["features"], row["published"]) for row in rows} == {("pixels", "")}
    np.testing.assert_allclose([float(row["accuracy"]) for row in rows[4:]], expected, atol=0.01)


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--methods", "ldmr"], "got 'ldmr'"), (["--set", "delta=1"], "delta"), (["--levels", "10"], "does not apply")],
)
def test_command_rejects_options_of_other_experiments(small_gallery, capsys, options, expected):
    assert main(["evaluate", str(small_gallery), "--experiment", "graphs", *options]) == 2
    assert expected in capsys.readouterr().err


def test_published_means_require_paper_features_and_parameters(demo_faces):
    protocol = GraphProtocol(demo_faces[0][:14], demo_faces[1][:14], 1, published_means={"knn": [50] * 6})
    config = TABLE_1_CONFIGS["knn"]
    configs = [config, config.replace_parameters(count=3), config.replace_parameters(features="gradients")]
    scores = list(protocol.evaluate_graphs(configs))
    assert [bool(score.published_means) for score in scores] == [True, False, False]
    assert "the features differ" in protocol.create_table(scores).caption


def test_paper_datasets_are_recognized_only_when_complete():
    demo_images = [read_picture(path) for path in sorted(DEMO_GALLERY_DIRECTORY.glob("*/*.png"))[::28]]
    people = [str(index // 10) for index in range(400)]
    assert is_orl_dataset(demo_images * 40, people)
    assert not is_orl_dataset([image[::-1] for image in demo_images] * 40, people)
    assert not is_orl_dataset(demo_images * 15, people[:150])
    faces = [
        Face(demo_images[0], path=Path(f"P00A+{angle:03}E+00.pgm"), person=f"yaleB{number:02}")
        for number in range(1, 23)
        for angle in range(51)
    ]
    assert len(select_yale_faces(faces)) == 1000
    assert select_yale_faces(faces[2:]) is None
