"""The weight matrix W, or Z at one iteration, as a heat map, ordered by person."""

from itertools import groupby
from math import ceil, floor

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QShowEvent

from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.theme import SERIES_COLORS, theme
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.graphs.solver_trace import SolverTrace
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.text import truncate_text

# Smaller cells are merged by max pooling, so that no edge disappears.
_MIN_CELL_SIZE_PX = 2
_MIN_TICK_SPACING_PX = 15
_WEIGHTS_TITLE = "Edge weights W"
_X_LABEL = "Faces, in the same order"


def create_color_bar() -> pg.ColorBarItem:
    """Return the color bar of a `WeightMatrixPlot`. It is created separately, since that takes as long as a plot."""
    return pg.ColorBarItem(interactive=False, width=10, colorMapMenu=False)


class WeightMatrixPlot(BasePlot):
    """A zoomable heat map of the edge weights, with a crosshair on the selected face."""

    def __init__(self, model: GraphModel, color_bar: pg.ColorBarItem) -> None:
        super().__init__(_WEIGHTS_TITLE, _X_LABEL)
        self._trace: SolverTrace | None = None
        self._frame_index = 0
        self._frame_order = np.arange(0)
        self._model = model
        self.face_indices: IndexArray = np.arange(0)
        """The face index of each matrix row, of shape (face_count,)."""
        self._row_indices = np.arange(0)
        self._person_ticks: list[tuple[float, str]] = []
        self.image_item = pg.ImageItem()
        self._color_bar = color_bar
        self._color_bar.setImageItem(self.image_item, insert_in=self.getPlotItem())
        self.crosshair_lines = [pg.InfiniteLine(angle=angle) for angle in (0, 90)]
        for item in (self.image_item, *self.crosshair_lines):
            self.getPlotItem().addItem(item, ignoreBounds=True)
        self.setToolTip("Z is clipped to its off-diagonal range. W shows each face's strongest edges, and no diagonal.")
        self.invertY(True)
        self.setMouseEnabled(True, True)
        self.tooltip_formatter = self._format_tooltip
        self.clicked.connect(lambda x, y: model.select_face(self._get_face_index(y)))
        self.getViewBox().sigRangeChanged.connect(self._render_matrix)
        self.getViewBox().sigResized.connect(self._render_matrix)
        model.labels_changed.connect(self._sort_rows)
        model.selection_changed.connect(self._show_selection)
        model.graph_changed.connect(self._on_graph_changed)
        self.apply_theme()

    def apply_theme(self) -> None:
        super().apply_theme()
        colors = theme.colors
        self._apply_color_scale()
        self._color_bar.axis.setTextPen(colors.muted)
        self._color_bar.axis.setPen(colors.border)
        for line in self.crosshair_lines:
            line.setPen(colors.warning)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._sort_rows()

    def show_frame(self, trace: SolverTrace | None, frame_index: int) -> None:
        """Show the frame of `trace` at `frame_index`, or W if `trace` is None."""
        self._frame_index = frame_index
        self.set_labels(f"Z at iteration {trace.iterations[frame_index]}" if trace else _WEIGHTS_TITLE, _X_LABEL)
        if trace is self._trace:
            self._render_matrix()
        else:
            self._trace = trace
            self._sort_rows()

    def _apply_color_scale(self) -> None:
        """Set the colors and their range. All frames of Z share the range of the last one's off-diagonal entries."""
        colors = theme.colors
        result = self._model.propagation_result
        if self._trace:
            solution = self._trace.frames[-1]
            limit = float(np.abs(solution - np.diag(solution.diagonal())).max(initial=1e-6))
            color_map = pg.ColorMap([0, 0.5, 0.7, 1], [SERIES_COLORS[4], colors.window, colors.accent, colors.text])
        else:
            limit = float(result.build_result.matrix_edges[1].max(initial=1e-6)) if result else 1
            color_map = pg.ColorMap([0, 0.5, 1], [colors.window, colors.accent, colors.text])
        self._color_bar.setColorMap(color_map)
        self._color_bar.setLevels((-limit if self._trace else 0, limit))

    def _sort_rows(self) -> None:
        """Order the rows and columns by true label where it is known, and otherwise by propagated label."""
        result = self._model.propagation_result
        if not (result and self.isVisible()):
            return
        previous_row_count = len(self.face_indices)
        self.face_indices = result.indices_by_person
        if self._trace:
            self._frame_order = np.argsort(np.argsort(self.face_indices)[self._trace.face_indices])
            self.face_indices = self._trace.face_indices[self._frame_order]
        row_count = len(self.face_indices)
        self._row_indices = np.full(len(result.faces), -1)
        self._row_indices[self.face_indices] = np.arange(row_count)
        blocks = [
            (list(rows), name)
            for name, rows in groupby(range(row_count), lambda row: result.get_identity(int(self.face_indices[row])))
        ]
        self._person_ticks = [(rows[0] + len(rows) / 2, truncate_text(name, 16)) for rows, name in blocks]
        self._apply_color_scale()
        if row_count != previous_row_count:
            self.setLimits(xMin=0, yMin=0, xMax=row_count, yMax=row_count, minXRange=2, minYRange=2)
            self.setRange(QRectF(0, 0, row_count, row_count), padding=0)
        self._render_matrix()
        self._show_selection()

    def _on_graph_changed(self) -> None:
        self._trace = None
        self.face_indices = np.arange(0)

    def _render_matrix(self) -> None:
        """Render the visible part of the matrix at the current zoom, and the tick labels that fit."""
        if not (self._model.propagation_result and len(self.face_indices)):
            return
        if self._trace:
            self.image_item.setImage(self._get_sorted_frame(self._trace), autoLevels=False)
            self.image_item.setRect(0, 0, len(self.face_indices), len(self.face_indices))
        else:
            self._render_weights(*self._model.propagation_result.build_result.matrix_edges)
        self._render_ticks()

    def _get_sorted_frame(self, trace: SolverTrace) -> FloatArray:
        return trace.frames[self._frame_index][np.ix_(self._frame_order, self._frame_order)]

    def _render_weights(self, node_pairs: IndexArray, weights: FloatArray) -> None:
        view_rect = self.getViewBox().viewRect()
        view_size = self.getViewBox().size()
        pool_size = ceil(
            _MIN_CELL_SIZE_PX
            * max(view_rect.width() / max(view_size.width(), 1), view_rect.height() / max(view_size.height(), 1))
        )
        top = floor(view_rect.top() / pool_size)
        left = floor(view_rect.left() / pool_size)
        cells = np.zeros(
            (ceil(view_rect.bottom() / pool_size) - top, ceil(view_rect.right() / pool_size) - left), np.float32
        )
        for directed_pairs in node_pairs, node_pairs[:, ::-1]:
            cell_positions = self._row_indices[directed_pairs] // pool_size - (top, left)
            is_inside = ((cell_positions >= 0) & (cell_positions < cells.shape)).all(axis=1)
            np.maximum.at(cells.ravel(), cell_positions[is_inside] @ (cells.shape[1], 1), weights[is_inside])
        self.image_item.setImage(cells, autoLevels=False)
        self.image_item.setRect(
            left * pool_size, top * pool_size, cells.shape[1] * pool_size, cells.shape[0] * pool_size
        )

    def _render_ticks(self) -> None:
        view_rect = self.getViewBox().viewRect()
        view_size = self.getViewBox().size()
        ticks: list[tuple[float, str]] = []
        min_tick_spacing = _MIN_TICK_SPACING_PX * theme.scale * view_rect.height() / max(view_size.height(), 1)
        for position, name in self._person_ticks:
            if not ticks or position - ticks[-1][0] >= min_tick_spacing:
                ticks.append((position, name))
        self.getAxis("left").setTicks([ticks])

    def _show_selection(self) -> None:
        face_index = self._model.selected_index if len(self.face_indices) else None
        for line in self.crosshair_lines:
            line.setVisible(face_index is not None and bool(self._row_indices[face_index] >= 0))
            if face_index is not None:
                line.setValue(float(self._row_indices[face_index]) + 0.5)

    def _get_face_index(self, coordinate: float) -> int | None:
        """Return the face index of the row or column at `coordinate`, or None outside the matrix."""
        return int(self.face_indices[int(coordinate)]) if 0 <= coordinate < len(self.face_indices) else None

    def _format_tooltip(self, x: float, y: float) -> str:
        result = self._model.propagation_result
        row_face_index = self._get_face_index(y)
        column_face_index = self._get_face_index(x)
        if not result or row_face_index is None or column_face_index is None:
            return ""
        node_descriptions = [
            f"{result.get_identity(face_index)} ({result.build_result.faces[face_index].path.name})"
            for face_index in (row_face_index, column_face_index)
        ]
        if self._trace:
            value_text = f"Coefficient {self._get_sorted_frame(self._trace)[int(y), int(x)]:.3f}"
        else:
            value_text = f"Weight {result.build_result.graph.weights_[row_face_index, column_face_index]:.3f}"
        return "\n".join([*node_descriptions, value_text])
