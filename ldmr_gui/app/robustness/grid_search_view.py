"""The view of the grid search over LDMR's alpha, beta and delta."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QGraphicsRectItem, QWidget

from ldmr_gui.app.robustness.controls import ARROW_KEY_OFFSETS
from ldmr_gui.app.robustness.experiment_runs import ParameterSearchRun
from ldmr_gui.app.robustness.heatmap_plot import HeatmapPlot, blend_colors
from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_button,
    create_column,
    create_panel,
    create_row,
)
from ldmr_gui.app.widgets.file_dialogs import export_figure
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel
from ldmr_gui.evaluation.grid_search import ALPHAS, BETAS, DELTAS, GridSearchResult

# The minimum accuracy range that the color scale spans, so that it does not exaggerate noise.
MIN_COLOR_RANGE = 0.1
SYMBOLS = {"alpha": "α", "beta": "β", "delta": "δ"}


def _format_parameters(cell: GridSearchResult) -> str:
    return ", ".join(f"{SYMBOLS[name]} = {value:g}" for name, value in cell.parameters._asdict().items())


def _format_accuracy(cell: GridSearchResult) -> str:
    return "no minimum" if cell.accuracy is None else f"{cell.accuracy:.1%}"


class GridSearchPlot(HeatmapPlot):
    """The accuracies of one search stage, with beta in rows and `x_parameter` (alpha or delta) in columns."""

    cell_selected = Signal(object)

    def __init__(self, stage: int, x_parameter: str, x_values: Sequence[float], fixed_parameter: str) -> None:
        super().__init__(f"Accuracy over beta and {x_parameter}", SYMBOLS[x_parameter], "β")
        self._stage = stage
        self._x_parameter = x_parameter
        self._x_values = x_values
        self._fixed_parameter = fixed_parameter
        self._all_cells: Sequence[GridSearchResult] = ()
        self._cell_by_position: dict[tuple[int, int], GridSearchResult] = {}
        self._labels: dict[tuple[int, int], tuple[pg.TextItem, tuple[str, str]]] = {}
        self._selection_outline = QGraphicsRectItem(-0.48, -0.48, 0.96, 0.96)
        self.addItem(self._selection_outline)
        self._selected_cell: GridSearchResult | None = None
        self.cell_clicked.connect(self._select_cell)
        self.setAccessibleDescription("The arrow keys select a cell.")

    def show_cells(self, cells: Sequence[GridSearchResult], selected_cell: GridSearchResult | None) -> None:
        """Display this stage's `cells`, on a color scale that spans both stages, and outline `selected_cell`."""
        self._all_cells = cells
        self._selected_cell = selected_cell
        colors = theme.colors
        self._cell_by_position = {
            (BETAS.index(cell.parameters.beta), self._x_values.index(getattr(cell.parameters, self._x_parameter))): cell
            for cell in cells
            if cell.stage == self._stage
        }
        first_cell = next(iter(self._cell_by_position.values()), None)
        symbol = SYMBOLS[self._fixed_parameter]
        fixed_text = (
            f"{symbol} = {getattr(first_cell.parameters, self._fixed_parameter):g}"
            if first_cell
            else f"the best {symbol}"
        )
        self.set_labels(f"Rank-1 accuracy (%) at {fixed_text}", SYMBOLS[self._x_parameter], "β")
        accuracies = [cell.accuracy for cell in cells if cell.accuracy is not None] or [0]
        max_accuracy = max(accuracies)
        accuracy_range = max(float(np.ptp(accuracies)), MIN_COLOR_RANGE)
        alpha = np.zeros((len(BETAS), len(self._x_values)))
        for position in self._labels.keys() - self._cell_by_position.keys():
            self.removeItem(self._labels.pop(position)[0])
        for position, cell in self._cell_by_position.items():
            if cell.accuracy is not None:
                alpha[position] = 0.1 + 0.9 * (1 - (max_accuracy - cell.accuracy) / accuracy_range) ** 2
            text = "×" if cell.accuracy is None else f"{100 * cell.accuracy:.0f}"
            self._set_cell_label(position, text, colors.on_accent if alpha[position] > 0.65 else colors.text)
        tick_labels = ([f"{value:g}" for value in values] for values in (BETAS, self._x_values))
        self.show_grid(blend_colors(colors.window, colors.accent, alpha), *tick_labels)
        self._selection_outline.setPen(pg.mkPen(colors.text, width=3))
        self._selection_outline.setVisible(self._selected_position is not None)
        if self._selected_position:
            self._selection_outline.setPos(*self._selected_position[::-1])

    def apply_theme(self) -> None:
        super().apply_theme()
        for label, _ in self._labels.values():
            label.setFont(self.getAxis("left").style["tickFont"])
        self.show_cells(self._all_cells, self._selected_cell)

    def format_cell_tooltip(self, row: int, column: int) -> str:
        cell = self._cell_by_position.get((row, column))
        return f"{_format_parameters(cell)}: {_format_accuracy(cell)}" if cell else "Not evaluated yet"

    def keyPressEvent(self, event: QKeyEvent) -> None:
        offset = ARROW_KEY_OFFSETS.get(event.key())
        if offset:
            self._select_cell(*(np.add(self._selected_position, offset) if self._selected_position else (0, 0)))
        else:
            event.ignore()

    @property
    def _selected_position(self) -> tuple[int, int] | None:
        return next(
            (position for position, cell in self._cell_by_position.items() if cell is self._selected_cell), None
        )

    def _select_cell(self, row: int, column: int) -> None:
        cell = self._cell_by_position.get((row, column))
        if cell:
            self.cell_selected.emit(cell)

    def _set_cell_label(self, position: tuple[int, int], text: str, color: str) -> None:
        """Create or update the text item at `position`, a (row, column) pair."""
        label, current_text_and_color = self._labels.get(position) or (pg.TextItem(anchor=(0.5, 0.5)), None)
        if not current_text_and_color:
            label.setPos(*position[::-1])
            label.setFont(self.getAxis("left").style["tickFont"])
            self.addItem(label)
        if current_text_and_color != (text, color):
            label.setText(text, color)
            self._labels[position] = label, (text, color)


