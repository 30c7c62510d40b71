"""Comparison of frames by their thumbnails: which cells have changed, and whether there was a cut."""

import cv2
import numpy as np

from ldmr_gui.utils.array_types import BoolArray, GrayImage

CELL_SIDE = 8  # frame pixels per thumbnail pixel
MIN_CELL_DIFFERENCE = 12  # gray levels; sensor and compression noise average to less within a cell
CUT_GRID_SIDE = 40
MAX_CAMERA_SHIFT = 6  # cells of the cut grid, between two frames of one shot
MIN_CUT_DIFFERENCE = 8  # mean gray levels; the correlation of two nearly uniform frames is noise
MIN_SHOT_CORRELATION = 0.6


def create_thumbnail(gray: GrayImage) -> GrayImage:
    """Return the mean of each complete cell of `gray`, with shape (height // CELL_SIDE, width // CELL_SIDE)."""
    row_count, column_count = (max(1, length // CELL_SIDE) for length in gray.shape)
    complete_cells = gray[: row_count * CELL_SIDE, : column_count * CELL_SIDE]
    return cv2.resize(complete_cells, (column_count, row_count), interpolation=cv2.INTER_AREA)


def find_changed_cells(thumbnail: GrayImage, reference_thumbnail: GrayImage) -> BoolArray:
    """Return a mask of the cells that differ by more than noise between two thumbnails of equal shape."""
    return cv2.absdiff(thumbnail, reference_thumbnail) >= MIN_CELL_DIFFERENCE


def is_cut(previous_thumbnail: GrayImage, thumbnail: GrayImage) -> bool:
    """Return whether two thumbnails differ by more than a camera movement and a change of exposure."""
    previous_grid, grid = (
        cv2.resize(image, (CUT_GRID_SIDE, CUT_GRID_SIDE), interpolation=cv2.INTER_AREA)
        for image in (previous_thumbnail, thumbnail)
    )
    if np.mean(cv2.absdiff(previous_grid, grid)) < MIN_CUT_DIFFERENCE:
        return False
    center = previous_grid[MAX_CAMERA_SHIFT:-MAX_CAMERA_SHIFT, MAX_CAMERA_SHIFT:-MAX_CAMERA_SHIFT]
    # OpenCV defines the correlation with a uniform template as 1.
    return not np.ptp(center) or bool(
        cv2.matchTemplate(grid, center, cv2.TM_CCOEFF_NORMED).max() < MIN_SHOT_CORRELATION
    )
