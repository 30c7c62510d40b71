"""Partitioning the faces of unsorted photos into labeled, suggested, clustered, singleton and ignored faces."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.directory_layout import find_matching_person, sanitize_person_name, validate_person_name
from ldmr_gui.gallery.labels import ResolvedLabel, apply_labels
from ldmr_gui.gallery.photo_collection import PhotoCollection
from ldmr_gui.imaging.face import Face, FaceId
from ldmr_gui.io.file_listing import get_natural_sort_key
from ldmr_gui.io.xmp_schemas import matches_name_digests
from ldmr_gui.recognition.cluster_overrides import ClusterOverrides, match_overrides
from ldmr_gui.recognition.clustering import (
    BLOCK_SIZE,
    compute_linkage_factors,
    extract_signatures,
    group_faces,
    require_network,
    scale_threshold,
)
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import iter_batches, iter_throttled
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

REFERENCE_PERSON_COUNT = 100  # among more people, the nearest impostor is closer
SPLIT_THRESHOLD_OFFSETS = 0, 0.5, 1, 1.5, 2, 3, 4  # z-scores, tried in order until a cluster splits


class FaceClusters:
    """The signatures and clusters of the faces in `photos`: expensive to compute, and independent of labels."""

    def __init__(self, photos: PhotoCollection, models: Models, progress: Progress = NULL_PROGRESS) -> None:
        self.photos = photos
        self.models = models
        self.faces = {face.id: face for face in photos.faces}
        self.index_by_face_id = {face_id: index for index, face_id in enumerate(self.faces)}
        faces = list(self.faces.values())
        self.cluster_by_face_id = dict(zip(self.faces, group_faces(faces, models, progress), strict=True))
        self.signatures = extract_signatures(faces, models, progress) if faces else np.empty((0, 0))

    def get_signatures(self, face_ids: Iterable[FaceId]) -> FloatArray:
        """Return the signatures of `face_ids`, shape (face_count, signature_length)."""
        return self.signatures[[self.index_by_face_id[face_id] for face_id in face_ids]]

    def sort_by_centrality(self, face_ids: Sequence[FaceId]) -> list[FaceId]:
        """Return `face_ids` by decreasing similarity to their mean embedding, so that outliers come last."""
        if len(face_ids) < 3:
            return list(face_ids)
        directions = require_network(self.models).similarity.get_directions(self.get_signatures(face_ids))
        return [face_ids[index] for index in np.argsort(-directions @ directions.sum(0), kind="stable").tolist()]

    def split_cluster(self, face_ids: Sequence[FaceId], progress: Progress = NULL_PROGRESS) -> list[int | None]:
        """Recluster `face_ids` with the smallest threshold offset that gives at least two clusters.

        Returns each face's cluster index as `group_faces` does, or an empty list if no offset splits them.
        """
        faces = [self.faces[face_id] for face_id in face_ids]
        for threshold_offset in SPLIT_THRESHOLD_OFFSETS:
            cluster_indices = group_faces(faces, self.models, progress, threshold_offset)
            if 1 in cluster_indices:
                return cluster_indices
        return []


@dataclass(eq=False)
class FacePartition:
    """Assigns each face to exactly one of `labeled`, `suggested`, `clusters`, `singletons` and `ignored`."""

    face_clusters: FaceClusters
    assigned_clusters: dict[FaceId, Hashable] = field(default_factory=dict)
    """The cluster overrides that apply, by face."""
    annotations: dict[FaceId, Annotation] = field(default_factory=dict)
    labeled: dict[str, list[FaceId]] = field(default_factory=dict)
    suggested: dict[str, list[FaceId]] = field(default_factory=dict)
    clusters: list[list[FaceId]] = field(default_factory=list)
    """In order of decreasing size."""
    singletons: list[FaceId] = field(default_factory=list)
    ignored: list[FaceId] = field(default_factory=list)
    suggested_labels: dict[FaceId, str] = field(default_factory=dict)
    xmp_face_ids: set[FaceId] = field(default_factory=set)
    """The faces whose suggested label a person gave in XMP metadata."""


def partition_faces(
    face_clusters: FaceClusters,
    gallery_faces: Sequence[Face],
    annotations: Annotations,
    cluster_overrides: ClusterOverrides,
    progress: Progress = NULL_PROGRESS,
) -> FacePartition:
    """Partition the faces of `face_clusters`, suggesting labels from XMP and from similarity to labeled faces.

    `gallery_faces` are the enrolled faces. A person is never suggested for an image that already has that label.
    """
    partition = FacePartition(face_clusters, match_overrides(cluster_overrides, face_clusters.faces.values()))
    face_ids_by_cluster = defaultdict(list)
    labels = apply_labels(iter_throttled(face_clusters.faces.values()), annotations)
    for face_id, label in zip(face_clusters.faces, labels, strict=True):
        if label.annotation:
            partition.annotations[face_id] = label.annotation
        if label.person:
            partition.labeled.setdefault(label.person, []).append(face_id)
        elif label.is_overridden:
            partition.ignored.append(face_id)
        else:
            cluster_key = partition.assigned_clusters.get(face_id, face_clusters.cluster_by_face_id[face_id])
            face_ids_by_cluster[face_id if cluster_key is None else cluster_key].append(face_id)
    used_image_labels = {
        (face_id.image_id, person) for person, face_ids in partition.labeled.items() for face_id in face_ids
    }

    def try_suggest_label(face_id: FaceId, person: str) -> bool:
        """Record the suggestion and return True, unless it was rejected or the image already has that label."""
        is_rejected = ResolvedLabel(person).apply_annotation(partition.annotations.get(face_id)).is_overridden
        if (face_id.image_id, person) in used_image_labels or is_rejected:
            return False
        used_image_labels.add((face_id.image_id, person))
        partition.suggested_labels[face_id] = person
        partition.suggested.setdefault(person, []).append(face_id)
        return True

    def try_suggest_prediction(face_id: FaceId, person: str) -> bool:
        """Return `try_suggest_label(face_id, person)`, or False if a sidecar records a rejection of `person`."""
        digests = face_clusters.photos.xmp_rejections.get(face_id)
        return not (digests and matches_name_digests(person, digests)) and try_suggest_label(face_id, person)

    people = [*dict.fromkeys([*(face.person for face in gallery_faces), *partition.labeled])]
    resolve_xmp_label = cache(lambda name: _resolve_xmp_label(name, people))
    xmp_labels = face_clusters.photos.xmp_labels
    for face_ids in face_ids_by_cluster.values():
        for face_id in face_ids:
            if face_id in xmp_labels and try_suggest_label(face_id, resolve_xmp_label(xmp_labels[face_id])):
                partition.xmp_face_ids.add(face_id)
    # A stored prediction is considered after those, and only for a face that no person has named in XMP.
    xmp_predictions = face_clusters.photos.xmp_predictions
    for face_ids in face_ids_by_cluster.values():
        for face_id in face_ids:
            if face_id in xmp_predictions and face_id not in xmp_labels:
                try_suggest_prediction(face_id, resolve_xmp_label(xmp_predictions[face_id]))
    unlabeled_clusters = []
    for face_ids in face_ids_by_cluster.values():
        remaining_ids = [face_id for face_id in face_ids if face_id not in partition.suggested_labels]
        if remaining_ids:
            unlabeled_clusters.append(remaining_ids)
    for face_ids, person in _suggest_cluster_labels(partition, unlabeled_clusters, gallery_faces, progress):
        progress.report_step(0, 0, "Predicting labels")
        remaining_ids = [
            face_id
            for face_id in face_clusters.sort_by_centrality(face_ids)
            if not (person and try_suggest_prediction(face_id, person))
        ]
        if len(remaining_ids) > 1:
            partition.clusters.append(remaining_ids)
        else:
            partition.singletons.extend(remaining_ids)
    # Sort by photo order, not by similarity, so that adding a label does not reorder the remaining faces.
    partition.clusters.sort(
        key=lambda face_ids: (-len(face_ids), min(face_clusters.index_by_face_id[face_id] for face_id in face_ids))
    )
    partition.singletons.sort(key=face_clusters.index_by_face_id.__getitem__)
    partition.labeled = {
        name: face_clusters.sort_by_centrality(partition.labeled[name])
        for name in sorted(partition.labeled, key=get_natural_sort_key)
    }
    return partition


def _resolve_xmp_label(xmp_label: str, people: list[str]) -> str:
    """Return the item of `people` that matches `xmp_label`, or else a valid new name, which is appended to `people`."""
    try:
        name = validate_person_name(xmp_label)
    except InputError:
        name = sanitize_person_name(xmp_label)
    existing_person = find_matching_person(xmp_label, people) or find_matching_person(name, people)
    if not existing_person:
        people.append(name)
    return existing_person or name


def _suggest_cluster_labels(
    partition: FacePartition, clusters: list[list[FaceId]], gallery_faces: Sequence[Face], progress: Progress
) -> list[tuple[list[FaceId], str]]:
    """Return (cluster, suggested person) pairs by decreasing score. The person is "" below the threshold."""
    face_clusters = partition.face_clusters
    signatures_by_person = {
        person: [*face_clusters.get_signatures(face_ids)] for person, face_ids in partition.labeled.items()
    }
    # Exclude the gallery's copies of annotated photos, because the annotations take precedence.
    annotated_image_ids = {face_id.image_id for face_id in partition.annotations}
    reference_faces = [face for face in gallery_faces if face.image_id not in annotated_image_ids]
    if reference_faces and clusters:
        for face, signature in zip(
            reference_faces, extract_signatures(reference_faces, face_clusters.models, progress), strict=True
        ):
            signatures_by_person.setdefault(face.person, []).append(signature)
    if not (signatures_by_person and clusters):
        return [(face_ids, "") for face_ids in clusters]
    network = require_network(face_clusters.models)

    def compute_factors(signature_sets: Sequence[FloatArray | list[FloatArray]]) -> tuple[FloatArray, FloatArray]:
        sums = np.array([np.sum(signatures, axis=0) for signatures in iter_throttled(signature_sets)])
        return compute_linkage_factors(
            network.similarity, sums, np.array([len(signatures) for signatures in signature_sets])
        )

    people = list(signatures_by_person)
    person_factors = compute_factors(list(signatures_by_person.values()))[1]
    thresholds = network.parameters.thresholds
    suggestions = []
    for batch in iter_batches(clusters, BLOCK_SIZE, progress, len(clusters), "Predicting labels"):
        cluster_factors = compute_factors(
            [face_clusters.get_signatures(face_ids) for face_ids in iter_throttled(batch)]
        )[0]
        scores = cluster_factors @ person_factors.T
        for face_ids, best_index, score in zip(batch, scores.argmax(1).tolist(), scores.max(1).tolist(), strict=True):
            threshold = thresholds.suggestion if len(face_ids) == 1 else thresholds.clustering
            is_suggested = score >= scale_threshold(threshold, len(people), REFERENCE_PERSON_COUNT)
            suggestions.append((score, face_ids, people[best_index] if is_suggested else ""))
    return [(face_ids, person) for _, face_ids, person in sorted(suggestions, key=lambda suggestion: -suggestion[0])]
