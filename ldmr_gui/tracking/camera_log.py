"""Incremental recording of a camera's tracks as log entries, in constant memory for each track."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import ref

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.tracking.appearance_log import AppearanceLog, LogEntry, create_entry_id
from ldmr_gui.tracking.appearances import (
    MAX_CROP_DISTANCE,
    MAX_GAP_SECONDS,
    RECENT_OBSERVATION_COUNT,
    Appearance,
)
from ldmr_gui.tracking.live_recognizer import TrackedFace
from ldmr_gui.tracking.observations import FaceObservation, compare_observations
from ldmr_gui.tracking.reidentification import AppearanceClusterer
from ldmr_gui.tracking.snapshots import FaceSnapshot, SnapshotStore, exclude_other_faces, select_best_snapshots
from ldmr_gui.tracking.tracker import compute_crop_distance
from ldmr_gui.tracking.voting import MIN_VOTE_COUNT, supports_person
from ldmr_gui.utils.array_types import BoolArray

MIN_UNKNOWN_SECONDS = 1.0  # an enrolled person is usually matched sooner, and so is never listed as unknown
MAX_EARLY_SNAPSHOT_COUNT = 32


@dataclass(eq=False)
class _OpenAppearance:
    """The current appearance in one track. It is listed in the log once `entry` is set."""

    start: float
    end: float
    crop: Crop
    min_sample_seconds: float = 0.0
    """Earlier samples belong to the previous appearance in the track."""
    prediction: Prediction | None = None
    """For a match, the confidence is the mean over `matched_frame_count` frames."""
    matched_frame_count: int = 0
    unmatched_since: float | None = None
    """The timestamp from which a match has been lost."""
    has_changed: bool = False
    """Whether the tracker withdrew its prediction, and no later sample has confirmed the face."""
    entry: LogEntry | None = None
    observations: deque[FaceObservation] = field(default_factory=lambda: deque(maxlen=RECENT_OBSERVATION_COUNT))
    snapshots: list[FaceSnapshot] = field(default_factory=list)
    has_new_snapshots: bool = False
    outliers: deque[FaceSnapshot] = field(default_factory=lambda: deque(maxlen=MIN_VOTE_COUNT))
    """The latest consecutive samples that are dissimilar to `observations`: an occlusion, or another face."""

    @property
    def matched_person(self) -> str | None:
        return self.prediction.person if self.prediction and self.matched_frame_count else None

    def add_snapshot(self, snapshot: FaceSnapshot) -> None:
        self.observations.append(snapshot.observation)
        self.snapshots = select_best_snapshots([*self.snapshots, snapshot])
        self.has_new_snapshots |= snapshot in self.snapshots


class CameraLogRecorder:
    """Writes the appearances in a camera's tracks to `log`. Not thread-safe.

    All times are frame timestamps, which `clock_offset` converts to Unix times.
    """

    def __init__(self, log: AppearanceLog, similarity: TrackingSimilarity) -> None:
        self._log = log
        self._store = SnapshotStore()
        self._open_appearances: dict[int, _OpenAppearance] = {}
        self._closed_entries: list[LogEntry] = []
        """The entries that ended recently enough to be continued."""
        self._early_snapshots: deque[FaceSnapshot] = deque(maxlen=MAX_EARLY_SNAPSHOT_COUNT)
        """The samples of tracks that no displayed frame has included yet."""
        self._similarity = similarity
        self._clusterer = AppearanceClusterer(similarity)
        self.camera_name = ""
        self.clock_offset = 0.0

    def set_similarity(self, similarity: TrackingSimilarity) -> None:
        """End the tracks and start new clusters, because signatures of different networks are not comparable."""
        self.end_tracks()
        self._closed_entries = []
        self._similarity = similarity
        self._clusterer = AppearanceClusterer(similarity)

    def get_entry(self, track_id: int) -> LogEntry | None:
        """Return the entry of the face in `track_id`, or None if it is not listed or may have been replaced."""
        current = self._open_appearances.get(track_id)
        return current.entry if current and not (current.outliers or current.has_changed) else None

    def record_frame(self, seconds: float, faces: Sequence[TrackedFace], threshold: float) -> None:
        """Extend the appearances of `faces` to `seconds`, and end all others. A match needs `threshold`."""
        for track_id in self._open_appearances.keys() - {face.track_id for face in faces}:
            self._close_appearance(self._open_appearances.pop(track_id))
        for face in faces:
            current = self._open_appearances.get(face.track_id) or self._open_appearance(face, seconds)
            prediction = face.prediction.prediction if face.prediction else None
            current.has_changed |= bool(current.entry) and not prediction
            if prediction and prediction.confidence >= threshold:
                current = self._record_match(face.track_id, seconds, prediction)
            elif not current.matched_frame_count:
                current.end = seconds
                current.prediction = prediction or current.prediction
            elif current.unmatched_since is None:
                current.unmatched_since = seconds
            elif seconds - current.end > MAX_GAP_SECONDS:
                current = self._split_appearance(face.track_id, current.unmatched_since, seconds)
            if current.matched_frame_count or current.end - current.start >= MIN_UNKNOWN_SECONDS:
                self._publish_entry(current)

    def record_snapshot(self, snapshot: FaceSnapshot) -> None:
        """Add `snapshot` to the appearance in its track, or start another appearance if it shows another face."""
        observation = snapshot.observation
        current = self._open_appearances.get(observation.track_id)
        if not current:
            self._early_snapshots.append(snapshot)
            return
        if observation.seconds < current.min_sample_seconds:
            return
        # Without a network, a mere change of pose is dissimilar, so similarity alone cannot end an unknown appearance.
        can_detect_outliers = current.entry and (
            self._similarity.has_network or current.matched_frame_count or current.has_changed
        )
        if (
            not can_detect_outliers
            or not current.observations
            or supports_person(observation.prediction, current.matched_person)
            or self._compute_matches(observation, current.observations).any()
        ):
            current.add_snapshot(snapshot)
            current.outliers.clear()
            current.has_changed = False
            return
        current.outliers.append(snapshot)
        outlier_matches = self._compute_matches(observation, [outlier.observation for outlier in current.outliers])
        is_matched = current.matched_frame_count and current.unmatched_since is None
        if not is_matched and outlier_matches.sum() == MIN_VOTE_COUNT:
            start = current.outliers[0].observation.seconds
            self._split_appearance(observation.track_id, start, max(current.end, observation.seconds))

    def end_tracks(self) -> None:
        """End every appearance. Call this when the camera stops or its track ids restart."""
        self.record_frame(0, (), 0)
        self._early_snapshots.clear()

    def _open_appearance(self, face: TrackedFace, seconds: float) -> _OpenAppearance:
        current = self._open_appearances[face.track_id] = _OpenAppearance(seconds, seconds, face.crop)
        for snapshot in [item for item in self._early_snapshots if item.observation.track_id == face.track_id]:
            self._early_snapshots.remove(snapshot)
            current.add_snapshot(snapshot)
        return current

    def _record_match(self, track_id: int, seconds: float, prediction: Prediction) -> _OpenAppearance:
        current = self._open_appearances[track_id]
        if current.matched_person:
            if current.matched_person != prediction.person:
                current = self._split_appearance(track_id, current.unmatched_since or seconds, seconds)
        elif current.entry:
            # The samples behind the match tell whether it is the unknown face, or another one in its track.
            latest = current.outliers[-1].observation if current.outliers else current.observations[-1]
            if not supports_person(latest.prediction, prediction.person):
                current.end = seconds
                return current
            if current.outliers:
                current = self._split_appearance(track_id, current.outliers[0].observation.seconds, seconds)
        current.unmatched_since = None
        current.has_changed = False
        current.matched_frame_count += 1
        mean = current.prediction.confidence if current.prediction else 0.0
        current.prediction = Prediction(
            prediction.person, mean + (prediction.confidence - mean) / current.matched_frame_count
        )
        current.end = seconds
        return current

    def _split_appearance(self, track_id: int, start: float, end: float) -> _OpenAppearance:
        """End the appearance in `track_id`, and return a new one from `start` to `end`, which takes its outliers."""
        previous = self._open_appearances.pop(track_id)
        previous.end = min(previous.end, start)
        self._close_appearance(previous)
        current = self._open_appearances[track_id] = _OpenAppearance(start, end, previous.crop, start)
        for outlier in previous.outliers:
            if outlier.observation.seconds >= start:
                current.add_snapshot(outlier)
        return current

    def _close_appearance(self, current: _OpenAppearance) -> None:
        self._publish_entry(current)
        if current.entry:
            min_end = current.entry.appearance.end - 2 * MAX_GAP_SECONDS
            self._closed_entries = [entry for entry in self._closed_entries if entry.appearance.end >= min_end]
            self._closed_entries.append(current.entry)

    def _publish_entry(self, current: _OpenAppearance) -> None:
        """Write `current` to the log, unless it is unknown and has fewer than `MIN_VOTE_COUNT` samples."""
        if not current.matched_frame_count and len(current.observations) < MIN_VOTE_COUNT:
            return
        entry = current.entry
        if entry and not current.has_new_snapshots:
            cluster_id = entry.cluster_id
            entry_id = entry.entry_id
            thumbnail_jpeg = entry.thumbnail_jpeg
            snapshot_references = entry.snapshot_references
        else:
            entry_id, cluster_id = self._assign_ids(current)
            self._store.add_snapshots(entry_id, current.snapshots)
            snapshots = exclude_other_faces(self._store.get_snapshots(entry_id), self._similarity)
            thumbnail_jpeg = snapshots[0].thumbnail_jpeg if snapshots else b""  # a face with stickers has no samples
            snapshot_references = [ref(snapshot) for snapshot in snapshots]
            current.has_new_snapshots = False
        person, confidence = current.prediction or Prediction(current.observations[-1].prediction.person, 0.0)
        appearance = Appearance(
            person,
            bool(current.matched_frame_count),
            float(confidence),
            current.start + self.clock_offset,
            current.end + self.clock_offset,
            current.crop,
        )
        current.entry = LogEntry(
            entry_id, self.camera_name, appearance, cluster_id, thumbnail_jpeg, snapshot_references
        )
        self._log.set_entry(current.entry)

    def _assign_ids(self, current: _OpenAppearance) -> tuple[int, int]:
        """Return the entry id and the cluster id of `current`, which may continue an entry that has just ended."""
        start = current.start + self.clock_offset
        concurrent_entries = [
            *(other.entry for other in self._open_appearances.values() if other.entry and other is not current),
            *(entry for entry in self._closed_entries if entry.appearance.end > start),
        ]
        entry_id = current.entry.entry_id if current.entry else create_entry_id()
        cluster_id = self._clusterer.assign_cluster(
            entry_id,
            [snapshot.observation for snapshot in current.snapshots],
            {entry.cluster_id for entry in concurrent_entries},
            current.entry.cluster_id if current.entry else None,
        )
        if current.entry:
            return entry_id, cluster_id
        for entry in self._closed_entries:
            appearance = entry.appearance
            is_same_face = (
                appearance.person == current.matched_person
                if appearance.match
                else not current.matched_person and entry.cluster_id == cluster_id
            )
            is_interrupted = any(
                other.appearance.start > appearance.end
                and compute_crop_distance(other.appearance.crop, current.crop) < MAX_CROP_DISTANCE
                for other in self._closed_entries
            )
            if is_same_face and not is_interrupted and 0 <= start - appearance.end <= MAX_GAP_SECONDS:
                self._closed_entries.remove(entry)
                current.start = appearance.start - self.clock_offset
                return entry.entry_id, entry.cluster_id
        return entry_id, cluster_id

    def _compute_matches(self, observation: FaceObservation, others: Sequence[FaceObservation]) -> BoolArray:
        """Return whether `observation` is similar to each of `others`, shape (len(others),)."""
        return compare_observations(observation, others, self._similarity) >= self._similarity.threshold
