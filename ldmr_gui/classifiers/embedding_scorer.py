"""A face network's score for each person in a gallery, and the evidence that its confidence is based on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.confidence import compute_gallery_size_features, compute_tie_logit
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.quality import Quality, get_quality
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.face import Face
from ldmr_gui.numerics.linalg import compute_class_means
from ldmr_gui.numerics.row_reuse import RowMapping
from ldmr_gui.utils.array_types import FloatArray, IndexArray

NEIGHBOR_COUNT = 8
OFFSET_PRIOR_COUNT = 4  # pseudo-count of zero scores, since the mean of a few scores is noisy
OFFSET_TOLERANCE = 0.2
MAX_UNKNOWN_SIMILARITY = 16  # for an unoccluded face, with a network other than SFace
HIGH_SIMILARITY = 3  # a z-score that a few impostors reach in any gallery


class EmbeddingEvidence(NamedTuple):
    """The features of the network's confidence in one candidate. Similarities are z-scores against impostors."""

    similarity: float
    high_similarity: float
    """The excess over `HIGH_SIMILARITY`. A lower similarity is weak evidence, since heavy occlusion also causes it."""
    runner_up_similarity: float
    neighbor_similarity: float
    """The mean similarity of the runners-up. It is high where the gallery's people resemble each other."""
    has_runner_up: float
    log_gallery_size: float
    log_excess_gallery_size: float
    probe_norm_deficit: float
    gallery_norm_deficit: float
    probe_occlusion: float
    heavy_probe_occlusion: float
    central_probe_occlusion: float
    shared_occlusion: float
    probe_sharpness: float
    gallery_sharpness: float
    is_photo: float
    """A face that was already cropped lacks the margin that a network expects."""


@dataclass(frozen=True)
class EmbeddingScores:
    """The similarity of one probe to each person, and the probe's properties that the confidence depends on."""

    similarities: FloatArray
    """Shape (person_count,)."""
    signature: FloatArray
    quality: Quality
    is_photo: bool
    is_refined: bool

    @property
    def winner_index(self) -> int:
        """The index of the most similar person."""
        return int(self.similarities.argmax())

    @property
    def tie_logit(self) -> float:
        """The log odds that the winner is ahead of the runner-up."""
        return compute_tie_logit(np.maximum(self.similarities, 0) ** 2)


def compute_gallery_offset(similarities: FloatArray) -> float:
    """Return the shrunken mean of `similarities` without their maximum, minus `OFFSET_TOLERANCE`, and at least 0.

    `similarities` has shape (person_count,). The offset measures a similarity that the cohort does not model, such as
    that of relatives or of a shared background.
    """
    other_sum = float(similarities.sum() - similarities.max())
    return max(other_sum / (len(similarities) - 1 + OFFSET_PRIOR_COUNT) - OFFSET_TOLERANCE, 0)


class EmbeddingScorer:
    """Compares a probe with each person's mean template.

    The templates of the `faces` that `previous_scorer` also has are copied from it, if its extractor is equivalent.
    """

    def __init__(
        self,
        models: Models,
        faces: Sequence[Face],
        class_indices: IndexArray,
        previous_scorer: EmbeddingScorer | None = None,
    ) -> None:
        self.extractor = TemplateExtractor(models, faces)
        self._model = self.extractor.network.similarity
        if previous_scorer and previous_scorer.extractor.refined_embedder != self.extractor.refined_embedder:
            previous_scorer = None
        self._faces: tuple[Face, ...] = tuple(faces)
        mapping = RowMapping(self._faces, previous_scorer._faces if previous_scorer else ())
        new_faces = [self._faces[index] for index in mapping.new_indices]
        templates = self.extractor.extract_templates(new_faces)
        sharpness = np.array([get_quality(face).sharpness for face in new_faces])
        if previous_scorer:
            templates = mapping.merge_rows(previous_scorer._face_templates, templates)
            sharpness = mapping.merge_rows(previous_scorer._face_sharpness, sharpness)
        self._face_templates: FloatArray = templates
        self._face_sharpness: FloatArray = sharpness
        self.signatures = self._model.compute_signatures(compute_class_means(templates, class_indices))
        """One row for each person."""
        self._sharpness = compute_class_means(sharpness[:, None], class_indices)[:, 0]

    def score_face(self, face: Face, is_refined: bool) -> EmbeddingScores:
        """Return the similarity of `face` to each person. `is_refined` selects the refined embedding."""
        signature = self.extractor.extract_signature(face, is_refined)
        similarities = self._model.compute_scores(signature, self.signatures)
        similarities -= compute_gallery_offset(similarities)
        quality = get_quality(face)
        if not self.extractor.network.calibration.is_shipped:  # an unknown network may match on an occluder
            gallery_occlusion = float(self._model.get_occlusion_masks(self.signatures[similarities.argmax()]).mean())
            max_similarity = MAX_UNKNOWN_SIMILARITY * (1 - max(quality.occlusion_ratio, gallery_occlusion)) ** 1.5
            similarities *= min(1, max_similarity / max(float(similarities.max()), 1e-6))
        return EmbeddingScores(similarities, signature, quality, face.is_from_photo, is_refined)

    def gather_evidence(self, scores: EmbeddingScores, candidate_index: int) -> EmbeddingEvidence:
        """Return the confidence features for the person at `candidate_index`."""
        similarity = float(scores.similarities[candidate_index])
        neighbor_similarities = np.sort(np.delete(scores.similarities, candidate_index))[-NEIGHBOR_COUNT:]
        gallery_mask = self._model.get_occlusion_masks(self.signatures[candidate_index])
        log_gallery_size, log_excess_gallery_size = compute_gallery_size_features(len(self.signatures))
        return EmbeddingEvidence(
            similarity=similarity,
            high_similarity=max(similarity - HIGH_SIMILARITY, 0),
            runner_up_similarity=float(neighbor_similarities.max(initial=0)),
            neighbor_similarity=float(np.maximum(neighbor_similarities, 0).sum()) / (len(neighbor_similarities) + 1),
            has_runner_up=len(neighbor_similarities) > 0,
            log_gallery_size=log_gallery_size,
            log_excess_gallery_size=log_excess_gallery_size,
            probe_norm_deficit=float(self._model.get_norm_deficits(scores.signature)),
            gallery_norm_deficit=float(self._model.get_norm_deficits(self.signatures[candidate_index])),
            probe_occlusion=scores.quality.occlusion_ratio,
            heavy_probe_occlusion=scores.quality.heavy_occlusion,
            central_probe_occlusion=scores.quality.central_occlusion,
            shared_occlusion=float(np.mean(gallery_mask * scores.quality.inner_mask)),
            probe_sharpness=scores.quality.sharpness,
            gallery_sharpness=float(self._sharpness[candidate_index]),
            is_photo=scores.is_photo,
        )
