"""Fitting a `ConfidenceEstimator` so that every condition has a low false positive identification rate (FPIR)."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.face_analysis.fitted_parameters import LogisticParameters
from ldmr_gui.utils.array_types import BoolArray, FloatArray

REWEIGHTING_COUNT = 12
IMPOSTOR_WEIGHT = 8
MAX_WEIGHT_GAIN = 30
WEIGHT_DECAY = 5e-5

type WeightBounds = Mapping[str, tuple[float, float]]

WEIGHT_BOUNDS: WeightBounds = {
    **dict.fromkeys(["similarity", "high_similarity", "ldmr_logit", "positive_ldmr_logit"], (0, np.inf)),
    **dict.fromkeys(["runner_up_similarity", "neighbor_similarity", "log_gallery_size"], (-np.inf, 0)),
    **dict.fromkeys(["heavy_probe_occlusion", "gallery_norm_deficit"], (-np.inf, 0)),
    "probe_norm_deficit": (-np.inf, 4.5),
    "shared_occlusion": (-np.inf, -8),
    "gallery_sharpness": (0, 3),
    "gallery_occlusion": (-np.inf, 2),
    "log_image_count": (-np.inf, -0.8),  # each image is another chance for an impostor
    "probe_occlusion": (-np.inf, 2),
    "log_excess_gallery_size": (-np.inf, -0.35),
}
"""(lower, upper) per feature. Outside the fitted range, occlusion must add little and a huge gallery must cost more."""
NETWORK_WEIGHT_BOUNDS: WeightBounds = {
    **WEIGHT_BOUNDS,
    "central_probe_occlusion": (-np.inf, -1.25),
    "heavy_probe_occlusion": (-np.inf, -3),
}
"""A network that sees no eyes, nose or mouth compares hair and outline, which many impostors share."""


class TrainingExample(NamedTuple):
    """One probe's condition, ground truth and confidence features."""

    condition: str
    is_genuine: bool
    is_correct: bool
    attempts: Sequence[Mapping[str, float]]
    """The features of one or two attempts, of which the classifier keeps the more confident."""


class FpirTargets(NamedTuple):
    """The target FPIRs at the default threshold."""

    mean: float
    """The mean over the conditions."""
    worst_condition: float


def fit_confidence(
    examples: Sequence[TrainingExample],
    targets: FpirTargets,
    excluded_features: Collection[str] = (),
    weight_bounds: WeightBounds = WEIGHT_BOUNDS,
) -> LogisticParameters:
    """Fit a logistic regression repeatedly, with more weight on each condition whose FPIR exceeds its target."""
    names = [name for name in examples[0].attempts[0] if name not in excluded_features]
    features = np.array(
        [[[example.attempts[index][name] for name in names] for index in (0, -1)] for example in examples], float
    )
    is_genuine = np.array([example.is_genuine for example in examples])
    is_correct = np.array([example.is_correct for example in examples])
    conditions = np.unique([example.condition for example in examples], return_inverse=True)[1]
    impostor_counts = np.bincount(conditions, ~is_genuine)
    initial_weights = np.where(is_genuine, is_correct, IMPOSTOR_WEIGHT) / np.sqrt(impostor_counts[conditions])
    sample_weights = initial_weights
    bounds = np.array([weight_bounds.get(name, (-np.inf, np.inf)) for name in names])
    for _ in range(REWEIGHTING_COUNT):
        weights = _fit_logistic_regression(features[:, 0], bounds, is_genuine, sample_weights)
        scores = (features @ weights).max(1)
        impostor_weights = 1 / impostor_counts[conditions[~is_genuine]]
        threshold = np.quantile(scores[~is_genuine], 1 - targets.mean, weights=impostor_weights, method="inverted_cdf")
        smoothed_fpirs = np.bincount(conditions, ~is_genuine * expit(3 * (scores - threshold))) / impostor_counts
        gains = np.clip(smoothed_fpirs / targets.worst_condition, 0.85, 1.6)[conditions]
        raised_weights = np.clip(sample_weights * gains, initial_weights / 2, MAX_WEIGHT_GAIN * initial_weights)
        sample_weights = np.where(is_genuine, initial_weights, raised_weights)
    offset = round(float(logit(DEFAULT_THRESHOLD) - threshold), 3)
    return LogisticParameters(dict(zip(names, weights.round(3).tolist(), strict=True)), offset)


def _fit_logistic_regression(
    features: FloatArray, weight_bounds: FloatArray, labels: BoolArray, sample_weights: FloatArray
) -> FloatArray:
    """Return a weight for each column of `features`, within its row of `weight_bounds`. The intercept is dropped."""
    scales = features.std(0) + 1e-9
    design = np.column_stack([(features - features.mean(0)) / scales, np.ones(len(features))])
    sample_weights = sample_weights / sample_weights.sum()

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ coefficients
        decayed = np.r_[coefficients[:-1], 0]
        loss = sample_weights @ np.logaddexp(0, np.where(labels, -logits, logits)) + WEIGHT_DECAY * decayed @ decayed
        return float(loss), (sample_weights * (expit(logits) - labels)) @ design + 2 * WEIGHT_DECAY * decayed

    bounds = weight_bounds * scales[:, None]
    return (
        minimize(compute_loss, np.zeros(design.shape[1]), jac=True, bounds=[*bounds, (-np.inf, np.inf)]).x[:-1] / scales
    )
