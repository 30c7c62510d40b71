"""The lasso for many targets at once, by over-relaxed ADMM on the dictionary's Gram matrix."""

from typing import NamedTuple

import numpy as np

from ldmr_gui.numerics.proximal import soft_threshold
from ldmr_gui.utils.array_types import FloatArray

_RELAXATION = 1.7
_CONVERGENCE_CHECK_INTERVAL = 10
_COUPLING_PER_PENALTY = 20  # sets the threshold near a typical coefficient's magnitude for unit-norm columns


class LassoSolution(NamedTuple):
    """The coefficients, with shape (..., atom_count, target_count), and how the iteration ended."""

    coefficients: FloatArray
    iteration_count: int
    converged: bool


class Lasso:
    """A solver for min ‖y - Ax‖² + penalty Σ wᵢ|xᵢ|, where the columns of A have approximately unit norm.

    `gram` is A'A, with shape (atom_count, atom_count), or (..., atom_count, atom_count) for independent problems.
    It may be singular. The constructor does the only matrix inversion, and `solve_targets` is thread-safe.
    """

    def __init__(self, gram: FloatArray, penalty: float, *, non_negative: bool = False) -> None:
        # The sign constraint keeps most coefficients at zero however small the penalty, and needs stronger coupling.
        coupling = max(_COUPLING_PER_PENALTY * penalty, 0.3 if non_negative else 1e-3)
        inverse = np.linalg.inv(gram.astype(np.float64) + coupling * np.eye(gram.shape[-1]))
        self._step_matrix = (coupling * inverse).astype(gram.dtype)
        self._coupling = coupling
        self._threshold = penalty / (2 * coupling)
        self._non_negative = non_negative

    def solve_targets(
        self,
        correlations: FloatArray,
        weights: FloatArray | None = None,
        *,
        tolerance: float = 1e-3,
        max_iterations: int = 500,
    ) -> LassoSolution:
        """Solve for every target y, given `correlations` = A'y of shape (..., atom_count, target_count).

        `weights` broadcasts against `correlations`; an infinite weight fixes its coefficient at zero. The iteration
        stops when no target's coefficients change by more than `tolerance` times their norm in one step.
        """
        dtype = self._step_matrix.dtype
        threshold = np.asarray(self._threshold * (1 if weights is None else weights), dtype)
        ridge_solution = (self._step_matrix.astype(np.float64) @ correlations / self._coupling).astype(dtype)
        sparse_x = np.zeros_like(ridge_solution)
        state = np.zeros_like(ridge_solution)  # the sparse copy of x plus its multiplier
        for iteration in range(1, max_iterations + 1):
            gap = ridge_solution + self._step_matrix @ (2 * sparse_x - state) - sparse_x
            state += _RELAXATION * gap
            sparse_x = np.maximum(state - threshold, 0) if self._non_negative else soft_threshold(state, threshold)
            if iteration % _CONVERGENCE_CHECK_INTERVAL == 0:
                gap_norms = np.linalg.norm(gap, axis=-2)
                coefficient_norms = np.linalg.norm(sparse_x, axis=-2)
                if np.all(gap_norms <= tolerance * np.maximum(coefficient_norms, 1e-2)):
                    return LassoSolution(sparse_x, iteration, True)
        return LassoSolution(sparse_x, max_iterations, False)
