"""The drawing of one node: a dot or a circular thumbnail in its person's color, with status markers."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from ldmr_gui.app.theme import ThemeColors
from ldmr_gui.app.widgets.image_view import to_qimage
from ldmr_gui.imaging.pixels import resize_image, to_rgb
from ldmr_gui.utils.array_types import ImageArray

# Nodes of at least this size show a thumbnail.
MIN_THUMBNAIL_SIZE_PX = 24
_THUMBNAIL_SIZE_PX = 64
_CENTER_DISTANCES = np.hypot(*(np.indices((_THUMBNAIL_SIZE_PX, _THUMBNAIL_SIZE_PX)) - (_THUMBNAIL_SIZE_PX - 1) / 2))
_CIRCLE_MASK = (255 * np.clip(_THUMBNAIL_SIZE_PX / 2 - _CENTER_DISTANCES, 0, 1)).astype(np.uint8)


class NodeStyle(NamedTuple):
    """The color and status markers of a node."""

    color: str | None  # None for an unlabeled face
    is_seed: bool = False
    is_misclassified: bool = False


def generate_person_color(person_index: int) -> str:
    """Return a hex color. Golden-angle hue steps at three lightness levels keep consecutive indices distinct."""
    return QColor.fromHslF((0.08 + 0.381966 * person_index) % 1, 0.62, (0.52, 0.42, 0.64)[person_index % 3]).name()


def create_circular_thumbnail(image: ImageArray) -> QImage:
    """Return a circular crop of `image`, a gray or RGB array whose height is at least its width."""
    top = (image.shape[0] - image.shape[1]) * 2 // 3
    square = resize_image(image[top : top + image.shape[1]], (_THUMBNAIL_SIZE_PX, _THUMBNAIL_SIZE_PX))
    return to_qimage(np.dstack([to_rgb(square), _CIRCLE_MASK])).convertToFormat(
        QImage.Format.Format_ARGB32_Premultiplied
    )


def draw_node(painter: QPainter, center: QPointF, size: float, node_style: NodeStyle, colors: ThemeColors) -> None:
    """Draw a node of diameter `size` at `center`.

    Below `MIN_THUMBNAIL_SIZE_PX` it is a filled dot. Otherwise it is a ring around the thumbnail, with the status
    markers in a badge at the top right.
    """
    radius = size / 2
    is_ring = size >= MIN_THUMBNAIL_SIZE_PX
    if is_ring:
        pen_width = min(size / 11, 5)
        pen_style = Qt.PenStyle.SolidLine if node_style.color else Qt.PenStyle.DotLine
        _draw_circle(
            painter,
            center,
            radius - pen_width / 2,
            None,
            QPen(QColor(node_style.color or colors.muted), pen_width, pen_style),
        )
        center = center + QPointF(radius, -radius) * 0.66
        radius = min(0.36 * radius, 10)
    if node_style.is_seed:
        _draw_circle(painter, center, radius * 0.88, node_style.color, QPen(QColor(colors.text), max(radius * 0.32, 1)))
    elif not is_ring:
        _draw_circle(
            painter,
            center,
            radius - 0.5,
            node_style.color or colors.card,
            QPen(QColor(node_style.color or colors.muted)),
        )
    if node_style.is_misclassified:
        half_length = max(radius * 0.7, 3)
        cross_lines = [
            QLineF(center - offset, center + offset)
            for offset in (QPointF(half_length, half_length), QPointF(half_length, -half_length))
        ]
        for color, pen_width in (colors.card, half_length * 0.6 + 2), (colors.text, half_length * 0.6):
            painter.setPen(QPen(QColor(color), pen_width, c=Qt.PenCapStyle.RoundCap))
            painter.drawLines(cross_lines)


@lru_cache(maxsize=4096)
def render_node_sprite(size: int, node_style: NodeStyle, colors: ThemeColors, device_pixel_ratio: float) -> QImage:
    """Return `draw_node`'s output centered in a square image, which is far faster to copy than to redraw."""
    sprite_size = compute_sprite_size(size)
    image = QImage(
        round(sprite_size * device_pixel_ratio),
        round(sprite_size * device_pixel_ratio),
        QImage.Format.Format_ARGB32_Premultiplied,
    )
    image.setDevicePixelRatio(device_pixel_ratio)
    image.fill(0)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw_node(painter, QPointF(sprite_size / 2, sprite_size / 2), size, node_style, colors)
    return image


def compute_sprite_size(node_size: int) -> int:
    """Return the side length in pixels of a node's sprite, including the padding for its markers."""
    return node_size + 10


def _draw_circle(painter: QPainter, center: QPointF, radius: float, fill_color: str | None, pen: QPen) -> None:
    painter.setPen(pen)
    painter.setBrush(QColor(fill_color) if fill_color else Qt.BrushStyle.NoBrush)
    painter.drawEllipse(center, radius, radius)
