import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from ldmr_gui.classifiers.baselines.collaborative import CRC
from ldmr_gui.evaluation import yale_subsets
from ldmr_gui.evaluation.cmc import evaluate_cmc_curves
from ldmr_gui.evaluation.defaults import OCCLUDER_DESCRIPTIONS
from ldmr_gui.evaluation.grid_search import find_best_result, run_grid_search
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occluders import Occluder
from ldmr_gui.evaluation.occlusion_curves import (
    AccuracyPoint,
    ExperimentMessage,
    evaluate_occlusion_curves,
)
from ldmr_gui.evaluation.occlusion_sensitivity import OcclusionSnapshot, evaluate_occlusion_sensitivity
from ldmr_gui.evaluation.open_set import THRESHOLDS, describe_scores, evaluate_open_set_curves
from ldmr_gui.evaluation.report import create_report
from ldmr_gui.evaluation.sensitivity_images import format_snapshot_caption, render_sequence_gif
from ldmr_gui.evaluation.splits import create_holdout_split, create_predefined_split, create_split
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import OcclusionRatioCalculator, StrokeOcclusion
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Cancelled, Progress
from ldmr_gui.utils.provenance import Provenance


@pytest.fixture(scope="module")
def gallery(demo_faces):
    faces = list(zip(*demo_faces, strict=True))[:70]
    entries = (
        crop_face(image, FULL_IMAGE_CROP, path=Path(f"{index}.png"), person=person)
        for index, (image, person) in enumerate(faces)
    )
    return Gallery(Path("gallery"), tuple(entries))


@pytest.fixture(scope="module")
def test_set(gallery):
    return OccludedTestSet(create_holdout_split(gallery, 0.3, 0), Occluder("black"), 0)


@pytest.mark.parametrize("test_fraction", [0.01, 0.3, 0.99])
def test_holdout_split_is_seeded_and_keeps_all_people(gallery, test_fraction):
    split = create_holdout_split(gallery, test_fraction, 4)
    assert split.people == gallery.people == list(dict.fromkeys(test_face.person for test_face in split.test_faces))
    assert set(split.gallery_faces) ^ set(split.test_faces) == set(gallery.entries)
    assert (
        split.test_faces
        == create_holdout_split(gallery, test_fraction, 4).test_faces
        != create_holdout_split(gallery, test_fraction, 5).test_faces
    )


def test_split_excludes_duplicates_and_unenrolled_people_with_warnings(gallery):
    duplicate = replace(gallery.entries[0], path=Path("copy.png"))
    split = create_split(gallery.entries[:20], [duplicate, *gallery.entries[20:23]], "test")
    assert split.test_faces == (gallery.entries[20],)
    assert [message[:6] for message in split.warnings] == ["2 of 4", "1 of 4"]
    with pytest.raises(InputError, match="also in the gallery"):
        create_predefined_split(gallery, gallery)


