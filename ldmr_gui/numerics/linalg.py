"""Small linear algebra routines."""

import numpy as np

from ldmr_gui.utils.array_types import FloatArray, IndexArray


def l2_normalize(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-20)[..., None]


def compute_class_means(rows: FloatArray, class_indices: IndexArray) -> FloatArray:
    """Return the mean of each class's `rows`, with shape (class_count, column_count). No class may be empty."""
    order, starts, counts = compute_group_layout(class_indices)
    return np.add.reduceat(rows[order], starts) / counts[:, None].astype(rows.dtype)


def compute_group_layout(values: IndexArray) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the stable sort order of the non-negative `values`, and each group's start index and size in it.

    The starts and sizes have one element for each integer from 0 to `values.max()`.
    """
    counts = np.bincount(values)
    return np.argsort(values, kind="stable"), np.cumsum(counts) - counts, counts


def solve_ridge(gram: FloatArray, penalties: FloatArray | float, right_hand_side: FloatArray) -> FloatArray:
    """Return (gram + diag(penalties))⁻¹ right_hand_side in double precision, for `gram` of shape (n, n)."""
    matrix = gram.astype(np.float64)
    matrix[np.diag_indices_from(matrix)] += penalties
    return np.linalg.solve(matrix, right_hand_side)
