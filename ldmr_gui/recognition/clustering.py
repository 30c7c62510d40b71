"""Clustering unlabeled faces. It needs a face network, because LDMR alone cannot compare two unposed photos."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.face_analysis.similarity import SimilarityModel
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.concurrency import iter_batches, parallel_map
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.validation import (
    check_type,
    to_list,
)

NETWORK_REQUIRED_MESSAGE = "Clustering needs a face network. Download the face models, or choose an ONNX file."
MAX_FACES = 50_000
REFERENCE_FACE_COUNT = 1000  # among more faces, the nearest impostor is closer
MAX_SIZE_BONUS = 1.4  # a z-score; the mean of many pairs' scores varies less than one pair's
THRESHOLD_MARGINS = 1.5, 0.5, 0  # added to the threshold in successive passes, so high-scoring pairs merge first
BLOCK_SIZE = 512
DUPLICATE_COSINE = 0.99


def require_network(models: Models) -> FaceNetwork:
    """Return `models.network`, or raise `InputError` if no face network is loaded."""
    if not models.network:
        raise InputError(NETWORK_REQUIRED_MESSAGE)
    return models.network


def extract_signatures(faces: Sequence[Face], models: Models, progress: Progress = NULL_PROGRESS) -> FloatArray:
    """Return the `SimilarityModel` signatures of `faces`, shape (face_count, signature_length).

    `faces` must not be empty.
    """
    similarity = require_network(models).similarity
    extractor = TemplateExtractor(models, faces)
    face_batches = iter_batches(faces, 128, progress, len(faces), "Extracting features")
    return np.concatenate([similarity.compute_signatures(extractor.extract_templates(batch)) for batch in face_batches])


def compute_linkage_factors(
    similarity: SimilarityModel, sums: FloatArray, sizes: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return matrices A and B for which `A[i] @ B[j]` is the linkage score of clusters i and j.

    `sums`, shape (cluster_count, signature_length), has the sum of each cluster's signatures, and `sizes`, shape
    (cluster_count,), its number of faces. The linkage score is the mean score of the pairs between two clusters, plus
    `MAX_SIZE_BONUS * (1 - 1 / (size_i * size_j))`.
    """
    means = sums / sizes[:, None]
    size_terms = np.column_stack([np.ones(len(sizes)), 1 / sizes])
    left = np.hstack(
        [similarity.compute_queries(means), size_terms * (MAX_SIZE_BONUS, -MAX_SIZE_BONUS)], dtype=np.float32
    )
    return left, np.hstack([means, size_terms], dtype=np.float32)


def scale_threshold(threshold: float, count: int, reference_count: int) -> float:
    """Raise `threshold` as the largest of `count` impostor scores grows beyond that of `reference_count`."""
    return float(threshold * max(np.log(count) / np.log(reference_count), 1) ** 0.5)


def group_faces(
    faces: Sequence[Face], models: Models | None = None, progress: Progress = NULL_PROGRESS, threshold_offset: float = 0
) -> list[int | None]:
    """Return each face's cluster index, from 0 for the largest cluster, or None for a singleton.

    `threshold_offset`, a z-score, is added to the merge threshold. Two faces of one image never share a cluster.
    """
    faces = to_list("faces", faces, Face)
    check_type("models", models, Models | None, "a Models object or None")
    if len(faces) > MAX_FACES:
        raise InputError(f"At most {MAX_FACES:,} faces can be clustered at once, got {len(faces):,}.")
    if not faces:
        return []
    models = models or Models.load()
    network = require_network(models)
    clusters = _AverageLinkageClusters(network.similarity, extract_signatures(faces, models, progress), faces)
    threshold = (
        scale_threshold(network.parameters.thresholds.clustering, len(faces), REFERENCE_FACE_COUNT) + threshold_offset
    )
    for step, margin in enumerate(THRESHOLD_MARGINS):
        report_progress = partial(progress.report_step, step, len(THRESHOLD_MARGINS), "Clustering faces")
        while clusters.merge_nearest(threshold + margin, threshold - MAX_SIZE_BONUS, report_progress):
            pass
    sizes = Counter(clusters.cluster_indices.tolist())
    ranks = {cluster: rank for rank, (cluster, size) in enumerate(sizes.most_common()) if size > 1}
    return [ranks.get(cluster) for cluster in clusters.cluster_indices.tolist()]


