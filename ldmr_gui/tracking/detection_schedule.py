"""The search for new faces in a stream of frames, limited to the regions that have changed.

A coarse pass over the whole frame finds the large faces. Tiles at a finer scale find the rest, down to
`MIN_FACE_HEIGHT`. The cost of a search therefore follows the motion in the scene, and not the frame's size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from ldmr_gui.detection.backends import Detection
from ldmr_gui.detection.face_detector import FAST_DETECTION_SIDE, FaceDetector
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.scene_changes import CELL_SIDE, find_changed_cells
from ldmr_gui.utils.array_types import BoolArray, GrayImage, ImageArray

MIN_FACE_HEIGHT = 32  # frame pixels
TILE_SCALE = 0.75  # at which both detectors find nine in ten faces of `MIN_FACE_HEIGHT`
MIN_TILE_SIDE = 480  # frame pixels
MAX_TILES_PER_SIDE = 4
TILE_MARGIN_FACTOR = 0.6  # of the smallest face that the coarse pass detects
HEAD_RADIUS = 1.1  # in face sizes; a change within this distance of a tracked face is attributed to it
COARSE_REFRESH_SECONDS = 1.0  # an unchanged area is searched again after this interval, in case a face was missed
TILE_REFRESH_SECONDS = 8.0


class _SearchSettings(NamedTuple):
    """The minimum intervals between two searches of a changed area, and the limits of a tile search."""

    coarse_interval_seconds: float
    tile_interval_seconds: float
    max_tile_count: int
    """Per real-time search."""
    refresh_scale: float
    """The scale of a refresh, which is rare enough to cost more than `TILE_SCALE`."""


YUNET_SETTINGS = _SearchSettings(0.05, 0.15, 4, 1.0)
HAAR_SETTINGS = _SearchSettings(0.09, 0.9, 1, TILE_SCALE)  # the cascade takes about five times as long per pixel


class _DueCells(NamedTuple):
    """A rectangle of thumbnail cells. A refresh searches a whole area, whether or not it has changed."""

    column: int
    row: int
    width: int
    height: int
    is_refresh: bool


@dataclass(eq=False)
class _SearchArea:
    """A rectangle of thumbnail `cells`, with its content at the time of its last search."""

    cells: tuple[slice, slice]
    interval_seconds: float
    refresh_seconds: float
    reference_thumbnail: GrayImage | None = None
    last_search_seconds: float = -math.inf
    last_refresh_seconds: float = -math.inf

    def claim_due_cells(self, thumbnail: GrayImage, untracked_mask: BoolArray, seconds: float) -> _DueCells | None:
        """Return the cells to search at timestamp `seconds` and record their search, or return None if none is due."""
        if seconds - self.last_search_seconds < self.interval_seconds:
            return None
        content = thumbnail[self.cells]
        is_refresh = seconds - self.last_refresh_seconds >= self.refresh_seconds
        if is_refresh or self.reference_thumbnail is None:
            due_mask = np.ones(content.shape, bool)
            self.last_refresh_seconds = seconds
        else:
            due_mask = find_changed_cells(content, self.reference_thumbnail) & untracked_mask[self.cells]
        if not due_mask.any():
            return None
        self.reference_thumbnail = content.copy()
        self.last_search_seconds = seconds
        column, row, width, height = cv2.boundingRect(due_mask.astype(np.uint8))
        return _DueCells(self.cells[1].start + column, self.cells[0].start + row, width, height, is_refresh)


class DetectionSchedule:
    """Searches the frames of one shot, which have `image_shape`, for faces. Not thread-safe."""

    def __init__(self, detector: FaceDetector, image_shape: tuple[int, ...]) -> None:
        self._detector = detector
        self._settings = YUNET_SETTINGS if detector.model_path else HAAR_SETTINGS
        longer_side = max(image_shape[:2])
        row_count, column_count = (length // CELL_SIDE for length in image_shape[:2])
        self._whole_frame = _SearchArea(np.s_[0:, 0:], self._settings.coarse_interval_seconds, COARSE_REFRESH_SECONDS)
        min_coarse_face_height = detector.min_face_height * longer_side / FAST_DETECTION_SIDE
        self._tile_margin = round(TILE_MARGIN_FACTOR * min_coarse_face_height)
        self._tiles: list[_SearchArea] = []
        if min_coarse_face_height > MIN_FACE_HEIGHT:
            max_cell_count = max(MIN_TILE_SIDE, longer_side / MAX_TILES_PER_SIDE) / CELL_SIDE
            self._tiles = [
                _SearchArea(cells, self._settings.tile_interval_seconds, TILE_REFRESH_SECONDS)
                for cells in product(
                    _split_range(row_count, max_cell_count), _split_range(column_count, max_cell_count)
                )
            ]

    def search_frame(
        self, frame: Frame, thumbnail: GrayImage, tracked_crops: Sequence[Crop], is_real_time: bool
    ) -> list[Detection]:
        """Return the candidates in the areas of `frame` that are due, possibly several per face.

        Changes at `tracked_crops` are ignored. With `is_real_time`, the tiles that exceed the budget of one search
        remain due, and the next search begins with them.
        """
        untracked_mask = _create_untracked_mask(thumbnail.shape, tracked_crops)
        detections = []
        if self._whole_frame.claim_due_cells(thumbnail, untracked_mask, frame.timestamp):
            detections += self._detector.detect_candidates(frame.image, FAST_DETECTION_SIDE)
        remaining_tile_count = self._settings.max_tile_count if is_real_time else len(self._tiles)
        for tile in sorted(self._tiles, key=lambda tile: tile.last_search_seconds):
            is_first_search = tile.reference_thumbnail is None
            if remaining_tile_count and (cells := tile.claim_due_cells(thumbnail, untracked_mask, frame.timestamp)):
                is_thorough = cells.is_refresh and not (is_real_time and is_first_search)
                scale = self._settings.refresh_scale if is_thorough else TILE_SCALE
                detections += self._search_cells(frame.image, cells, scale)
                remaining_tile_count -= 1
        return detections

    def _search_cells(self, image: ImageArray, cells: _DueCells, scale: float) -> list[Detection]:
        """Return the small faces that are centered in or near `cells`, detected at `scale`."""
        x, y, width, height = (CELL_SIDE * value for value in cells[:4])
        margin = self._tile_margin
        left = max(x - margin, 0)
        top = max(y - margin, 0)
        region = image[top : y + height + margin, left : x + width + margin]
        # Bilinear interpolation does not alias above a scale of one half, and is several times faster than averaging.
        scaled_region = cv2.resize(region, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
        detections = [
            detection.apply_transform(1 / scale, complex(left, top))
            for detection in self._detector.detect_candidates(scaled_region, max(scaled_region.shape))
        ]

        def is_inside_region(detection: Detection) -> bool:
            """A face that crosses the region's border is localized incorrectly."""
            tolerance = margin - abs(detection.eye_vector)
            offset = detection.center - complex(x + width / 2, y + height / 2)
            return abs(offset.real) <= width / 2 + tolerance and abs(offset.imag) <= height / 2 + tolerance

        return [*filter(is_inside_region, detections)]


def _split_range(length: int, max_part_length: float) -> list[slice]:
    """Return the fewest slices of equal length, at most `max_part_length`, that partition `range(length)`."""
    boundaries = np.linspace(0, length, math.ceil(length / max_part_length) + 1).round().astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def _create_untracked_mask(shape: tuple[int, ...], tracked_crops: Sequence[Crop]) -> BoolArray:
    """Return a mask of `shape` that is False within `HEAD_RADIUS` of each of `tracked_crops`."""

    def get_span(center: float, size: float, length: int) -> slice:
        radius = HEAD_RADIUS * size
        return slice(max(0, math.floor((center - radius) * length)), max(0, math.ceil((center + radius) * length)))

    mask = np.ones(shape, bool)
    for crop in tracked_crops:
        mask[get_span(crop.y, crop.height, shape[0]), get_span(crop.x, crop.width, shape[1])] = False
    return mask
