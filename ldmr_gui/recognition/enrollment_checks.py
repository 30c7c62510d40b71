"""Quality and duplicate checks on new gallery images, reported to the user before enrollment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import ceil

from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.face_analysis.fitted_parameters import load_fitted_parameters
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.concurrency import parallel_map

NON_FACE_OCCLUSION_RATIO = 0.8
MAX_COMPARED_FACES = 24


class ImageProblem(StrEnum):
    """The reason why an image is unsuitable for enrollment."""

    NO_FACE = "no face"
    OCCLUDED = "heavily occluded"
    BLURRED = "blurred"


@dataclass(frozen=True)
class EnrollmentReport:
    """The result of `check_enrollment`."""

    problems: tuple[ImageProblem | None, ...]
    """One item per image; None if the image has no problem."""
    duplicate_person: str | None
    """Another enrolled person that the images match, if any."""


def find_image_problem(face: Face | None) -> ImageProblem | None:
    """Return the problem with `face` as a gallery image, or None. `face` is None if no face was detected."""
    if face is None:
        return ImageProblem.NO_FACE
    quality = get_quality(face)
    thresholds = load_fitted_parameters().quality_thresholds
    if quality.sharpness < thresholds.min_sharpness:  # first, because strong blur also raises occlusion_ratio
        return ImageProblem.BLURRED
    if quality.occlusion_ratio > NON_FACE_OCCLUSION_RATIO:
        return ImageProblem.NO_FACE
    return ImageProblem.OCCLUDED if quality.occlusion_ratio > thresholds.max_occlusion_ratio else None


def check_enrollment(
    faces: Sequence[Face | None], person: str, entries: Sequence[Face], models: Models
) -> EnrollmentReport:
    """Check the main `faces` of the images to be enrolled as `person`, against the gallery's `entries`."""
    problems = tuple(parallel_map(find_image_problem, faces))
    usable_faces = [
        face for face, problem in zip(faces, problems, strict=True) if face and problem is not ImageProblem.NO_FACE
    ]
    other_entries = [entry for entry in entries if entry.person != person]
    return EnrollmentReport(problems, _find_duplicate_person(usable_faces, other_entries, models))


def _find_duplicate_person(faces: Sequence[Face], entries: Sequence[Face], models: Models) -> str | None:
    """Return the person of `entries` whom at least a third of `faces` match."""
    if not (faces and entries):
        return None
    stride = ceil(len(faces) / MAX_COMPARED_FACES)
    faces = faces[::stride]
    predictions = Recogniser(entries, models=models).guess_many(faces)
    match_counts = Counter(person for person, confidence in predictions if confidence >= DEFAULT_THRESHOLD)
    return next((person for person, count in match_counts.most_common(1) if 3 * count >= len(faces)), None)
