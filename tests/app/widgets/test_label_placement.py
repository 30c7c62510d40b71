"""Label placement: no overlaps, containment, and stability between frames."""

from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import QPointF, QRectF

from ldmr_gui.app.widgets.label_placement import GAP_PX, LabelPlacer, LabelRequest

BOUNDS = (0, 0, 920, 518)


def create_requests(positions, widths):
    return [
        LabelRequest(index, (x, y, x + 35, y + 40), width, 19)
        for index, ((x, y), width) in enumerate(zip(positions, widths, strict=True))
    ]


def to_qrect(rect):
    return QRectF(QPointF(*rect[:2]), QPointF(*rect[2:])).adjusted(1e-6, 1e-6, -1e-6, -1e-6)


@pytest.mark.parametrize("region_size", [(920, 518), (300, 150), (1, 1)])
def test_labels_of_moving_faces_never_overlap_or_leave_bounds(region_size):
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, region_size, (24, 2))
    widths = rng.uniform(50, 130, 24)
    placer = LabelPlacer()
    for _ in range(15):
        positions += rng.normal(0, 6, positions.shape)
        rects = [*map(to_qrect, placer.place_labels(create_requests(positions, widths), BOUNDS))]
        assert all(QRectF(*BOUNDS).contains(rect) for rect in rects)
        assert not any(rect.intersects(other) for rect, other in combinations(rects, 2))


def test_labels_do_not_jump_when_boxes_jitter():
    rng = np.random.default_rng(1)
    positions = np.array([(200 + 60 * column, 100 + 90 * row) for column in range(6) for row in range(4)])
    placer = LabelPlacer()
    frames = [
        placer.place_labels(create_requests(positions + rng.uniform(-0.5, 0.5, (24, 2)), [90] * 24), BOUNDS)
        for _ in range(30)
    ]
    assert np.abs(np.diff(frames[10:], axis=0)).max() <= 1


def test_displaced_label_returns_below_its_box():
    placer = LabelPlacer()
    crowded_rects = placer.place_labels(create_requests([(100, 100), (140, 100)], [101, 101]), BOUNDS)
    assert crowded_rects[1][:2] != (107, 140 + GAP_PX)
    rects = placer.place_labels(create_requests([(100, 100), (400, 100)], [101, 101]), BOUNDS)
    assert [rect[:2] for rect in rects] == [(67, 140 + GAP_PX), (367, 140 + GAP_PX)]


def test_labels_without_free_space_are_omitted():
    rects = LabelPlacer().place_labels(create_requests([(0, 0)] * 3, [90, 90, 200]), (0, 0, 100, 25))
    assert [rect is None for rect in rects] == [False, True, True]
