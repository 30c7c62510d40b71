"""Label propagation accuracy of several graphs on the same faces and features. No widgets."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.evaluation.graph_comparison import GraphConfig, GraphProtocol, GraphScore
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.progress import Progress


class GraphComparisonModel(QObject):
    """Computes one score for each graph method. The scores are discarded when the graph's faces change."""

    changed = Signal()

    def __init__(self, graph_model: GraphModel, parent: QObject) -> None:
        super().__init__(parent)
        self._graph_model = graph_model
        self._faces: object = None
        self.protocol: GraphProtocol | None = None
        self.scores: list[GraphScore] = []
        self.error = ""
        self._worker = graph_model.jobs.create_worker(show_progress=True)
        self._worker.busy_changed.connect(self.changed)
        graph_model.graph_changed.connect(self._on_graph_changed)

    @property
    def is_running(self) -> bool:
        return self._worker.is_busy

    def start_comparison(self, methods: list[str], features: str, split_count: int) -> None:
        """Fit each of `methods` on `features`, and score it on `split_count` splits for each labeled fraction."""
        propagation = self._graph_model.propagation_result
        if not propagation:
            return
        configs = [
            GraphConfig(
                method, method, get_parameter_values(self._graph_model.create_graph(method)) | {"features": features}
            )
            for method in methods
        ]

        def compare_graphs(progress: Progress) -> None:
            protocol = propagation.create_protocol(configs, split_count, progress)
            for score in protocol.evaluate_graphs(configs, progress):
                progress.report_partial_result((protocol, score))

        self._reset_results()
        self._faces = propagation.build_result.faces
        self._worker.submit_job(compare_graphs, lambda _: None, self._clear_scores, self._add_score)

    def cancel_comparison(self) -> None:
        """Cancel the job, and keep the scores that are complete."""
        self._worker.cancel_jobs()

    def write_table(self, path: Path) -> None:
        """Write the CSV, LaTeX or Markdown file of `ldmr evaluate --experiment graphs`."""
        if self.protocol:
            self.protocol.create_report(self.scores).write_file(path)

    def _add_score(self, partial_result: tuple[GraphProtocol, GraphScore]) -> None:
        self.protocol, score = partial_result
        self.scores.append(score)
        self.changed.emit()

    def _clear_scores(self, error: str = "") -> None:
        self.protocol = None
        self.scores = []
        self.error = error
        self.changed.emit()

    def _on_graph_changed(self) -> None:
        propagation = self._graph_model.propagation_result
        if not propagation or propagation.build_result.faces is not self._faces:
            self._reset_results()

    def _reset_results(self) -> None:
        self._worker.cancel_jobs()
        self._faces = None
        self._clear_scores()
