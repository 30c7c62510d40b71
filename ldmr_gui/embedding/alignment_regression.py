"""Predicting an aligned crop's alignment error from the activations that its embedding already computed."""

from typing import Self

import msgspec
import numpy as np

from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

RIDGE_PENALTY = 0.3  # per feature, each of which has unit variance
MAX_CORRECTION = np.array([20, 20, 0.4, 0.5])  # larger predictions come from images that show no face
_BLOCK_SIZE = 2048  # features


class AlignmentRegressor(msgspec.Struct, frozen=True):
    """A ridge regression from activations to the correction of `Alignment.apply_correction`."""

    weights: np.ndarray
    """Shape (4, activation_count)."""
    biases: np.ndarray

    @classmethod
    def fit(cls, activations: FloatArray, corrections: FloatArray, progress: Progress = NULL_PROGRESS) -> Self:
        """Fit `activations` (samples, channels, rows, columns), which it overwrites, to `corrections` (samples, 4)."""
        means = activations.mean(0)
        activations -= means
        channel_variances = np.einsum("ncij,ncij->c", activations, activations) / activations[:, 0].size
        scales = np.sqrt(channel_variances + 1e-4 * channel_variances.mean() + 1e-20)[:, None, None]
        activations /= scales
        features = activations.reshape(len(activations), -1)
        gram = np.diag(np.full(len(features), RIDGE_PENALTY * features.shape[1], np.float32))
        for start in range(0, features.shape[1], _BLOCK_SIZE):
            progress.report_step(start, features.shape[1], "Fitting the alignment regression")
            block = features[:, start : start + _BLOCK_SIZE]
            gram += block @ block.T
        dual_weights = np.linalg.solve(gram, (corrections - corrections.mean(0)).astype(np.float32))
        weights = ((dual_weights.T @ features).reshape(4, *means.shape) / scales).reshape(4, -1)
        return cls(weights, corrections.mean(0) - weights @ means.ravel())

    def predict_correction(self, activations: FloatArray) -> FloatArray:
        """Return the correction (x, y, log scale, angle) for `activations` of shape (channels, rows, columns)."""
        return np.clip(self.weights @ activations.ravel() + self.biases, -MAX_CORRECTION, MAX_CORRECTION)
