"""The Graph tab's Export menu."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from ldmr_gui.app.graph.exporter import GraphExporter
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.results_panel import GraphResultsPanel
from ldmr_gui.app.widgets.file_dialogs import export_figure, prompt_and_save, prompt_save_path
from ldmr_gui.evaluation.defaults import TABLE_SUFFIXES


class GraphExportMenu(QMenu):
    """Exports the labels, the images by person, the graph, the comparison, the current view or the selected face."""

    def __init__(
        self, model: GraphModel, results_panel: GraphResultsPanel, copy_by_person_action: QAction, parent: QWidget
    ) -> None:
        super().__init__("&Export", parent)
        self._model = model
        self._results_panel = results_panel
        exporter = GraphExporter(model, self)
        self.labels_action = self.addAction(
            "Labels as CSV…", lambda: self._export_result("labels", ".csv", exporter.export_labels)
        )
        self.labels_action.setShortcut("Ctrl+E")
        self.addAction(copy_by_person_action)
        self.graph_action = self.addAction(
            "Graph as GraphML…", lambda: self._export_result("graph", ".graphml", exporter.export_graph)
        )
        self.comparison_action = self.addAction("Comparison as CSV, LaTeX or Markdown…", self._export_comparison)
        self.addSeparator()
        self.view_action = self.addAction("This view as PNG, SVG or PDF…", self._export_view)
        self.face_action = self.addAction("Selected face as PNG, SVG or PDF…", self._export_face)
        self.aboutToShow.connect(self._update_actions)

    def _update_actions(self) -> None:
        self.comparison_action.setEnabled(bool(self._results_panel.comparison_page.comparison.scores))
        self.view_action.setEnabled(self._results_panel.current_plot is not None)
        self.face_action.setEnabled(self._results_panel.inspector.figure_panel.isVisible())

    def _export_result(self, default_name: str, suffix: str, export_file: Callable[[Path], None]) -> None:
        if not self._model.propagation_result:
            return
        path = prompt_save_path(self._results_panel, default_name, (suffix,))
        if path:
            export_file(path)

    def _export_comparison(self) -> None:
        prompt_and_save(
            self._results_panel,
            "comparison",
            (".csv", *TABLE_SUFFIXES),
            self._results_panel.comparison_page.comparison.write_table,
        )

    def _export_view(self) -> None:
        plot = self._results_panel.current_plot
        if plot:
            export_figure(plot, plot.accessibleName())

    def _export_face(self) -> None:
        export_figure(self._results_panel.inspector.figure_panel, "Face and neighbors")
