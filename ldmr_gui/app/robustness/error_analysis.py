"""The error analysis of one accuracy point: its misclassifications, confusion matrix and CMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QAbstractListModel, QModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QKeyEvent, QPixmap
from PySide6.QtWidgets import QFrame, QListView, QTabWidget

from ldmr_gui.app.robustness.cmc_plot import CMC_TOOLTIP, CmcPlot
from ldmr_gui.app.robustness.experiment_runs import AccuracyCurvesRun
from ldmr_gui.app.robustness.heatmap_plot import HeatmapPlot, blend_colors
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_column, create_panel, set_accessible_name, set_fixed_widths
from ldmr_gui.app.widgets.image_view import to_pixmap
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text, set_style_role
from ldmr_gui.app.widgets.model_index import ModelIndex
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.array_types import IndexArray
from ldmr_gui.utils.text import format_count, truncate_text

# The alpha of a confusion matrix cell as its fraction of the row approaches 0.
MIN_CELL_ALPHA = 0.3


class MisclassificationModel(QAbstractListModel):
    """A list model of the misclassified test faces of `point`.

    An item's icon is the occluded face beside a gallery face of the predicted person. Icons are rendered on first use.
    """

    def __init__(self, test_set: OccludedTestSet, point: AccuracyPoint) -> None:
        super().__init__()
        self._test_set = test_set
        self._point = point
        self.probe_indices = point.error_indices
        self._gallery_face_by_person = {face.person: face for face in reversed(test_set.split.gallery_faces)}
        self._icons: dict[int, QIcon] = {}

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.probe_indices)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        probe_index = self.probe_indices[index.row()]
        true_person = self._test_set.test_faces[probe_index].person
        predicted_person = self._test_set.split.people[self._point.predicted_labels[probe_index]]
        if role == Qt.ItemDataRole.DisplayRole:
            return f"{truncate_text(true_person, 18)}\n→ {truncate_text(predicted_person, 16)}"
        if role == Qt.ItemDataRole.ToolTipRole:
            return escape_rich_text(
                f"{true_person}, predicted as {predicted_person}\n{self._test_set.test_faces[probe_index].path.name}"
            )
        if role == Qt.ItemDataRole.DecorationRole:
            if probe_index not in self._icons:
                images = (
                    self._test_set.create_occluded_face(probe_index, self._point.occlusion_ratio).tight,
                    self._gallery_face_by_person[predicted_person].tight,
                )
                self._icons[probe_index] = _create_untinted_icon(to_pixmap(np.hstack(images)))
            return self._icons[probe_index]
        return None


def _create_untinted_icon(pixmap: QPixmap) -> QIcon:
    """Return an icon that Qt does not tint when its item is selected."""
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


class MisclassificationListView(QListView):
    """A grid of misclassifications, in which Enter acts as a click."""

    def __init__(self) -> None:
        super().__init__(viewMode=QListView.ViewMode.IconMode, movement=QListView.Movement.Static)
        set_accessible_name(self, "Errors")
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(126, 72))
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self._update_grid_size()
        theme.changed.connect(self._update_grid_size)

    def _update_grid_size(self) -> None:
        self.setGridSize(QSize(148, round(84 + 36 * theme.scale)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self.clicked.emit(self.currentIndex())
        else:
            super().keyPressEvent(event)


class ConfusionMatrixPlot(HeatmapPlot):
    """A row-normalized confusion matrix, with true identities in rows and predicted identities in columns."""

    def __init__(self) -> None:
        super().__init__("Confusion matrix", "Predicted identity", "True identity")
        self.people: list[str] = []
        self._counts: IndexArray = np.zeros((0, 0), int)
        self.legend_label = pg.LabelItem()
        self.getPlotItem().layout.addItem(self.legend_label, 4, 0, 1, 3)

    def show_point(self, test_set: OccludedTestSet, point: AccuracyPoint) -> None:
        """Display the confusion matrix of `point`, which was measured on `test_set`."""
        class_indices, self._counts = point.compute_confusion_matrix()
        self.people = [test_set.split.people[index] for index in class_indices]
        self._render_matrix()

    def apply_theme(self) -> None:
        super().apply_theme()
        self._render_matrix()

    def format_cell_tooltip(self, row: int, column: int) -> str:
        counts = self._counts[row]
        return f"{self.people[row]}, predicted as {self.people[column]}: {counts[column]} of {counts.sum()}"

    def _render_matrix(self) -> None:
        if not self.people:
            return
        colors = theme.colors
        (rows, columns) = np.nonzero(self._counts)
        alpha = MIN_CELL_ALPHA + (1 - MIN_CELL_ALPHA) * self._counts[rows, columns] / self._counts.sum(1)[rows]
        image = np.tile(blend_colors(colors.window, colors.window, np.zeros(1)), (*self._counts.shape, 1))
        correct_colors, error_colors = (
            blend_colors(colors.window, color, alpha) for color in (colors.accent, colors.warning)
        )
        image[rows, columns] = np.where((rows == columns)[:, None], correct_colors, error_colors)
        self.show_grid(image, self.people, self.people)
        swatches_html = (
            f"Correct {_format_swatches_html(colors.accent)} &nbsp; Incorrect {_format_swatches_html(colors.warning)}"
        )
        caption = "From few to all of a person's probes"
        self.legend_label.setText(
            f"<center>{swatches_html}<br>{caption}</center>", color=colors.muted, size=f"{11 * theme.scale:.0f}px"
        )


def _format_swatches_html(color: str) -> str:
    shades = blend_colors(theme.colors.window, color, np.linspace(MIN_CELL_ALPHA, 1, 4))
    return "".join(f'<span style="background: #{shade.tobytes().hex()}">{"&nbsp;" * 4}</span>' for shade in shades)


class ErrorAnalysisPanel(QFrame):
    """Shows the misclassifications, confusion matrix and CMC of one point in three tabs."""

    misclassification_selected = Signal(int)
    """The index of the face in `OccludedTestSet.test_faces`."""

    def __init__(self, run: AccuracyCurvesRun) -> None:
        super().__init__()
        self._run = run
        self._current_result: tuple[OccludedTestSet, AccuracyPoint] | None = None
        self.title_label = ElidedLabel(role="title")
        self.detail_label = ElidedLabel(role="muted")
        self.misclassification_view = MisclassificationListView()
        self.confusion_plot = ConfusionMatrixPlot()
        self.cmc_plot = CmcPlot(run.cmc)
        self._hint_label = PlainLabel(role="small", word_wrap=True)
        self._model: MisclassificationModel | None = None
        self.tab_widget = set_accessible_name(QTabWidget(), "Details of the point")
        self.tab_widget.addTab(
            create_panel(create_column(self._hint_label, self.misclassification_view, margin=4)), "Errors"
        )
        self.tab_widget.addTab(self.confusion_plot, "Confusion")
        self.tab_widget.setTabToolTip(self.tab_widget.addTab(self.cmc_plot, "CMC"), CMC_TOOLTIP)
        self.tab_widget.currentChanged.connect(self._update_current_tab)
        self.misclassification_view.clicked.connect(self._on_misclassification_clicked)
        set_style_role(self, "card")
        self.setLayout(create_column(self.title_label, self.detail_label, (self.tab_widget, 1), margin=10, spacing=2))
        set_fixed_widths(self, 344, 420)

    def show_point(self, test_set: OccludedTestSet | None, point: AccuracyPoint | None) -> None:
        """Display the analysis of `point`, or a placeholder if either argument is None."""
        self._current_result = (test_set, point) if test_set and point else None
        if not point or self.tab_widget.currentWidget() is not self.cmc_plot:
            self._run.cmc.clear_curves()
        self.tab_widget.setEnabled(point is not None)
        model = MisclassificationModel(test_set, point) if test_set and point else None
        previous_selection_model = self.misclassification_view.selectionModel()
        self.misclassification_view.setModel(model)
        # setModel does not delete the previous selection model.
        if previous_selection_model and previous_selection_model is not self.misclassification_view.selectionModel():
            previous_selection_model.deleteLater()
        self._model = model
        if not (test_set and point):
            self.title_label.setText("Click a point")
            self.detail_label.setText("to see its misclassified probes.")
            self._hint_label.clear()
            self.tab_widget.setCurrentIndex(0)
            return
        error_count = len(point.error_indices)
        self.title_label.setText(point.method.label)
        self.detail_label.setText(f"{point.occlusion_ratio:.0%} occlusion: {point.summary_text}")
        advice = "Click one to open it." if error_count else "Select another point."
        split_note = " in the first split" if point.repeat_accuracies else ""
        self._hint_label.setText(f"{format_count(error_count, 'error')}{split_note}. {advice}")
        self._update_current_tab()

    def show_cmc(self, on_finished: Callable[[], object]) -> None:
        """Switch to the CMC of every method at the point's occlusion ratio, and call `on_finished` once it is drawn."""
        self.tab_widget.setCurrentWidget(self.cmc_plot)
        self._update_current_tab()
        self._run.cmc.call_when_ready(on_finished)

    def _on_misclassification_clicked(self, index: QModelIndex) -> None:
        if self._model:
            self.misclassification_selected.emit(self._model.probe_indices[index.row()])

    def _update_current_tab(self) -> None:
        if self._current_result and self.tab_widget.currentWidget() is self.confusion_plot:
            self.confusion_plot.show_point(*self._current_result)
        elif self._current_result and self.tab_widget.currentWidget() is self.cmc_plot:
            self._run.request_cmc(self._current_result[1].occlusion_ratio)
