"""The default method with a face network: the network's similarity and LDMR's residual, fused into one decision."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from ldmr_gui.classifiers.base import PerFaceClassifier, map_faces
from ldmr_gui.classifiers.confidence import ConfidenceEstimator, compute_tie_logit
from ldmr_gui.classifiers.embedding_scorer import EmbeddingEvidence, EmbeddingScorer, EmbeddingScores
from ldmr_gui.classifiers.result import DecisionSource, Prediction, Result
from ldmr_gui.classifiers.robust.solution import ProbeSolution
from ldmr_gui.face_analysis.fitted_parameters import FusionWeights, load_fitted_parameters
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import single_threaded_blas

if TYPE_CHECKING:
    from ldmr_gui.classifiers.robust.classifier import RobustLDMR

CANDIDATE_COUNT = 4  # the network's top-ranked people, who are always on LDMR's shortlist
ACCEPT_CONFIDENCE = 0.999
REJECT_CONFIDENCE = 0.5
MAX_CLEAR_OCCLUSION = 0.12
MAX_CLEAR_NORM_DEFICIT = 0.2


@dataclass(frozen=True)
class FusionDecision:
    """The winner of the cascade, with the scores that selected it."""

    winner_index: int
    confidence: float
    untied_confidence: float
    scores: EmbeddingScores
    solution: ProbeSolution | None = None
    """None if the network decided alone."""


@dataclass(kw_only=True, eq=False)
class FusionClassifier(PerFaceClassifier):
    """A cascade that stops at the first confident stage: one embedding, a refined embedding, then fusion with LDMR."""

    max_image_count = 50_000
    has_open_set_confidence = True

    ldmr: RobustLDMR = field(repr=False)

    def _fit_faces(self, faces: Sequence[Face]) -> None:
        self._refit_faces(faces, None)

    def _refit_faces(self, faces: Sequence[Face], previous_fit: Self | None) -> None:
        self.ldmr = copy(self.ldmr).fit_faces(faces, previous_fit.ldmr if previous_fit else None)
        self.scorer: EmbeddingScorer = EmbeddingScorer(
            self._face_models or Models.load(),
            faces,
            self.class_indices_,
            previous_fit.scorer if previous_fit else None,
        )

    def predict_faces(self, faces: Sequence[Face]) -> list[Prediction]:
        self._require_fit()
        return map_faces(self._predict_face, faces)

    def predict_people(self, faces: Sequence[Face]) -> list[str]:
        self._require_fit()
        return map_faces(self._predict_person, faces)

    def _predict_person(self, face: Face) -> str:
        """Return the person of `_predict_face`, without the evidence that only the fused confidence needs."""
        decision, scores = self._run_network_stages(face)
        if decision:
            return self.people_[decision.winner_index]
        solution = self.solve_ldmr(face, scores)
        return self.people_[solution.select_winner(_compute_fused_scores(scores, solution))]

    def _predict_face(self, face: Face) -> Prediction:
        decision = self._run_cascade(face)
        return Prediction(self.people_[decision.winner_index], decision.confidence)

    def _identify_face(self, face: Face) -> Result:
        """Return the same decision as `_predict_face`, with LDMR's solution even if the network decided alone."""
        decision = self._run_cascade(face)
        return self._create_result(decision, decision.solution or self.solve_ldmr(face, decision.scores))

    def identify_draft(self, face: Face) -> Result:
        """Decide from one embedding, while another core solves LDMR without the network's candidates."""
        self._require_fit()

        def solve_eagerly() -> ProbeSolution:
            solution = self.ldmr.solve_probe(face)
            _ = solution.residuals
            return solution

        with single_threaded_blas, ThreadPoolExecutor(1) as executor:
            pending_solution = executor.submit(solve_eagerly)
            scores = self.scorer.score_face(face, is_refined=False)
            solution = pending_solution.result()
            if scores.winner_index not in solution.scored_classes:
                solution = self.solve_ldmr(face, scores)
            decision = self._decide_by_network(scores) or self._fuse_scores(scores, solution, face)
            return self._create_result(decision, solution)

    def _create_result(self, decision: FusionDecision, solution: ProbeSolution) -> Result:
        contributions = compute_contributions(
            decision.scores, solution.residual_margins, load_fitted_parameters().fusion_weights
        )
        return replace(
            solution.to_result(decision.winner_index, lambda: (decision.confidence, decision.untied_confidence)),
            contributions=contributions,
            decided_by=DecisionSource.FUSION if decision.solution else DecisionSource.NETWORK,
        )

    def solve_ldmr(self, face: Face, scores: EmbeddingScores) -> ProbeSolution:
        """Solve LDMR for `face`, with the top `CANDIDATE_COUNT` people of `scores` on its shortlist."""
        candidates = np.argsort(-scores.similarities, kind="stable")[:CANDIDATE_COUNT].tolist()
        if face.is_from_photo and scores.quality.occlusion_ratio > MAX_CLEAR_OCCLUSION:  # occlusion displaces the crop
            alignment = self.scorer.extractor.get_embedding(face, scores.is_refined).alignment
            return self.ldmr.solve_probe(Face(alignment.extract_tight_face(face.gray)), candidates)
        return self.ldmr.solve_probe(face, candidates)

    def _run_cascade(self, face: Face) -> FusionDecision:
        decision, scores = self._run_network_stages(face)
        return decision or self._fuse_scores(scores, self.solve_ldmr(face, scores), face)

    def _run_network_stages(self, face: Face) -> tuple[FusionDecision | None, EmbeddingScores]:
        """Return the network's decision, or None if LDMR is needed, and the scores of the last stage that ran."""
        for is_refined in False, True:
            scores = self.scorer.score_face(face, is_refined)
            decision = self._decide_by_network(scores)
            if decision is not None:
                break
        return decision, scores

    def _decide_by_network(self, scores: EmbeddingScores) -> FusionDecision | None:
        """Return the network's decision, or None if it is neither a clear match nor a clear impostor."""
        evidence = self.scorer.gather_evidence(scores, scores.winner_index)
        estimator = ConfidenceEstimator(self.scorer.extractor.network.parameters.embedding_confidence)
        confidence = estimator.estimate_confidence(evidence._asdict(), scores.tie_logit)
        if not is_decided(confidence, evidence, scores.is_refined):
            return None
        return FusionDecision(
            scores.winner_index, confidence, estimator.estimate_confidence(evidence._asdict()), scores
        )

    def _fuse_scores(self, scores: EmbeddingScores, solution: ProbeSolution, face: Face) -> FusionDecision:
        """Return the decision for the shortlisted person with the highest sum of network and LDMR scores."""
        network_parameters = self.scorer.extractor.network.parameters
        fitted_parameters = load_fitted_parameters()
        fused_scores = _compute_fused_scores(scores, solution)
        winner_index = solution.select_winner(fused_scores)
        ldmr_estimator = ConfidenceEstimator(fitted_parameters.ldmr_confidence)
        ldmr_evidence = solution.compute_evidence(winner_index)
        ldmr_logit = ldmr_estimator.compute_logit(ldmr_evidence._asdict())
        features = create_fusion_features(self.scorer.gather_evidence(scores, winner_index), ldmr_logit)
        estimator = ConfidenceEstimator(network_parameters.fusion_confidence)
        confidence = estimator.estimate_confidence(features, compute_tie_logit(fused_scores))
        untied_confidence = estimator.estimate_confidence(features)
        face_logit = self.scorer.extractor.get_embedding(face, scores.is_refined).face_logit
        if face_logit < 0:  # the network detects no face, so LDMR alone must be confident
            confidence = min(
                confidence, ldmr_estimator.estimate_confidence(ldmr_evidence._asdict(), ldmr_evidence.tie_logit)
            )
            untied_confidence = min(untied_confidence, ldmr_estimator.estimate_confidence(ldmr_evidence._asdict()))
        return FusionDecision(winner_index, confidence, untied_confidence, scores, solution)


