"""The two structure terms of SPLRR: local affinity (eq. 5) and distant repulsion (eq. 7)."""

import numpy as np

from ldmr_gui.graphs.neighbors import compute_neighbor_mask
from ldmr_gui.utils.array_types import FloatArray


def compute_affinity_laplacian(distances: FloatArray, neighbor_count: int, kernel_width: float) -> FloatArray:
    """Return L1, the Laplacian of the heat kernel in eq. 5. The paper's `kernel_width` is 0.1.

    `distances` holds squared distances. It and the result have shape (node_count, node_count).
    """
    return _compute_laplacian(_compute_heat_kernel(distances, neighbor_count, kernel_width))


def compute_repulsion_laplacian(distances: FloatArray, neighbor_count: int, kernel_width: float) -> FloatArray:
    """Return L2, the Laplacian of the weights in eq. 7, from squared `distances` of shape (node_count, node_count).

    The weights are positive, so minimizing this term attracts neighbors, despite its name.
    """
    return _compute_laplacian(distances * _compute_heat_kernel(distances, neighbor_count, kernel_width))


def _compute_heat_kernel(distances: FloatArray, neighbor_count: int, kernel_width: float) -> FloatArray:
    """Return Gaussian weights between neighbors. The variance scales with their mean squared distance."""
    is_neighbor = compute_neighbor_mask(distances, neighbor_count)
    variance = kernel_width**2 * float(distances[is_neighbor].mean() / np.log(10 * neighbor_count))
    weights = np.zeros_like(distances)
    weights[is_neighbor] = np.exp(-distances[is_neighbor] / max(2 * variance, 1e-12))
    return weights


def _compute_laplacian(weights: FloatArray) -> FloatArray:
    return np.diag(weights.sum(axis=1)) - weights
