"""Multiscale face detection, with additional passes for dark, rotated and occluded faces."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ldmr_gui.detection.backends import Detection, DetectorBackend, HaarBackend, YuNetBackend
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Face, Landmarks, crop_face
from ldmr_gui.imaging.pixels import correct_exposure
from ldmr_gui.inference.model_cache import compute_model_key
from ldmr_gui.utils.array_types import GrayImage, ImageArray
from ldmr_gui.utils.errors import InputError, describe_error

MIN_FACE_FRACTION = 0.02  # of the image's longer side
PANORAMA_ASPECT_RATIO = 1.8  # above this ratio, the minimum face size is relative to the shorter side
FAST_DETECTION_SIDE = 320  # pixels; sufficient for camera frames and large faces
CLOSE_UP_SIDE = 112  # pixels; a face that fills the frame is detected in a downscaled, padded copy
CLOSE_UP_BORDER = 32
DUPLICATE_DISTANCE = 0.9  # between the centers of two detections, in eye distances of the larger one
LARGE_FACE_FRACTION = 1 / 16  # the eye distance, as a fraction of the image's shorter side
MIN_ROTATION_SCORE_RATIO = 1.03
MAX_FACES = 500
ROTATIONS = (1j, -1j, -1)
MIN_CANDIDATE_SCORE = 0.25  # a weaker detection can only indicate a rotated face
# The search for single rotated faces, in YuNet's scores. An inverted view of an upright face scores up to 0.87.
MIN_ROTATED_FACE_SCORE = 0.89
MIN_ROTATED_FACE_ANGLE = 30  # degrees from the orientation of the other faces
MIN_TILT_ANGLE = 12  # degrees; YuNet underestimates the angle of a diagonal face by half or more
MIN_HINT_SIZE_RATIO = 0.5  # of the largest face's eye distance
HINT_EXCLUSION_RADIUS = 1.8  # around an upright face, in its eye distances
MAX_HINTS = 4
# The recovery of small faces in video frames, in YuNet's scores.
MAX_WEAK_CANDIDATES = 24
MIN_RECOVERED_SCORE = 0.8


class _PatchSize(NamedTuple):
    """The side of a re-detection patch and the face's eye distance in it, in pixels."""

    side: int
    eye_distance: int


LARGE_PATCH = _PatchSize(128, 26)
SMALL_PATCH = _PatchSize(96, 20)

_idle_haar_backends: list[DetectorBackend] = []  # shared by all built-in detectors, since each one parses the cascade


