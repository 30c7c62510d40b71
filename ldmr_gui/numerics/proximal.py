"""Proximal operators and the nuclear norm. Matrix functions take one matrix or a stack, (..., rows, columns).

They decompose the Gram matrix of the columns, which for small, tall matrices is several times faster than an SVD.

`single_precision` is faster, and for faces accurate to about 1e-4. It needs SciPy, which is slow to import.
"""

import numpy as np

from ldmr_gui.numerics.symmetric_eigen import compute_eigh_float32
from ldmr_gui.utils.array_types import FloatArray


def soft_threshold(values: FloatArray, threshold: float | FloatArray) -> FloatArray:
    """Apply the proximal operator of `threshold` times the L1 norm to `values`."""
    return values - np.clip(values, -threshold, threshold)


def shrink_singular_values(matrices: FloatArray, threshold: float, single_precision: bool = False) -> FloatArray:
    """Apply the proximal operator of `threshold` times the nuclear norm to each of `matrices`."""
    grams = matrices.mT @ matrices
    eigenvalues, eigenvectors = compute_eigh_float32(grams) if single_precision else np.linalg.eigh(grams)
    shrink_factors = 1 - threshold / np.sqrt(np.maximum(eigenvalues, threshold * threshold))
    return matrices @ ((eigenvectors * shrink_factors[..., None, :]) @ eigenvectors.mT)


def compute_nuclear_norm(matrices: FloatArray, single_precision: bool = False) -> FloatArray:
    """Return the sum of the singular values of each of `matrices`, with shape (...,)."""
    if single_precision:
        eigenvalues = compute_eigh_float32(matrices.mT @ matrices, with_vectors=False)[0]
    else:
        float64_matrices = matrices.astype(np.float64)  # in float32, squaring loses the small singular values
        eigenvalues = np.linalg.eigvalsh(float64_matrices.mT @ float64_matrices)
    return np.sqrt(np.maximum(eigenvalues, 0), dtype=float).sum(-1)


def compute_polar_factor(matrices: FloatArray) -> FloatArray:
    """Return UV' of each matrix's SVD: a subgradient of the nuclear norm, with no singular value above 1."""
    float64_matrices = matrices.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(float64_matrices.mT @ float64_matrices)
    min_eigenvalue = 1e-10 * eigenvalues[..., -1:] + 1e-30
    return (
        float64_matrices
        @ ((eigenvectors / np.sqrt(np.maximum(eigenvalues, min_eigenvalue))[..., None, :]) @ eigenvectors.mT)
    ).astype(matrices.dtype)
