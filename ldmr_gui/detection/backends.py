"""Single-pass face detection with YuNet or OpenCV's Haar cascade, without rescaling or rotating the image."""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import cv2
import numpy as np

from ldmr_gui.detection.yunet import load_yunet
from ldmr_gui.imaging.crops import EYE_DISTANCE, EYE_ROW, FACE_SHAPE, Crop
from ldmr_gui.imaging.face import Landmarks
from ldmr_gui.imaging.pixels import to_gray, to_rgb
from ldmr_gui.utils.array_types import FloatArray, ImageArray

BOX_EYE_ROW = 0.39  # fraction of the bounding box's height, from its top
EYE_TO_MOUTH_DISTANCE = 1.1  # eye distances from the eyes down to the mouth


@dataclass(frozen=True)
class Detection:
    """A detected face. Points and vectors are complex numbers x + iy, in image pixels."""

    eye_midpoint: complex
    eye_vector: complex
    """From the left eye to the right."""
    score: float
    keypoints: tuple[complex, ...] = ()

    @property
    def center(self) -> complex:
        """The center of the tight crop."""
        return self.eye_midpoint + (0.5 - EYE_ROW) * FACE_SHAPE[0] * 1j * self._pixel_vector

    @property
    def landmarks(self) -> Landmarks:
        """`keypoints` in pixels of the tight crop."""
        top_left = self.center - complex(*FACE_SHAPE[::-1]) / 2 * self._pixel_vector
        return tuple((point - top_left) / self._pixel_vector for point in self.keypoints)

    @property
    def _pixel_vector(self) -> complex:
        """The image vector that corresponds to one pixel to the right in the tight crop."""
        return self.eye_vector / (EYE_DISTANCE * FACE_SHAPE[1])

    def apply_transform(self, scaled_rotation: complex, translation: complex = 0) -> Self:
        """Return a copy with each point p mapped to `scaled_rotation * p + translation`."""
        points = tuple(scaled_rotation * point + translation for point in self.keypoints)
        return replace(
            self,
            eye_midpoint=scaled_rotation * self.eye_midpoint + translation,
            eye_vector=scaled_rotation * self.eye_vector,
            keypoints=points,
        )

    def flip_horizontally(self, image_width: int) -> Self:
        """Return the detection in the mirrored image, with the left and right keypoints swapped."""

        def mirror_point(point: complex) -> complex:
            return image_width - 1 - point.conjugate()

        points = tuple(mirror_point(self.keypoints[index]) for index in (1, 0, 2, 4, 3)) if self.keypoints else ()
        return replace(
            self, eye_midpoint=mirror_point(self.eye_midpoint), eye_vector=self.eye_vector.conjugate(), keypoints=points
        )

    @classmethod
    def from_weighted_mean(cls, detections: Sequence[Self]) -> Self:
        """Average `detections`, weighted by their squared scores. The result has the first one's score."""
        rows = [(detection.eye_midpoint, detection.eye_vector, *detection.keypoints) for detection in detections]
        weights = [detection.score**2 for detection in detections]
        eye_midpoint, eye_vector, *points = np.average(rows, 0, weights).tolist()
        return cls(eye_midpoint, eye_vector, detections[0].score, tuple(points))

    @classmethod
    def from_crop(cls, crop: Crop, image_shape: tuple[int, ...]) -> Self:
        """Return a detection without a score or keypoints, whose `to_crop(image_shape)` is `crop`."""
        rows, columns = image_shape[:2]
        eye_vector = cmath.rect(EYE_DISTANCE * crop.width * columns, math.radians(crop.angle))
        detection = cls(0j, eye_vector, 0.0)
        return detection.apply_transform(1, complex(crop.x * columns, crop.y * rows) - detection.center)

    def rotate_about_center(self, rotation: complex) -> Self:
        """Return a copy rotated about `center` by the unit complex number `rotation`."""
        return self.apply_transform(rotation, self.center * (1 - rotation))

    def to_crop(self, image_shape: tuple[int, ...]) -> Crop:
        """Return the tight crop, relative to an image of `image_shape`."""
        rows, columns = image_shape[:2]
        height = FACE_SHAPE[0] * abs(self._pixel_vector)
        width = FACE_SHAPE[1] * abs(self._pixel_vector)
        angle = float(np.angle(self.eye_vector, deg=True))
        return Crop(self.center.real / columns, self.center.imag / rows, width / columns, height / rows, angle)


