"""The abstract base class of all graphs."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ldmr_gui.graphs.convergence import ConvergenceMonitor, ConvergenceReport
from ldmr_gui.graphs.features import FEATURE_FUNCTIONS, GRAPH_IMAGE_SIDE, normalize_columns
from ldmr_gui.graphs.label_propagation import UNLABELED, GraphLabeling, LabelPropagation
from ldmr_gui.graphs.solver_trace import MAX_TRACE_FACES, SolverTrace, TraceRecorder
from ldmr_gui.imaging.estimator import ImageEstimator, create_not_fitted_error
from ldmr_gui.imaging.pixels import is_blank, resize_image
from ldmr_gui.imaging.sample_arrays import Samples, to_numeric_array
from ldmr_gui.utils.array_types import BoolArray, FloatArray, GrayImage, IndexArray
from ldmr_gui.utils.concurrency import single_threaded_blas
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.labels import Label, is_unlabeled, parse_labels, sort_classes
from ldmr_gui.utils.parameters import check_parameters, parameter
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.validation import (
    check_iterable,
    check_type,
    describe_value,
)

MAX_FACES = 5000


def check_graph_size(image_count: int) -> None:
    """Raise `InputError` if `image_count` exceeds `MAX_FACES`."""
    if image_count > MAX_FACES:
        raise InputError(
            f"A graph takes at most {MAX_FACES:,} images, not {image_count:,}: its memory grows with the square of "
            "their number and its time with the cube. Label them in smaller batches."
        )


def create_features_parameter(default: str) -> Any:
    """Return the dataclass field of the `features` parameter."""
    return parameter(
        default,
        "Features X",
        "The columns of X: pixels, as in the paper; gradient histograms; or embeddings. Auto selects embeddings "
        "for photos, and gradients otherwise.",
        choices=(*FEATURE_FUNCTIONS, "network", "auto"),
    )


class Decomposition(NamedTuple):
    """One column of X = XZ + E, in the graph's features. The first three arrays have shape (feature_count,)."""

    original: FloatArray
    reconstruction: FloatArray
    error: FloatArray
    """The solver's E, so the equation holds within its tolerance. The residual for a graph that has no error term."""
    coefficients: FloatArray
    """The column of Z, with shape (image_count,). Of several duplicates, the first has the coefficient."""


class _TrainingSet(NamedTuple):
    """The arguments of `Graph.fit`, which `predict` extends."""

    images: Sequence[GrayImage]
    labels: Sequence[Label]
    embeddings: FloatArray | None


