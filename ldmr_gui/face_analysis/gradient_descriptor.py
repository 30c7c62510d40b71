"""A fast similarity of roughly aligned faces. It serves gallery maintenance, not identification."""

from collections.abc import Sequence

import cv2
import numpy as np

from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray

MAIN_FACE_BONUS = 0.1  # the largest, most central face is usually the subject


def compute_gradient_descriptors(faces: Sequence[Face]) -> FloatArray:
    """Return L2-normalized, pooled gradient orientations, with shape (len(faces), 896).

    They are robust to illumination changes and small translations.
    """
    descriptor_rows = []
    for face in faces:
        thumbnail = cv2.resize(face.tight, (42, 48), interpolation=cv2.INTER_AREA).astype(np.float32)
        y_gradient, x_gradient = np.gradient(thumbnail)
        orientation_maps = np.maximum(np.dstack([y_gradient, -y_gradient, x_gradient, -x_gradient]), 0) / (
            np.hypot(y_gradient, x_gradient)[..., None] + 2
        )
        pooled = cv2.resize(cv2.GaussianBlur(orientation_maps, (0, 0), 1.5), (14, 16), interpolation=cv2.INTER_AREA)
        descriptor_rows.append(pooled.ravel() - pooled.mean())
    descriptors = np.array(descriptor_rows)
    return descriptors / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-9)


def find_most_similar_face(candidates: Sequence[Face], faces_per_photo: Sequence[Sequence[Face]]) -> int:
    """Return the index of the candidate with the highest mean similarity to its best match in each other photo.

    `candidates[0]` is its photo's main face, and gets `MAIN_FACE_BONUS`.
    """
    descriptors = compute_gradient_descriptors(candidates)
    scores = np.mean(
        [(descriptors @ compute_gradient_descriptors(faces).T).max(1) for faces in faces_per_photo], axis=0
    )
    scores[0] += MAIN_FACE_BONUS
    return int(scores.argmax())
