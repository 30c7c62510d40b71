"""Conversion of a classifier's evidence to a confidence in [0, 1]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, log

import numpy as np

from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.face_analysis.fitted_parameters import LogisticParameters
from ldmr_gui.numerics.perceptron import compute_sigmoid
from ldmr_gui.utils.array_types import FloatArray

SMALL_GALLERY_SIZE = 20  # people; a smaller gallery may be a family, whose impostors are relatives
TIE_SHARPNESS = 40  # no match while the runner-up has over 93% of the winner's score
SINGLE_CLASS_MAX_RESIDUAL = 0.5  # maximum unexplained fraction of the probe's contrast, with one person enrolled


@dataclass(frozen=True)
class ConfidenceEstimator:
    """A logistic model of named features. Its offset is fitted so that few impostors reach `DEFAULT_THRESHOLD`."""

    parameters: LogisticParameters

    def compute_logit(self, features: Mapping[str, float]) -> float:
        """Return the log odds that the probe is not an impostor."""
        weights = self.parameters.weights
        return float(self.parameters.offset + sum(weight * features[name] for name, weight in weights.items()))

    def estimate_confidence(self, features: Mapping[str, float], tie_logit: float = inf) -> float:
        """Return the confidence, in [0, 1], that the probe is neither an impostor nor the runner-up.

        The default `tie_logit` ignores the runner-up.
        """
        return float(compute_sigmoid(self.compute_logit(features)) * compute_sigmoid(tie_logit))


def compute_tie_logit(scores: FloatArray) -> float:
    """Return the log odds that the best of the non-negative `scores` is ahead of the second best."""
    runner_up, winner = np.sort(np.r_[0, scores])[-2:]
    return float(TIE_SHARPNESS * (1 - runner_up / (winner + 1e-9)))


def compute_gallery_size_features(person_count: int) -> tuple[float, float]:
    """Return the logarithm of `person_count`, and its excess over that of `SMALL_GALLERY_SIZE`."""
    return log(person_count), log(max(person_count / SMALL_GALLERY_SIZE, 1))


def compute_margin_confidence(
    lowest_scores: Sequence[float], margin_threshold: float, probe: FloatArray, reconstruction: FloatArray
) -> float:
    """Return a closed-set confidence in [0, 1]. It selects between two poses of a face, and is never displayed.

    `lowest_scores` holds the two lowest scores in ascending order. A relative margin of `margin_threshold` maps to
    `DEFAULT_THRESHOLD`. With one person enrolled there is no runner-up, so the correlation of `probe` and
    `reconstruction`, both of shape (height, width), replaces the margin. A constant `probe` gives 0.
    """
    if np.ptp(probe) <= 1.5 / 255:
        return 0.0
    if len(lowest_scores) < 2:
        # Correlation, because penalties make a reconstruction lower in contrast than its probe.
        std_product = probe.std() * reconstruction.std() + 1e-12
        correlation = max(0, float(np.mean((probe - probe.mean()) * reconstruction) / std_product))
        normalized_margin = (SINGLE_CLASS_MAX_RESIDUAL**2 / max(1 - correlation**2, 1e-6)) ** 2
    else:
        normalized_margin = (lowest_scores[1] - lowest_scores[0]) / max(abs(lowest_scores[1]), 1e-20) / margin_threshold
    return float(1 - (1 - DEFAULT_THRESHOLD) ** normalized_margin)
