"""The k-nearest-neighbor graph."""

from dataclasses import dataclass

import numpy as np

from ldmr_gui.graphs.base import Graph
from ldmr_gui.graphs.convergence import ConvergenceMonitor
from ldmr_gui.graphs.neighbors import compute_neighbor_mask, compute_squared_distances
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter


@dataclass(kw_only=True, eq=False)
class KNN(Graph):
    """Heat kernel weights on the edges to each face's `count` nearest neighbors.

    The kernel width is the mean squared length of those edges.
    """

    count: int = parameter(
        4,
        "Neighbors k",
        "Each face is connected to its k nearest neighbors, with weights exp(−‖xᵢ − xⱼ‖² / σ²).",
        1,
        200,
    )

    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        squared_distances = compute_squared_distances(samples)
        is_neighbor = compute_neighbor_mask(squared_distances, self.count)
        return np.where(
            is_neighbor, np.exp(-squared_distances / np.maximum(squared_distances[is_neighbor].mean(), 1e-12)), 0
        )

    def _get_reconstruction_weights(self, node: int) -> FloatArray:
        """Return the kernel weights of `node` normalized to sum to 1, since they are not regression coefficients."""
        weights = super()._get_reconstruction_weights(node)
        return weights / np.maximum(weights.sum(), 1e-12)
