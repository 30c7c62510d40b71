"""The state of the Graph tab. No widgets."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.call_queue import CallQueue
from ldmr_gui.app.graph.build_job import GraphBuildResult, build_graph, filter_gallery, refit_graph
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult, run_propagation
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.selection_model import GraphRequest, ProbeRequest
from ldmr_gui.evaluation.graph_ablation import TERM_WEIGHT_NAMES
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.graphs.base import Graph
from ldmr_gui.graphs.registry import GRAPHS
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.provenance import Provenance

# Without unlabeled images, most gallery labels are held out, so that there is something to propagate.
DEFAULT_LABELED_FRACTION = 0.3


class GraphModelState(NamedTuple):
    """The state that `GraphModel.reset_state` replaces."""

    method: str
    built_method: str
    parameters: dict[str, dict[str, Any]]
    directories: tuple[Path, ...]
    request: GraphRequest | None
    labeled_fraction: float
    propagation_result: GraphPropagationResult | None


class GraphModel(QObject):
    """Owns the build inputs, the jobs, the propagation result and the selection. Implements `ReviewSource`."""

    state_changed = Signal()
    """Emitted when the build inputs, the busy state or `error_message` change."""
    convergence_updated = Signal(object)
    graph_changed = Signal()
    parameters_replaced = Signal()
    """Emitted when the model itself changes `method` or its parameters."""
    labels_changed = Signal()
    selection_changed = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs = context.jobs
        self.notifications = context.notifications
        self.galleries = context.gallery_model
        self.selection = context.selection
        self._recognition = context.recognition_model
        self.method = GRAPHS.default_name
        self.built_method = self.method
        self.is_refitting = False
        """Whether the latest build job keeps the faces, so that the views can stay visible."""
        self._disabled_term_weights: dict[tuple[str, str], float] = {}
        self.directories: tuple[Path, ...] = ()
        self.request: GraphRequest | None = None
        self.labeled_fraction = DEFAULT_LABELED_FRACTION
        self._seed = 0
        self.propagation_result: GraphPropagationResult | None = None
        self.selected_index: int | None = None
        self.error_message = ""
        self._parameters: dict[str, dict[str, Any]] = {}
        self._has_gallery_changed = False
        self.build_worker = context.jobs.create_worker(show_progress=True)
        self._propagation_worker = context.jobs.create_worker()
        self._call_queue = CallQueue(self._is_ready, self)
        self._call_queue.recheck_on(
            self._propagation_worker.busy_changed, self.galleries.loading_finished, self.jobs.writing_changed
        )
        self.build_worker.cancelled.connect(self.state_changed)
        self.galleries.directory_changed.connect(self._clear_graph)
        self.galleries.changed.connect(self._on_gallery_changed)
        self.galleries.annotations_changed.connect(self._start_propagation)
        self._recognition.threshold_changed.connect(self._start_propagation)
        self.selection.graph_requested.connect(self.consume_request)

    def create_graph(self, method: str) -> Graph:
        """Return an unfitted graph of `method`, with the user's current parameters."""
        return GRAPHS.create(method, **self._parameters.get(method, {}))

    def create_provenance(self) -> Provenance:
        """Return the provenance of the built graph and of its propagated labels."""
        if not self.propagation_result:
            return Provenance()
        build_result = self.propagation_result.build_result
        return Provenance(
            seed=self._seed,
            parameters={self.built_method: get_parameter_values(build_result.graph)},
            models=build_result.gallery.preparer.models.get_identifiers(),
            settings={
                "method": self.built_method,
                "features": build_result.graph.features_,
                "labeled_fraction": self.labeled_fraction,
                "threshold": self._recognition.threshold,
            },
        )

    def _matches_built_graph(self, graph: Graph) -> bool:
        """Return whether `graph` has the same type and parameters as the built graph."""
        built_graph = self.propagation_result and self.propagation_result.build_result.graph
        return type(built_graph) is type(graph) and get_parameter_values(built_graph) == get_parameter_values(graph)

    @property
    def is_stale(self) -> bool:
        """Whether the faces, the method or its parameters have changed since the graph was built."""
        if not self.propagation_result:
            return False
        build_result = self.propagation_result.build_result
        has_same_sources = (build_result.directories, build_result.request) == (self.directories, self.request)
        has_same_faces = has_same_sources and not self._has_gallery_changed
        return not (has_same_faces and self._matches_built_graph(self.create_graph(self.method)))

    def set_method(self, method: str) -> None:
        self.method = method
        self.state_changed.emit()

    def set_parameters(self, values: dict[str, Any]) -> None:
        self._parameters[self.method] = values
        self.state_changed.emit()

    def consume_request(self) -> None:
        """Build the graph that another tab has requested, if any, and clear the request."""
        request = self.selection.graph_request
        self.selection.graph_request = None
        if request:
            self.set_directories([], request)

    def set_directories(self, directories: Sequence[Path], request: GraphRequest | None = None) -> None:
        """Set the sources of unlabeled faces, and start a build, since only a built graph displays them."""
        self.directories = tuple(dict.fromkeys(directory.absolute() for directory in directories))
        self.request = request
        self.set_labeled_fraction(1 if self.directories or request else DEFAULT_LABELED_FRACTION)
        self.start_build()

    def start_build(self) -> None:
        """Build the graph and propagate the labels in the background, if a gallery is open."""
        gallery = self.galleries.gallery
        if gallery:
            graph = self.create_graph(self.method)
            arguments = gallery, self.directories, self.request, self.galleries.annotations, graph
            self._submit_build(gallery, lambda progress: build_graph(*arguments, progress), is_refit=False)
        self.state_changed.emit()

    def refit_graph(self, **parameters: Any) -> None:
        """Make the built graph's method current, set its `parameters`, and solve again on the same faces."""
        gallery = self.galleries.gallery
        if gallery and self.propagation_result:
            build_result = self.propagation_result.build_result
            self.method = self.built_method
            self._parameters[self.method] = self._parameters.get(self.method, {}) | parameters
            graph = self.create_graph(self.method)
            self.parameters_replaced.emit()
            self._submit_build(gallery, lambda progress: refit_graph(build_result, graph, progress), is_refit=True)
            self.state_changed.emit()

    def _submit_build(self, gallery: Gallery, build: Callable[[Progress], GraphBuildResult], is_refit: bool) -> None:
        self.error_message = ""
        self.is_refitting = is_refit
        method = self.method
        propagation_inputs = self._get_propagation_inputs(gallery)

        def on_build_finished(result: GraphPropagationResult) -> None:
            self.built_method = method
            self._replace_graph(result, self.selected_index if is_refit else None)
            self.galleries.upgrade_image_ids()
            if propagation_inputs != self._get_propagation_inputs(self.galleries.gallery or gallery):
                self._start_propagation()

        self.build_worker.submit_job(
            lambda progress: run_propagation(build(progress), *propagation_inputs, progress),
            on_build_finished,
            self._on_build_failed,
            self.convergence_updated.emit,
        )

    @property
    def term_weights(self) -> dict[str, float]:
        """The weight that each structure term of the built graph has when enabled. Empty if it has no such terms."""
        graph = self.propagation_result.build_result.graph if self.propagation_result else None
        default_graph = GRAPHS.create(self.built_method)
        return {
            name: getattr(graph, name)
            or self._disabled_term_weights.get((self.built_method, name), getattr(default_graph, name))
            for name in TERM_WEIGHT_NAMES
            if hasattr(graph, name)
        }

    @property
    def enabled_terms(self) -> tuple[str, ...]:
        """The names of the built graph's nonzero structure term weights."""
        graph = self.propagation_result.build_result.graph if self.propagation_result else None
        return tuple(name for name in TERM_WEIGHT_NAMES if getattr(graph, name, 0))

    def set_term_enabled(self, weight_name: str, is_enabled: bool) -> None:
        """Set the structure term weight `weight_name` to 0 or to its previous value, and solve again."""
        weight = self.term_weights[weight_name]
        self._disabled_term_weights[self.built_method, weight_name] = weight
        self.refit_graph(**{weight_name: weight if is_enabled else 0.0})

    def reset_state(self, labeled_fraction: float, **parameters: Any) -> GraphModelState:
        """Discard the graph, select the default method with `parameters`, and return the previous state."""
        state = GraphModelState(
            self.method,
            self.built_method,
            self._parameters,
            self.directories,
            self.request,
            self.labeled_fraction,
            self.propagation_result,
        )
        method = GRAPHS.default_name
        self.restore_state(GraphModelState(method, method, {method: parameters}, (), None, labeled_fraction, None))
        return state

    def restore_state(self, state: GraphModelState) -> None:
        """Apply `state`. Its graph and its request are dropped if the graph is of another gallery."""
        self.build_worker.cancel_jobs()
        self.method = state.method
        self.built_method = state.built_method
        self._parameters = state.parameters
        self.directories = state.directories
        self.labeled_fraction = state.labeled_fraction
        result = state.propagation_result
        if result and not self.galleries.is_open(result.build_result.gallery.directory):
            result = None
        self.request = state.request if result else None
        self.parameters_replaced.emit()
        self._replace_graph(result)
        self._start_propagation()

    def set_labeled_fraction(self, fraction: float) -> None:
        """Set the fraction of each person's gallery labels to use as seeds, and propagate again."""
        self.labeled_fraction = fraction
        self._start_propagation()

    def resample_labels(self) -> None:
        """Draw another random sample of seed labels, and propagate again."""
        self._seed += 1
        self._start_propagation()

    def select_face(self, face_index: int | None) -> None:
        """Select the node `face_index` (None for no node), and its person in the gallery."""
        if self.propagation_result and face_index != self.selected_index:
            self.selected_index = face_index
            self.selection_changed.emit()
            person = None if face_index is None else self.propagation_result.labels[face_index]
            gallery = self.galleries.gallery
            self.selection.select_person(person if gallery and person in gallery.faces_by_person else None)

    def open_as_probe(self, face_index: int) -> None:
        """Open the face at `face_index` in the Identify tab."""
        if self.propagation_result:
            face = self.propagation_result.faces[face_index]
            self.selection.probe_requested.emit(ProbeRequest(face.path, face.crop, page=face.page))

    def get_keys(self) -> list[int]:
        return self.propagation_result.review_indices if self.propagation_result else []

    def get_person(self, key: int) -> str:
        return (self.propagation_result and self.propagation_result.labels[key]) or ""

    def get_item(self, key: int) -> ReviewItem | None:
        return (
            self.propagation_result.create_review_item(key)
            if self.propagation_result and key < len(self.propagation_result.faces)
            else None
        )

    def capture_items(self) -> Iterable[ReviewItem]:
        result = self.propagation_result
        return map(result.create_review_item, self.get_keys()) if result else ()

    def call_when_ready(self, callback: Callable[[], object]) -> None:
        """Call `callback` once no propagation, gallery load or write is in progress."""
        self._call_queue.call_when_ready(callback)

    def _is_ready(self) -> bool:
        return not (self._propagation_worker.is_busy or self.galleries.loading_directory or self.jobs.is_writing)

    def _get_propagation_inputs(self, gallery: Gallery) -> tuple[Gallery, Annotations, float, int, float]:
        return gallery, self.galleries.annotations, self.labeled_fraction, self._seed, self._recognition.threshold

    def _start_propagation(self) -> None:
        gallery = self.galleries.gallery
        if (
            self.propagation_result
            and gallery
            and self.propagation_result.build_result.gallery.directory == gallery.directory
        ):
            arguments = self.propagation_result.build_result, *self._get_propagation_inputs(gallery)
            self._propagation_worker.submit_job(
                lambda progress: run_propagation(*arguments, progress),
                self._on_propagation_finished,
                queue_policy="collapse",
            )

    def _on_propagation_finished(self, result: GraphPropagationResult) -> None:
        self.propagation_result = result
        self.labels_changed.emit()

    def _replace_graph(self, result: GraphPropagationResult | None, selected_index: int | None = None) -> None:
        self._propagation_worker.cancel_jobs()
        self.propagation_result = result
        self.selected_index = selected_index
        self._compare_galleries()
        self.graph_changed.emit()
        self.labels_changed.emit()
        self.selection_changed.emit()
        self.state_changed.emit()

    def _on_build_failed(self, message: str) -> None:
        self.error_message = message
        if self.propagation_result:
            self.notifications.post_warning(f"The graph was not rebuilt. {message}")
        self.state_changed.emit()

    def _clear_graph(self) -> None:
        self.error_message = ""
        self.request = None
        self.build_worker.cancel_jobs()
        self._replace_graph(None)

    def _on_gallery_changed(self) -> None:
        self._compare_galleries()
        self._start_propagation()
        self.state_changed.emit()

    def _compare_galleries(self) -> None:
        """Update `_has_gallery_changed` by comparing the open gallery with the built graph's."""
        build_result = self.propagation_result.build_result if self.propagation_result else None
        current_gallery = self.galleries.gallery
        self._has_gallery_changed = bool(
            build_result
            and current_gallery
            and _compute_gallery_key(build_result.gallery)
            != _compute_gallery_key(filter_gallery(current_gallery, build_result.request))
        )


def _compute_gallery_key(gallery: Gallery) -> object:
    """Return a key that is equal for galleries with the same models, files, labels and crops."""
    return gallery.preparer.models, [(face.path, face.person, face.crop) for face in gallery.entries]
