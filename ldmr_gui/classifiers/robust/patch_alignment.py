"""Per-cell alignment of gallery images to a probe."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ldmr_gui.classifiers.robust.descriptors import SHAPE_GRID, TEXTURE_GRID, compute_cell_norms, normalize_cells
from ldmr_gui.utils.array_types import FloatArray, IndexArray, Int8Array

SHIFT_COST = 0.035  # fraction of the correlation that each pixel of shift costs
GLOBAL_SHIFT_WEIGHT = 1.0  # weight of the mean correlation over all cells in selecting a cell's shift

_CELL_TOPS, _CELL_LEFTS = np.mgrid[
    0 : SHAPE_GRID.height : SHAPE_GRID.cell_shape[0], 0 : SHAPE_GRID.width : SHAPE_GRID.cell_shape[1]
].reshape(2, -1)
_PIXEL_COORDINATES = np.dstack(np.meshgrid(range(TEXTURE_GRID.width), range(TEXTURE_GRID.height))).astype(np.float32)


class CellAligner:
    """Searches all shifts of up to `max_shift` pixels for each cell of the shape map `probe`."""

    def __init__(self, probe: Int8Array, max_shift: int) -> None:
        self._max_shift = max_shift
        shift_grid = np.mgrid[-max_shift : max_shift + 1, -max_shift : max_shift + 1].reshape(2, -1)
        self._shifts = shift_grid.T[np.hypot(*shift_grid) < max_shift + 0.5]
        row_offsets, column_offsets = self._shifts.T[:, :, None]
        self._shifted_probe_cells = normalize_cells(
            self._extract_shifted_cells(probe[None], np.zeros_like(row_offsets), row_offsets, column_offsets)
        ).transpose(1, 2, 0)
        self._shift_discounts = (1 - SHIFT_COST * np.hypot(*self._shifts.T)).astype(np.float32)

    def find_best_shifts(self, shapes: Int8Array) -> tuple[FloatArray, IndexArray]:
        """Return each cell's correlation with the probe at its best shift, and that shift as (row, column) offsets.

        `shapes` holds one shape map per image. The results have shapes (image_count, cell_count) and
        (image_count, cell_count, 2). Shifting the probe once replaces shifting every image in the opposite direction.
        """
        cells = SHAPE_GRID.split_cells(shapes).swapaxes(0, 1).astype(np.float32, order="C")
        correlations = (
            cells @ self._shifted_probe_cells * (self._shift_discounts / compute_cell_norms(cells)[..., None])
        )
        best_indices = (correlations + GLOBAL_SHIFT_WEIGHT * correlations.mean(0)).argmax(-1)
        return np.take_along_axis(correlations, best_indices[..., None], -1)[..., 0].T, -self._shifts[best_indices.T]

    def align_cells(self, shapes: Int8Array, shifts: IndexArray) -> FloatArray:
        """Return the normalized cells of `shapes` at `shifts`, with shape (image_count, cell_count, value_count)."""
        return normalize_cells(
            self._extract_shifted_cells(shapes, np.arange(len(shapes))[:, None], shifts[..., 0], shifts[..., 1])
        )

    def _extract_shifted_cells(
        self, shapes: Int8Array, image_indices: IndexArray, row_offsets: IndexArray, column_offsets: IndexArray
    ) -> FloatArray:
        """Return the cells of `shapes[image_indices]` at the given offsets, zero-padded beyond the border."""
        padding = self._max_shift
        channels = SHAPE_GRID.channels
        padded_maps = np.zeros(
            (len(shapes), SHAPE_GRID.height + 2 * padding, (SHAPE_GRID.width + 2 * padding) * channels), shapes.dtype
        )
        interior = padded_maps[
            :, padding : padding + SHAPE_GRID.height, padding * channels : (padding + SHAPE_GRID.width) * channels
        ]
        interior[:] = shapes.reshape(interior.shape)
        windows = sliding_window_view(
            padded_maps, (SHAPE_GRID.cell_shape[0], SHAPE_GRID.cell_shape[1] * channels), (1, 2)
        )
        cells = windows[
            image_indices, _CELL_TOPS + padding + row_offsets, (_CELL_LEFTS + padding + column_offsets) * channels
        ]
        return cells.reshape(*cells.shape[:2], -1)


def warp_by_cell_shifts[Array: np.ndarray](image: Array, shifts: IndexArray) -> Array:
    """Warp `image` by the displacement field interpolated from `shifts`, which has shape (cell_count, 2).

    `image` has the height and width of `TEXTURE_GRID`, and `shifts` is in pixels of `SHAPE_GRID`.
    """
    displacements = shifts[:, ::-1].reshape(SHAPE_GRID.rows, SHAPE_GRID.columns, 2) * np.float32(
        TEXTURE_GRID.height / SHAPE_GRID.height
    )
    source_coordinates = _PIXEL_COORDINATES + cv2.resize(displacements.astype(np.float32), image.shape[::-1])
    return cv2.remap(image, source_coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