@dataclass(kw_only=True, eq=False)
class Graph(ImageEstimator):
    """Base class of face similarity graphs. Dataclass fields are hyperparameters, which `fit` validates.

    Duplicate images are solved as one node, since they would otherwise consume each other's few edges.

    Attributes set by fitting:
        weights_: Shape (image_count, image_count). Symmetric, non-negative edge weights.
        features_: The name of the features used, with "auto" resolved.
        is_blank_: Shape (image_count,). True for blank images, which have no edges.
        convergence_: The solver's residuals, and whether it reached its tolerance.
        classes_: The distinct labels in `y`, sorted. It is set only if `y` is given.
        transduction_: Shape (image_count,). The given or propagated label of each image, whatever its certainty, or
            -1 for an unlabeled blank image. It is set only if `y` is given.
    """

    propagation: ClassVar[LabelPropagation] = LabelPropagation()
    is_low_rank: ClassVar[bool] = False
    requires_labels: ClassVar[bool] = False

    features: str = create_features_parameter("pixels")

    def fit(
        self,
        X: Samples,
        y: Iterable[Label] | None = None,
        *,
        progress: Progress = NULL_PROGRESS,
        embeddings: FloatArray | None = None,
    ) -> Self:
        """Build the graph of the face images or rows of pixels `X`, and propagate the labels `y` if they are given.

        In `y`, -1 or None marks an unlabeled image. The graph itself never depends on the labels. `embeddings` has
        shape (image_count, dimension), and is required if `features` is "network".
        """
        check_parameters(self)
        images, input_format = self._parse_training_samples(X)
        labels = [] if y is None else parse_labels(y, len(images), allow_unlabeled=True)
        classes = sort_classes(labels, y)
        if labels and not len(classes):
            raise InputError(f"y must hold at least one label, got {len(labels)} unlabeled samples.")
        _check_embeddings(embeddings, len(images))
        self._build_graph(images, progress, embeddings)
        self._input_format = input_format
        for name in "classes_", "transduction_", "_training_set":
            vars(self).pop(name, None)
        if labels:
            self.classes_ = classes
            self._training_set = _TrainingSet(images, labels, embeddings if self.features_ == "network" else None)
            self.transduction_ = self._propagate_labels(labels, classes)
        return self

    def predict(self, X: Samples, *, embeddings: FloatArray | None = None) -> NDArray[Any]:
        """Return the propagated label of each sample, with shape (sample_count,). A blank image gets -1.

        A graph is transductive, so this builds a new one on the fitted and the new images together, and a prediction
        depends on the other samples. `embeddings` is required if the fitted features are "network".
        """
        images = self._parse_samples(X)
        if not hasattr(self, "transduction_"):
            raise create_not_fitted_error(f"{type(self).__name__} has no labels. Call fit(X, y) before predict.")
        _check_embeddings(embeddings, len(images))
        fitted_images, labels, fitted_embeddings = self._training_set
        fitted_count = len(fitted_images)
        index_by_pixels = {(image.shape, image.tobytes()): index for index, image in enumerate(fitted_images)}
        indices = np.array([index_by_pixels.get((image.shape, image.tobytes()), -1) for image in images], int)
        new_indices = np.flatnonzero(indices < 0)
        if not len(new_indices):
            return self.transduction_[indices]
        indices[new_indices] = fitted_count + np.arange(len(new_indices))
        all_embeddings = None
        if fitted_embeddings is not None:
            if embeddings is None or embeddings.shape[1] != fitted_embeddings.shape[1]:
                raise InputError(
                    f"embeddings must have shape {(len(images), fitted_embeddings.shape[1])} for a graph that was "
                    f"fitted on embeddings, got {describe_value(embeddings)}."
                )
            all_embeddings = np.vstack([fitted_embeddings, embeddings[new_indices]])
        graph = self.clone_unfitted()
        graph._build_graph([*fitted_images, *(images[index] for index in new_indices)], NULL_PROGRESS, all_embeddings)
        return graph._propagate_labels([*labels, *[None] * len(new_indices)], self.classes_)[indices]

    def _propagate_labels(self, labels: Sequence[Label], classes: NDArray[Any]) -> NDArray[Any]:
        """Return the best candidate of each image, or -1, in the dtype of `classes` if that can represent it."""
        labeling = self.spread(labels)
        can_hold_result = classes.dtype.kind in "if" or UNLABELED not in labeling.best_indices
        candidates = [UNLABELED if index == UNLABELED else labeling.people[index] for index in labeling.best_indices]
        return np.array(candidates, classes.dtype if can_hold_result else object)

    def _build_graph(self, images: Sequence[GrayImage], progress: Progress, embeddings: FloatArray | None) -> None:
        auto_features = "gradients" if embeddings is None else "network"
        self.features_ = auto_features if self.features == "auto" else self.features
        if self.features_ == "network" and embeddings is None:
            raise InputError("These features need a face network. Download the face models, or choose other features.")
        check_graph_size(len(images))
        node_images, node_indices = _deduplicate_images(images, progress)
        monitor = ConvergenceMonitor(progress)
        first_image_indices = np.unique(node_indices, return_index=True)[1][-len(node_images) :]
        with single_threaded_blas:
            if embeddings is not None and self.features_ == "network":
                samples = normalize_columns(embeddings[first_image_indices].T)
            else:
                samples = FEATURE_FUNCTIONS[self.features_](node_images)
            progress.report_step(0, 100, "Solving")
            coefficients = self._compute_coefficients(samples, monitor)
            progress.report_step(100, 100, "Building the graph")
            magnitudes = np.abs(self._sparsify_coefficients(coefficients))
            weights = (magnitudes + magnitudes.T) / 2
            self._kernel = self.propagation.compute_kernel(weights, progress)
        self._error = monitor.last_iterate.error if monitor.last_iterate else None
        self._node_indices = node_indices
        self._first_image_indices = first_image_indices
        self._samples = samples
        self._coefficients = coefficients
        self.weights_: FloatArray = _expand_duplicates(weights, node_indices)
        self.is_blank_: BoolArray = node_indices == UNLABELED
        self.convergence_: ConvergenceReport = monitor.convergence

    def spread(self, names: Iterable[Label]) -> GraphLabeling:
        """Propagate labels over the fitted graph, without rebuilding it.

        `names` holds a label for each labeled image, and None or -1 for each unlabeled one.
        """
        self._require_fit()
        check_iterable("names", names, "labels, one for each image")
        names = [
            None if is_unlabeled(name) else name.item() if isinstance(name, np.generic) else name for name in names
        ]
        if len(names) != len(self._node_indices):
            raise InputError(
                f"names must hold a name or None for each of the {len(self._node_indices)} images, got {len(names)}."
            )
        people = tuple(dict.fromkeys(name for name in names if name is not None))
        index_by_name: dict[str | None, int] = {person: index for index, person in enumerate(people)}
        class_indices = np.array([index_by_name.get(name, UNLABELED) for name in names])
        is_seed = class_indices != UNLABELED
        is_valid_seed = is_seed & ~self.is_blank_
        if not is_valid_seed.any():
            raise InputError("No face is labeled. Label at least one, and the labels will propagate from it.")
        seed_nodes = self._node_indices[is_valid_seed]
        seed_labels = class_indices[is_valid_seed]
        node_labels, node_runners_up, certainty = self.propagation.rank_labels(self._kernel, seed_nodes, seed_labels)
        is_reachable = node_labels != UNLABELED
        # An unreachable node takes the most similar seed's label as its candidate.
        seed_similarities = (self._samples[:, ~is_reachable].T @ self._samples).take(seed_nodes, axis=1)
        node_labels[~is_reachable] = seed_labels[seed_similarities.argmax(axis=1)]
        # A duplicate of a seed takes its label, with certainty 0 if the duplicates' labels conflict.
        node_labels[seed_nodes] = seed_labels
        certainty[seed_nodes] = 1
        certainty[seed_nodes[node_labels[seed_nodes] != seed_labels]] = 0

        def expand_to_images(node_values: NDArray[Any], blank_value: float) -> NDArray[Any]:
            return np.where(self.is_blank_, blank_value, node_values[self._node_indices])

        best_indices = np.where(is_seed, class_indices, expand_to_images(node_labels, UNLABELED))
        runner_up_indices = expand_to_images(node_runners_up, UNLABELED)
        return GraphLabeling(
            people=people,
            is_seed=is_seed,
            is_reachable=expand_to_images(is_reachable, False),
            best_indices=best_indices,
            runner_up_indices=np.where(runner_up_indices == best_indices, UNLABELED, runner_up_indices),
            certainty=np.where(is_seed, 1, expand_to_images(certainty, 0)),
        )

    def get_neighbors(self, face_index: int, max_count: int) -> list[tuple[int, float]]:
        """Return up to `max_count` (face index, edge weight) pairs adjacent to `face_index`, by descending weight."""
        self._require_fit()
        edge_weights = self.weights_[face_index]
        neighbor_indices = [
            int(index)
            for index in np.argsort(-edge_weights)[: max_count + 1]
            if index != face_index and edge_weights[index] > 0
        ]
        return [(index, float(edge_weights[index])) for index in neighbor_indices[:max_count]]

    def decompose_face(self, face_index: int) -> Decomposition:
        """Return the column of X = XZ + E for `face_index`."""
        self._require_fit()
        node = self._node_indices[face_index]
        if node == UNLABELED:
            raise InputError("This image is blank.")
        original = self._samples[:, node]
        node_coefficients = self._get_reconstruction_weights(node)
        reconstruction = self._samples @ node_coefficients
        error = original - reconstruction if self._error is None else self._error[:, node]
        coefficients = np.zeros(len(self._node_indices), node_coefficients.dtype)
        coefficients[self._first_image_indices] = node_coefficients
        return Decomposition(original, reconstruction, error, coefficients)

    def trace_solver(self, face_indices: IndexArray, progress: Progress = NULL_PROGRESS) -> SolverTrace:
        """Run the solver again, and record Z for the first `MAX_TRACE_FACES` of `face_indices` that are nodes.

        Blank images and later duplicates are not nodes. The fitted graph is not modified.
        """
        self._require_fit()
        traced_indices = face_indices[np.isin(face_indices, self._first_image_indices)][:MAX_TRACE_FACES]
        recorder = TraceRecorder(progress, self._node_indices[traced_indices])
        with single_threaded_blas:
            self._compute_coefficients(self._samples, recorder)
            return recorder.create_trace(traced_indices)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    @abstractmethod
    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        """Return Z, with shape (node_count, node_count), whose column i represents sample i by the samples.

        `samples` has shape (feature_count, node_count), with at least 2 columns of unit L2 norm.
        """

    def _sparsify_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """Return the coefficients that become edges. The default keeps all of them."""
        return coefficients

    def _get_reconstruction_weights(self, node: int) -> FloatArray:
        """Return the weight of each node in the reconstruction of `node`, with shape (node_count,)."""
        return self._coefficients[:, node]


