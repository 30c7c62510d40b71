"""Per-person splits, repeated splits, sweeps and their tables."""

import statistics
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from networks import save_toy_network
from PIL import Image

from ldmr_gui import CLASSIFIERS, LDMR, InputError, Models, Recogniser
from ldmr_gui.classifiers.baselines.collaborative import CRC
from ldmr_gui.evaluation.csv_export import create_result_rows
from ldmr_gui.evaluation.defaults import DEFAULT_METHODS
from ldmr_gui.evaluation.margins import compute_relative_margin
from ldmr_gui.evaluation.methods import MethodConfig, filter_available_methods, predict_people
from ldmr_gui.evaluation.occlusion_curves import ExperimentMessage, create_accuracy_point, evaluate_occlusion_curves
from ldmr_gui.evaluation.open_set import evaluate_open_set_curves
from ldmr_gui.evaluation.paper_protocols import create_paper_sweep
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.splits import create_per_person_split
from ldmr_gui.evaluation.sweeps import SweepMeasurement, create_gallery_size_sweep, create_parameter_sweep, run_sweep
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ITERATIONS_METRIC
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import Face, crop_face


def create_gallery(images, people):
    faces = enumerate(zip(images, people, strict=True))
    return Gallery(
        Path(),
        tuple(
            crop_face(image, FULL_IMAGE_CROP, path=Path(f"{index}.png"), person=person)
            for index, (image, person) in faces
        ),
    )


@pytest.fixture(scope="module")
def gallery(demo_faces):
    return create_gallery(demo_faces[0][:70], demo_faces[1][:70])


def collect_measurements(sweep):
    return [measurement for measurement in run_sweep(sweep) if isinstance(measurement, SweepMeasurement)]


def compute_direct_accuracy(classifier, test_set, occlusion_ratio):
    """Return the rank-1 accuracy of `classifier` in percent, without the evaluation code."""
    classifier.fit(
        [face.tight for face in test_set.split.gallery_faces], [face.person for face in test_set.split.gallery_faces]
    )
    return 100 * np.mean(
        [
            classifier.identify(face.tight).person == face.person
            for face in test_set.iter_occluded_faces(occlusion_ratio)
        ]
    )


def test_per_person_split_enrolls_equal_counts_and_warns_of_excluded_people(gallery):
    split = create_per_person_split(replace(gallery, entries=gallery.entries[4:]), 3, 0)
    assert [face.person for face in split.gallery_faces] == [person for person in gallery.people[1:] for _ in range(3)]
    assert set(split.gallery_faces) ^ set(split.test_faces) == set(gallery.entries[7:])
    assert split.warnings == ("1 of 10 people left out: fewer than 4 images.",)
    with pytest.raises(InputError, match="8 images each"):
        create_per_person_split(gallery, 7, 0)


def test_point_statistic_is_mean_and_deviation_of_single_splits(gallery):
    protocol = EvaluationProtocol(gallery, images_per_person=2, split_count=3, seed=5)
    (point,) = evaluate_occlusion_curves(protocol.create_test_sets(), [MethodConfig("crc")], [0.2])
    split_accuracies = [
        compute_direct_accuracy(CRC(), replace(protocol, split_count=1, seed=seed).create_test_sets()[0], 0.2)
        for seed in (5, 6, 7)
    ]
    assert len(set(split_accuracies)) > 1
    assert point.to_statistic()[:2] == pytest.approx(
        (statistics.mean(split_accuracies), statistics.stdev(split_accuracies))
    )


@pytest.mark.parametrize("name", ["robust", "ldmr", "nmr"])
def test_curve_predictions_match_recognizer(gallery, name):
    (test_set,) = EvaluationProtocol(gallery).create_test_sets()
    (point,) = evaluate_occlusion_curves([test_set], [MethodConfig(name, {}, Models())], [0.85])
    recognizer = Recogniser(test_set.split.gallery_faces, CLASSIFIERS.create(name), Models())
    expected_people = [recognizer.identify(face).person for face in test_set.iter_occluded_faces(0.85)]
    assert point.error_indices and [test_set.split.people[label] for label in point.predicted_labels] == expected_people


