"""Fitting the model of `face_analysis.occlusion_mask` on randomly occluded faces."""

import warnings
from collections.abc import Sequence

import cv2
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from ldmr_gui.face_analysis.calibration_fit import CalibrationFace
from ldmr_gui.face_analysis.occlusion_mask import MASK_SHAPE, extract_cell_features
from ldmr_gui.imaging.crops import FACE_SHAPE, FULL_IMAGE_CROP
from ldmr_gui.imaging.degradations import (
    Degradation,
    degrade_image,
    generate_occlusion,
    generate_texture,
    select_degradation,
)
from ldmr_gui.imaging.occlusion import OcclusionRenderer, ShapeOcclusion, occlude_image
from ldmr_gui.numerics.perceptron import Layer, Perceptron
from ldmr_gui.utils.array_types import BoolArray, FloatArray

OCCLUSION_WEIGHTS = {
    Degradation.NONE: 5,
    Degradation.MASK: 2,
    Degradation.SUNGLASSES: 3,
    Degradation.BLOCK: 2,
    Degradation.LARGE_BLOCK: 1.5,
    Degradation.HEADWEAR: 3,
    Degradation.SCRIBBLE: 0.7,
}
DEFECT_WEIGHTS = {
    Degradation.NONE: 4.5,
    Degradation.BLUR: 1,
    Degradation.LOW_RESOLUTION: 1,
    Degradation.POOR_EXPOSURE: 1,
}
NON_FACE_PROBABILITY = 0.04
CELLS_PER_SAMPLE = 50
MIN_CELL_OPACITY = 90  # of 255, so that a cell on an occlusion's outline counts as occluded


def fit_occlusion_model(faces: Sequence[CalibrationFace]) -> Perceptron:
    """Fit on one random sample of each of `faces`, which may repeat."""
    samples = [_create_sample(face, np.random.default_rng(index)) for index, face in enumerate(faces)]
    features, labels = (np.concatenate(column) for column in zip(*samples, strict=True))
    model = MLPClassifier((96, 32), alpha=0.01, batch_size=512, learning_rate_init=0.002, max_iter=14, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features, labels)
    return Perceptron(tuple(map(Layer, model.coefs_, model.intercepts_, strict=True)))


def _create_sample(source: CalibrationFace, rng: np.random.Generator) -> tuple[FloatArray, BoolArray]:
    """Return the features of some cells, and whether each is occluded."""
    face, eyes = source
    shift = rng.normal(0, 0.02, 2)
    occlusions = generate_occlusion(select_degradation(OCCLUSION_WEIGHTS, rng), eyes, rng)
    if rng.random() < NON_FACE_PROBABILITY:
        occlusions = [ShapeOcclusion((0, 0, 1, 1), generate_texture(rng))]
    occlusions = [occlusion.apply_transform(np.ones(2), shift) for occlusion in occlusions]
    image = occlude_image(face.tight[:, :: rng.choice([1, -1])].copy(), FULL_IMAGE_CROP, occlusions)
    opacity = OcclusionRenderer(np.zeros_like(image), FULL_IMAGE_CROP, opacity_only=True).render_image(occlusions)
    if rng.random() < 0.5:
        center = FACE_SHAPE[1] / 2, FACE_SHAPE[0] / 2
        matrix = cv2.getRotationMatrix2D(center, rng.normal(0, 3), 1 + abs(rng.normal(0, 0.06)))
        image = cv2.warpAffine(image, matrix, FACE_SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)
        opacity = cv2.warpAffine(opacity, matrix, FACE_SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)
    image = degrade_image(image, FULL_IMAGE_CROP, eyes, select_degradation(DEFECT_WEIGHTS, rng), rng)
    is_occluded = cv2.resize(opacity, MASK_SHAPE[::-1], interpolation=cv2.INTER_AREA).ravel() > MIN_CELL_OPACITY
    cell_indices = rng.permutation(len(is_occluded))[:CELLS_PER_SAMPLE]
    return extract_cell_features(image).reshape(len(is_occluded), -1)[cell_indices], is_occluded[cell_indices]