class FaceDetector:
    """A thread-safe face detector: YuNet if `model_path` is given, and the Haar cascade otherwise."""

    def __init__(self, model_path: Path | None = None) -> None:
        self.model_path = model_path
        self.key = "haar"
        """A cache key that changes whenever the detections may change."""
        self._idle_backends: list[DetectorBackend] = [] if model_path else _idle_haar_backends
        if model_path:
            try:
                self._weights = model_path.read_bytes()
                self.detect_single_scale(np.zeros((64, 64), np.uint8))
            except OSError as error:
                raise InputError(f"The face model {model_path} cannot be read: {describe_error(error)}.") from error
            except Exception as error:  # the exceptions of ONNX, ONNX Runtime and OpenCV have no common base class
                raise InputError(f"{model_path} is not a YuNet face model.") from error
            self.key = compute_model_key(self._weights)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the model's path, since an inference session cannot be pickled."""
        return FaceDetector, (self.model_path and self.model_path.absolute(),)

    def detect_crops(self, image: ImageArray) -> list[Crop]:
        """Return the crop of each face in `image`, the most prominent first."""
        return [detection.to_crop(image.shape) for detection in self.detect_faces(image)]

    @property
    def min_face_height(self) -> int:
        """The height of the smallest face that one pass detects reliably, in pixels of the downscaled image."""
        return (YuNetBackend if self.model_path else HaarBackend).min_face_height

    def detect_single_scale(self, image: ImageArray, side: int = FAST_DETECTION_SIDE) -> list[Detection]:
        """Detect faces in one pass, with `image` downscaled so that its longer side is at most `side` pixels."""
        with self._acquire_backend() as backend:
            detections = _detect_at_scale(backend, image, side)
            return _deduplicate_and_rank(
                (detection for detection in detections if detection.score >= backend.min_score), image.shape
            )

    def detect_candidates(self, image: ImageArray, side: int) -> list[Detection]:
        """Return the possible faces, for `verify_candidates`, with the longer side of `image` at most `side` pixels."""
        with self._acquire_backend() as backend:
            return _detect_at_scale(backend, image, side)

    def verify_candidates(self, image: ImageArray, candidates: list[Detection]) -> list[Detection]:
        """Return one detection for each face among `candidates`, the most prominent first."""
        with self._acquire_backend() as backend:
            detections = _verify_detections(
                backend, image, [candidate for candidate in candidates if candidate.score >= backend.min_score]
            )
            if self.model_path:
                detections += _recover_weak_candidates(backend, image, candidates, detections)
        return _deduplicate_and_rank(detections, image.shape)

    def redetect_face(self, image: ImageArray, crop: Crop) -> Detection | None:
        """Return the face at approximately `crop`, or None. The cost is independent of the size of `image`."""
        with self._acquire_backend() as backend:
            detection = _redetect_in_patch(backend, image, Detection.from_crop(crop, image.shape))
            return detection if detection and detection.score >= backend.min_score else None

    def get_required_side(self, image_shape: tuple[int, ...]) -> int:
        """Return the length of the longer side, in pixels, that `detect_faces` needs for an image of `image_shape`."""
        return _compute_required_side(image_shape, self.min_face_height)

    def measure_face_fraction(self, image: ImageArray) -> float | None:
        """Return the primary face's height as a fraction of the image's, or None if there is no large face."""
        with self._acquire_backend() as backend:
            detections = _detect_at_scale(backend, image, CLOSE_UP_SIDE, CLOSE_UP_BORDER)
            detections = _deduplicate_and_rank(
                (detection for detection in detections if detection.score >= backend.min_score), image.shape
            )
        return detections[0].to_crop(image.shape).height if detections else None

    def detect_faces(self, image: ImageArray, include_small_faces: bool = True) -> list[Detection]:
        """Return all faces in `image`, the most prominent first. Raise `InputError` above `MAX_FACES`.

        Without `include_small_faces`, the slow Haar cascade skips its high-resolution pass after a confident detection.
        """
        image = correct_exposure(image)
        with self._acquire_backend() as backend:
            include_small_faces |= bool(self.model_path)
            detections = _detect_multiscale(backend, image, include_small_faces)
            rotation = _select_rotation(backend, image, _discard_weak_detections(detections))
            if rotation is not None:
                detections = _detect_multiscale(backend, image, include_small_faces, rotation)
            verified_detections = _verify_detections(backend, image, _discard_weak_detections(detections))
            if self.model_path:  # the Haar cascade does not respond to a rotated face at all
                hints = _select_rotation_hints(backend, image, detections, verified_detections, rotation or 1)
                for hint in hints:
                    verified_detections = _add_rotated_face(backend, image, hint, verified_detections, rotation or 1)
        ranked_detections = _deduplicate_and_rank(verified_detections, image.shape)
        if len(ranked_detections) > MAX_FACES:
            raise InputError(f"the image has over {MAX_FACES} faces, which is the limit")
        return ranked_detections

    def refine_detection(self, image: ImageArray, detection: Detection) -> Detection:
        """Average `detection` with re-detections in patches around it: two, or four if its score is low.

        This reduces the landmark error on occluded faces by a third.
        """
        if not detection.keypoints:
            return detection
        with self._acquire_backend() as backend:
            patches = [SMALL_PATCH] if detection.score >= backend.upright_score else [SMALL_PATCH, LARGE_PATCH]
            redetections = [
                _redetect_in_patch(backend, image, detection, patch, mirrored)
                for patch, mirrored in product(patches, (False, True))
            ]
        return Detection.from_weighted_mean([detection, *filter(None, redetections)])

    def detect_landmarks(self, image: GrayImage, eyes: EyePosition) -> Landmarks:
        """Return the landmarks of a pre-cropped face, or () without a confident detection near `eyes`."""
        if not self.model_path:
            return ()
        rows, columns = image.shape
        expected = Detection(complex(columns / 2, eyes.row * rows), eyes.distance * columns, 0)
        with self._acquire_backend() as backend:
            redetections = [
                _redetect_in_patch(backend, image, expected, LARGE_PATCH, mirrored) for mirrored in (False, True)
            ]
            confident_detections = [
                redetection
                for redetection in redetections
                if redetection and redetection.score >= backend.confident_score
            ]
        return Detection.from_weighted_mean(confident_detections).keypoints if confident_detections else ()

    def extract_face(self, image: ImageArray, detection: Detection) -> Face:
        """Refine `detection`, and return the face cropped from `image` with its landmarks."""
        detection = self.refine_detection(image, detection)
        return crop_face(image, detection.to_crop(image.shape), landmarks=detection.landmarks)

    @contextmanager
    def _acquire_backend(self) -> Iterator[DetectorBackend]:
        """Borrow a backend from the pool, creating one if none is idle. Backends are slow to construct."""
        try:
            backend = self._idle_backends.pop()
        except IndexError:
            backend = YuNetBackend(self._weights) if self.model_path else HaarBackend()
        yield backend
        self._idle_backends.append(backend)


