"""Conversion of video scans to log entries, whose ids and clusters persist when a video is scanned again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from weakref import ref

from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.tracking.appearance_log import LogEntry, create_entry_id
from ldmr_gui.tracking.appearances import Segment
from ldmr_gui.tracking.frame_sampling import SAMPLING_INTERVAL_SECONDS
from ldmr_gui.tracking.observations import FaceObservation, FaceSample, compare_observations
from ldmr_gui.tracking.reidentification import AppearanceClusterer
from ldmr_gui.tracking.snapshots import FaceSnapshot, SnapshotStore, exclude_other_faces, select_best_snapshots
from ldmr_gui.tracking.tracker import compute_crop_distance

MIN_OVERLAP_FRACTION = 0.5  # of the shorter of two entries, from which they show the same face
MAX_CROP_OFFSET = 0.25  # in face widths, between two scans' crops of one face in one frame
MAX_TRACKED_CROP_OFFSET = 0.5  # in face widths, between a displayed face and its nearest sample


class ScanSnapshots:
    """Collects the best frames during one scan. `add_sample` is the `on_sample` of a `VideoScan`.

    A track starts a new group of snapshots when its face changes, so that each of its appearances has some.
    """

    def __init__(self, similarity: TrackingSimilarity) -> None:
        self._similarity = similarity
        self._store = SnapshotStore()
        self._groups_by_track: dict[int, list[FaceObservation]] = defaultdict(list)
        """Each group is keyed by its first observation."""

    def add_sample(self, sample: FaceSample) -> None:
        """Retain a snapshot of `sample` if it is among the best of its group."""
        observation = sample.observation
        groups = self._groups_by_track[observation.track_id]
        if not groups or not self._is_similar(observation, groups[-1]):
            groups.append(observation)
        self._store.add_snapshots(groups[-1], [FaceSnapshot.from_sample(sample)])

    def find_snapshots(self, observations: Sequence[FaceObservation]) -> list[FaceSnapshot]:
        """Return the best snapshots of the face in `observations`, from their frames if any were retained."""
        sample_keys = {(observation.track_id, observation.seconds) for observation in observations}
        track_snapshots = [
            snapshot
            for track_id in {observation.track_id for observation in observations}
            for group in self._groups_by_track[track_id]
            for snapshot in self._store.get_snapshots(group)
        ]
        snapshots = [
            snapshot
            for snapshot in track_snapshots
            if (snapshot.observation.track_id, snapshot.observation.seconds) in sample_keys
        ] or [snapshot for snapshot in track_snapshots if self._is_similar(snapshot.observation, observations[0])]
        return exclude_other_faces(select_best_snapshots(snapshots), self._similarity)

    def _is_similar(self, observation: FaceObservation, other_observation: FaceObservation) -> bool:
        (score,) = compare_observations(observation, [other_observation], self._similarity)
        return bool(score >= self._similarity.threshold)


@dataclass(frozen=True, eq=False)
class _EntryRecord:
    """An entry from an earlier scan, its crop at each timestamp, and the clusterer that assigned its cluster."""

    entry: LogEntry
    crops: dict[float, Crop]
    clusterer: AppearanceClusterer


class VideoLogBuilder:
    """Creates the log entries of the video `probe`. Not thread-safe.

    A partial result, a new threshold or a new gallery segments the video again. An entry then inherits the id of the
    earlier one with a face at the same times and positions, so that corrections and unknown numbers are preserved.
    """

    def __init__(self, probe: str) -> None:
        self._probe = probe
        self._records: list[_EntryRecord] = []

    def build_entries(
        self, segments: Sequence[Segment], clusterer: AppearanceClusterer, snapshots: ScanSnapshots | None = None
    ) -> list[LogEntry]:
        """Return an entry for each of `segments`, which are sorted by start time."""
        records_by_timestamp = defaultdict(list)
        for record in self._records:
            for seconds in record.crops:
                records_by_timestamp[seconds].append(record)
        replaced_records: set[_EntryRecord] = set()
        new_records: dict[int, _EntryRecord] = {}
        concurrent_entries: list[LogEntry] = []
        for appearance, observations in segments:
            crops = {observation.seconds: observation.crop for observation in observations}
            predecessors = _find_predecessors(crops, records_by_timestamp)
            replaced_records.update(predecessors)
            predecessor = next((record for record in predecessors if record.entry.entry_id not in new_records), None)
            entry_id = predecessor.entry.entry_id if predecessor else create_entry_id()
            concurrent_entries = [entry for entry in concurrent_entries if entry.appearance.end >= appearance.start]
            cluster_id = predecessor.entry.cluster_id if predecessor and predecessor.clusterer is clusterer else None
            if not (cluster_id and predecessor and predecessor.crops.keys() == crops.keys()):
                # An unchanged face repeats its signature, which must not count as several frames.
                distinct_observations = {item.signature.tobytes(): item for item in observations}.values()
                excluded_ids = {entry.cluster_id for entry in concurrent_entries}
                cluster_id = clusterer.assign_cluster(entry_id, distinct_observations, excluded_ids, cluster_id)
            best_snapshots = snapshots.find_snapshots(observations) if snapshots else []
            inherited_thumbnail = predecessor.entry.thumbnail_jpeg if predecessor else b""
            predecessor_ids = dict.fromkeys(
                old_id for record in predecessors for old_id in (record.entry.entry_id, *record.entry.predecessor_ids)
            )
            entry = LogEntry(
                entry_id,
                self._probe,
                appearance,
                cluster_id,
                best_snapshots[0].thumbnail_jpeg if best_snapshots else inherited_thumbnail,
                [ref(snapshot) for snapshot in best_snapshots],
                tuple(old_id for old_id in predecessor_ids if old_id != entry_id),
                crops,
            )
            new_records[entry_id] = _EntryRecord(entry, crops, clusterer)
            concurrent_entries.append(entry)
        self._retain_unscanned_parts(replaced_records, max((item.appearance.end for item in segments), default=0))
        self._records += new_records.values()
        return [record.entry for record in new_records.values()]

    def _retain_unscanned_parts(self, replaced_records: set[_EntryRecord], scanned_seconds: float) -> None:
        """Reduce each of `replaced_records` to its part after `scanned_seconds`, the end of a partial scan."""
        records = (
            replace(record, crops={time: crop for time, crop in record.crops.items() if time > scanned_seconds})
            if record in replaced_records
            else record
            for record in self._records
        )
        self._records = [record for record in records if record.crops]


class EntryLocator:
    """Finds the entry of a displayed face among a video's `entries`. It indexes one second at a time."""

    def __init__(self, entries: Iterable[LogEntry]) -> None:
        self._entries = list(entries)
        self._indexed_second: int | None = None
        self._samples: list[tuple[float, Crop, LogEntry]] = []

    def find_entry(self, seconds: float, crop: Crop) -> LogEntry | None:
        """Return the entry that includes `seconds` and has a sample near `crop` at about that time, or None."""
        second = int(seconds)
        if second != self._indexed_second:
            self._indexed_second = second
            self._samples = [
                (timestamp, sample_crop, entry)
                for entry in self._entries
                if entry.appearance.start <= second + 1 and entry.appearance.end >= second
                for timestamp, sample_crop in entry.crops.items()
                if second - 1 < timestamp < second + 2
            ]
        distances = {
            (compute_crop_distance(sample_crop, crop), entry.entry_id): entry
            for timestamp, sample_crop, entry in self._samples
            if abs(timestamp - seconds) <= SAMPLING_INTERVAL_SECONDS
            and entry.appearance.start <= seconds <= entry.appearance.end
        }
        return distances[min(distances)] if distances and min(distances)[0] < MAX_TRACKED_CROP_OFFSET else None


def _find_predecessors(
    crops: dict[float, Crop], records_by_timestamp: dict[float, list[_EntryRecord]]
) -> list[_EntryRecord]:
    """Return the records that overlap `crops` in time and position, by descending overlap."""
    overlaps = Counter(
        record
        for seconds, crop in crops.items()
        for record in records_by_timestamp.get(seconds, ())
        if compute_crop_distance(record.crops[seconds], crop) < MAX_CROP_OFFSET
    )
    return [
        record
        for record, overlap in overlaps.most_common()
        if overlap >= MIN_OVERLAP_FRACTION * min(len(crops), len(record.crops))
    ]
