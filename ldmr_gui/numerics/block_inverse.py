"""Cancelable inversion of a large matrix. One LAPACK call for 5,000 faces would block for many seconds."""

import numpy as np

from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

_BLOCK_SIZE = 256
_FLUSH_THRESHOLD = 1e-18  # products of smaller numbers are subnormal in single precision, and very slow


def invert_positive_definite(matrix: FloatArray, progress: Progress = NULL_PROGRESS, message: str = "") -> FloatArray:
    """Return the inverse of `matrix` (n, n) by block Gauss-Jordan elimination, reporting `message` per block.

    `matrix` must be positive definite, so that no pivoting is needed.
    """
    inverse = matrix.copy()
    for block_start in range(0, len(inverse), _BLOCK_SIZE):
        progress.report_step(0, 0, message)
        block = slice(block_start, block_start + _BLOCK_SIZE)
        pivot_columns = _flush_to_zero(inverse[:, block])
        inverse[:, block] = np.eye(len(inverse), pivot_columns.shape[1], -block_start)
        pivot_inverse = _flush_to_zero(np.linalg.inv(pivot_columns[block]))
        pivot_rows = _flush_to_zero(pivot_inverse @ _flush_to_zero(inverse[block]))
        inverse -= pivot_columns @ pivot_rows
        inverse[block] = pivot_rows
    return _flush_to_zero(inverse)


def _flush_to_zero(values: FloatArray) -> FloatArray:
    return values * (np.abs(values) > _FLUSH_THRESHOLD)
