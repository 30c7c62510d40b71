"""Files from earlier releases open completely, and are written back with the same stored names."""

import gzip
import json
import re
import shutil
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from ldmr_gui.app.session import schema
from ldmr_gui.app.session.codec import SessionDecoder, SessionEncoder
from ldmr_gui.app.session.experiment_codec import decode_experiment, encode_experiment
from ldmr_gui.app.state.experiment_config import (
    AccuracyCurvesConfig,
    ExperimentId,
    ExperimentSetup,
    GallerySizeConfig,
    ImpostorConfig,
    PaperConfig,
    ParameterSearchConfig,
    ParameterSweepConfig,
    SingleFaceConfig,
)
from ldmr_gui.evaluation.open_set import OpenSetResult
from ldmr_gui.imaging.occlusion import BlockOcclusion, ShapeOcclusion, StrokeOcclusion
from ldmr_gui.imaging.occlusion_templates import AccessoryOcclusion
from ldmr_gui.io.image_id import compute_file_id, compute_image_id
from ldmr_gui.utils.paths import DEMO_PROBES_DIRECTORY
from ldmr_gui.utils.progress import NULL_PROGRESS

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "format_samples"
RELEASE_SAMPLE = "release-0.2.0.ldmr-demo"
OCCLUSION_NAMES = {
    StrokeOcclusion: "Stroke",
    ShapeOcclusion: "Shape",
    BlockOcclusion: "Block",
    AccessoryOcclusion: "Sticker",
}
RELEASE_CONFIGS = {
    ExperimentId.ACCURACY_CURVES: AccuracyCurvesConfig(("crc", "eigenfaces"), 10, 60, 25),
    ExperimentId.SINGLE_FACE: SingleFaceConfig("eigenfaces", 2),
    ExperimentId.IMPOSTORS: ImpostorConfig("eigenfaces", 15),
    ExperimentId.GALLERY_SIZE: GallerySizeConfig(("crc",), 20, "2, 4"),
    ExperimentId.PARAMETER_SWEEP: ParameterSweepConfig("ldmr", "alpha", "0.25, 2", 35),
    ExperimentId.PARAMETER_SEARCH: ParameterSearchConfig("robust", 40),
    ExperimentId.PAPER: PaperConfig("networks", ("crc",), True),
}


@pytest.fixture
def sample_directory(tmp_path):
    """A relocated copy of the samples, decompressed."""
    directory = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "relocated")
    for path in directory.glob("*.gz"):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    return directory


@pytest.fixture
def open_sample(empty_window, wait_until_idle, sample_directory):
    """Return a function that opens a sample by file name, checks that nothing is missing, and returns the window."""

    def open_by_name(file_name):
        messages = []
        empty_window.context.notifications.posted.connect(lambda notification: messages.append(notification.text))
        empty_window.session_controller.open_session(sample_directory / file_name)
        wait_until_idle()
        assert [message for message in messages if message.startswith("Opened, but")] == []
        assert empty_window.context.experiment_results.results_by_id
        return empty_window

    return open_by_name


def read_with_upgraded_ids(path):
    """Return the JSON in `path`, with the file id of each sample or bundled image replaced by its image id."""
    image_paths = [*SAMPLE_DIRECTORY.rglob("*.png"), *DEMO_PROBES_DIRECTORY.parent.rglob("*.png")]
    image_ids = {compute_file_id(data): compute_image_id(data) for data in map(Path.read_bytes, image_paths)}
    return json.loads(
        re.sub(r"\d+-[0-9a-f]{24}", lambda match: image_ids.get(match[0], match[0]), path.read_text("utf-8"))
    )


def round_crop(crop):
    return [round(value, 3) for value in (crop.x, crop.y, crop.width, crop.height, crop.angle)]


def collect_state(window, sample_directory):
    """Return the loaded state as JSON values. Predictions are excluded, because they may change between releases."""
    context = window.context
    gallery = context.gallery_model.gallery
    robustness_tab = window.show_tab("Robustness")
    state = {
        "gallery": gallery.directory.relative_to(sample_directory).as_posix(),
        "image_counts": {person: len(faces) for person, faces in gallery.faces_by_person.items()},
        "skipped_count": len(gallery.skipped),
        "manual_crop": [round_crop(face.crop) for face in gallery.entries if face.path.name == "group.png"],
        "decisions": sorted(
            [
                annotation.image_id,
                round_crop(annotation.crop),
                annotation.person,
                annotation.rejected_people,
                annotation.is_ignored,
            ]
            for annotation in context.gallery_model.annotations
        ),
        "method": context.recognition_model.method,
        "parameters": {
            method: dict(parameters) for method, parameters in context.recognition_model.parameters_by_method.items()
        },
        "threshold": context.recognition_model.threshold,
        "shown_probe": window.identify_tab.current_probe.probe.name,
        "probes": {
            probe.name: [probe.image_id, probe.scene.selected_index, list_occlusion_names(probe.scene.occlusions)]
            for probe in window.identify_tab.probe_list.probes_by_id.values()
        },
        "experiments": {
            experiment_id: [
                normalize_row(row) for row in robustness_tab.show_page(experiment_id).run.create_report().csv_rows
            ]
            for experiment_id in list(context.experiment_results.results_by_id)
        },
    }
    return json.loads(json.dumps(state))


def list_occlusion_names(occlusions):
    return [OCCLUSION_NAMES[type(occlusion)] for occlusion in occlusions]


def normalize_row(row):
    """Return the columns that 0.2.0 exported. The sample does not record its version or models, so none is claimed."""
    assert (row["version"], row["models"], row["network"]) == ("unknown", "{}", "")
    new_columns = {"version", "models", "network", "features", *(["accuracy"] if "picture" in row else [])}
    return {key: str(value) for key, value in row.items() if key not in new_columns}


