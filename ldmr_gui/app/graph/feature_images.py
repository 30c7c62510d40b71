"""Renders a column of X, XZ or E as an image, in the layout of its features. No widgets."""

from functools import cache
from math import ceil, isqrt

import numpy as np

from ldmr_gui.graphs.features import ORIENTATION_BIN_COUNT
from ldmr_gui.utils.array_types import FloatArray, IndexArray

# Red for negative, black for zero, and white for positive values, so that a pixel column looks like a photo.
_NEGATIVE_RGB = np.array([1, 0.35, 0.2], np.float32)
_CELL_SIZE_PX = 27
_IMAGE_SIZE_PX = 288


def render_features(values: FloatArray, features: str, max_value: float) -> FloatArray:
    """Return an RGB image in [0, 1] of `values`, of shape (feature_count,), at full brightness for ±`max_value`.

    Pixels keep their positions, an embedding fills a grid row by row, and each gradient histogram is a rose plot.
    """
    scaled_values = np.clip(values / max(max_value, 1e-12), -1, 1)
    if features == "gradients":
        feature_indices, radii = _compute_rose_layout(isqrt(len(values) // ORIENTATION_BIN_COUNT))
        image = scaled_values[feature_indices]
        # The area of a sector is proportional to its magnitude.
        image = (
            np.sign(image) * np.clip((np.abs(image) ** 0.5 - radii) * _CELL_SIZE_PX / 2, 0, 1) * np.abs(image) ** 0.5
        )
    else:
        row_count = max(count for count in range(1, isqrt(len(values)) + 1) if len(values) % count == 0)
        grid = scaled_values.reshape(row_count, -1)
        image = np.kron(grid, np.ones([ceil(_IMAGE_SIZE_PX / count) for count in grid.shape], np.float32))
    return np.where(image[..., None] < 0, -image[..., None] * _NEGATIVE_RGB, image[..., None])


@cache
def _compute_rose_layout(cells_per_side: int) -> tuple[IndexArray, FloatArray]:
    """Return the feature index of each pixel, and its distance from its cell's center in half cell sizes."""
    (cell_rows, cell_columns), offsets = np.divmod(np.indices((cells_per_side * _CELL_SIZE_PX,) * 2), _CELL_SIZE_PX)
    offset_y, offset_x = (offsets - _CELL_SIZE_PX // 2) / (_CELL_SIZE_PX / 2)
    bin_indices = np.round(np.arctan2(offset_y, offset_x) * ORIENTATION_BIN_COUNT / (2 * np.pi)).astype(int)
    feature_indices = (bin_indices % ORIENTATION_BIN_COUNT * cells_per_side + cell_rows) * cells_per_side + cell_columns
    return feature_indices, np.hypot(offset_x, offset_y).astype(np.float32)