@pytest.mark.parametrize(
    ("entry_slice", "expected_message"), [(slice(7), "two people"), (slice(0, 70, 7), "second"), (slice(0), "two")]
)
def test_holdout_split_rejects_too_small_gallery(gallery, entry_slice, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_holdout_split(replace(gallery, entries=gallery.entries[entry_slice]), 0.3, 0)


@pytest.mark.parametrize("name", OCCLUDER_DESCRIPTIONS)
def test_occluder_reaches_ratio_deterministically(test_set, name):
    stroke = StrokeOcclusion(((0.2, 0.5), (0.7, 0.4)), 0.08, get_builtin_fill("white"))
    occluder = Occluder(name, np.full((50, 80, 3), 200, np.uint8), [stroke])
    first, second = (OccludedTestSet(test_set.split, occluder, 3) for _ in range(2))
    ratios = first.filter_reachable_ratios([0, 0.1, 0.5, 0.9])
    assert ratios[:3] == [0, 0.1, 0.5]
    for ratio in ratios:
        assert OcclusionRatioCalculator().compute_ratio(first.get_occlusions(2, ratio)) == pytest.approx(
            ratio, abs=0.02
        )
        assert np.array_equal(first.create_occluded_face(2, ratio).pixels, second.create_occluded_face(2, ratio).pixels)
        assert np.array_equal(first.create_occluded_face(2, ratio).pixels, first.test_faces[2].pixels) == (ratio == 0)


def test_face_occluder_uses_different_person(test_set):
    face_test_set = OccludedTestSet(test_set.split, Occluder("face"), 0)
    people_by_pixels = {entry.tight.tobytes(): entry.person for entry in test_set.split.gallery_faces}
    assert all(
        people_by_pixels[face_test_set.get_block_fill(index).tobytes()] != test_face.person
        for index, test_face in enumerate(face_test_set.test_faces)
    )


def test_accuracy_point_matches_direct_classification(test_set):
    (point,) = evaluate_occlusion_curves([test_set], [MethodConfig("crc")], [0.4])
    gallery_faces = test_set.split.gallery_faces
    classifier = CRC().fit([entry.tight for entry in gallery_faces], [entry.person for entry in gallery_faces])
    ranks = np.array(
        [
            classifier.identify(test_set.create_occluded_face(index, 0.4).tight).ranking.index(test_face.person)
            for index, test_face in enumerate(test_set.test_faces)
        ]
    )
    assert 0 < point.accuracy < 1
    assert point.error_indices == np.flatnonzero(ranks).tolist()
    (curve,) = evaluate_cmc_curves([test_set], [point.method], 0.4)
    assert curve.accuracies[0] == pytest.approx([np.mean(ranks <= rank) for rank in range(10)])
    confusion_matrix = point.compute_confusion_matrix()[1]
    assert (confusion_matrix.trace(), confusion_matrix.sum(1).tolist()) == (np.sum(ranks == 0), [2] * 10)
    assert point.interval == pytest.approx(
        binomtest(int(confusion_matrix.trace()), 20).proportion_ci(method="wilson"), abs=1e-4
    )


def test_curves_continue_after_method_failure(test_set):
    methods = [MethodConfig("ldmr", {"alpha": 0.0, "beta": 1.0}), MethodConfig("crc")]
    message, *points = evaluate_occlusion_curves([test_set], methods, [0, 0.5])
    assert message.is_failure and "no minimum" in message.text
    assert [(point.method.name, point.occlusion_ratio) for point in points] == [("crc", 0), ("crc", 0.5)]


def test_curves_add_unscaled_accessory_ratio_and_report_unreachable_ratios(test_set):
    sunglasses_test_set = OccludedTestSet(test_set.split, Occluder("sunglasses"), 0)
    message, *points = evaluate_occlusion_curves([sunglasses_test_set], [MethodConfig("crc")], [0, 0.9])
    assert isinstance(message, ExperimentMessage) and "90%" in message.text
    assert [point.occlusion_ratio for point in points] == [0, sunglasses_test_set.unscaled_occlusion_ratio]


def test_cancellation_keeps_completed_points(test_set):
    class CancellingProgress(Progress):
        def report_step(self, completed_count, total_count, message=""):
            if completed_count >= 40:
                raise Cancelled

    points: list[AccuracyPoint] = []
    with pytest.raises(Cancelled):
        points.extend(
            evaluate_occlusion_curves([test_set], [MethodConfig("crc")], [0, 0.1, 0.2, 0.3], CancellingProgress())
        )
    assert len(points) == 2


def test_open_set_curves_share_default_predictions_without_changing_them(test_set):
    test_set = OccludedTestSet(test_set.split.subsample_test_faces(6, 0), test_set.occluder, 0)
    methods = [MethodConfig(name, models=Models()) for name in ("crc", "robust")]
    enrolled_people = np.array(test_set.split.people)[np.random.default_rng([0, 2]).permutation(10)[:5]]
    entries = [face for face in test_set.split.gallery_faces if face.person in enrolled_people]
    impostors = [face for face in test_set.iter_occluded_faces(0.2) if face.person not in enrolled_people]

    for result in evaluate_open_set_curves(test_set, methods, 0.2):
        expected = [confidence for _, confidence in result.method.create_recognizer(entries).guess_many(impostors)]
        assert expected and result.impostor_confidences[: len(expected)] == pytest.approx(expected)
        assert (result.margins is None) == (result.method.name == "robust")


def test_open_set_roc_of_baseline_uses_its_own_residuals(test_set):
    test_set = OccludedTestSet(test_set.split.subsample_test_faces(6, 0), test_set.occluder, 0)
    method = MethodConfig("crc", models=Models())
    enrolled_people = np.array(test_set.split.people)[np.random.default_rng([0, 2]).permutation(10)[:5]]
    recognizer = method.create_recognizer([f for f in test_set.split.gallery_faces if f.person in enrolled_people])
    impostors = [face for face in test_set.test_faces if face.person not in enrolled_people]
    residuals = np.sort([result.residuals for result in recognizer.identify_many(impostors)])

    (result,) = evaluate_open_set_curves(test_set, [method], 0)

    genuine_margins, impostor_margins = result.margins
    assert impostor_margins[: len(impostors)] == pytest.approx(1 - residuals[:, 0] / residuals[:, 1], abs=1e-4)
    assert result.compute_tpir(0) == np.mean(genuine_margins > impostor_margins.max()) > 0
    assert "relative margin over the runner-up for CRC" in describe_scores([result])


def test_open_set_uses_every_face_as_genuine_and_impostor(test_set):
    (result,) = evaluate_open_set_curves(test_set, [MethodConfig("src")], 0)
    assert len(result.genuine_confidences) == len(result.impostor_confidences) == len(test_set.test_faces)
    rates = np.array([result.compute_rates(threshold) for threshold in THRESHOLDS])
    assert np.all(np.diff(rates, axis=0) <= 0)
    assert np.max(rates[:, 0] - rates[:, 1]) > 0.5


def test_grid_search_marks_indefinite_models_and_best_result_is_reproducible(test_set):
    small_test_set = OccludedTestSet(test_set.split.subsample_test_faces(5, 0), test_set.occluder, 0)
    results = list(run_grid_search(small_test_set, MethodConfig("ldmr", {"height": 16, "width": 14}), 0.3))
    assert len(results) == 1 + 45 + 30
    canceled_report = create_report([small_test_set], results[:12])
    assert "beta 0.01" + " & -" * 9 in canceled_report.to_latex()
    invalid_parameters = [result.parameters for result in results if result.accuracy is None]
    assert invalid_parameters and all(
        parameters.alpha < parameters.beta * np.exp(1 / parameters.delta) for parameters in invalid_parameters
    )
    best_result = find_best_result(results)
    assert (
        next(evaluate_occlusion_curves([small_test_set], [best_result.method], [0.3])).accuracy
        == best_result.accuracy
        >= results[0].accuracy
    )
    with pytest.raises(InputError, match="does not have"):
        next(run_grid_search(small_test_set, MethodConfig("src"), 0.3))


def test_sensitivity_map_peaks_at_discriminative_region():
    def create_face(person, patch_intensity, seed):
        pixels = np.random.default_rng(seed).integers(120, 124, (96, 84), np.uint8)
        pixels[62:82, 12:32] = patch_intensity
        return Face(pixels, path=Path(f"{person}{seed}"), person=person)

    split = create_split(
        [create_face("light", 240, 1), create_face("dark", 10, 2)], [create_face("light", 240, 3)], "made"
    )
    sequence, sensitivity_map = evaluate_occlusion_sensitivity(
        OccludedTestSet(split, Occluder("black"), 0), MethodConfig("eigenfaces"), 0
    )
    row, column = np.unravel_index(sensitivity_map.margin_loss.argmax(), sensitivity_map.margin_loss.shape)
    assert row > 55 and column < 38
    assert abs(sensitivity_map.margin_loss[:20, 60:]).max() < 0.05 * sensitivity_map.margin_loss.max()
    assert sequence.snapshots[0].is_correct and not sequence.snapshots[-1].is_correct
    assert Image.open(io.BytesIO(render_sequence_gif(sequence, 0.95, Provenance()))).n_frames == 19


def test_yale_subset_sizes_match_paper(shared_data_directory):
    subsets = [yale_subsets.parse_lighting_subset(path.name) for path in shared_data_directory.glob("yale_b/*/*")]
    assert [subsets.count(subset_number) for subset_number in range(1, 6)] == [263, 456, 525, 456, 714]


def test_snapshot_caption_rounds_confidence_down():
    assert format_snapshot_caption(
        OcclusionSnapshot(0, None, FacePrediction("Ada", 0.947, FULL_IMAGE_CROP), None, True)
    ).endswith("confidence 94%")
