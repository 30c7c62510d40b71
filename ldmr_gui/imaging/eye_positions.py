"""Estimating the eye position of pre-cropped faces, which varies by dataset and which detectors locate poorly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import Image

from ldmr_gui.imaging.crops import EYE_DISTANCE, EYE_ROW, FACE_SHAPE
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.illumination import compute_gradient_directions, gaussian_blur
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.paths import RESOURCES_DIRECTORY

MAX_SAMPLE_SIZE = 200
# In pixels of the tight crop. The steps are coarse, so that adding one image rarely changes the estimate.
CANDIDATE_EYE_ROWS = range(18, 55, 3)
CANDIDATE_EYE_DISTANCES = 23, 26, 29, 32, 35, 39, 43, 47, 52
NORMALIZATION_EXPONENT = 0.8  # an exponent of 1 favors small faces, and 0.5 favors large ones
FEATURE_REGION = (-0.85, -0.45, 0.85, 1.4)  # from the brows to the mouth, in eye distances from between the eyes


@dataclass(frozen=True)
class EyePosition:
    """The eyes' `row` as a fraction of the face's height, and their `distance` as a fraction of its width."""

    row: float = EYE_ROW
    distance: float = EYE_DISTANCE

    def convert_box(self, box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
        """Convert `box` (left, top, right, bottom) from eye distances around the eye midpoint to crop fractions."""
        left, top, right, bottom = box
        x_unit = self.distance
        y_unit = self.distance * FACE_SHAPE[1] / FACE_SHAPE[0]
        return 0.5 + left * x_unit, self.row + top * y_unit, 0.5 + right * x_unit, self.row + bottom * y_unit


def estimate_eye_position(faces: Sequence[Face]) -> EyePosition:
    """Return the position at which the bundled mean face best matches the mean of the pre-cropped `faces`.

    If none of `faces` is pre-cropped, return the default position.
    """
    cropped_faces = [face for face in faces if not face.is_from_photo]
    sample = sorted(cropped_faces, key=lambda face: face.image_id[-24:])[:MAX_SAMPLE_SIZE]
    if not sample:
        return EyePosition()
    mean_face = np.array([face.gray for face in sample], np.float32).mean(0)
    positions, templates = _create_templates()
    return positions[np.argmax(templates @ _compute_gradients(mean_face + mean_face[:, ::-1]).ravel())]


@cache
def _create_templates() -> tuple[list[EyePosition], FloatArray]:
    """Return the candidate eye positions, and a matrix with one flattened gradient template for each."""
    with Image.open(RESOURCES_DIRECTORY / "mean-face.png") as image:
        mean_face = np.asarray(image, np.float32)
    rows, columns = FACE_SHAPE
    positions = []
    templates = []
    eye_midpoint = np.array([mean_face.shape[1] / 2, (mean_face.shape[0] - rows) / 2 + EYE_ROW * rows])
    pixel_rows, pixel_columns = np.mgrid[1:rows:2, 1:columns:2]
    left, top, right, bottom = FEATURE_REGION
    for distance in CANDIDATE_EYE_DISTANCES:
        for row in CANDIDATE_EYE_ROWS:
            scale = distance / (EYE_DISTANCE * columns)
            matrix = np.column_stack([scale * np.eye(2), (columns / 2, row) - scale * eye_midpoint])
            warped_face = cv2.warpAffine(mean_face, matrix, (columns, rows), borderMode=cv2.BORDER_REPLICATE)
            x = (pixel_columns - columns / 2) / distance
            y = (pixel_rows - row) / distance
            template = (_compute_gradients(warped_face) * ((left < x) & (x < right) & (top < y) & (y < bottom))).ravel()
            positions.append(EyePosition(row / rows, distance / columns))
            templates.append(template / (template @ template) ** NORMALIZATION_EXPONENT)
    return positions, np.array(templates)


def _compute_gradients(face: FloatArray) -> FloatArray:
    log_image = np.log(cv2.resize(face, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) + 10)
    return compute_gradient_directions(gaussian_blur(log_image, 1))
