"""From a face to its template: one embedding at the detector's alignment, or up to three with a refined alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.embedding.alignment import Alignment, compute_displacement, mirror_correction
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.face_analysis.quality import QUALITY_EXTRACTOR, get_quality
from ldmr_gui.face_analysis.similarity import create_template
from ldmr_gui.imaging.eye_positions import EyePosition, estimate_eye_position
from ldmr_gui.imaging.face import Face, FeatureExtractor, precompute_features
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.errors import InputError

NO_NETWORK_MESSAGE = "This needs a face network. Download the face models, or choose an ONNX file."
MAX_ALIGNMENT_ERROR = 2.2  # template pixels; a larger error of the second crop calls for a third
ALIGNMENT_NOISE_VARIANCE = 3  # of the predicted error, in template pixels squared


class Embedding(NamedTuple):
    """A network's output for one face, with the alignment that it predicts."""

    vector: FloatArray
    """Not normalized."""
    norm: float
    """It falls with the face's quality. For a mean of embeddings it is the mean of their norms."""
    alignment: Alignment
    """The corrected alignment."""
    alignment_error: float
    """The predicted error of the aligned crop that gave `vector`, in template pixels."""
    face_logit: float
    """Negative for an image that is not a human face. It is 0 if the network has no face verifier."""

    def to_array(self) -> FloatArray:
        """Return the fields as one array of shape (7 + embedding_size,), which `from_array` reverses."""
        rotation = self.alignment.scaled_rotation
        translation = self.alignment.translation
        alignment = rotation.real, rotation.imag, translation.real, translation.imag
        return np.concatenate(
            [[self.norm, self.alignment_error, self.face_logit, *alignment], self.vector], dtype=np.float32
        )

    @classmethod
    def from_array(cls, values: FloatArray) -> Self:
        norm, alignment_error, face_logit, *alignment = values[:7].tolist()
        return cls(
            values[7:], norm, Alignment(complex(*alignment[:2]), complex(*alignment[2:])), alignment_error, face_logit
        )


def compute_embedding(network: FaceNetwork, face: Face, alignment: Alignment, is_mirrored: bool = False) -> Embedding:
    """Run `network` on the crop of `face` at `alignment`, and return its embedding and corrected alignment."""
    calibration = network.calibration
    aligned_crop = alignment.extract_aligned_crop(face.pixels, network.model.input_shape, is_mirrored)
    vector, activations = network.model.run(aligned_crop, calibration.scaling)
    correction: FloatArray = np.zeros(4)
    face_logit = 0.0
    if activations is not None and calibration.alignment_regressor:
        correction = calibration.alignment_regressor.predict_correction(activations)
    if activations is not None and calibration.face_verifier:
        face_logit = float(calibration.face_verifier.compute_logits(activations.mean((1, 2))))
    corrected_alignment = alignment.apply_correction(mirror_correction(correction) if is_mirrored else correction)
    norm = float(np.linalg.norm(vector))
    return Embedding(vector, norm, corrected_alignment, compute_displacement(correction), face_logit)


@dataclass(frozen=True)
class InitialEmbedder:
    """Extracts one embedding per face, aligned by the detector's landmarks."""

    network: FaceNetwork
    detector: FaceDetector
    cropped_eyes: EyePosition
    """The eye position in faces that were already cropped."""
    dtype = np.float32

    def get_cache_key(self, face: Face) -> str:
        return self._photo_key if face.is_from_photo else self._crop_key

    def extract_features(self, face: Face) -> FloatArray:
        landmarks = (
            face.landmarks if face.is_from_photo else self.detector.detect_landmarks(face.gray, self.cropped_eyes)
        )
        eyes = EyePosition() if face.is_from_photo else self.cropped_eyes
        alignment = Alignment.from_landmarks(landmarks) if landmarks else Alignment.from_eye_position(eyes)
        return compute_embedding(self.network, face, alignment).to_array()

    def get_embedding(self, face: Face) -> Embedding:
        """Return the embedding, which is computed once and cached on `face`."""
        return Embedding.from_array(face.get_features(self))

    @cached_property
    def _photo_key(self) -> str:
        return f"{type(self).__name__} {self.network.key}"

    @cached_property
    def _crop_key(self) -> str:
        return f"{self._photo_key} {self.detector.key} {self.cropped_eyes.row:.3f} {self.cropped_eyes.distance:.3f}"


class RefinedEmbedder(InitialEmbedder):
    """Extracts the weighted mean of two or three embeddings, each aligned as the previous one predicts."""

    def extract_features(self, face: Face) -> FloatArray:
        embeddings = [InitialEmbedder(self.network, self.detector, self.cropped_eyes).get_embedding(face)]
        embeddings.append(compute_embedding(self.network, face, embeddings[-1].alignment, is_mirrored=True))
        if embeddings[-1].alignment_error > MAX_ALIGNMENT_ERROR:
            embeddings.append(compute_embedding(self.network, face, embeddings[-1].alignment))
        weights = np.array([1 / (embedding.alignment_error**2 + ALIGNMENT_NOISE_VARIANCE) for embedding in embeddings])
        weights /= weights.sum()
        vector = weights @ [embedding.vector for embedding in embeddings]
        norm = float(weights @ [embedding.norm for embedding in embeddings])
        return embeddings[-1]._replace(vector=vector, norm=norm).to_array()


class TemplateExtractor:
    """Extracts templates from `faces`, and from the probes that are compared with them."""

    def __init__(self, models: Models, faces: Sequence[Face] = ()) -> None:
        if not models.network:
            raise InputError(NO_NETWORK_MESSAGE)
        self.network = models.network
        cropped_eyes = estimate_eye_position(faces)
        self.initial_embedder = InitialEmbedder(models.network, models.detector, cropped_eyes)
        self.refined_embedder = RefinedEmbedder(models.network, models.detector, cropped_eyes)

    @property
    def feature_extractors(self) -> list[FeatureExtractor]:
        """The extractors whose features make up a template, for caching."""
        return [QUALITY_EXTRACTOR, self.initial_embedder, self.refined_embedder]

    def get_embedding(self, face: Face, is_refined: bool = True) -> Embedding:
        """Return the cached embedding of `face`, refined or initial, computing it if necessary."""
        return (self.refined_embedder if is_refined else self.initial_embedder).get_embedding(face)

    def extract_template(self, face: Face, is_refined: bool = True) -> FloatArray:
        """Return the template of `face`: its embedding, its norm and its occlusion mask in one row."""
        embedding = self.get_embedding(face, is_refined)
        return create_template(embedding.vector, embedding.norm, get_quality(face).inner_mask)

    def extract_templates(self, faces: Sequence[Face]) -> FloatArray:
        """Return a refined template for each of `faces`, computed on all cores."""
        for extractor in self.refined_embedder, QUALITY_EXTRACTOR:
            precompute_features(faces, extractor)
        return np.array([self.extract_template(face) for face in faces])

    def extract_signature(self, face: Face, is_refined: bool = True) -> FloatArray:
        """Return the signature of `face`, as `SimilarityModel.compute_scores` takes it."""
        return self.network.similarity.compute_signatures(self.extract_template(face, is_refined)[None])[0]