def test_gallery_size_sweep_omits_impossible_size_with_warning(gallery):
    sweep = create_gallery_size_sweep(EvaluationProtocol(gallery), [MethodConfig("crc")], [5, 1, 7], 0)
    message, *measurements = run_sweep(sweep)
    accuracy_table, time_table = sweep.create_tables(measurements)
    assert "Enrolling 7" in message.text and accuracy_table.columns == ["1", "5"]
    assert [value.mean for value in accuracy_table.rows[0].values] == pytest.approx(
        [
            compute_direct_accuracy(
                CRC(), EvaluationProtocol(gallery, images_per_person=count).create_test_sets()[0], 0
            )
            for count in (1, 5)
        ]
    )
    assert all(value.mean > 0 for value in time_table.rows[0].values)


def test_parameter_sweep_applies_values_and_continues_after_failure(gallery):
    sweep = create_parameter_sweep(
        EvaluationProtocol(gallery), [MethodConfig("ldmr", {"beta": 0.05})], "alpha", [0.0, 0.5, 50.0], 0.4
    )
    message, *measurements = run_sweep(sweep)
    assert isinstance(message, ExperimentMessage) and message.is_failure
    failed_value, *values = sweep.create_tables(measurements)[0].rows[0].values
    expected_accuracies = [
        compute_direct_accuracy(LDMR(alpha=alpha, beta=0.05), sweep.conditions[0].test_sets[0], 0.4)
        for alpha in (0.5, 50)
    ]
    assert (
        failed_value is None
        and [value.mean for value in values] == pytest.approx(expected_accuracies)
        and expected_accuracies[0] != expected_accuracies[1]
    )


def test_lfw_protocol_samples_ten_images_per_person_at_32_pixels(demo_faces):
    gallery = create_gallery(demo_faces[0][:35], ["a"] * 14 + ["b"] * 14 + ["c"] * 7)
    sweep = create_paper_sweep("lfw", EvaluationProtocol(gallery), [MethodConfig("crc")])
    (measurement,) = collect_measurements(sweep)
    test_set = sweep.conditions[0].test_sets[0]
    assert (len(test_set.split.gallery_faces), len(test_set.test_faces), test_set.split.people) == (10, 10, ["a", "b"])
    assert measurement.point.method.parameters == {"height": 32, "width": 32}
    assert measurement.statistics[ACCURACY_METRIC].published is None
    assert "158 people of LFW-a" in sweep.warnings[0]


def test_published_accuracies_need_the_whole_dataset_every_test_face_and_default_parameters():
    images = [np.full((96, 84), value, np.uint8) for value in range(64)]
    lights = ["A+000E+00"] * 7 + ["A+050E+00"] * 19 + ["A+070E+00"] * 19 + ["A+110E+15"] * 19
    faces = tuple(
        Face(images[index], path=Path(f"{person}_{index}{light}.pgm"), image_id=f"{person}-{index}", person=str(person))
        for person in range(38)
        for index, light in enumerate(lights)
    )
    methods = [MethodConfig("crc"), MethodConfig("ldmr", {"alpha": 2.0})]

    def get_published_accuracies(entries, **options):
        protocol = EvaluationProtocol(Gallery(Path(), entries), **options)
        return create_paper_sweep("black", protocol, methods).published_accuracies

    assert get_published_accuracies(faces) == {"crc": (95.05, 79.81, 64.95, 54.01, 40.19, 28.95)}
    assert get_published_accuracies(faces, max_test_faces=100) == {}
    assert get_published_accuracies(faces[: 4 * len(lights)]) == {}
    assert get_published_accuracies(faces[::2]) == {}


