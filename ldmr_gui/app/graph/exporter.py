"""Writing a graph and its labels to files. No widgets."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject

from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
from ldmr_gui.utils.atomic_files import replace_file, write_csv
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.provenance import Provenance


class GraphExporter(QObject):
    """Writes in the background, once label propagation reflects the user's last edit."""

    def __init__(self, model: GraphModel, parent: QObject) -> None:
        super().__init__(parent)
        self._model = model
        self._writer = model.jobs.create_write_worker()

    def export_labels(self, path: Path) -> None:
        """Write a CSV file with one row for each face and each skipped file."""
        self._model.call_when_ready(lambda: self._submit_job(_write_labels, path))

    def export_graph(self, path: Path) -> None:
        """Write a GraphML file with the weights, labels and node positions."""
        self._model.call_when_ready(lambda: self._submit_job(_write_graph, path))

    def _submit_job(
        self, write_file: Callable[[Path, GraphPropagationResult, Provenance, Progress], None], path: Path
    ) -> None:
        propagation = self._model.propagation_result
        if propagation:
            provenance = self._model.create_provenance()
            self._writer.submit_job(
                lambda progress: write_file(path, propagation, provenance, progress),
                lambda _: self._model.notifications.post_info(f"Saved {path}"),
                lambda reason: self._model.notifications.post_warning(f"{path} was not saved. {reason}"),
            )


def _write_labels(path: Path, propagation: GraphPropagationResult, provenance: Provenance, progress: Progress) -> None:
    records = propagation.to_records()
    columns = [*records[0], "error"]
    records += [
        {"file": str(skipped.path), "error": skipped.reason} for skipped in propagation.build_result.skipped_files
    ]
    rows: list[Sequence[object]] = [[record.get(column, "") for column in columns] for record in records]
    write_csv(path, provenance.append_csv_columns([columns, *rows]))


def _write_graph(path: Path, propagation: GraphPropagationResult, provenance: Provenance, progress: Progress) -> None:
    from ldmr_gui.graphs.graphml import to_graphml  # networkx is slow to import

    positions = ({"x": x, "y": -y} for x, y in propagation.build_result.node_positions.tolist())
    nodes = [record | position for record, position in zip(propagation.to_records(), positions, strict=True)]
    replace_file(path, to_graphml(propagation.build_result.graph.weights_, nodes, provenance, progress))
