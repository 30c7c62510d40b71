"""Similarity of two detections in a video. Position alone is unreliable, because people can swap positions."""

from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.illumination import compute_log_brightness, compute_shape_map, gaussian_blur
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray, GrayImage

MIN_OUTLINE_COSINE = 0.78  # above what two people reach in one room and pose


def compute_outline_descriptor(tight_face: GrayImage) -> FloatArray:
    """Return a unit vector of the blurred edges in `tight_face`. It takes a fraction of a millisecond."""
    return l2_normalize(gaussian_blur(compute_shape_map(compute_log_brightness(tight_face)), 0.7)[::2, ::2].ravel())


class TrackingSimilarity:
    """The network's similarity score if there is a network, and otherwise the cosine of outline descriptors."""

    def __init__(self, models: Models) -> None:
        self._extractor = TemplateExtractor(models) if models.network else None
        self.has_network = bool(models.network)
        self.threshold = models.network.parameters.thresholds.tracking if models.network else MIN_OUTLINE_COSINE
        """The score from which two detections show the same face."""

    def extract_signature(self, face: Face) -> FloatArray:
        """With a network this uses the first embedding, which identification needs too."""
        if not self._extractor:
            return compute_outline_descriptor(face.tight)
        return self._extractor.extract_signature(face, is_refined=False)

    def compute_scores(self, signatures: FloatArray, other_signatures: FloatArray) -> FloatArray:
        """Return the score of each pair, with shape (*signatures.shape[:-1], len(other_signatures))."""
        if not self._extractor:
            return signatures @ other_signatures.T
        return self._extractor.network.similarity.compute_scores(signatures, other_signatures)
