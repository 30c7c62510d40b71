"""Fitting the linear classifier that separates human faces, occluded or not, from animals and background."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.embedding.alignment import TEMPLATE_CENTER, Alignment
from ldmr_gui.embedding.onnx_network import InputScaling, OnnxNetwork
from ldmr_gui.face_analysis.calibration_fit import JITTER_DEVIATIONS
from ldmr_gui.fitting.datasets import Datasets
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.numerics.perceptron import Layer, Perceptron
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.concurrency import parallel_map

CROPS_PER_ANIMAL = 20
REGULARIZATION = 100
FALSE_REJECTION_RATE = 0.0005  # of the human faces that it is fitted on, most of which are degraded


def fit_face_verifier(
    network: OnnxNetwork, scaling: InputScaling, detector: FaceDetector, faces: Sequence[Face], datasets: Datasets
) -> Perceptron:
    """Fit a logistic regression on the network's mean activations, with `faces` as the positive class."""
    rng = np.random.default_rng(0)
    positives = [(face.pixels, Alignment.from_landmarks(face.landmarks)) for face in faces]
    negatives = []
    for _, image in datasets.animals.images:
        detected_faces = [detector.extract_face(image, detection) for detection in detector.detect_faces(image)]
        for variant in image, to_gray(image):  # most of the human faces are gray, so color must not decide
            negatives += [(variant, _sample_alignment(image, 0.3, 0.8, rng)) for _ in range(CROPS_PER_ANIMAL // 2)]
        for face in detected_faces * CROPS_PER_ANIMAL:
            alignment = Alignment.from_landmarks(face.landmarks).apply_correction(rng.normal(0, JITTER_DEVIATIONS))
            negatives += [(face.pixels, alignment), (face.gray, alignment)]
    for _, image in datasets.distractors.images:
        corner = image[: len(image) // 3, : image.shape[1] // 3]  # background, since the face is in the center
        negatives.append((corner, _sample_alignment(corner, 0.6, 1, rng)))

    def extract_features(sample: tuple[ImageArray, Alignment]) -> FloatArray:
        activations = network.run(sample[1].extract_aligned_crop(sample[0], network.input_shape), scaling).activations
        assert activations is not None
        return activations.mean((1, 2))

    features = np.array([*parallel_map(extract_features, positives + negatives)])
    is_human = np.arange(len(features)) < len(positives)
    scales = features.std(0) + 1e-6
    model = LogisticRegression(alpha=REGULARIZATION, class_weight="balanced", max_iter=500)
    weights = model.fit((features - features.mean(0)) / scales, is_human).coef_[0] / scales
    threshold = np.quantile(features[is_human] @ weights, FALSE_REJECTION_RATE)
    return Perceptron((Layer(weights[:, None], np.array([-threshold])),))


def _sample_alignment(image: ImageArray, min_size: float, max_size: float, rng: np.random.Generator) -> Alignment:
    """Return a random crop near the center of `image`. Sizes are fractions of its shorter side."""
    side = min(image.shape[:2])
    scaled_rotation = rng.uniform(min_size, max_size) * side / 112 * np.exp(1j * rng.normal(0, 0.3))
    center = complex(42, 48) + complex(*rng.normal(0, 0.12 * side, 2))
    return Alignment(scaled_rotation, center - scaled_rotation * TEMPLATE_CENTER)
