"""Pairwise distances and nearest-neighbor search."""

import numpy as np

from ldmr_gui.utils.array_types import BoolArray, FloatArray, IndexArray


def compute_squared_distances(samples: FloatArray) -> FloatArray:
    """Return the squared Euclidean distances between the columns of `samples`, with shape (node_count, node_count)."""
    gram = samples.T @ samples
    squared_norms = gram.diagonal()
    return np.maximum(squared_norms[:, None] + squared_norms - 2 * gram, 0)


def find_nearest_neighbors(distances: FloatArray, neighbor_count: int) -> IndexArray:
    """Return the indices of the smallest off-diagonal `distances` in each row, unsorted.

    The result has shape (node_count, min(neighbor_count, node_count - 1)).
    """
    neighbor_count = min(neighbor_count, len(distances) - 1)
    masked_distances = distances.copy()
    np.fill_diagonal(masked_distances, np.inf)
    return np.argpartition(masked_distances, neighbor_count - 1, axis=1)[:, :neighbor_count].copy()


def compute_neighbor_mask(distances: FloatArray, neighbor_count: int) -> BoolArray:
    """Return a symmetric mask that is True where either node is among the other's `neighbor_count` nearest."""
    is_neighbor = np.zeros(distances.shape, bool)
    np.put_along_axis(is_neighbor, find_nearest_neighbors(distances, neighbor_count), True, axis=1)
    return is_neighbor | is_neighbor.T


def scatter_to_columns(values: FloatArray, neighbor_indices: IndexArray) -> FloatArray:
    """Return the (node_count, node_count) matrix whose column i holds `values[i]` in the rows `neighbor_indices[i]`."""
    matrix = np.zeros((len(values), len(values)), np.float32)
    np.put_along_axis(matrix, neighbor_indices, values, axis=1)
    return matrix.T
