"""Graphs that represent each face as a sparse combination of the others: l1, SPG and LNP."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ldmr_gui.graphs.base import Graph
from ldmr_gui.graphs.convergence import ConvergenceMonitor
from ldmr_gui.graphs.neighbors import compute_squared_distances, find_nearest_neighbors, scatter_to_columns
from ldmr_gui.numerics.lasso import Lasso, LassoSolution
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.concurrency import parallel_map
from ldmr_gui.utils.parameters import parameter

_MAX_BATCH_ELEMENTS = 200_000  # keeps a batch in the CPU cache, and bounds the cancellation latency
_MAX_ITERATIONS = 3000


def _create_penalty_parameter(default: float) -> Any:
    return parameter(
        default,
        "Sparsity penalty λ",
        "λ in the lasso min ‖xᵢ − Xz‖² + λ‖z‖₁: a higher value gives fewer edges.",
        1e-5,
        1,
    )


@dataclass(kw_only=True, eq=False)
class L1Graph(Graph):
    """The l1 graph: a lasso regression of each face on all the others."""

    lam: float = _create_penalty_parameter(0.01)

    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        gram = samples.T @ samples
        lasso = Lasso(gram, self.lam)

        def solve_batch(nodes: IndexArray) -> LassoSolution:
            is_self = np.arange(len(gram))[:, None] == nodes
            return lasso.solve_targets(gram[:, nodes], np.where(is_self, np.inf, 1), max_iterations=_MAX_ITERATIONS)

        return np.hstack(_solve_in_batches(solve_batch, len(gram), len(gram) * 4, monitor))


@dataclass(kw_only=True, eq=False)
class SPG(Graph):
    """The sparse probability graph: a non-negative lasso over the nearest faces."""

    lam: float = _create_penalty_parameter(0.001)
    share: float = parameter(
        0.1,
        "Neighbor fraction",
        "The fraction of all faces, the nearest to xᵢ, whose coefficients in z may be nonzero.",
        0.001,
        0.25,
    )

    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        gram = samples.T @ samples
        neighbor_indices = find_nearest_neighbors(
            compute_squared_distances(samples), max(round(self.share * len(gram)), 1)
        )

        def solve_batch(nodes: IndexArray) -> LassoSolution:
            lasso = Lasso(_extract_submatrices(gram, neighbor_indices[nodes]), self.lam, non_negative=True)
            return lasso.solve_targets(
                gram[nodes[:, None], neighbor_indices[nodes], None], max_iterations=_MAX_ITERATIONS
            )

        return scatter_to_columns(
            np.vstack(_solve_in_batches(solve_batch, len(gram), neighbor_indices.shape[1] ** 2, monitor))[..., 0],
            neighbor_indices,
        )


@dataclass(kw_only=True, eq=False)
class LNP(Graph):
    """Linear neighborhood propagation: each face as the closest convex combination of its `count` nearest neighbors."""

    count: int = parameter(
        40,
        "Neighbors k",
        "Each face is reconstructed from its k nearest neighbors: min ‖xᵢ − Σ wⱼxⱼ‖² with w ≥ 0 and Σ wⱼ = 1.",
        1,
        200,
    )

    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        distances = compute_squared_distances(samples)
        neighbor_indices = find_nearest_neighbors(distances, self.count)

        def solve_batch(nodes: IndexArray) -> LassoSolution:
            # With C the Gram matrix of the differences from the face, the minimizer of w'Cw + (Σw - 1)² over w ≥ 0
            # is a multiple of the convex combination.
            neighbor_distances = distances[nodes[:, None], neighbor_indices[nodes], None]
            local_gram = (
                neighbor_distances + neighbor_distances.mT - _extract_submatrices(distances, neighbor_indices[nodes])
            ) / 2
            scaled_gram = local_gram / np.maximum(neighbor_distances.mean(axis=1, keepdims=True), 1e-6)
            return Lasso(scaled_gram + 1, 0, non_negative=True).solve_targets(
                np.ones_like(neighbor_distances), max_iterations=_MAX_ITERATIONS
            )

        weights = np.vstack(
            _solve_in_batches(solve_batch, len(neighbor_indices), neighbor_indices.shape[1] ** 2, monitor)
        )[..., 0]
        weight_sums = weights.sum(axis=1, keepdims=True).clip(1e-12)
        return scatter_to_columns(weights / weight_sums, neighbor_indices)


def _extract_submatrices(matrix: FloatArray, index_groups: IndexArray) -> FloatArray:
    """Return the principal submatrix of `matrix` for each row of `index_groups`."""
    return matrix[index_groups[:, :, None], index_groups[:, None, :]]


def _solve_in_batches(
    solve_batch: Callable[[IndexArray], LassoSolution],
    node_count: int,
    elements_per_node: int,
    monitor: ConvergenceMonitor,
) -> list[FloatArray]:
    """Call `solve_batch` in parallel on batches of node indices, and return the coefficients of each batch."""
    batches = np.array_split(
        np.arange(node_count), min(node_count, node_count * elements_per_node // _MAX_BATCH_ELEMENTS + 1)
    )
    batch_coefficients = []
    for solution in parallel_map(solve_batch, batches):
        batch_coefficients.append(solution.coefficients)
        if not solution.converged:
            monitor.mark_not_converged()
        monitor.progress.report_step(len(batch_coefficients), len(batches), "Solving")
    return batch_coefficients