def _compute_required_side(image_shape: tuple[int, ...], min_face_height: int) -> int:
    """Return the longer side at which a face of `MIN_FACE_FRACTION` is `min_face_height` pixels high."""
    aspect_ratio = max(image_shape[:2]) / min(image_shape[:2])
    panorama_factor = min(max(aspect_ratio / PANORAMA_ASPECT_RATIO, 1), 4)
    return round(min_face_height / MIN_FACE_FRACTION * panorama_factor)


def _detect_multiscale(
    backend: DetectorBackend, image: ImageArray, include_small_faces: bool, rotation: complex = 1
) -> list[Detection]:
    """Return the candidates at a coarse scale, and at more scales if none is confident or small faces are included."""
    longer_side = max(image.shape[:2])
    is_large = longer_side > 1.5 * FAST_DETECTION_SIDE
    side = FAST_DETECTION_SIDE if is_large else longer_side
    detections = _detect_at_scale(backend, image, side, rotation=rotation)
    if _get_best_score(detections) < backend.confident_score:
        detections += _detect_at_scale(backend, image, CLOSE_UP_SIDE, CLOSE_UP_BORDER, rotation)
        for scale in backend.retry_scales:
            detections += _detect_at_scale(backend, image, round(scale * side), rotation=rotation)
    if is_large and (include_small_faces or _get_best_score(detections) < backend.confident_score):
        detections += _detect_at_scale(
            backend, image, _compute_required_side(image.shape, backend.min_face_height), rotation=rotation
        )
    return detections


def _select_rotation(backend: DetectorBackend, image: ImageArray, detections: list[Detection]) -> complex | None:
    """Return the element of `ROTATIONS` that makes `image` upright, or None to leave it unrotated.

    A backend may detect a sideways or inverted face too, but localizes it incorrectly.
    """
    unrotated_score = _get_best_score(detections)
    if unrotated_score >= backend.upright_score:
        return None
    if unrotated_score >= backend.min_score:  # rotating one patch is faster than rotating the image
        best_detection = max(detections, key=lambda detection: detection.score)
        redetections = [
            _redetect_in_patch(backend, image, best_detection.rotate_about_center(1 / rotation))
            for rotation in ROTATIONS
        ]
        scores = [candidate.score if candidate else 0 for candidate in redetections]
    else:
        scores = [
            _get_best_score(_detect_at_scale(backend, image, FAST_DETECTION_SIDE, rotation=rotation))
            for rotation in ROTATIONS
        ]
    if max(scores) >= max(backend.confident_score, MIN_ROTATION_SCORE_RATIO * unrotated_score):
        return ROTATIONS[np.argmax(scores)]
    return None


def _verify_detections(backend: DetectorBackend, image: ImageArray, detections: list[Detection]) -> list[Detection]:
    """Return the detections that are confident or confirmed by re-detection, which removes false positives."""

    def is_confirmed(detection: Detection, threshold: float) -> bool:
        redetection = _redetect_in_patch(backend, image, detection)
        return redetection is not None and redetection.score + detection.score >= threshold

    verified_detections: list[Detection] = []
    for detection in _deduplicate_and_rank(detections, image.shape):
        if detection.score >= backend.confident_score:
            verified_detections.append(detection)
        elif not verified_detections and abs(detection.eye_vector) > LARGE_FACE_FRACTION * min(image.shape[:2]):
            # The primary face has a lower threshold, because it may be heavily occluded.
            if is_confirmed(detection, backend.min_primary_combined_score):
                verified_detections.append(detection)
        elif detection.score >= backend.min_score and is_confirmed(detection, backend.min_combined_score):
            verified_detections.append(detection)
    return verified_detections


