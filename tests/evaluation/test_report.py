import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from plugin_samples import NEAREST_PLUGIN_SOURCE, isolated_classifier_registry  # noqa: F401

from ldmr_gui import InputError, Models, read_picture, run_experiment
from ldmr_gui.cli.main import main
from ldmr_gui.evaluation.method_features import describe_feature_differences
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.open_set import OpenSetResult
from ldmr_gui.evaluation.report import Report
from ldmr_gui.evaluation.table_formats import escape_latex
from ldmr_gui.evaluation.tables import TextTable
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY
from ldmr_gui.utils.provenance import Provenance

SPECIAL_NAMES = [
    "[a] R&D_1 #2 100% $x^2$ {b} ~ \\end{table}",
    '*a | <b> "c" `d` -- -->\n\nnext',
    "Zoë Łukasz Dvořák Çelik Ørsted Straße ī Ąą Nguyễn",
    "张伟 Иван محمد 😀 \x00 \udcff e\u0301",
]


@pytest.fixture
def special_report():
    table = TextTable(" ".join(SPECIAL_NAMES), ["x_1", "a%"], [[name, "-1.5 ± 2"] for name in SPECIAL_NAMES], "x_1")
    return Report([table], [], Provenance(seed=1, settings={"gallery": SPECIAL_NAMES[1] + "^^M"}))


@pytest.fixture
def dataset_path(tmp_path):
    paths = sorted(DEMO_GALLERY_DIRECTORY.glob("*/*.png"))[:28]
    path = tmp_path / "faces.npz"
    np.savez(path, fea=[read_picture(path) for path in paths], gnd=np.repeat([1, 2, 3, 4], 7))
    return path


def read_provenance(text):
    return json.loads(re.search(r"ldmr-gui provenance: (\{.*\})", text)[1])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_with_special_characters_compiles(special_report, tmp_path):
    special_report.write_file(tmp_path / "table.tex")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(document)

    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)

    assert process.returncode == 0, process.stdout.decode(errors="replace")
    assert "Missing character" not in (tmp_path / "paper.log").read_text("latin-1")


def test_latex_keeps_accents_and_marks_other_characters():
    assert escape_latex("Zoë í 张_") == r"Zo\"{e} \'{\i} \protect\ldmrchar{5F20}\_"


def test_markdown_keeps_each_name_in_one_cell(special_report, tmp_path):
    text = special_report.write_file(str(tmp_path / "table.md")).read_text("utf-8")

    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [3] * (2 + len(SPECIAL_NAMES))
    assert text.count("-->") == 1 and "张伟" in text
    assert read_provenance(text)["settings"] == special_report.provenance.settings


def test_provenance_omits_directories():
    provenance = Provenance(parameters={"mine": {"weights": "/home/ada/w.npy"}}, settings={"a": [r"C:\Users\Ada\b"]})

    record = json.loads(provenance.to_json())

    assert (record["parameters"], record["settings"]) == ({"mine": {"weights": "w.npy"}}, {"a": ["b"]})


def test_tpir_at_fpir_equals_exhaustive_threshold_search():
    rng = np.random.default_rng(0)
    genuine = np.where(rng.random(50) < 0.2, -1, rng.random(50).round(1))
    impostor = (0.7 * rng.random(50)).round(1)
    result = OpenSetResult(MethodConfig("crc"), 0, genuine, impostor)

    for max_fpir in 0, 0.1, 0.3, 1:
        thresholds = [value for value in np.arange(0, 120) / 100 if np.mean(impostor >= value) <= max_fpir]
        assert result.compute_tpir(max_fpir) == np.mean(genuine >= min(thresholds))


def test_feature_differences_are_named():
    crc, src, small_src = (
        MethodConfig(name, parameters, Models())
        for name, parameters in [("crc", {}), ("src", {}), ("src", {"height": 8})]
    )
    stored_provenance = Provenance(models={"network": "a.onnx", "network_label": "SFace"})
    network = MethodConfig("network", {}, Models(), stored_provenance=stored_provenance)

    assert describe_feature_differences([crc, src]) == ""
    assert describe_feature_differences([crc, src, small_src]) == ""
    assert describe_feature_differences([crc, small_src]).endswith("CRC on 48 × 42 pixels, SRC on 8 × 42 pixels")
    assert describe_feature_differences([crc, network, src]) == (
        "the features differ: SFace alone on SFace embeddings, the rest on 48 × 42 pixels"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "--experiment curves --levels 40",
        "--experiment cmc",
        "--experiment strangers",
        "--experiment size --per-person 1 2",
        "--experiment sweep --set height=8,12",
    ],
)
def test_command_exports_every_method_with_provenance(dataset_path, tmp_path, arguments):
    plugin_path = tmp_path / "mine.py"
    plugin_path.write_text(NEAREST_PLUGIN_SOURCE)
    output_paths = [tmp_path / name for name in ("out.csv", "out.tex", "out.md")]
    options = ["--plugin", plugin_path, "--methods", "crc", "nearest", "--seed", 5, "--faces", 3, *arguments.split()]
    options += ["--csv", output_paths[0], "--table", output_paths[1], "--table", output_paths[2]]

    assert main(["evaluate", str(dataset_path), *map(str, options)]) == 0

    csv_text, latex, markdown = (path.read_text("utf-8-sig") for path in output_paths)
    rows = list(csv.DictReader(csv_text.splitlines()))
    assert {(row["method"], row["seed"], row["gallery"]) for row in rows} == {
        (name, "5", "faces.npz") for name in ("crc", "nearest")
    }
    assert all(0 <= float(row["accuracy"]) <= 100 and "detector" in json.loads(row["models"]) for row in rows)
    assert "Nearest & " in latex and "| CRC |" in markdown
    provenance = read_provenance(latex)
    assert provenance == read_provenance(markdown)
    assert (provenance["seed"], provenance["version"]) == (5, rows[0]["version"])
    assert provenance["parameters"].keys() == {"crc", "nearest"}
    assert tmp_path.name not in csv_text + latex + markdown


def test_run_experiment_returns_report_without_printing(dataset_path, tmp_path, capsys):
    report = run_experiment(dataset_path, "cmc", methods=["crc"], per_person=2, parameters={"height": 12}, levels=50)

    assert capsys.readouterr().out == ""
    assert [row["rank"] for row in report.csv_rows] == [1, 2, 3, 4] and report.csv_rows[-1]["accuracy"] == 100
    assert report.provenance.parameters["crc"]["height"] == 12
    assert report.provenance.to_json().encode() in report.write_file(tmp_path / "cmc.png").read_bytes()
    graph_report = run_experiment(dataset_path, "graphs", methods="knn", splits=2, seed=3)
    assert read_provenance(graph_report.to_latex())["seed"] == 3
    for options, expected_message in [({"level": 5}, "level is not an option"), ({"levels": 95}, "got '95'")]:
        with pytest.raises(InputError, match=expected_message):
            run_experiment(dataset_path, **options)
    with pytest.raises(InputError, match="path must end in"):
        report.write_file(tmp_path / "cmc.doc")