def _check_embeddings(embeddings: FloatArray | None, image_count: int) -> None:
    if embeddings is not None:
        check_type("embeddings", embeddings, np.ndarray, "an array")
        if to_numeric_array("embeddings", embeddings).ndim != 2 or len(embeddings) != image_count:
            raise InputError(f"embeddings must have shape ({image_count}, dimension), got {embeddings.shape}.")


def _deduplicate_images(images: Sequence[GrayImage], progress: Progress) -> tuple[FloatArray, IndexArray]:
    """Return the distinct resized images, with shape (node_count, 32, 32), and the node index of each of `images`.

    The node index of a blank image is `UNLABELED`.
    """
    node_by_pixels: dict[bytes, int] = {}
    node_indices = np.full(len(images), UNLABELED)
    for image_index, image in enumerate(images):
        progress.report_step(image_index, len(images), "Extracting features")
        if not is_blank(image):
            # Resize in floating point, because rounding would remove the contrast of the darkest faces.
            resized = resize_image(image.astype(np.float32), (GRAPH_IMAGE_SIDE, GRAPH_IMAGE_SIDE))
            node_indices[image_index] = node_by_pixels.setdefault(resized.tobytes(), len(node_by_pixels))
    if len(node_by_pixels) < 2:
        raise InputError(
            f"A graph needs at least two different images that are not blank, "
            f"got {len(node_by_pixels)} among n_samples={len(images)}."
        )
    pixels = np.frombuffer(b"".join(node_by_pixels), np.float32)
    return pixels.reshape(-1, GRAPH_IMAGE_SIDE, GRAPH_IMAGE_SIDE), node_indices


def _expand_duplicates(weights: FloatArray, node_indices: IndexArray) -> FloatArray:
    """Expand `weights` from nodes to images. Duplicates share their node's edges, and are joined at maximum weight."""
    if len(node_indices) == len(weights):
        return weights
    image_weights = weights[np.ix_(node_indices, node_indices)]
    image_weights[(node_indices[:, None] == node_indices) & ~np.eye(len(node_indices), dtype=bool)] = weights.max() or 1
    image_weights[node_indices == UNLABELED] = 0
    image_weights[:, node_indices == UNLABELED] = 0
    return image_weights
