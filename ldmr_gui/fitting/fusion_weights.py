"""Fitting the weights that fuse the network's similarity with LDMR's residual."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ldmr_gui.face_analysis.fitted_parameters import FusionWeights
from ldmr_gui.utils.array_types import FloatArray

TERM_SCALES = np.array([0.5, 0.5, 100])  # the weights' orders of magnitude
OUTLIER_PROBABILITY = 0.005  # bounds the loss of a probe that no weights identify


def fit_fusion_weights(term_arrays: Sequence[FloatArray]) -> FusionWeights:
    """Maximize the softmax likelihood of the true person, who is the first row of each of `term_arrays`."""

    def compute_loss(weights: FloatArray) -> float:
        log_probabilities = [log_softmax(terms @ (weights * TERM_SCALES))[0] for terms in term_arrays]
        return -float(np.logaddexp(log_probabilities, np.log(OUTLIER_PROBABILITY)).mean())

    weights = minimize(compute_loss, np.ones(3), bounds=[(0.01, None)] * 3).x * TERM_SCALES
    return FusionWeights(*weights.round(3).tolist())
