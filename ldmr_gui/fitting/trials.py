"""Running the classifiers on scenarios, and recording the evidence that each confidence is fitted on."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.embedding_scorer import EmbeddingEvidence, EmbeddingScorer
from ldmr_gui.classifiers.fusion import FusionClassifier, compute_contributions
from ldmr_gui.classifiers.robust.classifier import RobustLDMR
from ldmr_gui.classifiers.robust.open_set import LdmrEvidence
from ldmr_gui.face_analysis.fitted_parameters import FusionWeights
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.pose_refinement import PoseRefiner
from ldmr_gui.fitting.scenarios import Scenario
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import parallel_map


class TrialCandidate[EvidenceT](NamedTuple):
    """Whether a stage's prediction is correct, and the evidence for its confidence."""

    is_correct: bool
    evidence: EvidenceT


class NetworkTrial(NamedTuple):
    """The winners of the refined embedding alone, and of its fusion with LDMR."""

    refined: TrialCandidate[EmbeddingEvidence]
    fused: TrialCandidate[EmbeddingEvidence]
    ldmr_evidence: LdmrEvidence
    """For the winner of `fused`."""


class ScenarioTrial(NamedTuple):
    """The predictions of every stage for one probe."""

    condition: str
    is_genuine: bool
    ldmr: list[TrialCandidate[LdmrEvidence]]
    """Without a network: at the detector's crop and, for a photo, at the refined pose."""
    networks: dict[str, NetworkTrial]


def run_trials(scenario: Scenario, models: Mapping[str, Models], weights: FusionWeights) -> list[ScenarioTrial]:
    """Return a trial for each probe of `scenario`.

    `models` share their embeddings and differ in their similarity model. The first one selects LDMR's shortlist.
    """
    classifier = _fit_classifier(scenario, next(iter(models.values())))
    scorers = {
        name: EmbeddingScorer(network_models, scenario.gallery, classifier.class_indices_)
        for name, network_models in models.items()
    }
    pose_refiner = PoseRefiner([face.tight for face in scenario.gallery])

    def run_trial(probe: Face) -> ScenarioTrial:
        true_index = classifier.people_.index(probe.person) if probe.person in classifier.people_ else None
        ldmr_candidates = []
        for face in [probe, Face(pose_refiner.refine_pose(probe))] if probe.is_from_photo else [probe]:
            solution = classifier.ldmr.solve_probe(face)
            ldmr_candidates.append(
                TrialCandidate(solution.winner_index == true_index, solution.compute_evidence(solution.winner_index))
            )
        solution = classifier.solve_ldmr(probe, classifier.scorer.score_face(probe, is_refined=True))
        network_trials = {}
        ldmr_evidence = {}
        for name, scorer in scorers.items():
            scores = scorer.score_face(probe, is_refined=True)
            fused_winner = solution.select_winner(
                compute_contributions(scores, solution.residual_margins, weights).sum(0)
            )
            refined, fused = (
                TrialCandidate(winner == true_index, scorer.gather_evidence(scores, winner))
                for winner in (scores.winner_index, fused_winner)
            )
            if fused_winner not in ldmr_evidence:
                ldmr_evidence[fused_winner] = solution.compute_evidence(fused_winner)
            network_trials[name] = NetworkTrial(refined, fused, ldmr_evidence[fused_winner])
        return ScenarioTrial(scenario.condition, true_index is not None, ldmr_candidates, network_trials)

    return list(parallel_map(run_trial, scenario.probes))


def collect_fusion_terms(scenarios: Iterable[Scenario], models: Models) -> list[FloatArray]:
    """Return an array (shortlisted people, 3) for each genuine probe whose person is shortlisted.

    That person is its first row. Its columns are the terms that the fields of `FusionWeights` multiply.
    """
    term_arrays = []
    for scenario in scenarios:
        classifier = _fit_classifier(scenario, models)

        def compute_terms(probe: Face, classifier: FusionClassifier = classifier) -> FloatArray | None:
            scores = classifier.scorer.score_face(probe, is_refined=True)
            solution = classifier.solve_ldmr(probe, scores)
            true_index = classifier.people_.index(probe.person)
            if true_index not in solution.scored_classes:
                return None
            terms = [
                compute_contributions(scores, solution.residual_margins, FusionWeights(*row)).sum(0)
                for row in np.eye(3)
            ]
            return np.column_stack(terms)[[true_index, *solution.scored_classes[solution.scored_classes != true_index]]]

        genuine_probes = [probe for probe in scenario.probes if probe.person in classifier.people_]
        term_arrays += [terms for terms in parallel_map(compute_terms, genuine_probes) if terms is not None]
    return term_arrays


def _fit_classifier(scenario: Scenario, models: Models) -> FusionClassifier:
    classifier = RobustLDMR().copy_with_models(models)
    assert isinstance(classifier, FusionClassifier)
    return classifier.fit_faces(scenario.gallery)
