"""Fitting the confidence of each stage of the default method to recorded trials."""

from collections.abc import Sequence

from ldmr_gui.classifiers.confidence import ConfidenceEstimator
from ldmr_gui.classifiers.fusion import create_fusion_features
from ldmr_gui.face_analysis.fitted_parameters import LogisticParameters, NetworkParameters, SimilarityThresholds
from ldmr_gui.fitting.confidence import NETWORK_WEIGHT_BOUNDS, FpirTargets, TrainingExample, fit_confidence
from ldmr_gui.fitting.trials import ScenarioTrial

LDMR_TARGETS = FpirTargets(0.003, 0.01)
NETWORK_TARGETS = {"sface": FpirTargets(0.006, 0.015), "other_networks": FpirTargets(0.004, 0.012)}
NORM_FEATURES = "probe_norm_deficit", "gallery_norm_deficit"  # an unknown network may normalize its output


def create_ldmr_examples(trials: Sequence[ScenarioTrial]) -> list[TrainingExample]:
    """Return one training example per trial for the confidence of LDMR without a network."""
    return [
        TrainingExample(
            trial.condition,
            trial.is_genuine,
            trial.ldmr[0].is_correct,
            [attempt.evidence._asdict() for attempt in trial.ldmr],
        )
        for trial in trials
    ]


def create_embedding_examples(trials: Sequence[ScenarioTrial], network_name: str) -> list[TrainingExample]:
    """Return one training example per trial for the confidence of the embedding alone."""
    candidates = [trial.networks[network_name].refined for trial in trials]
    return [
        TrainingExample(trial.condition, trial.is_genuine, candidate.is_correct, [candidate.evidence._asdict()])
        for trial, candidate in zip(trials, candidates, strict=True)
    ]


def create_fusion_examples(
    trials: Sequence[ScenarioTrial], network_name: str, ldmr_confidence: LogisticParameters
) -> list[TrainingExample]:
    """Return one training example per trial for the confidence of the fused prediction."""
    examples = []
    for trial in trials:
        network_trial = trial.networks[network_name]
        ldmr_logit = ConfidenceEstimator(ldmr_confidence).compute_logit(network_trial.ldmr_evidence._asdict())
        features = create_fusion_features(network_trial.fused.evidence, ldmr_logit)
        examples.append(TrainingExample(trial.condition, trial.is_genuine, network_trial.fused.is_correct, [features]))
    return examples


def fit_ldmr_confidence(trials: Sequence[ScenarioTrial]) -> LogisticParameters:
    """Fit the confidence of LDMR without a network to `LDMR_TARGETS`."""
    return fit_confidence(create_ldmr_examples(trials), LDMR_TARGETS)


def fit_network_parameters(
    trials: Sequence[ScenarioTrial],
    network_name: str,
    ldmr_confidence: LogisticParameters,
    thresholds: SimilarityThresholds,
) -> NetworkParameters:
    """Fit the embedding and fusion confidences for `network_name`, a key of `NETWORK_TARGETS`."""
    targets = NETWORK_TARGETS[network_name]
    excluded_features = () if network_name == "sface" else NORM_FEATURES
    return NetworkParameters(
        embedding_confidence=fit_confidence(
            create_embedding_examples(trials, network_name), targets, excluded_features, NETWORK_WEIGHT_BOUNDS
        ),
        fusion_confidence=fit_confidence(
            create_fusion_examples(trials, network_name, ldmr_confidence),
            targets,
            excluded_features,
            NETWORK_WEIGHT_BOUNDS,
        ),
        thresholds=thresholds,
    )
