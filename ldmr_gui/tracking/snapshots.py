"""Compressed crops of the faces in a stream, for thumbnails and enrollment, within a fixed memory budget."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice

import cv2
import numpy as np

from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import FACE_SHAPE, Crop, crop_image
from ldmr_gui.io.images import encode_image
from ldmr_gui.tracking.frame_selection import SIMILARITY_THRESHOLD_FACTOR
from ldmr_gui.tracking.observations import FaceObservation, FaceSample
from ldmr_gui.utils.array_types import ImageArray

SNAPSHOT_CROP = Crop(0.5, 0.5, 0.5, 0.5)
"""The position of the face in a snapshot's image."""
MAX_FACE_SCALE = 2.0  # of `FACE_SHAPE`
THUMBNAIL_SHAPE = (64, 56)
THUMBNAIL_MARGIN = 0.1
BEST_SNAPSHOT_COUNT = 5
MIN_INTERVAL_SECONDS = 0.2  # closer frames are near duplicates
MAX_STORE_BYTES = 48 * 1024**2
RECENT_KEY_COUNT = 64  # this many of the latest keys retain all their snapshots


@dataclass(frozen=True, eq=False)
class FaceSnapshot:
    """One observation with two JPEG images of its face. They exclude the rest of the frame."""

    observation: FaceObservation
    image_jpeg: bytes = field(repr=False)
    thumbnail_jpeg: bytes = field(repr=False)

    @classmethod
    def from_sample(cls, sample: FaceSample) -> FaceSnapshot:
        """Crop and compress the face of `sample`, which takes a few milliseconds."""
        image = sample.frame.image
        crop = sample.observation.crop
        scale = np.clip(crop.height * image.shape[0] / FACE_SHAPE[0], 1, MAX_FACE_SCALE)
        face_shape = (2 * round(scale * FACE_SHAPE[0] / 2), 2 * round(scale * FACE_SHAPE[1] / 2))
        face_image = crop_image(image, crop, face_shape, margin=(1 / SNAPSHOT_CROP.width - 1) / 2)
        thumbnail = crop_image(face_image, SNAPSHOT_CROP, THUMBNAIL_SHAPE, THUMBNAIL_MARGIN)
        return cls(sample.observation, encode_image(face_image, ".jpg"), encode_image(thumbnail, ".jpg"))

    @property
    def byte_count(self) -> int:
        return len(self.image_jpeg) + len(self.thumbnail_jpeg) + self.observation.signature.nbytes

    def decode_image(self) -> ImageArray:
        """Return the RGB image, shape (height, width, 3), with the face at `SNAPSHOT_CROP`."""
        return np.asarray(cv2.imdecode(np.frombuffer(self.image_jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))


def select_best_snapshots(snapshots: Iterable[FaceSnapshot], count: int = BEST_SNAPSHOT_COUNT) -> list[FaceSnapshot]:
    """Return up to `count` of `snapshots` by descending quality, at least `MIN_INTERVAL_SECONDS` apart."""
    selected_snapshots: list[FaceSnapshot] = []
    for snapshot in sorted(snapshots, key=lambda snapshot: -snapshot.observation.quality):
        if len(selected_snapshots) < count and all(
            abs(snapshot.observation.seconds - selected.observation.seconds) >= MIN_INTERVAL_SECONDS
            for selected in selected_snapshots
        ):
            selected_snapshots.append(snapshot)
    return selected_snapshots


def exclude_other_faces(snapshots: list[FaceSnapshot], similarity: TrackingSimilarity) -> list[FaceSnapshot]:
    """Return those of `snapshots` that show the same face as the one that is most similar to the others."""
    if not snapshots:
        return []
    signatures = np.array([snapshot.observation.signature for snapshot in snapshots], np.float32)
    scores = similarity.compute_scores(signatures, signatures)
    is_similar = scores >= SIMILARITY_THRESHOLD_FACTOR * similarity.threshold
    np.fill_diagonal(is_similar, True)
    return [snapshots[index] for index in np.flatnonzero(is_similar[is_similar.sum(1).argmax()])]


class SnapshotStore:
    """Owns the best snapshots of each key. Other code references them weakly, so eviction frees their memory.

    Above `max_bytes`, the least recently updated keys are first reduced to their best snapshot, and then evicted.
    """

    def __init__(self, max_bytes: int = MAX_STORE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._snapshots_by_key: dict[Hashable, list[FaceSnapshot]] = {}
        self.byte_count = 0

    def get_snapshots(self, key: Hashable) -> list[FaceSnapshot]:
        """Return the snapshots of `key`, best first."""
        return self._snapshots_by_key.get(key, [])

    def add_snapshots(self, key: Hashable, snapshots: Iterable[FaceSnapshot]) -> None:
        """Retain the best of `snapshots` and of those that `key` already has."""
        self._set_snapshots(key, select_best_snapshots([*self.remove_snapshots(key), *snapshots]))
        while self.byte_count > self._max_bytes:
            old_items = islice(self._snapshots_by_key.items(), max(len(self._snapshots_by_key) - RECENT_KEY_COUNT, 0))
            reducible_key = next((old_key for old_key, old_snapshots in old_items if len(old_snapshots) > 1), None)
            if reducible_key is None:
                self.remove_snapshots(next(iter(self._snapshots_by_key)))
            else:
                self._set_snapshots(reducible_key, self._snapshots_by_key[reducible_key][:1])

    def remove_snapshots(self, key: Hashable) -> list[FaceSnapshot]:
        """Remove and return the snapshots of `key`."""
        snapshots = self._snapshots_by_key.pop(key, [])
        self.byte_count -= _count_bytes(snapshots)
        return snapshots

    def _set_snapshots(self, key: Hashable, snapshots: list[FaceSnapshot]) -> None:
        self.byte_count += _count_bytes(snapshots) - _count_bytes(self.get_snapshots(key))
        self._snapshots_by_key[key] = snapshots


def _count_bytes(snapshots: Iterable[FaceSnapshot]) -> int:
    return sum(snapshot.byte_count for snapshot in snapshots)
