"""Results that are derived from the built graph in the background, only while a view shows them. No widgets."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
from ldmr_gui.evaluation.graph_ablation import evaluate_ablation
from ldmr_gui.evaluation.graph_comparison import GraphConfig
from ldmr_gui.evaluation.label_propagation import PropagationCurve
from ldmr_gui.graphs.label_propagation import UNLABELED
from ldmr_gui.graphs.propagation_trace import PropagationStep, trace_propagation
from ldmr_gui.graphs.solver_trace import SolverTrace
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.progress import Progress

ABLATION_SPLIT_COUNT = 30
MAX_AUTOMATIC_FACES = 1000  # A larger graph is solved again only on request.


class GraphAnalysisModel[ResultT](QObject):
    """Base class that keeps `result` consistent with the graph model. It is None until its job has finished."""

    changed = Signal()
    solves_graph = True

    def __init__(self, graph_model: GraphModel, parent: QObject) -> None:
        super().__init__(parent)
        self._graph_model = graph_model
        self.result: ResultT | None = None
        self.error_message = ""
        self._key: object = None
        self._is_active = False
        self._worker = graph_model.jobs.create_worker(show_progress=self.solves_graph)
        self._worker.cancelled.connect(self.changed)
        graph_model.labels_changed.connect(self._update_result)

    @property
    def is_running(self) -> bool:
        return self._worker.is_busy

    @property
    def can_start(self) -> bool:
        """Whether the result is missing, and neither running nor failed."""
        return self._key is not None and self.result is None and not (self.is_running or self.error_message)

    def set_active(self, is_active: bool) -> None:
        """Set whether a view shows the result, and compute it if so."""
        self._is_active = is_active
        self._update_result()

    def start_job(self) -> None:
        """Compute the result, if `can_start`."""
        propagation = self._graph_model.propagation_result
        if propagation and self.can_start:
            self._worker.submit_job(self._create_job(propagation), self._on_finished, self._on_failed)
            self.changed.emit()

    def _update_result(self) -> None:
        propagation = self._graph_model.propagation_result
        key = self._compute_key(propagation) if propagation else None
        if key != self._key:
            self._key = key
            self.result = None
            self.error_message = ""
            self._worker.cancel_jobs()
            self.changed.emit()
        if self._is_active and propagation and (len(propagation.faces) <= MAX_AUTOMATIC_FACES or not self.solves_graph):
            self.start_job()

    def _on_finished(self, result: ResultT) -> None:
        self.result = result
        self.changed.emit()

    def _on_failed(self, message: str) -> None:
        self.error_message = message
        self.changed.emit()

    def _compute_key(self, propagation: GraphPropagationResult) -> object:
        """Return a value that changes whenever the result does, or None if there is nothing to compute."""
        raise NotImplementedError

    def _create_job(self, propagation: GraphPropagationResult) -> Callable[[Progress], ResultT]:
        raise NotImplementedError


class SolverTraceModel(GraphAnalysisModel[SolverTrace]):
    """Z at each iteration. The solver is run again, so that a build records nothing."""

    def _compute_key(self, propagation: GraphPropagationResult) -> object:
        graph = propagation.build_result.graph
        return graph if graph.is_low_rank else None

    def _create_job(self, propagation: GraphPropagationResult) -> Callable[[Progress], SolverTrace]:
        return lambda progress: propagation.build_result.graph.trace_solver(propagation.indices_by_person, progress)


class PropagationTraceModel(GraphAnalysisModel[list[PropagationStep]]):
    """The labels after each step along the edges."""

    solves_graph = False

    def _compute_key(self, propagation: GraphPropagationResult) -> object:
        return propagation

    def _create_job(self, propagation: GraphPropagationResult) -> Callable[[Progress], list[PropagationStep]]:
        graph = propagation.build_result.graph
        seed_class_indices = np.where(propagation.labeling.is_seed, propagation.labeling.best_indices, UNLABELED)
        return lambda progress: trace_propagation(
            graph.weights_, seed_class_indices, graph.propagation, progress=progress
        )


class AblationModel(GraphAnalysisModel[dict[str, PropagationCurve]]):
    """The accuracy with each combination of the structure terms. Switching a term does not invalidate it."""

    def _compute_key(self, propagation: GraphPropagationResult) -> object:
        if not self._graph_model.term_weights:
            return None
        return propagation.build_result.faces, propagation.true_labels, self._create_config(propagation)

    def _create_job(self, propagation: GraphPropagationResult) -> Callable[[Progress], dict[str, PropagationCurve]]:
        config = self._create_config(propagation)
        return lambda progress: evaluate_ablation(
            propagation.create_protocol([config], ABLATION_SPLIT_COUNT, progress), config, progress
        )

    def _create_config(self, propagation: GraphPropagationResult) -> GraphConfig:
        method = self._graph_model.built_method
        parameters = get_parameter_values(propagation.build_result.graph) | self._graph_model.term_weights
        return GraphConfig(method, method, parameters)
