"""Placement of text labels beside boxes, without overlaps and stable between frames."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ldmr_gui.utils.array_types import FloatArray

type Rect = tuple[float, float, float, float]  # left, top, right, bottom

GAP_PX = 3.0  # between a label and its box
HYSTERESIS_PX = 6.0  # the clearance that a displaced label requires to return to its default position
RING_COUNT = 3  # the number of distances from the box at which candidates are generated
BOX_OVERLAP_COST = 400.0  # pixels of displacement that are equivalent to lying entirely on a box
MAX_RETAINED_BOX_OVERLAP = 0.5  # fraction of a label's area; above it, the label is repositioned
# Positions along an edge, in units of the label's size from the edge's center.
_EDGE_OFFSETS = (0, -0.25, 0.25, -0.5, 0.5, -1, 1)


class LabelRequest(NamedTuple):
    """A label of `width` x `height` pixels for `box`. `key` identifies it across frames."""

    key: Hashable
    box: Rect
    width: float
    height: float


class LabelPlacer:
    """Positions labels so that no two overlap and all are inside the bounds.

    A label is centered below its box by default. A displaced label keeps its offset from the box until it collides, or
    until the default position is clear by `HYSTERESIS_PX`.
    """

    def __init__(self) -> None:
        self._offset_by_key: dict[Hashable, FloatArray] = {}

    def place_labels(self, requests: Sequence[LabelRequest], bounds: Rect) -> list[Rect | None]:
        """Return a rectangle for each of `requests`, or None if `bounds` has no free space for that label.

        In a collision, the earlier request keeps its position.
        """
        if not requests:
            self._offset_by_key = {}
            return []
        boxes = np.array([request.box for request in requests], float)
        sizes = np.array([(request.width, request.height) for request in requests], float)
        anchors = np.column_stack([(boxes[:, 0] + boxes[:, 2] - sizes[:, 0]) / 2, boxes[:, 3] + GAP_PX])
        offsets = np.array([self._offset_by_key.get(request.key, (0, 0)) for request in requests], float)
        rects = _create_rects(anchors + offsets, sizes, bounds)

        # A displaced label returns only to a position that no box and no other label occupies.
        default_rects = _create_rects(anchors, sizes, bounds)
        clearances = _compute_overlaps(default_rects + HYSTERESIS_PX * np.array([-1, -1, 1, 1]), rects)
        np.fill_diagonal(clearances, 0)
        can_return = ~clearances.any(1) & ~_compute_overlaps(default_rects, boxes).any(1)
        rects[can_return] = default_rects[can_return]
        offsets[can_return] = 0

        fits_bounds = (sizes <= np.subtract(bounds[2:], bounds[:2])).all(1)
        box_overlaps = _compute_overlaps(rects, boxes).sum(1) / sizes.prod(1)
        is_placed = fits_bounds & (box_overlaps <= MAX_RETAINED_BOX_OVERLAP)
        collisions = np.tril(_compute_overlaps(rects, rects) > 0, -1)
        for index in np.flatnonzero(collisions.any(1)):
            is_placed[index] &= not (collisions[index] & is_placed).any()
        for index in np.flatnonzero(fits_bounds & ~is_placed):
            rect = _search_position(boxes[index], sizes[index], rects[index], rects[is_placed], boxes, bounds)
            if rect is not None:
                rects[index] = rect
                offsets[index] = rect[:2] - anchors[index]
                is_placed[index] = True
        self._offset_by_key = {request.key: offset for request, offset in zip(requests, offsets, strict=True)}
        return [tuple(rect) if has_rect else None for rect, has_rect in zip(rects.tolist(), is_placed, strict=True)]


def _search_position(
    box: FloatArray, size: FloatArray, previous_rect: FloatArray, labels: FloatArray, boxes: FloatArray, bounds: Rect
) -> FloatArray | None:
    """Return the rectangle of lowest cost that overlaps none of `labels`, near `box` or else anywhere in `bounds`."""
    for list_positions in (_list_adjacent_positions, _list_grid_positions):
        candidates = _create_rects(list_positions(box, size, bounds), size, bounds)
        candidates = candidates[~_compute_overlaps(candidates, labels).any(1)]
        if len(candidates):
            gaps_before = box[:2] - candidates[:, 2:]
            gaps_after = candidates[:, :2] - box[2:]
            gaps = gaps_before.clip(0) + gaps_after.clip(0)
            center_offsets = (candidates[:, :2] + candidates[:, 2:] - box[:2] - box[2:]) / 2
            costs = (
                2 * np.hypot(*gaps.T)
                + 0.3 * np.abs(center_offsets[:, 0])
                + 0.1 * np.hypot(*(candidates[:, :2] - previous_rect[:2]).T)
                + BOX_OVERLAP_COST * _compute_overlaps(candidates, boxes).sum(1) / size.prod()
            )
            best_rect: FloatArray = candidates[costs.argmin()]
            return best_rect
    return None


def _list_adjacent_positions(box: FloatArray, size: FloatArray, _bounds: Rect) -> FloatArray:
    """Return top left corners along the four edges of `box`, with shape (position_count, 2)."""
    left, top, right, bottom = box.tolist()
    width, height = size.tolist()
    center_x = (left + right - width) / 2
    center_y = (top + bottom - height) / 2
    positions = []
    for ring_index in range(RING_COUNT):
        distance = GAP_PX + ring_index * (height + GAP_PX)
        for offset in _EDGE_OFFSETS:
            x = center_x + offset * width
            y = center_y + offset * height
            positions += [(x, bottom + distance), (x, top - distance - height)]
            positions += [(right + distance, y), (left - distance - width, y)]
    return np.array(positions)


def _list_grid_positions(_box: FloatArray, size: FloatArray, bounds: Rect) -> FloatArray:
    """Return top left corners on a grid that covers `bounds`, with shape (position_count, 2)."""
    columns = np.arange(bounds[0], bounds[2], size[0] / 2 + 1)
    rows = np.arange(bounds[1], bounds[3], size[1] + 1)
    return np.column_stack([np.tile(columns, len(rows)), np.repeat(rows, len(columns))])


def _create_rects(positions: FloatArray, sizes: FloatArray, bounds: Rect) -> FloatArray:
    """Return rectangles of `sizes` with shape (count, 4), whose top left `positions` are clamped to `bounds`."""
    top_lefts = positions.clip(max=bounds[2:] - sizes).clip(min=bounds[:2])
    return np.hstack([top_lefts, top_lefts + sizes])


def _compute_overlaps(rects: FloatArray, other_rects: FloatArray) -> FloatArray:
    """Return the area of each pairwise intersection, with shape (len(rects), len(other_rects))."""
    top_lefts = rects[:, None, :2].clip(min=other_rects[:, :2])
    bottom_rights = rects[:, None, 2:].clip(max=other_rects[:, 2:])
    extents = (bottom_rights - top_lefts).clip(0)
    areas: FloatArray = extents[..., 0] * extents[..., 1]
    return areas
