"""The node-link view of the graph, with its propagation player, legend and edge threshold slider."""

from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QHideEvent, QKeyEvent, QPixmap, QShowEvent
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.graph.analysis_models import PropagationTraceModel
from ldmr_gui.app.graph.graph_item import FaceGraphItem
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.node_sprites import NodeStyle, generate_person_color, render_node_sprite
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_column,
    create_row,
    create_slider,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.app.widgets.step_player import StepPlayer
from ldmr_gui.graphs.label_propagation import UNLABELED
from ldmr_gui.utils.text import format_count

_STEP_INTERVAL_MS = 900
_ARROW_KEY_DIRECTIONS: dict[int, complex] = {
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_Up: -1j,
    Qt.Key.Key_Down: 1j,
}
_LEGEND_ENTRIES = {
    "Given": (NodeStyle(generate_person_color(1), is_seed=True), "The label was given, by the gallery or by you"),
    "Propagated": (
        NodeStyle(generate_person_color(1)),
        "A propagated label; each person has a color",
    ),
    "Unlabeled": (NodeStyle(None), "No path to a label, or no confident prediction"),
    "Error": (
        NodeStyle(generate_person_color(1), is_misclassified=True),
        "The prediction differs from the gallery's hidden label",
    ),
}


class NodeLinkPlot(BasePlot):
    """A zoomable plot of the graph, in which a click or an arrow key selects a node."""

    def __init__(self, model: GraphModel) -> None:
        super().__init__("Graph of faces")
        self.set_labels("")
        self._model = model
        self.graph_item = FaceGraphItem()
        self.getPlotItem().addItem(self.graph_item, ignoreBounds=True)
        self.getPlotItem().showAxes(False)
        self.getPlotItem().setContentsMargins(0, 0, 0, 0)
        self.setAspectLocked(True)
        self.invertY(True)
        self.setMouseEnabled(True, True)
        self.setAccessibleDescription("The arrow keys move from face to face. Plus and minus zoom.")
        self._is_auto_fit_enabled = True
        self.tooltip_formatter = self._format_tooltip
        self.clicked.connect(lambda x, y: model.select_face(self._find_face_index(x, y)))
        self.getViewBox().sigRangeChangedManually.connect(self._disable_auto_fit)
        self.getViewBox().sigResized.connect(self._on_view_resized)
        model.graph_changed.connect(self._show_graph)
        model.labels_changed.connect(lambda: self.graph_item.set_propagation_result(model.propagation_result))
        model.selection_changed.connect(self._show_selection)
        model.selection.person_changed.connect(self._highlight_person)

    def zoom_to_fit(self) -> None:
        """Show the whole graph, and refit it on each resize until the user pans or zooms."""
        self._is_auto_fit_enabled = True
        extent = self.graph_item.extent
        if not extent.isEmpty():
            self.getViewBox().setRange(extent, padding=0)

    def scale_view(self, factor: float) -> None:
        """Zoom by `factor`. Zooming in centers the view on the selected node, if there is one."""
        self._disable_auto_fit()
        result = self._model.propagation_result
        face_index = self._model.selected_index
        self.getViewBox().scaleBy((1 / factor, 1 / factor))
        if result and face_index is not None and factor > 1:
            self._center_on_point(QPointF(*result.build_result.node_positions[face_index]))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        result = self._model.propagation_result
        direction = _ARROW_KEY_DIRECTIONS.get(event.key())
        if not (result and direction):
            event.ignore()
            return
        positions = result.build_result.node_positions @ np.array([1, 1j])
        origin = 0 if self._model.selected_index is None else positions[self._model.selected_index]
        # Complex division rotates `direction` onto the positive real axis.
        offsets = (positions - origin) / direction
        costs = np.where(offsets.real > 0, offsets.real + 2 * np.abs(offsets.imag), np.inf)
        if np.isfinite(costs.min()):
            self._model.select_face(int(costs.argmin()))

    def _on_view_resized(self) -> None:
        if self._is_auto_fit_enabled:
            self.zoom_to_fit()

    def _disable_auto_fit(self) -> None:
        self._is_auto_fit_enabled = False

    def _center_on_point(self, point: QPointF) -> None:
        self.getViewBox().translateBy(point - self.getViewBox().viewRect().center())

    def _show_graph(self) -> None:
        previous_extent = self.graph_item.extent
        self.graph_item.selected_index = None
        self.graph_item.set_propagation_result(self._model.propagation_result)
        extent: QRectF = self.graph_item.extent
        max_range = max(8 * extent.width(), 8 * extent.height(), 100)
        self.setLimits(minYRange=2.5, maxYRange=max_range)
        if extent != previous_extent:
            self.zoom_to_fit()

    def _show_selection(self) -> None:
        result = self._model.propagation_result
        face_index = self._model.selected_index
        self.graph_item.selected_index = face_index
        if result and face_index is not None:
            point = QPointF(*result.build_result.node_positions[face_index])
            if not self.getViewBox().viewRect().contains(point):
                self._center_on_point(point)
        self.graph_item.update()

    def _highlight_person(self, person: str | None) -> None:
        self.graph_item.highlighted_person = person
        self.graph_item.update()

    def _find_face_index(self, x: float, y: float) -> int | None:
        """Return the index of the node at the data coordinates (x, y), or None if there is none."""
        if not self._model.propagation_result:
            return None
        distances = np.linalg.norm(self._model.propagation_result.build_result.node_positions - (x, y), axis=1)
        hit_radius = max(0.55, 8 * self.getViewBox().viewPixelSize()[0])
        return int(distances.argmin()) if distances.min() <= hit_radius else None

    def _format_tooltip(self, x: float, y: float) -> str:
        result = self._model.propagation_result
        face_index = self._find_face_index(x, y)
        if not result or face_index is None:
            return ""
        file_name = result.build_result.faces[face_index].path.name
        return f"{result.get_title(face_index)}\n{result.explain_label(face_index)}\n{file_name}"