def is_decided(confidence: float, evidence: EmbeddingEvidence, is_refined: bool) -> bool:
    """Return whether the network alone has found a clear match or a clear impostor.

    A low confidence is final only for an unoccluded photo. Otherwise LDMR may still identify the face.
    """
    is_reliable = bool(evidence.is_photo) and evidence.probe_occlusion <= MAX_CLEAR_OCCLUSION
    is_reliable &= is_refined or evidence.probe_norm_deficit <= MAX_CLEAR_NORM_DEFICIT
    return confidence >= ACCEPT_CONFIDENCE or (is_reliable and confidence <= REJECT_CONFIDENCE)


def compute_contributions(scores: EmbeddingScores, residual_margins: FloatArray, weights: FusionWeights) -> FloatArray:
    """Return LDMR's score and the network's for each person, with shape (2, person_count). The highest sum wins.

    Squaring lets one clear score dominate the noise in the other.
    """
    similarity_weight = weights.similarity + weights.visible_similarity * (1 - scores.quality.occlusion_ratio) ** 2
    return np.array(
        [weights.residual * residual_margins**2, similarity_weight * np.maximum(scores.similarities, 0) ** 2]
    )


def _compute_fused_scores(scores: EmbeddingScores, solution: ProbeSolution) -> FloatArray:
    return compute_contributions(scores, solution.residual_margins, load_fitted_parameters().fusion_weights).sum(0)


def create_fusion_features(evidence: EmbeddingEvidence, ldmr_logit: float) -> dict[str, float]:
    """Return the named features of the fusion confidence model."""
    return evidence._asdict() | {"ldmr_logit": ldmr_logit, "positive_ldmr_logit": max(ldmr_logit, 0)}
