"""The side-by-side comparison's margins, degradations and figure."""

from dataclasses import replace

import numpy as np
import pytest

from ldmr_gui.classifiers.presentation import ReconstructionKind
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.probe_conditions import (
    MASK_GRAY_LEVEL,
    PRESETS,
    BlockDegradation,
    NoiseDegradation,
    PaintedDegradation,
    ShiftDegradation,
    infer_degradation,
)
from ldmr_gui.evaluation.side_by_side import MethodComparator, MethodResult, SweepPoint
from ldmr_gui.evaluation.side_by_side_figure import FigureColumn, SideBySideFigure
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import BlockOcclusion, create_block, occlude_face


@pytest.fixture(scope="module")
def faces(demo_faces):
    images, people = demo_faces
    return [
        crop_face(image, FULL_IMAGE_CROP, person=person) for image, person in zip(images[:21], people, strict=False)
    ]


def create_result(scores):
    scores = np.array(scores, float)
    image = np.zeros((2, 2))
    people = tuple("abcde"[: len(scores)])
    return MethodResult(people, int(scores.argmax()), scores, image, image, ReconstructionKind.FIT, "pixels")


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, -7), (500, 2)])
def test_margin_is_invariant_to_score_units(scale, offset):
    result = create_result(scale * np.array([10, 8, 2, 1, -np.inf]) + offset)
    assert [result.get_margin(person) for person in "abcde"] == pytest.approx([0.25, -0.25, -1, -1, -1])


def test_margin_is_defined_without_runner_up_and_for_tied_scores():
    assert create_result([3]).get_margin("a") == 1
    assert [create_result([2, 2, 2]).get_margin(person) for person in "ab"] == [0, -1]


def test_failure_level_is_first_wrong_level_even_if_method_recovers():
    scores_by_level = {0: [3, 1, 0], 0.1: [1, 3, 0], 0.2: [3, 1, 0]}
    points = [SweepPoint(level, None, {"ldmr": create_result(scores)}) for level, scores in scores_by_level.items()]
    column = FigureColumn("ldmr", "LDMR", points[0].results["ldmr"])
    figure = SideBySideFigure([column], "a", None, NoiseDegradation(), 0, points, is_sweep_complete=True)
    assert figure.describe_column(column) == "LDMR: a, correct, margin +0.80, fails at 10%"
    assert replace(figure, points=points[:1]).format_failure(column) == "correct to 0%"
    assert replace(figure, true_person="").describe_column(column) == "LDMR: a"


def test_preset_sentence_names_measured_winner_and_waits_for_all_faces():
    columns = [
        FigureColumn("rcrc", "RCRC", preset_checks=[True, False]),
        FigureColumn("ldmr", "LDMR", None, "", [1, 1]),
    ]
    figure = SideBySideFigure(columns, "", None, NoiseDegradation(), 0, preset=PRESETS["noise"], demo_face_count=2)
    assert figure.format_preset_result().endswith("accuracy: LDMR.")
    assert figure.format_accuracy(columns[0]) == "50% of 2 faces"
    assert replace(figure, demo_face_count=3).format_preset_result().startswith("Measuring")


@pytest.mark.parametrize("ratio", [0.05, 0.5, 0.9])
def test_inferred_block_sweep_passes_through_block(faces, ratio):
    block = create_block(ratio, get_builtin_fill("texture"), (0.2, 0.9))
    degradation = infer_degradation([block])
    assert isinstance(degradation, BlockDegradation)
    assert np.array_equal(degradation.degrade_face(faces[0], ratio).gray, occlude_face(faces[0], [block]).gray)
    assert isinstance(infer_degradation([BlockOcclusion((0, 0, 0.9, 0.1), block.fill)]), PaintedDegradation)


@pytest.mark.parametrize("crop", [FULL_IMAGE_CROP, Crop(0.5, 0.5, 0.5, 0.5)])
def test_noise_corrupts_stated_fraction_of_regression_pixels(crop):
    face = crop_face(np.full((200, 200, 3), 100, np.uint8), crop)
    noisy_pixels = NoiseDegradation().degrade_face(face, 0.3).tight
    assert np.mean(noisy_pixels != 100) == pytest.approx(0.3, abs=0.03)
    assert np.array_equal(noisy_pixels[::2, ::2], noisy_pixels[1::2, 1::2])


def test_shift_moves_face_by_fraction_of_width(faces):
    assert np.array_equal(ShiftDegradation().degrade_face(faces[0], 7 / 84).tight[7:, 7:], faces[0].tight[:-7, :-7])


def test_control_mask_applies_to_gallery_and_probe(faces):
    comparator = MethodComparator(faces, is_background_masked=True)
    masked_entry = comparator.get_recognizer(MethodConfig("least-squares", {}, Models())).entries[0]
    assert np.array_equal(masked_entry.tight, comparator.prepare_face(faces[0]).tight)
    assert (masked_entry.tight[:10] == MASK_GRAY_LEVEL).all() and (masked_entry.tight[:, :5] == MASK_GRAY_LEVEL).all()
    assert np.array_equal(masked_entry.tight[40:80, 25:60], faces[0].tight[40:80, 25:60])
