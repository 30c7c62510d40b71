"""The graphics item that paints the face graph."""

from collections import defaultdict

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPaintEngine, QPainter, QPen

from ldmr_gui.app.graph.node_sprites import (
    MIN_THUMBNAIL_SIZE_PX,
    NodeStyle,
    compute_sprite_size,
    create_circular_thumbnail,
    draw_node,
    generate_person_color,
    render_node_sprite,
)
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
from ldmr_gui.app.theme import theme
from ldmr_gui.graphs.label_propagation import UNLABELED
from ldmr_gui.graphs.propagation_trace import PropagationStep
from ldmr_gui.utils.array_types import BoolArray, FloatArray, IndexArray
from ldmr_gui.utils.text import truncate_text

NEIGHBOR_COUNT = 6
_MAX_NODE_SIZE_PX = 96
# One opacity for each quartile of edge weight, in ascending order.
_EDGE_OPACITIES = (0.14, 0.28, 0.5, 0.85)
_MAX_CAPTION_COUNT = 120
_MAX_WIDE_EDGE_COUNT = 400
_EXTENT_MARGIN = 2  # in layout units


class FaceGraphItem(pg.GraphicsObject):
    """Paints the nodes, edges and captions in screen coordinates, skipping those outside the view."""

    def __init__(self) -> None:
        super().__init__()
        self.propagation_result: GraphPropagationResult | None = None
        self.selected_index: int | None = None
        self.highlighted_person: str | None = None
        self.hidden_edge_fraction = 0.0
        """The fraction of the edges to hide, starting with the lowest weight."""
        self.node_size = 0
        """The node diameter of the last paint, in pixels."""
        self.step: PropagationStep | None = None
        """The intermediate labels on display, or None for the final ones."""
        self.node_styles: list[NodeStyle] = []
        self._caption_anchors: dict[str, int] = {}
        self._thumbnails: dict[int, QImage] = {}
        self._person_colors: dict[str | None, str] = {}
        self.extent = QRectF()

    def set_propagation_result(self, result: GraphPropagationResult | None) -> None:
        """Display `result`, keeping the cached thumbnails if its graph is unchanged."""
        if not (result and self.propagation_result and result.build_result is self.propagation_result.build_result):
            self._thumbnails = {}
            self.extent = QRectF()
        self.propagation_result = result
        if result:
            positions = result.build_result.node_positions
            self.extent = QRectF(
                *(positions.min(axis=0) - _EXTENT_MARGIN), *(np.ptp(positions, axis=0) + 2 * _EXTENT_MARGIN)
            )
            # A person's color stays the same when other labels are added or removed.
            for person in result.labeling.people:
                if person not in self._person_colors:
                    self._person_colors[person] = generate_person_color(len(self._person_colors))
            self._caption_anchors = _find_caption_anchors(result)
        self.set_step(None)

    def set_step(self, step: PropagationStep | None) -> None:
        """Display the labels of `step` and the edges that carried them, or the final labels if `step` is None."""
        self.step = step
        result = self.propagation_result
        if result:
            labels = result.labels
            is_misclassified = result.is_misclassified
            if step:
                labels = [None if index == UNLABELED else result.labeling.people[index] for index in step.class_indices]
                is_misclassified = np.zeros_like(is_misclassified)
            colors = map(self._person_colors.get, labels)
            self.node_styles = list(
                map(NodeStyle, colors, result.labeling.is_seed.tolist(), is_misclassified.tolist(), strict=True)
            )
        self.update()

    @property
    def first_visible_edge_index(self) -> int:
        """The index in `drawn_edges` of the first edge that `hidden_edge_fraction` leaves visible."""
        if not self.propagation_result:
            return 0
        return round(self.hidden_edge_fraction * len(self.propagation_result.build_result.drawn_edges[0]))

    def boundingRect(self) -> QRectF:
        """Return the whole view, since captions extend beyond the nodes."""
        return self.viewRect() or QRectF()

    def viewTransformChanged(self) -> None:
        super().viewTransformChanged()
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: object) -> None:
        result = self.propagation_result
        if not result:
            return
        screen_transform = painter.transform()
        view_rect = screen_transform.mapRect(self.boundingRect())
        scale = (screen_transform.m11(), screen_transform.m22())
        offset = (screen_transform.dx(), screen_transform.dy())
        positions = result.build_result.node_positions * scale + offset
        # Thumbnails grow at half the rate of the node spacing, so that the edges between them become visible.
        node_spacing = abs(screen_transform.m11())
        size = int(np.clip(min(node_spacing, (node_spacing + MIN_THUMBNAIL_SIZE_PX) / 2), 4, _MAX_NODE_SIZE_PX))
        self.node_size = size
        is_before_view = positions < (view_rect.left() - size, view_rect.top() - size)
        is_after_view = positions > (view_rect.right() + size, view_rect.bottom() + size)
        is_outside = np.hstack([is_before_view, is_after_view])
        visible_indices = np.flatnonzero(~is_outside.any(axis=1))
        painter.resetTransform()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        self._paint_person_highlight(painter, result, positions, visible_indices)
        self._paint_edges(painter, result, positions, is_outside)
        self._paint_nodes(painter, result, positions, visible_indices)
        if self.step:
            self._paint_step_edges(painter, self.step, positions)
        else:
            self._paint_selection(painter, result, positions)
        self._paint_captions(painter, positions, set(visible_indices.tolist()), view_rect)

    def _paint_person_highlight(
        self, painter: QPainter, result: GraphPropagationResult, positions: FloatArray, visible_indices: IndexArray
    ) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme.colors.accent_tint))
        if not self.highlighted_person:
            return
        for face_index in visible_indices:
            if result.labels[face_index] == self.highlighted_person:
                painter.drawEllipse(QPointF(*positions[face_index]), self.node_size * 0.7 + 6, self.node_size * 0.7 + 6)

    def _paint_edges(
        self, painter: QPainter, result: GraphPropagationResult, positions: FloatArray, is_outside: BoolArray
    ) -> None:
        """Paint the edges, except those with both nodes beyond the same side of the view.

        `positions` has shape (face_count, 2), in pixels. `is_outside` has shape (face_count, 4), and is true where a
        node is beyond the left, top, right or bottom side.
        """
        node_pairs = result.build_result.drawn_edges[0]
        is_off_screen = (is_outside[node_pairs[:, 0]] & is_outside[node_pairs[:, 1]]).any(axis=1)
        is_visible = ~is_off_screen & (np.arange(len(node_pairs)) >= self.first_visible_edge_index)
        quartiles = np.arange(len(node_pairs)) * len(_EDGE_OPACITIES) // max(len(node_pairs), 1)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        # Qt rasterizes hairlines (width 0) about 1000 times faster than wider antialiased lines.
        pen_width = 1 if _is_vector_device(painter) else 0
        for quartile, opacity in enumerate(_EDGE_OPACITIES):
            color = QColor(theme.colors.muted)
            # A hairline is thinner at a higher device pixel ratio, so its opacity is increased.
            color.setAlphaF(1 - (1 - opacity) ** painter.device().devicePixelRatio())
            painter.setPen(QPen(color, pen_width))
            painter.drawPath(
                pg.arrayToQPath(*positions[node_pairs[is_visible & (quartiles == quartile)].ravel()].T, connect="pairs")
            )

    def _paint_nodes(
        self, painter: QPainter, result: GraphPropagationResult, positions: FloatArray, visible_indices: IndexArray
    ) -> None:
        size = self.node_size
        colors = theme.colors
        is_vector = _is_vector_device(painter)
        device_pixel_ratio = painter.device().devicePixelRatio()
        sprite_radius = compute_sprite_size(size) / 2
        # Paint misclassified nodes last, so that their crosses are on top.
        visible_indices = visible_indices[np.argsort(result.is_misclassified[visible_indices], kind="stable")]
        for face_index, (x, y) in zip(
            visible_indices.tolist(), np.round(positions[visible_indices]).tolist(), strict=True
        ):
            if size >= MIN_THUMBNAIL_SIZE_PX:
                if face_index not in self._thumbnails:
                    self._thumbnails[face_index] = create_circular_thumbnail(
                        result.build_result.faces[face_index].tight_color
                    )
                painter.drawImage(
                    QRectF(x - size / 2 + 1, y - size / 2 + 1, size - 2, size - 2), self._thumbnails[face_index]
                )
            if is_vector:
                draw_node(painter, QPointF(x, y), size, self.node_styles[face_index], colors)
            else:
                painter.drawImage(
                    int(x - sprite_radius),
                    int(y - sprite_radius),
                    render_node_sprite(size, self.node_styles[face_index], colors, device_pixel_ratio),
                )

    def _paint_step_edges(self, painter: QPainter, step: PropagationStep, positions: FloatArray) -> None:
        """Paint the edges along which labels arrived in `step`, in the labels' colors."""
        pen_width = max(2, self.node_size / 8) if len(step.edges) <= _MAX_WIDE_EDGE_COUNT else 0
        for source, target in step.edges.tolist():
            line = QLineF(QPointF(*positions[source]), QPointF(*positions[target]))
            inset = min(self.node_size / 2 / max(line.length(), 1), 0.5)
            painter.setPen(QPen(QColor(self.node_styles[target].color or theme.colors.muted), pen_width))
            painter.drawLine(line.pointAt(inset), line.pointAt(1 - inset))

    def _paint_selection(self, painter: QPainter, result: GraphPropagationResult, positions: FloatArray) -> None:
        """Outline the selected node, and highlight the edges to its strongest neighbors."""
        if self.selected_index is None:
            return
        accent = QColor(theme.colors.accent)
        center = QPointF(*positions[self.selected_index])
        radius = self.node_size / 2
        neighbors = result.build_result.graph.get_neighbors(self.selected_index, NEIGHBOR_COUNT)
        for neighbor_index, weight in neighbors:
            line = QLineF(center, QPointF(*positions[neighbor_index]))
            inset = min(radius / max(line.length(), 1), 0.5)
            relative_weight = weight / neighbors[0][1]
            color = QColor(accent)
            color.setAlphaF(0.4 + 0.6 * relative_weight)
            painter.setPen(QPen(color, 1 + 3 * relative_weight, c=Qt.PenCapStyle.RoundCap))
            painter.drawLine(line.pointAt(inset), line.pointAt(1 - inset))
        painter.setPen(QPen(accent, 3))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawEllipse(center, radius + 3, radius + 3)

    def _paint_captions(
        self, painter: QPainter, positions: FloatArray, visible_indices: set[int], view_rect: QRectF
    ) -> None:
        """Paint the highlighted person's caption, then those that overlap no node and no other caption."""
        font = painter.font()
        font.setPixelSize(round((13 if self.node_size >= MIN_THUMBNAIL_SIZE_PX else 10) * theme.scale))
        painter.setFont(font)
        metrics = painter.fontMetrics()
        background_color = QColor(theme.colors.card)
        background_color.setAlphaF(0.7)
        occupied_rects: list[QRectF] = []
        visible_people = [
            person for person, face_index in self._caption_anchors.items() if face_index in visible_indices
        ]
        for person in sorted(visible_people, key=lambda person: person != self.highlighted_person)[:_MAX_CAPTION_COUNT]:
            text = truncate_text(person, 22)
            (x, y) = positions[self._caption_anchors[person]].tolist()
            width = metrics.horizontalAdvance(text) + 4
            height = metrics.height() - 2
            x = min(max(x, view_rect.left() + width / 2), view_rect.right() - width / 2)
            caption_rect = QRectF(x - width / 2, y - self.node_size / 2 - height - 1, width, height)
            overlaps_node = (
                (np.abs(positions - (x, caption_rect.center().y())) < (width / 2, height / 2)).all(axis=1).any()
            )
            if person == self.highlighted_person or not (
                overlaps_node or any(map(caption_rect.intersects, occupied_rects))
            ):
                occupied_rects.append(caption_rect)
                painter.fillRect(caption_rect, background_color)
                painter.setPen(QColor(theme.colors.accent if person == self.highlighted_person else theme.colors.text))
                painter.drawText(caption_rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip, text)


def _find_caption_anchors(result: GraphPropagationResult) -> dict[str, int]:
    """Return, for each person, the index of the node to caption: the top one of their main cluster."""
    indices_by_person = defaultdict(list)
    for face_index, person in enumerate(result.labels):
        if person:
            indices_by_person[person].append(face_index)
    anchors = {}
    for person, face_indices in indices_by_person.items():
        # Positions are complex numbers. The medoid is estimated from at most 20 of them.
        positions = result.build_result.node_positions[face_indices] @ np.array([1, 1j])
        medoid = positions[np.abs(positions[:, None] - positions[:: len(face_indices) // 20 + 1]).sum(axis=1).argmin()]
        is_in_cluster = np.abs(positions - medoid) <= 1 + np.sqrt(len(face_indices))
        anchors[person] = face_indices[
            np.where(is_in_cluster, positions.imag + 0.4 * np.abs((positions - medoid).real), np.inf).argmin()
        ]
    return anchors


def _is_vector_device(painter: QPainter) -> bool:
    return painter.paintEngine().type() in (QPaintEngine.Type.SVG, QPaintEngine.Type.Pdf)
