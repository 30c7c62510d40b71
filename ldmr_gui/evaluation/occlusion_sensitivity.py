"""Predictions for one test face under increasing occlusion, and its occlusion sensitivity map."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ldmr_gui.evaluation.defaults import MAX_OCCLUSION_PERCENT
from ldmr_gui.evaluation.margins import compute_relative_margin
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.runner import BatchRunner
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import create_block, occlude_face, occlude_image
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.utils.array_types import FloatArray, GrayImage
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

SLIDING_BLOCK_RATIO = 0.1
SLIDING_GRID_SIZE = 9


@dataclass(frozen=True, eq=False)
class OcclusionSnapshot:
    """The prediction for a test face at one occlusion ratio."""

    occlusion_ratio: float
    probe_image: GrayImage
    prediction: FacePrediction
    candidate_image: GrayImage
    """A gallery image of the predicted person."""
    is_correct: bool


@dataclass(frozen=True, eq=False)
class OcclusionSequence:
    """The snapshots of one test face, in order of increasing occlusion ratio."""

    method: MethodConfig
    test_face: Face
    snapshots: tuple[OcclusionSnapshot, ...]


@dataclass(frozen=True, eq=False)
class OcclusionSensitivityMap:
    """How much the identification of a test face depends on each of its pixels."""

    probe_image: GrayImage
    margin_loss: FloatArray
    """Shape `FACE_SHAPE`: the mean decrease in the true person's relative margin when the block occludes the pixel."""


def evaluate_occlusion_sensitivity(
    test_set: OccludedTestSet, method: MethodConfig, face_index: int, progress: Progress = NULL_PROGRESS
) -> Iterator[OcclusionSequence | OcclusionSensitivityMap]:
    """Yield the `OcclusionSequence` and then the `OcclusionSensitivityMap` of the test face at `face_index`.

    The sequence increases the occlusion in steps of 5%. The map slides a block over a square grid of positions.
    """
    test_face = test_set.test_faces[face_index]
    ratios = test_set.filter_reachable_ratios(percent / 100 for percent in range(0, MAX_OCCLUSION_PERCENT + 1, 5))
    progress.report_step(0, 0, f"Preparing {method.label}")
    identifier = method.fit_identifier(test_set.split.gallery_faces)
    runner = BatchRunner(progress, {method.name: len(ratios) + SLIDING_GRID_SIZE**2})
    images_by_person = {entry.person: entry.tight for entry in reversed(test_set.split.gallery_faces)}

    faces = [test_set.create_occluded_face(face_index, ratio) for ratio in ratios]
    results = list(runner.run_batches(method.name, identifier.identify_many, faces, "Increasing the occlusion"))
    snapshots = (
        OcclusionSnapshot(
            ratio,
            face.tight,
            FacePrediction.from_result(result, test_face.crop),
            images_by_person[result.person],
            result.person == test_face.person,
        )
        for ratio, face, result in zip(ratios, faces, results, strict=True)
    )
    yield OcclusionSequence(method, test_face, tuple(snapshots))

    block_positions = list(product(np.linspace(0, 1, SLIDING_GRID_SIZE).tolist(), repeat=2))
    block_faces = (
        occlude_face(test_face, [create_block(SLIDING_BLOCK_RATIO, test_set.get_block_fill(face_index), (x, y))])
        for x, y in block_positions
    )
    block_results = runner.run_batches(method.name, identifier.identify_many, block_faces, "Sliding a block")
    margins = [compute_relative_margin(result, test_face.person) for result in block_results]
    blank_image = np.zeros(FACE_SHAPE, np.uint8)
    block_masks = [
        occlude_image(
            blank_image, FULL_IMAGE_CROP, [create_block(SLIDING_BLOCK_RATIO, get_builtin_fill("white"), (x, y))]
        )
        > 0
        for x, y in block_positions
    ]
    margin_losses = compute_relative_margin(results[0], test_face.person) - np.array(margins)
    yield OcclusionSensitivityMap(
        test_face.tight, np.tensordot(margin_losses, block_masks, 1) / np.maximum(np.sum(block_masks, axis=0), 1)
    )
