"""The plots of one `Result`."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QResizeEvent, QWheelEvent

from ldmr_gui.app.state.selection_model import SelectionModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.plot import BasePlot
from ldmr_gui.classifiers.result import DecisionSource, Result
from ldmr_gui.utils.array_types import FloatArray

ROW_HEIGHT_PX = 17
MAX_LABEL_WIDTH_PX = 110
MAX_LABEL_WIDTH_FRACTION = 0.4  # of the plot's width
UNUSED_SCORE_ALPHA = 0.35
AXIS_TRUNCATION_THRESHOLD = 0.25  # the x axis is truncated if the values' range is below this fraction of their maximum


class ResultPlot(BasePlot):
    """Base class for plots of a `Result`. Drawing is deferred while the plot is hidden."""

    left_axis_width_px: float = 56

    def __init__(self, selection: SelectionModel, title: str, x_label: str, y_label: str = "") -> None:
        super().__init__(title, x_label, y_label)
        self.selection = selection
        self.result: Result | None = None
        self._is_stale = False
        self._placeholder_item = pg.TextItem(anchor=(0.5, 0.5))
        self._placeholder_item.setParentItem(self.getViewBox())
        self.getViewBox().disableAutoRange()
        selection.person_changed.connect(self.update_plot)
        selection.predicted_person_changed.connect(self.update_plot)

    def set_result(self, result: Result | None) -> None:
        """Plot `result`, or clear the plot if it is None."""
        self.result = result
        self.update_plot()

    def update_plot(self) -> None:
        """Redraw the plot if it is visible. Otherwise mark it to be redrawn when it is shown."""
        self._is_stale = not self.isVisible()
        if not self._is_stale:
            # Fix the axis sizes, because automatic sizing costs several layout and paint passes.
            self.getAxis("bottom").setHeight(round(38 * theme.scale))
            has_data = self.draw_result(self.result)
            self.getAxis("left").setWidth(round(self.left_axis_width_px * theme.scale))
            for side in ("left", "bottom"):
                if self.getAxis(side).style["showValues"] != has_data:
                    self.getAxis(side).setStyle(showValues=has_data)
            self._placeholder_item.setVisible(bool(self.result) and not has_data)
            if self.result and not has_data:
                self._placeholder_item.setText("This method has none.", theme.colors.muted)
                self._placeholder_item.setPos(self.getViewBox().rect().center())

    def draw_result(self, result: Result | None) -> bool:
        """Update the plot items from `result`, and return whether it has any data for this plot."""
        raise NotImplementedError

    def apply_theme(self) -> None:
        super().apply_theme()
        self.update_plot()

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        if self._is_stale:
            self.update_plot()

    def get_person_color(self, result: Result, person_index: int) -> str:
        """Return the color for `person_index`, which distinguishes a match and the selected person."""
        if person_index == result.best_index and result.person == self.selection.predicted_person:
            return theme.colors.accent
        return theme.colors.text if result.people[person_index] == self.selection.person else theme.colors.neutral


class PersonBarPlot(ResultPlot):
    """One bar for each scored person, in rank order. The mouse wheel scrolls to the rows that do not fit.

    `get_values` returns an array of shape (person_count,), or None if the result has no such values.
    """

    def __init__(
        self, selection: SelectionModel, title: str, x_label: str, get_values: Callable[[Result], FloatArray | None]
    ) -> None:
        super().__init__(selection, title, x_label)
        self._get_values = get_values
        self._scroll_offset = 0
        self.visible_person_indices: list[int] = []
        """Indices into `result.people` of the visible rows, from top to bottom."""
        self._bar_item = pg.BarGraphItem(x0=0, y=[], width=[], height=0.7, pen=pg.mkPen(None))
        self.addItem(self._bar_item)
        self.invertY(True)
        self.getAxis("left").setStyle(tickLength=0, hideOverlappingLabels=False)
        self.tooltip_formatter = self._format_tooltip
        self.clicked.connect(self._on_clicked)

    def draw_result(self, result: Result | None) -> bool:
        values = self._get_values(result) if result else None
        row_count = max(2, round((self.height() - 66 * theme.scale) / (ROW_HEIGHT_PX * theme.scale)))
        names: list[str] = []
        widths: list[float] = []
        colors: list[str] = []
        self.visible_person_indices = []
        if result and values is not None:
            ranked_indices = result.ranked_indices.tolist()
            self._scroll_offset = max(0, min(self._scroll_offset, len(ranked_indices) - row_count))
            self.visible_person_indices = ranked_indices[self._scroll_offset : self._scroll_offset + row_count]
            selected_person = self.selection.person
            if len(ranked_indices) > row_count:
                # If the selected person is scrolled out of view, show them in the last row.
                hidden_selected_indices = [
                    i
                    for i in ranked_indices
                    if result.people[i] == selected_person and i not in self.visible_person_indices
                ]
                if hidden_selected_indices:
                    self.visible_person_indices[-1] = hidden_selected_indices[0]
            names = self._compute_tick_labels(result)
            widths = values[self.visible_person_indices].tolist()
            colors = [self.get_person_color(result, index) for index in self.visible_person_indices]
            self.update_x_range(
                result, float(values[ranked_indices].min()), max(float(values[ranked_indices].max()), 0.01)
            )
        self._bar_item.setOpts(x0=0, y=np.arange(len(names)), width=np.array(widths), brushes=colors)
        self.getAxis("left").setTicks([list(enumerate(names))])
        self.setYRange(-0.6, max(len(names), min(row_count, 5)) - 0.4, padding=0)
        return bool(names)

    def _compute_tick_labels(self, result: Result) -> list[str]:
        """Return the visible names, elided, and set `left_axis_width_px` to fit them.

        pyqtgraph omits a label that is wider than its axis.
        """
        font_metrics = QFontMetrics(self.getAxis("left").style["tickFont"])
        longest_name_width = font_metrics.horizontalAdvance(max(result.people, key=len)) + 4
        label_width = int(
            min(longest_name_width, MAX_LABEL_WIDTH_PX * theme.scale, MAX_LABEL_WIDTH_FRACTION * self.width())
        )
        self.left_axis_width_px = (label_width + 8) / theme.scale
        return [
            font_metrics.elidedText(result.people[index], Qt.TextElideMode.ElideMiddle, label_width)
            for index in self.visible_person_indices
        ]

    def update_x_range(self, result: Result, min_value: float, max_value: float) -> None:
        """Fit the x axis to `min_value` and `max_value`. Small changes keep the range, so that bars visibly move."""
        left, right = self.viewRange()[0]
        min_value = min(min_value, 0)
        if not (0.6 * right < max_value <= right and left <= min_value <= 0.6 * left):
            self.setXRange(1.2 * min_value, 1.2 * max_value, padding=0)

    def _find_person_index(self, y: float) -> int | None:
        return self.visible_person_indices[round(y)] if 0 <= round(y) < len(self.visible_person_indices) else None

    def _on_clicked(self, x: float, y: float) -> None:
        person_index = self._find_person_index(y)
        if self.result and person_index is not None:
            self.selection.select_person(self.result.people[person_index])

    def _format_tooltip(self, x: float, y: float) -> str:
        person_index = self._find_person_index(y)
        if not self.result or person_index is None:
            return ""
        values = self._get_values(self.result)
        if values is None:
            return ""
        ranked_indices = self.result.ranked_indices.tolist()
        rank_text = f"Rank {ranked_indices.index(person_index) + 1} of {len(ranked_indices)} scored"
        value_text = self.format_value(self.result, person_index, values[person_index])
        return f"{self.result.people[person_index]}: {value_text}\n{rank_text}"

    def format_value(self, result: Result, person_index: int, value: float) -> str:
        """Return the tooltip text for `value`, the length of the bar of `person_index`."""
        return f"{value:.4g}"

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step_by_key: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
        step = step_by_key.get(event.key())
        if self.result and step:
            ranking = self.result.ranking
            selected_person = self.selection.person
            rank = ranking.index(selected_person) + step if selected_person in ranking else 0
            self.selection.select_person(ranking[rank % len(ranking)])
        else:
            event.ignore()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._scroll_offset = max(0, self._scroll_offset - 2 * int(np.sign(event.angleDelta().y())))
        self.update_plot()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event:  # pyqtgraph also calls this directly with None, before the plot is initialized
            self.update_plot()


class ResidualBarPlot(PersonBarPlot):
    """Each person's residual. With fusion these are LDMR's alone, so the predicted person need not have the lowest."""

    def __init__(self, selection: SelectionModel) -> None:
        super().__init__(selection, "Residual per person", "Lowest wins", lambda result: result.residuals)
        self.axis_label = ""
        self.quantity_name = "Residual"
        """What `Result.residuals` holds. It is a distance for a nearest-neighbor method."""

    def update_x_range(self, result: Result, min_value: float, max_value: float) -> None:
        is_residual_only = result.contributions is None
        self.axis_label = "Lowest wins" if is_residual_only else "Lower fits better"
        if 0 < max_value - min_value < AXIS_TRUNCATION_THRESHOLD * max_value:
            self.setXRange(min_value - (max_value - min_value) / 4, max_value + (max_value - min_value) / 10, padding=0)
            self.axis_label = "Truncated axis"
        else:
            super().update_x_range(result, min_value, max_value)
        self.set_labels(f"{self.quantity_name} per person" if is_residual_only else "LDMR's residual", self.axis_label)


class FusionScoreBarPlot(PersonBarPlot):
    """Each person's network score (hollow) followed by LDMR's score (solid), sorted by the score that decided.

    The network's bar starts at zero, so that it can be compared between people where it decided alone.
    """

    def __init__(self, selection: SelectionModel) -> None:
        super().__init__(selection, "Evidence", "", _compute_total_scores)
        self.network_bar_item = pg.BarGraphItem(x0=0, y=[], width=[], height=0.6)
        self.addItem(self.network_bar_item)
        self.axis_label = ""

    def draw_result(self, result: Result | None) -> bool:
        has_data = super().draw_result(result)
        self.network_bar_item.setVisible(has_data)
        if has_data and result and result.contributions is not None:
            ldmr_scores, network_scores = result.contributions[:, self.visible_person_indices]
            is_sum = result.decided_by is DecisionSource.FUSION
            colors = [QColor(self.get_person_color(result, index)) for index in self.visible_person_indices]
            pens = [pg.mkPen(color, width=2) for color in colors]
            self.network_bar_item.setOpts(
                y=np.arange(len(pens)), width=network_scores, pens=pens, brush=theme.colors.card
            )
            for color in colors:
                color.setAlphaF(1 if is_sum else UNUSED_SCORE_ALPHA)
            self._bar_item.setOpts(x0=network_scores, width=ldmr_scores, brushes=colors)
            self.axis_label = "□ network + ■ LDMR" if is_sum else "□ network, ■ LDMR"
            self.set_labels("Evidence", self.axis_label)
        return has_data

    def format_value(self, result: Result, person_index: int, value: float) -> str:
        ldmr_score = 0 if result.contributions is None else result.contributions[0, person_index]
        if result.decided_by is DecisionSource.NETWORK:
            return f"{value - ldmr_score:.3g} from the network; LDMR's {ldmr_score:.3g} was not counted"
        return f"{value - ldmr_score:.3g} from the network + {ldmr_score:.3g} from LDMR"


def _compute_total_scores(result: Result) -> FloatArray | None:
    return None if result.contributions is None else result.contributions.sum(0)