def test_initialization_sweep_reads_images_at_full_resolution(tmp_path):
    """Two people who differ only in stripes that are too fine for the faces' usual 96 × 84 pixels."""
    rng = np.random.default_rng(0)
    faces = []
    for person, phase in (("even", 0), ("odd", 1)):
        for light in ("A+000E+00", "A+005E+10", "A+050E+00", "A+070E+00", "A+110E+15"):
            image = (90 + 60 * ((np.arange(168) + phase) % 2) + rng.integers(0, 9, (192, 168))).astype(np.uint8)
            path = tmp_path / f"{person}{light}.png"
            Image.fromarray(image).save(path)
            faces.append(crop_face(rng.integers(0, 256, (96, 84), np.uint8), FULL_IMAGE_CROP, path=path, person=person))
    sweep = create_paper_sweep("start", EvaluationProtocol(Gallery(tmp_path, tuple(faces))), [MethodConfig("ldmr")])
    full_size_measurements = [
        measurement for measurement in collect_measurements(sweep) if measurement.condition.name == "192 × 168"
    ]
    assert [measurement.point.method.create_classifier().start for measurement in full_size_measurements] == [
        "zero",
        "ridge",
        "fitted",
    ]
    assert all(
        measurement.point.accuracy == 1 and measurement.statistics[ITERATIONS_METRIC].mean >= 1
        for measurement in full_size_measurements
    )


def test_default_methods_include_available_network_and_receive_models(gallery):
    models = Models()
    assert "network" not in filter_available_methods(DEFAULT_METHODS, models)
    assert "network" in filter_available_methods(DEFAULT_METHODS, Models(network=object()))
    assert MethodConfig("crc", {}, models).fit_identifier(gallery.entries).models is models


def test_csv_names_the_network_in_the_rows_that_depend_on_it(gallery):
    models = Models(network=SimpleNamespace(path=Path("models/net.onnx"), key="0", label="network"))
    (test_set,) = EvaluationProtocol(gallery, max_test_faces=1).create_test_sets()
    points = [
        create_accuracy_point(test_set, MethodConfig(name, models=models), 0, test_set.split.people[:1])
        for name in ("robust", "network", "robust-alone", "ldmr")
    ]

    assert [row["network"] for row in create_result_rows(test_set, points)] == ["net.onnx", "net.onnx", "", ""]


def test_open_set_and_margin_use_fused_scores(gallery, tmp_path, monkeypatch):
    method = MethodConfig("robust", models=Models.load(face_network=save_toy_network(tmp_path / "toy.onnx")))
    (test_set,) = EvaluationProtocol(gallery, max_test_faces=4).create_test_sets()
    enrolled_halves = []
    create_recognizer = MethodConfig.create_recognizer

    def record_gallery(method_config, entries):
        enrolled_halves.append(entries)
        return create_recognizer(method_config, entries)

    monkeypatch.setattr(MethodConfig, "create_recognizer", record_gallery)
    (open_set_result,) = evaluate_open_set_curves(test_set, [method], 0)
    fused_recognizer = method.create_recognizer(test_set.split.gallery_faces)
    occluded_faces = list(test_set.iter_occluded_faces(0.6))[:2]
    fused_people = [prediction.person for prediction in fused_recognizer.guess_many(occluded_faces)]
    assert predict_people(fused_recognizer, occluded_faces) == fused_people
    expected = [
        Recogniser(gallery_faces, models=method.models).identify(test_face).confidence
        for gallery_faces in enrolled_halves
        for test_face in test_set.test_faces
        if test_face.person not in {entry.person for entry in gallery_faces}
    ]
    assert open_set_result.impostor_confidences == pytest.approx(expected) and len(expected) == 4

    result = method.fit_identifier(test_set.split.gallery_faces).identify(test_set.test_faces[0])
    runner_up = result.people[result.ranked_indices[1]]
    result = replace(result, contributions=np.array([[name == runner_up for name in result.people]] * 2, float))
    assert compute_relative_margin(result, runner_up) == 1
    signed_scores = np.array([1.0 if name == runner_up else -1.0 for name in result.people])
    assert compute_relative_margin(replace(result, contributions=np.array([signed_scores] * 2)), runner_up) == 1
