"""The record of one face in one frame, which live identification and video scans share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.io.video import Frame
from ldmr_gui.utils.array_types import FloatArray


@dataclass(frozen=True, eq=False)
class FaceObservation:
    """One face in the frame at timestamp `seconds`. `signature` is its `TrackingSimilarity` vector."""

    seconds: float
    crop: Crop
    prediction: Prediction
    """From a single frame, without voting."""
    signature: FloatArray = field(repr=False)
    track_id: int = -1
    quality: float = 0.0
    """The result of `compute_face_quality`."""


@dataclass(frozen=True, eq=False)
class FaceSample:
    """An identified face with its pixels. It references a whole frame, so retain only a few."""

    observation: FaceObservation
    face: Face
    frame: Frame


def compare_observations(
    observation: FaceObservation, others: Sequence[FaceObservation], similarity: TrackingSimilarity
) -> FloatArray:
    """Return the score of `observation` against each of `others`, with shape (len(others),)."""
    signatures = np.array([item.signature for item in (observation, *others)], np.float32)
    return similarity.compute_scores(signatures[0], signatures[1:])


def compute_face_quality(face: Face) -> float:
    """Return a positive score that is higher for a sharper, less occluded and more frontal view of the same face."""
    quality = get_quality(face)
    yaw = 0.0  # the nose's horizontal offset, in eye distances
    if face.landmarks:
        left_eye, right_eye, nose, *_ = face.landmarks
        yaw = abs(nose.real - (left_eye + right_eye).real / 2) / max(abs(right_eye - left_eye), 1)
    return math.exp(quality.sharpness - yaw - 2 * quality.occlusion_ratio)
