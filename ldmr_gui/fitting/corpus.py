"""The faces of each image set under each degradation. Only `PAINTED_BLOCK` is applied after detection."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.face_analysis.calibration_fit import CalibrationFace
from ldmr_gui.fitting.datasets import ImageSet
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.degradations import Degradation, degrade_face, degrade_image
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.utils.concurrency import parallel_map

type FaceTable = dict[tuple[str, int, Degradation, int | None], Face | None]


def create_rng(*keys: object) -> np.random.Generator:
    """Return a random generator whose seed depends only on `keys`."""
    return np.random.default_rng(crc32(repr(keys).encode()))


class Corpus:
    """Creates degraded faces on demand, and caches them together with their embeddings."""

    def __init__(self, detector: FaceDetector) -> None:
        self.detector = detector
        self.faces: FaceTable = {}

    def get_faces(
        self,
        image_set: ImageSet,
        degradation: Degradation = Degradation.NONE,
        shared_seed: int | None = None,
        step: int = 1,
    ) -> list[Face]:
        """Return the main face of every `step`-th image that has one. A `shared_seed` gives all the same occlusion."""
        indices = range(0, len(image_set.images), step)
        faces = parallel_map(lambda index: self._get_face(image_set, index, degradation, shared_seed), indices)
        return [face for face in faces if face]

    def get_calibration_faces(self, image_set: ImageSet, step: int = 1) -> list[CalibrationFace]:
        """Return the undegraded face of every `step`-th image, with its eye position."""
        eyes = image_set.cropped_eyes or EyePosition()
        return [CalibrationFace(face, eyes) for face in self.get_faces(image_set, step=step)]

    def get_detected_faces(self) -> list[Face]:
        """Return the cached faces that came from the detector unmodified, in a reproducible order."""
        keys = sorted((key for key in self.faces if key[2] is not Degradation.PAINTED_BLOCK), key=repr)
        faces = (self.faces[key] for key in keys)
        return [face for face in faces if face and face.is_from_photo]

    def _get_face(
        self, image_set: ImageSet, index: int, degradation: Degradation, shared_seed: int | None
    ) -> Face | None:
        key = image_set.name, index, degradation, shared_seed
        if key not in self.faces:
            self.faces[key] = self._create_face(image_set, index, degradation, shared_seed)
        return self.faces[key]

    def _create_face(
        self, image_set: ImageSet, index: int, degradation: Degradation, shared_seed: int | None
    ) -> Face | None:
        person, image = image_set.images[index]
        original = None
        if degradation is not Degradation.NONE:
            original = self._get_face(image_set, index, Degradation.NONE, None)
            if not original:
                return None
            rng = create_rng(image_set.name, index, degradation) if shared_seed is None else create_rng(shared_seed)
            eyes = image_set.cropped_eyes or EyePosition()
            if degradation is Degradation.PAINTED_BLOCK:
                return degrade_face(original, eyes, degradation, rng)
            image = degrade_image(image, original.crop, eyes, degradation, rng)
        if image_set.cropped_eyes:
            face = crop_face(image, FULL_IMAGE_CROP)
        elif detections := self.detector.detect_faces(image):
            face = self.detector.extract_face(image, detections[0])
        else:
            return None
        if original and abs(face.crop.x - original.crop.x) > original.crop.width / 2:  # a bystander's face
            return None
        return replace(face, person=person, image_id=f"{image_set.name} {index}")
