"""Rejecting detections that are not human faces, such as those of dogs and cats."""

from ldmr_gui.detection.backends import YuNetBackend
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.face import Face


def is_human_face(face: Face, detection_score: float, models: Models) -> bool:
    """Verify a low-scoring YuNet detection with the network's face verifier. Any other detection is accepted.

    The embedding that this computes is cached on `face`, so identifying it later costs nothing more.
    """
    has_verifier = models.network and models.network.calibration.face_verifier
    if not (has_verifier and models.detector.model_path) or detection_score >= YuNetBackend.upright_score:
        return True
    return TemplateExtractor(models).get_embedding(face, is_refined=False).face_logit >= 0