class _AverageLinkageClusters:
    """Average linkage with many merges in each round. The matrix of all pairs is never held in memory."""

    def __init__(self, similarity: SimilarityModel, signatures: FloatArray, faces: Sequence[Face]) -> None:
        self.cluster_indices: IndexArray = np.arange(len(faces))
        self._similarity = similarity
        self._sums = signatures.copy()
        self._sizes = np.ones(len(faces), int)
        self._exists = np.ones(len(faces), bool)
        self._is_searching = np.ones(len(faces), bool)
        self._faces_by_image = [{face.image_id: face.id} if face.image_id else {} for face in faces]

    def merge_nearest(self, threshold: float, search_threshold: float, report_progress: Callable[[], None]) -> bool:
        """Run one round, and return whether it merged anything.

        A cluster whose best score is below `search_threshold` stops searching, though others may still find it.
        """
        targets = np.arange(len(self._exists))
        grown_clusters = set()
        for score, cluster, neighbor in sorted(self._find_neighbors(threshold, report_progress), reverse=True):
            self._is_searching[cluster] = score >= search_threshold or cluster in grown_clusters
            source, target = sorted((cluster, neighbor), key=self._sizes.__getitem__)
            is_current = source not in grown_clusters and self._exists[source] and self._exists[target]
            if score >= threshold and is_current and not self._have_common_image(source, target):
                self._sums[target] += self._sums[source]
                self._sizes[target] += self._sizes[source]
                self._faces_by_image[target] |= self._faces_by_image[source]
                self._exists[source] = False
                self._is_searching[target] = True
                targets[source] = target
                grown_clusters.add(target)
        self.cluster_indices = targets[self.cluster_indices]
        return bool(grown_clusters)

    def _find_neighbors(self, threshold: float, report_progress: Callable[[], None]) -> list[tuple[float, int, int]]:
        """Return (score, cluster, nearest cluster) for each cluster that is searching."""
        clusters = np.flatnonzero(self._exists)
        left, right = compute_linkage_factors(self._similarity, self._sums[clusters], self._sizes[clusters])

        def search_block(block: list[int]) -> list[tuple[float, int, int]]:
            scores = left[block] @ right.T
            scores[np.arange(len(block)), block] = -np.inf
            for row, cluster in zip(scores, clusters[block].tolist(), strict=True):
                best_index = row.argmax()
                while row[best_index] >= threshold and self._have_common_image(cluster, int(clusters[best_index])):
                    row[best_index] = -np.inf
                    best_index = row.argmax()
            neighbors = clusters[scores.argmax(1)]
            return list(zip(scores.max(1).tolist(), clusters[block].tolist(), neighbors.tolist(), strict=True))

        pairs = []
        searching_indices = np.flatnonzero(self._is_searching[clusters]).tolist()
        for block_pairs in parallel_map(search_block, iter_batches(searching_indices, BLOCK_SIZE)):
            report_progress()
            pairs += block_pairs
        return pairs

    def _have_common_image(self, cluster: int, other_cluster: int) -> bool:
        """Return whether the two clusters hold different faces of one image."""
        smaller, larger = sorted((self._faces_by_image[cluster], self._faces_by_image[other_cluster]), key=len)
        return any(larger.get(image_id, face_id) != face_id for image_id, face_id in smaller.items())


def select_enrollment_faces(faces: Sequence[Face], models: Models, count: int) -> list[Face]:
    """Select up to `count` diverse faces of one person, by farthest-point sampling.

    The candidates are the faces nearest to the mean embedding, which tend to be unoccluded and sharp.
    """
    directions = require_network(models).similarity.get_directions(extract_signatures(faces, models))
    typical_indices = np.argsort(-directions @ directions.mean(0), kind="stable")[: max(count, len(faces) * 2 // 3)]
    selected_indices = [typical_indices[0]]
    while len(selected_indices) < min(count, len(typical_indices)):
        nearest_cosines = (directions[typical_indices] @ directions[selected_indices].T).max(1)
        if nearest_cosines.min() > DUPLICATE_COSINE:
            break
        selected_indices.append(typical_indices[nearest_cosines.argmin()])
    return [faces[index] for index in selected_indices]