def _recover_weak_candidates(
    backend: DetectorBackend, image: ImageArray, candidates: list[Detection], faces: list[Detection]
) -> list[Detection]:
    """Return the faces at the weak `candidates` that are none of `faces`. Small faces score higher in a patch."""
    weak_candidates = [
        candidate
        for candidate in candidates
        if candidate.score < backend.min_score and not any(_is_same_face(candidate, face) for face in faces)
    ]
    best_candidates = sorted(weak_candidates, key=lambda candidate: -candidate.score)[:MAX_WEAK_CANDIDATES]
    redetections = (_redetect_in_patch(backend, image, candidate) for candidate in best_candidates)
    return [redetection for redetection in redetections if redetection and redetection.score >= MIN_RECOVERED_SCORE]


def _select_rotation_hints(
    backend: DetectorBackend, image: ImageArray, detections: list[Detection], faces: list[Detection], rotation: complex
) -> list[Detection]:
    """Return the `detections` that may be faces in another orientation than `rotation`, the most likely first.

    YuNet responds weakly to a rotated face, so an image without such a response needs no further pass.
    """
    best_score = _get_best_score(faces)
    upright_faces = [
        face
        for face in faces
        if face.score >= backend.upright_score
        # `_select_rotation` has already tested the best face in each orientation.
        or (face.score == best_score and _measure_tilt(face, rotation) < MIN_TILT_ANGLE)
    ]
    largest_eye_distance = max((abs(face.eye_vector) for face in faces), default=0)
    min_eye_distance = MIN_HINT_SIZE_RATIO * (largest_eye_distance or LARGE_FACE_FRACTION * min(image.shape[:2]))

    def is_hint(detection: Detection) -> bool:
        eye_distance = abs(detection.eye_vector)
        x, y = detection.center.real, detection.center.imag
        return (
            (eye_distance >= min_eye_distance or detection.score >= backend.min_score)
            and min(x, y, image.shape[1] - x, image.shape[0] - y) > eye_distance  # a partial face scores low too
            and all(
                abs(detection.center - face.center) > HINT_EXCLUSION_RADIUS * abs(face.eye_vector)
                for face in upright_faces
            )
        )

    hints = _deduplicate_and_rank(filter(is_hint, detections), image.shape)
    return sorted(hints, key=lambda hint: (hint in faces, -hint.score))[:MAX_HINTS]


def _add_rotated_face(
    backend: DetectorBackend, image: ImageArray, hint: Detection, faces: list[Detection], rotation: complex
) -> list[Detection]:
    """Return `faces` with the rotated face at `hint`, if there is one. It replaces its incorrect detection."""
    is_tilted = _measure_tilt(hint, rotation) >= MIN_TILT_ANGLE
    candidates = [
        candidate
        for turn in ((1, *ROTATIONS) if is_tilted else ROTATIONS)
        for candidate in _detect_in_patch(backend, image, hint.rotate_about_center(turn), SMALL_PATCH)
        if candidate.score >= backend.min_score and _measure_tilt(candidate, rotation) >= 2 * MIN_TILT_ANGLE
    ]
    if not candidates:
        return faces
    rotated_face = max(candidates, key=lambda candidate: candidate.score)
    for _ in range(3):  # each pass corrects a part of the remaining angle
        redetection = _redetect_in_patch(backend, image, rotated_face)
        if not redetection or redetection.score < backend.min_score:
            return faces
        rotated_face = redetection
    replaced_faces = [face for face in faces if face is hint or _is_same_face(face, rotated_face)]
    min_score = max(MIN_ROTATED_FACE_SCORE, MIN_ROTATION_SCORE_RATIO * _get_best_score(replaced_faces))
    if rotated_face.score < min_score or _measure_tilt(rotated_face, rotation) < MIN_ROTATED_FACE_ANGLE:
        return faces
    return [*(face for face in faces if face not in replaced_faces), rotated_face]