class GridSearchView(QWidget):
    """Shows a heat map for each stage of `run`, and applies the selected cell's parameters to the window."""

    def __init__(self, model: RobustnessModel, run: ParameterSearchRun) -> None:
        super().__init__()
        self.model = model
        self.run = run
        self.plots = GridSearchPlot(1, "delta", DELTAS, "alpha"), GridSearchPlot(2, "alpha", ALPHAS, "delta")
        self.selection_label = ElidedLabel(role="title")
        self._baseline_label = PlainLabel(role="muted", word_wrap=True)
        self.apply_button = create_button(
            "Apply", self._apply_parameters, "check", "Use this method with these values in the whole window", True
        )
        for plot in self.plots:
            plot.cell_selected.connect(run.select_cell)
        run.selection_changed.connect(self.show_results)
        self._plots_panel = create_panel(create_row((self.plots[0], 4), (self.plots[1], 3)))
        text_column = create_column(self.selection_label, self._baseline_label, spacing=2)
        selection_row = create_row((text_column, 1), self.apply_button, margin=6, spacing=12)
        self.setLayout(create_column((self._plots_panel, 1), selection_row))

    def export_plot(self) -> None:
        export_figure(self._plots_panel, "Grid search")

    def show_results(self) -> None:
        cells = self.run.get_results(GridSearchResult)
        selected_cell = self.run.selected_cell
        for plot in self.plots:
            plot.show_cells(cells, selected_cell)
        self.apply_button.setEnabled(bool(selected_cell and selected_cell.accuracy is not None))
        if selected_cell:
            prefix = "Selected" if self.run.user_selected_cell else "Best"
            self.selection_label.setText(
                f"{prefix}: {_format_parameters(selected_cell)}: {_format_accuracy(selected_cell)}"
            )
            self._baseline_label.setText(
                f"{selected_cell.method.label} started at {_format_parameters(cells[0])}: "
                f"{_format_accuracy(cells[0])}. A cross marks an objective with no minimum. "
                "The best accuracy is optimistic, since it was selected on these probes: verify it with another seed."
            )

    def _apply_parameters(self) -> None:
        cell = self.run.selected_cell
        if cell:
            self.model.recognition.set_method(cell.method.name, dict(cell.method.parameters))
            self.model.notifications.post_info(f"Now using {cell.method.label} with {_format_parameters(cell)}.")
