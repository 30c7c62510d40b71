"""Two solvers for  min ‖Z‖_* + λ‖E‖₁ + a structure term,  subject to X = XZ + E.

The optimal Z lies in the row space of X. Both work in an orthonormal basis of it, where X'X is diagonal and Z has at
most as many rows as there are features. The nuclear norm is the same in any orthonormal basis.
"""

import numpy as np

from ldmr_gui.graphs.convergence import ConstraintResiduals, ConvergenceMonitor, LowRankIterate
from ldmr_gui.numerics.block_inverse import invert_positive_definite
from ldmr_gui.numerics.proximal import shrink_singular_values, soft_threshold
from ldmr_gui.utils.array_types import FloatArray

_RELAXATION = 1.7
_DATA_PENALTY_PER_LAMBDA = 300
_SPLIT_PENALTY = 5
_SMOOTHNESS_PENALTY = 2

_INITIAL_PENALTY_PER_LAMBDA = 4  # with the paper's mu of 1e-6, E stays 0 for about 150 iterations
_PENALTY_GROWTH_FACTOR = 1.1
_MAX_PENALTY = 1e10


def solve_structured_lrr(
    samples: FloatArray,
    error_weight: float,
    laplacian: FloatArray,
    tolerance: float,
    max_iterations: int,
    monitor: ConvergenceMonitor,
) -> FloatArray:
    """Solve eq. 8, with the structure term tr(Z `laplacian` Z'), by over-relaxed ADMM, and return Z.

    `samples` is X, with shape (feature_count, node_count), and `error_weight` is λ. `laplacian` and Z have shape
    (node_count, node_count). Z is split into two auxiliary variables, J for the nuclear norm and one for the
    structure term, so that every update has a closed form.
    """
    eigenvalues, basis, dictionary = _compute_row_space(samples)
    identity = np.eye(len(laplacian), dtype=samples.dtype)
    smoothing_matrix = invert_positive_definite(
        identity + 2 / _SMOOTHNESS_PENALTY * laplacian, monitor.progress, "Solving"
    )
    data_penalty = _DATA_PENALTY_PER_LAMBDA * error_weight
    diagonal = data_penalty * eigenvalues[:, None] + _SPLIT_PENALTY + _SMOOTHNESS_PENALTY
    # Each state is a variable plus its scaled multiplier; the variable is its term's proximal step from the state.
    error = np.zeros_like(samples)
    error_state = np.zeros_like(samples)
    low_rank, low_rank_state, smooth, smooth_state = np.zeros((4, *basis.T.shape), samples.dtype)
    for _ in range(max_iterations):
        coefficients = (
            data_penalty * (dictionary.T @ (samples + error_state - 2 * error))
            + _SPLIT_PENALTY * (2 * low_rank - low_rank_state)
            + _SMOOTHNESS_PENALTY * (2 * smooth - smooth_state)
        ) / diagonal
        data_residual = samples - dictionary @ coefficients - error
        split_residual = coefficients - low_rank
        smooth_residual = coefficients - smooth
        largest_residual = max(split_residual, smooth_residual, key=_compute_frobenius_norm)
        monitor.record_iterate(LowRankIterate(basis, coefficients, error))
        if monitor.check_convergence(
            _compute_relative_residuals(data_residual, largest_residual, coefficients), tolerance
        ):
            break
        error_state += _RELAXATION * data_residual
        low_rank_state += _RELAXATION * split_residual
        smooth_state += _RELAXATION * smooth_residual
        error = soft_threshold(error_state, error_weight / data_penalty)
        low_rank = shrink_singular_values(low_rank_state.T, 1 / _SPLIT_PENALTY).T
        smooth = smooth_state @ smoothing_matrix
    return basis @ coefficients


def solve_bounded_lrr(
    samples: FloatArray,
    error_weight: float,
    structure_bound: float,
    tolerance: float,
    max_iterations: int,
    monitor: ConvergenceMonitor,
) -> FloatArray:
    """Return Z by the paper's Algorithm 1, whose structure term is `structure_bound` ‖Z‖² (eq. 11).

    `samples` is X, with shape (feature_count, node_count), and `error_weight` is λ. Z has shape
    (node_count, node_count). A `structure_bound` of 0 gives LRR.
    """
    eigenvalues, basis, dictionary = _compute_row_space(samples)
    error = np.zeros_like(samples)
    data_multiplier = np.zeros_like(samples)
    coefficients = np.zeros(basis.T.shape, samples.dtype)
    split_multiplier = np.zeros_like(coefficients)
    mu = _INITIAL_PENALTY_PER_LAMBDA * error_weight
    for _ in range(max_iterations):
        quadratic_weight = 2 * structure_bound + mu
        low_rank = shrink_singular_values(
            (mu * coefficients + split_multiplier).T / quadratic_weight, 1 / quadratic_weight
        ).T
        target = samples + data_multiplier / mu
        coefficients = (dictionary.T @ (target - error) + low_rank - split_multiplier / mu) / (1 + eigenvalues[:, None])
        reconstruction = dictionary @ coefficients
        error = soft_threshold(target - reconstruction, error_weight / mu)
        data_residual = samples - reconstruction - error
        split_residual = coefficients - low_rank
        data_multiplier += mu * data_residual
        split_multiplier += mu * split_residual
        mu = min(_PENALTY_GROWTH_FACTOR * mu, _MAX_PENALTY)
        monitor.record_iterate(LowRankIterate(basis, coefficients, error))
        if monitor.check_convergence(
            _compute_relative_residuals(data_residual, split_residual, coefficients), tolerance
        ):
            break
    return basis @ coefficients


def _compute_row_space(samples: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the nonzero squared singular values of X = `samples`, its right singular vectors V, and XV."""
    float64_samples = samples.astype(np.float64)
    is_wide = float64_samples.shape[0] < float64_samples.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(
        float64_samples @ float64_samples.T if is_wide else float64_samples.T @ float64_samples
    )
    is_nonzero = eigenvalues > 1e-10
    eigenvalues = eigenvalues[is_nonzero]
    eigenvectors = eigenvectors[:, is_nonzero]
    basis = (float64_samples.T @ eigenvectors / np.sqrt(eigenvalues) if is_wide else eigenvectors).astype(samples.dtype)
    return eigenvalues.astype(samples.dtype), basis, samples @ basis


def _compute_relative_residuals(
    data_residual: FloatArray, split_residual: FloatArray, coefficients: FloatArray
) -> ConstraintResiduals:
    samples_norm = data_residual.shape[1] ** 0.5  # X has unit columns
    return ConstraintResiduals(
        _compute_frobenius_norm(data_residual) / samples_norm,
        _compute_frobenius_norm(split_residual) / max(_compute_frobenius_norm(coefficients), 1e-3),
    )


def _compute_frobenius_norm(matrix: FloatArray) -> float:
    return float(np.linalg.norm(matrix))
