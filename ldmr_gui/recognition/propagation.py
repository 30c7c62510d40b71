"""Propagation of gallery labels and annotations over a face graph, shared by the GUI and the command line."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD, Prediction
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.labels import ResolvedLabel, apply_labels, resolve_label
from ldmr_gui.graphs.base import Graph, check_graph_size
from ldmr_gui.graphs.label_propagation import GraphLabeling
from ldmr_gui.imaging.face import Face, FaceId
from ldmr_gui.recognition.clustering import extract_signatures
from ldmr_gui.recognition.prediction import PREDICTION_BATCH_SIZE
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import iter_batches
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress


def compute_graph_embeddings(
    feature_names: Collection[str], faces: Sequence[Face], models: Models, progress: Progress = NULL_PROGRESS
) -> FloatArray | None:
    """Return the embeddings of `faces`, or None unless one of `feature_names` selects them and there is a network.

    "auto" selects them if more than half of `faces` were detected in photos. Their shape is (face_count, dimension).
    """
    is_mostly_photos = 2 * sum(face.is_from_photo for face in faces) > len(faces)
    if models.network and ("network" in feature_names or ("auto" in feature_names and is_mostly_photos)):
        return models.network.similarity.get_directions(extract_signatures(faces, models, progress))
    return None


def fit_graph(graph: Graph, faces: Sequence[Face], models: Models, progress: Progress = NULL_PROGRESS) -> Graph:
    """Fit `graph` to `faces`, on embeddings if `graph.features` selects them and `models` has a network."""
    check_graph_size(len(faces))
    embeddings = compute_graph_embeddings([graph.features], faces, models, progress)
    return graph.fit([face.tight for face in faces], progress=progress, embeddings=embeddings)


class LabelVerifier:
    """Verifies propagated labels with the default classifier, since a graph also assigns a label to an impostor.

    Each confidence is cached until the set of labeled faces of that person changes.
    """

    def __init__(self, models: Models) -> None:
        self._models = models
        self._confidence_cache: dict[tuple[Face, str], tuple[frozenset[FaceId], float]] = {}

    def compute_confidences(
        self, labeled_faces: Sequence[Face], claims: Sequence[tuple[Face, str]], progress: Progress
    ) -> list[float]:
        """Return the confidence of each (face, person) in `claims`, with `labeled_faces` as the gallery.

        The confidence is 0 if the classifier predicts another person.
        """
        face_ids_by_person = defaultdict(set)
        for face in labeled_faces:
            face_ids_by_person[face.person].add(face.id)
        reference_ids = {person: frozenset(face_ids) for person, face_ids in face_ids_by_person.items()}
        stale_claims = [
            (face, person)
            for face, person in claims
            if self._confidence_cache.get((face, person), (None,))[0] != reference_ids[person]
        ]
        if stale_claims:
            recognizer = Recogniser(labeled_faces, models=self._models)
            for batch in iter_batches(
                stale_claims, PREDICTION_BATCH_SIZE, progress, len(stale_claims), "Verifying the labels"
            ):
                predictions = recognizer.guess_many([face for face, _ in batch])
                for (face, person), prediction in zip(batch, predictions, strict=True):
                    self._confidence_cache[face, person] = reference_ids[person], prediction.get_confidence(person)
        return [self._confidence_cache[claim][1] for claim in claims]


def resolve_graph_label(labeling: GraphLabeling, index: int, annotation: Annotation | None) -> ResolvedLabel:
    """Return the label of node `index`, using that node's own threshold."""
    candidates = labeling.candidates(index)
    prediction = Prediction(candidates[0], float(labeling.certainty[index])) if candidates else None
    threshold = labeling.threshold[index] if isinstance(labeling.threshold, np.ndarray) else labeling.threshold
    return resolve_label(prediction, annotation, threshold)


def propagate_labels(
    graph: Graph,
    faces: Sequence[Face],
    gallery_labels: Sequence[str | None],
    annotations: Annotations,
    verifier: LabelVerifier,
    progress: Progress = NULL_PROGRESS,
    threshold: float = DEFAULT_THRESHOLD,
) -> tuple[GraphLabeling, dict[int, Annotation]]:
    """Propagate labels over the fitted `graph`. Return the labeling, and the annotations by index in `faces`.

    `gallery_labels` has one item per face, None if unlabeled; `annotations` override it. The certainty of an unlabeled
    face from outside the gallery is the confidence from `verifier`, and must reach `threshold`.
    """
    labels = list(apply_labels(faces, annotations, gallery_labels))
    annotations_by_index = {index: label.annotation for index, label in enumerate(labels) if label.annotation}
    seed_labels = [label.person or None for label in labels]
    labeling = graph.spread(seed_labels) if any(seed_labels) else GraphLabeling.create_unlabeled(len(seed_labels))
    certainty = labeling.certainty.copy()
    thresholds = np.full(len(faces), labeling.threshold)
    probe_indices = [
        index
        for index, face in enumerate(faces)
        if not (face.person or seed_labels[index]) and labeling.candidates(index)
    ]
    labeled_faces = [replace(face, person=person) for face, person in zip(faces, seed_labels, strict=True) if person]
    claims = [(faces[index], labeling.candidates(index)[0]) for index in probe_indices]
    certainty[probe_indices] = verifier.compute_confidences(labeled_faces, claims, progress)
    thresholds[probe_indices] = threshold
    for index, annotation in annotations_by_index.items():
        if not seed_labels[index] and resolve_graph_label(labeling, index, annotation).is_overridden:
            certainty[index] = 0
    return replace(labeling, certainty=certainty, threshold=thresholds), annotations_by_index
