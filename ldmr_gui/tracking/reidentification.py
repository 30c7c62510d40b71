"""Online clustering of appearances, which recognizes a person who returns without being enrolled."""

from collections.abc import Container, Iterable
from itertools import count

import numpy as np

from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.tracking.observations import FaceObservation
from ldmr_gui.utils.array_types import FloatArray

MAX_CLUSTER_COUNT = 256  # the least recently seen cluster is evicted first
MAX_ENTRIES_PER_CLUSTER = 4
MAX_SIGNATURES_PER_ENTRY = 3

_cluster_ids = count(1)


def create_cluster_id() -> int:
    """Return a cluster id that is unique in the process."""
    return next(_cluster_ids)


class AppearanceClusterer:
    """Assigns each log entry to the cluster of earlier entries with the same face. Not thread-safe.

    Cluster ids are unique in the process, so a log can outlive the clusterer when the face network changes.
    """

    def __init__(self, similarity: TrackingSimilarity) -> None:
        self._similarity = similarity
        self._clusters: dict[int, dict[int, FloatArray]] = {}
        """Maps a cluster id to its latest entries' signatures, by entry id."""

    def assign_cluster(
        self,
        entry_id: int,
        observations: Iterable[FaceObservation],
        excluded_cluster_ids: Container[int],
        cluster_id: int | None = None,
    ) -> int:
        """Return the cluster of the entry with `observations`, which is a new one if no other is similar.

        `excluded_cluster_ids` are those of the faces that were visible at the same time. `cluster_id` is the entry's
        current cluster. An entry leaves it only while it is the sole member, once better frames match another cluster.
        """
        best_observations = sorted(observations, key=lambda observation: -observation.quality)
        if not best_observations:
            return cluster_id or create_cluster_id()
        signatures = np.array(
            [observation.signature for observation in best_observations[:MAX_SIGNATURES_PER_ENTRY]], np.float32
        )
        members = self._clusters.pop(cluster_id, {}) if cluster_id else {}
        if not cluster_id or members.keys() == {entry_id}:
            matching_id = self._find_cluster(signatures, excluded_cluster_ids)
            if matching_id:
                members = self._clusters.pop(matching_id)
            cluster_id = matching_id or cluster_id or create_cluster_id()
        members[entry_id] = signatures
        if len(members) > MAX_ENTRIES_PER_CLUSTER:
            del members[list(members)[1]]  # the first member is retained, which limits drift
        self._clusters[cluster_id] = members
        if len(self._clusters) > MAX_CLUSTER_COUNT:
            del self._clusters[next(iter(self._clusters))]
        return cluster_id

    def _find_cluster(self, signatures: FloatArray, excluded_cluster_ids: Container[int]) -> int | None:
        """Return the cluster with the signature whose mean score against `signatures` is highest, if it matches."""
        candidates = [
            (cluster_id, member_signatures)
            for cluster_id, members in self._clusters.items()
            if cluster_id not in excluded_cluster_ids
            for member_signatures in members.values()
        ]
        if not candidates:
            return None
        cluster_ids = [cluster_id for cluster_id, member_signatures in candidates for _ in member_signatures]
        stored_signatures = np.concatenate([member_signatures for _, member_signatures in candidates])
        scores = self._similarity.compute_scores(signatures, stored_signatures).mean(0)
        return cluster_ids[scores.argmax()] if scores.max() >= self._similarity.threshold else None