class NodeLinkPage(QWidget):
    """A `NodeLinkPlot` above its propagation player, legend, edge threshold slider and zoom buttons."""

    def __init__(self, model: GraphModel) -> None:
        super().__init__()
        self.plot = NodeLinkPlot(model)
        self.trace_model = PropagationTraceModel(model, self)
        self.player = StepPlayer("Propagation step", "Each step moves the labels along one edge", _STEP_INTERVAL_MS)
        self.step_label = ElidedLabel()
        self.edge_threshold_slider = create_slider(
            "Hide weak edges", 0, 100, 0, "Stronger edges are drawn more boldly. Hide the weakest."
        )
        self.edge_threshold_slider.setFixedWidth(90)
        self.edge_threshold_slider.valueChanged.connect(self._apply_edge_threshold)
        self._threshold_label = PlainLabel(role="small")
        self._threshold_label.setMinimumWidth(40)
        self._legend_icon_labels = {name: PlainLabel() for name in _LEGEND_ENTRIES}
        legend_rows = [
            create_row(
                icon_label, set_accessible_name(PlainLabel(name, "small"), name, _LEGEND_ENTRIES[name][1]), spacing=0
            )
            for name, icon_label in self._legend_icon_labels.items()
        ]
        zoom_in = partial(self.plot.scale_view, 1.8)
        zoom_out = partial(self.plot.scale_view, 1 / 1.8)
        self.zoom_in_button = create_tool_button(
            create_action(self, "Zoom in", zoom_in, "magnify-plus-outline", "+", "Zoom in to see faces")
        )
        self.zoom_out_button = create_tool_button(
            create_action(self, "Zoom out", zoom_out, "magnify-minus-outline", "-")
        )
        self.zoom_to_fit_button = create_tool_button(
            create_action(self, "Show all", self.plot.zoom_to_fit, "fit-to-screen-outline", "0")
        )
        threshold_controls = PlainLabel("Hide weak edges", "small"), self.edge_threshold_slider, self._threshold_label
        self.setLayout(
            create_column(
                (self.plot, 1),
                create_row((self.player, 1), (self.step_label, 3), spacing=12),
                create_row(
                    *legend_rows,
                    None,
                    *threshold_controls,
                    self.zoom_out_button,
                    self.zoom_in_button,
                    self.zoom_to_fit_button,
                ),
            )
        )
        self._draw_legend()
        theme.changed.connect(self._draw_legend)
        model.graph_changed.connect(self._apply_edge_threshold)
        self.trace_model.changed.connect(self._show_trace)
        self.player.step_changed.connect(self._show_step)

    def showEvent(self, event: QShowEvent) -> None:
        self.trace_model.set_active(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self.trace_model.set_active(False)

    def _show_trace(self) -> None:
        self.player.set_step_count(len(self.trace_model.result or ()) + 1)
        self._show_step()

    def _show_step(self) -> None:
        steps = self.trace_model.result
        step = steps[self.player.step_index] if steps and not self.player.is_at_last_step else None
        self.plot.graph_item.set_step(step)
        if not step:
            self.step_label.setText("The final labels. Play shows how they propagate.")
            return
        reached_count = np.count_nonzero(step.class_indices != UNLABELED)
        count_text = f"{reached_count:,} of {format_count(len(step.class_indices), 'face')}"
        self.step_label.setText(
            f"Step {self.player.step_index}: labels have reached {count_text}; {len(step.edges):,} changed."
            if self.player.step_index
            else f"The given labels: {count_text}."
        )

    def _apply_edge_threshold(self) -> None:
        graph_item = self.plot.graph_item
        graph_item.hidden_edge_fraction = self.edge_threshold_slider.value() / 100
        graph_item.update()
        visible_weights = (
            graph_item.propagation_result.build_result.drawn_edges[1][graph_item.first_visible_edge_index :]
            if graph_item.propagation_result
            else np.empty(0)
        )
        if not graph_item.first_visible_edge_index:
            text = ""
        elif len(visible_weights):
            text = f"< {visible_weights[0]:.2f}"
        else:
            text = "all"
        self._threshold_label.setText(text)

    def _draw_legend(self) -> None:
        for name, icon_label in self._legend_icon_labels.items():
            sprite = render_node_sprite(10, _LEGEND_ENTRIES[name][0], theme.colors, self.devicePixelRatioF())
            icon_label.setPixmap(QPixmap.fromImage(sprite))
