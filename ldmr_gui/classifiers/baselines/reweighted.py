"""Classifiers that down-weight occluded pixels by iteratively reweighted least squares (IRLS)."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.baselines.base import CodingClassifier, CodingResult
from ldmr_gui.numerics.linalg import solve_ridge
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter

SMOOTHING = 1e-3  # keeps the quadratic bound on a norm finite at zero
MIN_PIXEL_WEIGHT = 1e-3  # pixels of less weight are left out of the normal equations


@dataclass(kw_only=True, eq=False)
class ReweightedClassifier(CodingClassifier):
    """Base class of the IRLS classifiers.

    Each iteration solves min Σ w_j e_j² + Σ p_i x_i², where p majorizes the subclass's penalty at the previous x.
    It uses pixels in [0, 1], starts from the mean face, and scores by the weighted ‖y − A_c x_c‖.
    """

    trusted: float = parameter(
        0.6,
        "Inlier fraction τ",
        "The expected fraction τ of unoccluded pixels: those above the τ-quantile of e² are down-weighted.",
        0.05,
        0.99,
    )
    tolerance: float = parameter(
        0.05, "Tolerance ε", "Reweighting stops when the pixel weights w satisfy ‖Δw‖ ≤ ε‖w‖.", 1e-6, 1
    )
    max_rounds: int = parameter(
        15, "Maximum iterations", "The solver stops after this many iterations, even if it has not converged.", 1, 1000
    )
    max_image_count = 2000
    solver_batch_size = 2
    # A bright or dark occlusion would rescale the probe, so that no pixel is close to the mean face.
    normalizes_images = False

    @abstractmethod
    def _compute_pixel_weights(self, squared_errors: FloatArray, error_threshold: float) -> FloatArray:
        """Return weights in [0, 1], with shape (pixel_count,). `error_threshold` is the `trusted` quantile."""

    @abstractmethod
    def _compute_penalties(self, x: FloatArray, probe: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the quadratic penalties p at `x`, with shape (image_count,)."""

    def _prepare_solver(self) -> None:
        self._transposed_atoms = np.ascontiguousarray(self._atoms.T)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x, weights, converged = map(np.array, zip(*map(self._solve_irls, probes), strict=True))
        return CodingResult(x, self._compute_residuals(probes, x, weights), converged, 1 - weights)

    def _solve_irls(self, probe: FloatArray) -> tuple[FloatArray, FloatArray, bool]:
        """Return the coefficients of `probe`, its pixel weights, and whether the weights converged."""
        x = np.full(len(self._atoms), 1 / len(self._atoms), np.float32)
        weights = self._estimate_weights(probe, x)
        for _ in range(self.max_rounds):
            is_active = weights > MIN_PIXEL_WEIGHT
            sqrt_weights = np.sqrt(weights[is_active])
            weighted_atoms = self._transposed_atoms[is_active] * sqrt_weights[:, None]
            penalties = self._compute_penalties(x, probe, weights)
            x = solve_ridge(
                weighted_atoms.T @ weighted_atoms, penalties, (probe[is_active] * sqrt_weights) @ weighted_atoms
            ).astype(np.float32)
            previous_weights = weights
            weights = self._estimate_weights(probe, x)
            if np.linalg.norm(weights - previous_weights) <= self.tolerance * np.linalg.norm(previous_weights):
                return x, weights, True
        return x, weights, False

    def _estimate_weights(self, probe: FloatArray, x: FloatArray) -> FloatArray:
        squared_errors = (probe - x @ self._atoms) ** 2
        return self._compute_pixel_weights(squared_errors, float(np.quantile(squared_errors, self.trusted)) + 1e-12)


@dataclass(kw_only=True, eq=False)
class RRC(ReweightedClassifier):
    """Regularized robust coding: logistic pixel weights, and the penalty λ‖x‖₁."""

    penalty: float = parameter(
        0.03, "Sparsity penalty λ", "λ in min Σ wⱼeⱼ² + λ‖x‖₁: a higher value selects fewer images.", 1e-3, 100
    )
    margin_threshold = 0.35

    def _compute_pixel_weights(self, squared_errors: FloatArray, error_threshold: float) -> FloatArray:
        # Equals 1 / (1 + exp(8 (e² − δ) / δ)), but cannot overflow.
        return (1 - np.tanh(4 * (squared_errors / error_threshold - 1))) / 2

    def _compute_penalties(self, x: FloatArray, probe: FloatArray, weights: FloatArray) -> FloatArray:
        return self.penalty / (2 * np.hypot(x, SMOOTHING))


@dataclass(kw_only=True, eq=False)
class IRGSC(ReweightedClassifier):
    """Iterative re-constrained group sparse classifier, with the penalty λ Σ‖d_c ∘ x_c‖.

    Pixel weights decrease linearly to 0 with the squared error. d_i is the weighted distance from image i to the
    probe, divided by the mean of those distances.
    """

    penalty: float = parameter(
        0.03,
        "Group penalty λ",
        "λ in min Σ wⱼeⱼ² + λ Σ‖dᵢ ∘ xᵢ‖, with distances d to the probe: a higher value selects fewer classes.",
        1e-3,
        100,
    )
    margin_threshold = 0.33

    def _prepare_solver(self) -> None:
        super()._prepare_solver()
        self._squared_atoms = self._atoms**2

    def _compute_pixel_weights(self, squared_errors: FloatArray, error_threshold: float) -> FloatArray:
        return np.maximum(1 - squared_errors / error_threshold, 0)

    def _compute_penalties(self, x: FloatArray, probe: FloatArray, weights: FloatArray) -> FloatArray:
        squared_distances = self._squared_atoms @ weights - 2 * self._atoms @ (weights * probe) + weights @ probe**2
        distances = np.sqrt(np.maximum(squared_distances, 1e-6))
        distances /= distances.mean()
        class_norms = np.sqrt(np.bincount(self.class_indices_, (distances * x) ** 2))
        return self.penalty * distances**2 / (2 * np.hypot(class_norms, SMOOTHING))[self.class_indices_]