def normalize_json(value, records=()):
    """Inline references to `records`, and drop absolute paths and image indices, which vary between saves."""
    match value:
        case {"record": index}:
            return normalize_json(records[index], records)
        case {"records": experiment_records, "checksum": _}:
            return normalize_json(experiment_records[-1], experiment_records)
        case {"source": str(source)} if source.startswith("/"):
            return normalize_json(value | {"source": source.rpartition("/")[2]}, records)
        case {"picture": int()}:
            return {"picture": None}
        case dict():
            return {key: normalize_json(item, records) for key, item in value.items() if key != "was"}
        case list():
            return [normalize_json(item, records) for item in value]
    return value


def test_sample_matches_expected_state_after_relocation(open_sample, sample_directory):
    window = open_sample("sample.ldmr-demo")

    expected = read_with_upgraded_ids(sample_directory / "expected.json")
    expected["decisions"].sort()
    for row in chain.from_iterable(expected["experiments"].values()):  # exports now omit the gallery's directory
        row["gallery"] = row["gallery"].removeprefix("/")
        if "picture" in row:
            row["picture"] = row["picture"].removeprefix("/gallery/")
    assert collect_state(window, sample_directory) == expected


def test_format_1_sample_opens_completely(open_sample):
    window = open_sample("format-1.ldmr-demo")

    assert list_occlusion_names(window.identify_tab.current_probe.scene.occlusions) == ["Sticker", "Block"]
    robustness_tab = window.show_tab("Robustness")
    assert all(robustness_tab.show_page(experiment_id).run.create_report().csv_rows for experiment_id in ExperimentId)
    assert robustness_tab.show_page(ExperimentId.ACCURACY_CURVES).occlusion_step_spinbox.value() == 45


def test_release_sample_restores_settings_and_results_of_every_experiment(open_sample):
    window = open_sample(RELEASE_SAMPLE)

    assert window.current_tab_name == "Robustness"
    details_panel = window.identify_tab.details_panel
    assert details_panel.tab_widget.currentWidget() is details_panel.diagnostics_panel
    assert details_panel.diagnostics_panel.page_name == "Objective"
    assert window.context.experiment_results.results_by_id[ExperimentId.ACCURACY_CURVES].setup == ExperimentSetup(
        test_directory=None,
        occluder="picture",
        occluder_image_path=DEMO_PROBES_DIRECTORY / "Person 01" / "8.png",
        max_test_faces=3,
        seed=7,
        images_per_person=2,
        split_count=2,
    )
    assert (
        window.context.experiment_results.results_by_id[ExperimentId.PAPER].setup.test_directory
        == DEMO_PROBES_DIRECTORY
    )
    robustness_tab = window.show_tab("Robustness")
    stored_results = list(window.context.experiment_results.results_by_id.items())
    for experiment_id, config in RELEASE_CONFIGS.items():
        page = robustness_tab.show_page(experiment_id)
        assert page.run.config == config
        assert page.run.create_report().csv_rows and not page.empty_state.isVisible()
        if hasattr(config, "method"):
            window.context.recognition_model.set_method(config.method)
        assert page.get_config() == config
    assert list(window.context.experiment_results.results_by_id.items()) == stored_results


@pytest.mark.parametrize("file_name", ["sample.ldmr-demo", RELEASE_SAMPLE])
def test_save_session_preserves_stored_names_and_values(open_sample, sample_directory, wait_until_idle, file_name):
    output_path = sample_directory / "output.ldmr-demo"

    open_sample(file_name).session_controller.save_session(output_path)
    wait_until_idle()

    actual = normalize_json(json.loads(output_path.read_bytes()))
    expected = normalize_json(read_with_upgraded_ids(sample_directory / file_name))
    assert list(actual) == list(expected)
    assert set(expected["gallery_pictures"]) <= set(actual["gallery_pictures"])
    assert len(actual["pictures"]) == len(expected["pictures"])
    for key in expected.keys() - {"gallery_pictures", "pictures"}:
        assert actual[key] == expected[key], key


def test_release_sample_covers_every_record_type(sample_directory):
    session = schema.read_session(sample_directory / RELEASE_SAMPLE)

    type_names = {type_name for experiment in session.experiments.values() for type_name, _ in experiment.records}
    assert type_names == schema.RECORD_TYPES.keys()


def test_landmarks_and_open_set_margins_survive_a_round_trip(open_sample, sample_directory):
    context = open_sample("sample.ldmr-demo").context
    result = context.experiment_results.results_by_id[ExperimentId.ACCURACY_CURVES]
    face = replace(result.test_sets[0].test_faces[0], person="Not enrolled", landmarks=(0.25 + 0.5j, 0.75 + 0.5j))
    margins = np.array([[0.5, -1], [0.25, 0]])
    open_set_result = OpenSetResult(result.results[0].method, 0, np.ones(2), np.zeros(2), margins)
    encoder = SessionEncoder(sample_directory)

    record = encode_experiment(replace(result, results=[face, open_set_result]), encoder)
    session = schema.SessionRecord(method="crc", threshold=0.9, images=encoder.images)
    decoder = SessionDecoder(session, sample_directory)
    decoded = decode_experiment(
        ExperimentId.ACCURACY_CURVES, record, decoder, context.gallery_model.gallery, NULL_PROGRESS
    )

    assert '"landmarks": [{"point": [0.25, 0.5]}, {"point": [0.75, 0.5]}]' in json.dumps(record.records)
    assert decoded.results[0].landmarks == face.landmarks
    assert decoded.results[1].margins.tolist() == margins.tolist()