def _measure_tilt(detection: Detection, rotation: complex) -> float:
    """Return the absolute angle of `detection`, in degrees, once the image is rotated by `rotation`."""
    return abs(float(np.angle(detection.eye_vector * rotation, deg=True)))


def _discard_weak_detections(detections: list[Detection]) -> list[Detection]:
    return [detection for detection in detections if detection.score >= MIN_CANDIDATE_SCORE]


def _get_best_score(detections: list[Detection]) -> float:
    return max((detection.score for detection in detections), default=0)


def _detect_at_scale(
    backend: DetectorBackend, image: ImageArray, side: int, border: int = 0, rotation: complex = 1
) -> list[Detection]:
    """Detect in a copy of `image` that is downscaled to at most `side`, padded by `border` and rotated.

    `rotation` is a multiple of 90°, as a unit complex number. The detections are in the coordinates of `image`.
    """
    scale = min(1.0, side / max(image.shape[:2]))
    size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
    scaled_image = cv2.resize(image, size, interpolation=cv2.INTER_AREA) if scale < 1 else image
    if border:
        scaled_image = cv2.copyMakeBorder(scaled_image, border, border, border, border, cv2.BORDER_REPLICATE)
    if rotation != 1:
        scaled_image = np.ascontiguousarray(np.rot90(scaled_image, -round(np.angle(rotation) / (np.pi / 2))))
    inverse_transform = 1 / (scale * rotation)
    shift = complex(*image.shape[1::-1]) / 2 - inverse_transform * complex(*scaled_image.shape[1::-1]) / 2
    return [
        detection.apply_transform(inverse_transform, shift) for detection in backend.detect_candidates(scaled_image)
    ]


def _redetect_in_patch(
    backend: DetectorBackend,
    image: ImageArray,
    detection: Detection,
    patch: _PatchSize = LARGE_PATCH,
    mirrored: bool = False,
) -> Detection | None:
    """Detect the same face again in an upright patch of normalized scale. Return None if it is not detected there."""
    matches = [
        candidate
        for candidate in _detect_in_patch(backend, image, detection, patch, mirrored)
        if _is_same_face(candidate, detection) and 0.6 < abs(candidate.eye_vector / detection.eye_vector) < 1.6
    ]
    return max(matches, key=lambda candidate: candidate.score, default=None)


def _detect_in_patch(
    backend: DetectorBackend, image: ImageArray, detection: Detection, patch: _PatchSize, mirrored: bool = False
) -> list[Detection]:
    """Return the candidates in a patch in which `detection` is centered, upright and of normalized scale."""
    patch_to_image = detection.eye_vector / patch.eye_distance
    top_left = detection.center - patch_to_image * complex(patch.side, patch.side) / 2
    oversampling = int(np.clip(abs(patch_to_image), 1, 3))
    sample_vector = patch_to_image / oversampling
    matrix = np.array(
        [
            [sample_vector.real, -sample_vector.imag, top_left.real],
            [sample_vector.imag, sample_vector.real, top_left.imag],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(
        image, matrix, (oversampling * patch.side,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    candidates = _detect_at_scale(backend, correct_exposure(cv2.flip(pixels, 1) if mirrored else pixels), patch.side)
    if mirrored:
        candidates = [candidate.flip_horizontally(oversampling * patch.side) for candidate in candidates]
    return [candidate.apply_transform(sample_vector, top_left) for candidate in _discard_weak_detections(candidates)]


def _is_same_face(detection: Detection, other: Detection) -> bool:
    eye_distance = max(abs(detection.eye_vector), abs(other.eye_vector))
    return abs(detection.center - other.center) < DUPLICATE_DISTANCE * eye_distance


def _deduplicate_and_rank(detections: Iterable[Detection], image_shape: tuple[int, ...]) -> list[Detection]:
    """Return the highest-scoring detection of each face, the largest and most central first."""
    unique_detections: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if not any(_is_same_face(detection, other) for other in unique_detections):
            unique_detections.append(detection)

    def compute_prominence(detection: Detection) -> float:
        crop = detection.to_crop(image_shape)
        return crop.width * (1 - np.hypot(crop.x - 0.5, crop.y - 0.5)) ** 2

    return sorted(unique_detections, key=compute_prominence, reverse=True)