class DetectorBackend(Protocol):
    """A detection algorithm with thresholds on its own score scale. An instance is not thread-safe."""

    min_score: float
    """The minimum score of a face."""
    confident_score: float
    """The score from which a detection is accepted without verification."""
    upright_score: float
    """The score from which a face is assumed to be upright."""
    min_combined_score: float
    """The minimum sum of the scores of a detection and its verification."""
    min_primary_combined_score: float
    """The same minimum for the most prominent face in an image."""
    min_face_height: int
    """The height of the smallest detectable face, in pixels."""
    retry_scales: tuple[float, ...]
    """The image is searched again at these scales if no detection reaches `confident_score`."""

    def detect_candidates(self, image: ImageArray) -> list[Detection]:
        """Return all detections in `image`, including those below `min_score`."""


class YuNetBackend:
    """The YuNet network, loaded from the ONNX model `weights`. Scores are in [0, 1]."""

    min_score = 0.6
    confident_score = 0.85
    upright_score = 0.905
    min_combined_score = 1.2
    min_primary_combined_score = 0.6
    min_face_height = 20
    retry_scales: tuple[float, ...] = (0.64,)  # an occluded face scores higher when it is small
    BOX_EYE_DISTANCE = 0.40
    BOX_POSITION_WEIGHT = 0.3
    BOX_SIZE_WEIGHT = 0.7

    def __init__(self, weights: bytes) -> None:
        self._runner = load_yunet(weights)

    def detect_candidates(self, image: ImageArray) -> list[Detection]:
        return [self._create_detection(row) for row in self._runner(to_rgb(image)) if np.isfinite(row).all()]

    def _create_detection(self, row: FloatArray) -> Detection:
        """Blend the landmarks in `row`, which drift under occlusion, with its box, which is stable but imprecise."""
        points = (row[4:14:2] + 1j * row[5:14:2]).tolist()
        left_eye, right_eye, _, *mouth_corners = points
        eye_midpoint = (left_eye + right_eye) / 2
        eye_vector = (right_eye - left_eye + (sum(mouth_corners) / 2 - eye_midpoint) / (EYE_TO_MOUTH_DISTANCE * 1j)) / 2
        box_eye_midpoint, box_eye_vector = _estimate_eyes_from_box(row[:4], self.BOX_EYE_DISTANCE)
        box_eye_vector *= eye_vector / abs(eye_vector) if eye_vector else 1
        eye_midpoint += self.BOX_POSITION_WEIGHT * (box_eye_midpoint - eye_midpoint)
        return Detection(
            eye_midpoint,
            eye_vector + self.BOX_SIZE_WEIGHT * (box_eye_vector - eye_vector),
            float(row[14]),
            tuple(points),
        )


class HaarBackend:
    """OpenCV's frontal-face Haar cascade. A score is the number of overlapping windows that detect the face."""

    min_score = 3.0
    confident_score = 12.0
    upright_score = 12.0
    min_combined_score = 20.0
    min_primary_combined_score = 12.0
    min_face_height = 24
    retry_scales: tuple[float, ...] = ()
    BOX_EYE_DISTANCE = 0.375
    SCALE_STEP = 1.15

    def __init__(self) -> None:
        # Loaded from memory, because OpenCV cannot open a Windows path with non-ASCII characters.
        cascade_xml = Path(cv2.data.haarcascades, "haarcascade_frontalface_alt2.xml").read_text(encoding="utf-8")
        storage = cv2.FileStorage(cascade_xml, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        self._cascade = cv2.CascadeClassifier()
        self._cascade.read(storage.getFirstTopLevelNode())

    def detect_candidates(self, image: ImageArray) -> list[Detection]:
        boxes, window_counts = self._cascade.detectMultiScale2(to_gray(image), self.SCALE_STEP, 1)
        pairs = zip(boxes, window_counts, strict=True)
        return [
            Detection(*_estimate_eyes_from_box(box, self.BOX_EYE_DISTANCE), float(window_count))
            for box, window_count in pairs
        ]


def _estimate_eyes_from_box(box: Iterable[float], eye_distance: float) -> tuple[complex, complex]:
    """Return the eye midpoint and eye vector for `box` (x, y, width, height). `eye_distance` is relative to it."""
    x, y, width, height = map(float, box)
    return complex(x + width / 2, y + BOX_EYE_ROW * height), eye_distance * max(width * height, 1) ** 0.5
