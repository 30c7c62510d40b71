"""The in-memory log of appearances, with numbered unknown people, the user's corrections and CSV rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from itertools import count
from typing import NamedTuple
from weakref import ReferenceType

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.tracking.appearances import Appearance
from ldmr_gui.tracking.snapshots import FaceSnapshot, select_best_snapshots

CSV_COLUMNS = ("probe", "name", "match", "confidence", "start", "end", "duration", "source", "candidate")
MAX_CAMERA_ENTRY_COUNT = 5000
ENROLLMENT_IMAGE_COUNT = 6

_entry_ids = count(1)


def create_entry_id() -> int:
    """Return an entry id that is unique in the process."""
    return next(_entry_ids)


@dataclass(frozen=True, eq=False)
class LogEntry:
    """One appearance in a log. An update replaces it with another that has the same `entry_id`."""

    entry_id: int
    probe: str
    """The video's path, or the camera's name."""
    appearance: Appearance
    """For a camera, `start` and `end` are Unix times."""
    cluster_id: int
    """Shared by the entries that show the same face."""
    thumbnail_jpeg: bytes = field(default=b"", repr=False)
    snapshot_references: Sequence[ReferenceType[FaceSnapshot]] = field(default=(), repr=False)
    predecessor_ids: tuple[int, ...] = ()
    """The other entries that contained this face in earlier scans of a video. Their corrections apply to this one."""
    crops: Mapping[float, Crop] = field(default_factory=dict, repr=False)
    """For a video, the face's crop at each sampled timestamp."""

    def get_snapshots(self) -> list[FaceSnapshot]:
        """Return the best frames that have not been evicted."""
        return [snapshot for reference in self.snapshot_references if (snapshot := reference())]


class NameSource(StrEnum):
    """What determined an entry's name. The values are those of the CSV column "source"."""

    PREDICTION = "guess"
    USER = "user"
    SIMILARITY = "similarity"
    """The face matches an unknown person whom the user has named."""


class EntryLabel(NamedTuple):
    """The name of an entry after corrections."""

    name: str
    """A person's name if `is_match`, otherwise "Unknown N"."""
    is_match: bool
    source: NameSource


class CorrectionKey(NamedTuple):
    """The target of a correction: an entry, or with `is_cluster` the unknown entries of a cluster."""

    target_id: int
    is_cluster: bool = False


type Corrections = Mapping[CorrectionKey, str | None]
"""Maps each target to a person's name, to "" for an unknown person, or to None for no correction."""


class AppearanceLog:
    """The appearances from a camera or from video files. It writes no file, and is not thread-safe.

    An unknown person's number never changes and is never reused. A camera log retains `MAX_CAMERA_ENTRY_COUNT` entries,
    and evicts the oldest that has no correction.
    """

    def __init__(self, title: str = "", is_camera: bool = False) -> None:
        self.title = title
        self.is_camera = is_camera
        self.entries: dict[int, LogEntry] = {}
        self.evicted_count = 0
        self.warning = ""
        """A sentence that says which part of the video was not scanned, or ""."""
        self.corrections: dict[CorrectionKey, str] = {}
        self.exported_corrections: dict[CorrectionKey, str] = {}
        self._unknown_numbers: dict[int, int] = {}

    @property
    def has_unexported_corrections(self) -> bool:
        return not self.corrections.items() <= self.exported_corrections.items()

    def list_entries(self) -> list[LogEntry]:
        """Return the entries, sorted by start time."""
        return sorted(self.entries.values(), key=lambda entry: (entry.appearance.start, entry.entry_id))

    def set_entry(self, entry: LogEntry) -> None:
        """Add `entry`, or replace the entry that has its id."""
        self.entries.pop(entry.entry_id, None)  # eviction follows the order of the last updates
        self.entries[entry.entry_id] = entry
        self.resolve_label(entry)  # numbers unknown people in order of appearance
        if self.is_camera and len(self.entries) > MAX_CAMERA_ENTRY_COUNT:
            evicted_id = next(key for key, old_entry in self.entries.items() if not self._is_corrected(old_entry))
            del self.entries[evicted_id]
            self.evicted_count += 1

    def replace_entries(self, entries: Sequence[LogEntry]) -> None:
        """Replace the entries with those of a new scan. A corrected entry is retained until it has a successor."""
        replaced_ids = {entry_id for entry in entries for entry_id in (entry.entry_id, *entry.predecessor_ids)}
        self.entries = {
            entry_id: entry
            for entry_id, entry in self.entries.items()
            if entry_id not in replaced_ids and self._is_corrected(entry)
        }
        for entry in entries:
            self.set_entry(entry)

    def resolve_label(self, entry: LogEntry) -> EntryLabel:
        """Return the name of `entry`: its correction, else its match, else its cluster's name or number."""
        correction = self._get_correction(entry)
        if correction:
            return EntryLabel(correction, True, NameSource.USER)
        if correction is None:
            if entry.appearance.match:
                return EntryLabel(entry.appearance.person, True, NameSource.PREDICTION)
            if cluster_name := self.corrections.get(CorrectionKey(entry.cluster_id, is_cluster=True)):
                return EntryLabel(cluster_name, True, NameSource.SIMILARITY)
        number = self._unknown_numbers.setdefault(entry.cluster_id, len(self._unknown_numbers) + 1)
        return EntryLabel(f"Unknown {number}", False, NameSource.PREDICTION if correction is None else NameSource.USER)

    def list_linked_entries(self, entry: LogEntry) -> list[LogEntry]:
        """Return `entry` and the other appearances of the same unknown person, even if the user has named them.

        A predicted match has no linked entries, because one false match says nothing about the others.
        """
        if self._is_predicted_match(entry):
            return [entry]
        name = self.resolve_label(entry).name
        return [
            other_entry
            for other_entry in self.entries.values()
            if other_entry.cluster_id == entry.cluster_id
            and not self._is_predicted_match(other_entry)
            and self.resolve_label(other_entry).name == name
        ]

    def create_corrections(self, entry: LogEntry, name: str, include_linked: bool = True) -> Corrections:
        """Return the corrections that give `entry` the name `name`, or make it unknown if `name` is empty.

        With `include_linked`, they also apply to its linked entries, and to that person's later appearances.
        """
        if not include_linked or self._is_predicted_match(entry):
            return {CorrectionKey(entry.entry_id): name}
        # `entry` may have been replaced since it was read, by one that is matched or is in another cluster.
        targets = [entry, *self.list_linked_entries(entry)]
        corrections = {CorrectionKey(target.entry_id): name for target in targets}
        cluster_key = CorrectionKey(entry.cluster_id, is_cluster=True)
        if self.corrections.get(cluster_key, "") in ("", self.resolve_label(entry).name):
            corrections[cluster_key] = name
        return corrections

    def get_inverse_corrections(self, corrections: Corrections) -> Corrections:
        """Return the corrections that restore the current state after `corrections` are applied."""
        return {key: self.corrections.get(key) for key in corrections}

    def apply_corrections(self, corrections: Corrections) -> None:
        """Store each of `corrections`, or remove it if its name is None."""
        for key, name in corrections.items():
            if name is None:
                self.corrections.pop(key, None)
            else:
                self.corrections[key] = name

    def select_enrollment_snapshots(self, entry: LogEntry) -> list[FaceSnapshot]:
        """Return the best frames of `entry` and of its linked entries."""
        return select_best_snapshots(
            (snapshot for linked_entry in self.list_linked_entries(entry) for snapshot in linked_entry.get_snapshots()),
            ENROLLMENT_IMAGE_COUNT,
        )

    def copy_log(self) -> AppearanceLog:
        """Return a copy whose rows another thread can read while this log changes."""
        log = AppearanceLog(self.title, self.is_camera)
        log.entries = dict(self.entries)
        log.corrections = dict(self.corrections)
        log._unknown_numbers = dict(self._unknown_numbers)
        return log

    def iter_csv_rows(self, entries: Iterable[LogEntry] | None = None) -> Iterator[Sequence[object]]:
        """Yield `CSV_COLUMNS`, then a row for each of `entries`, by default all in order of start time."""
        yield CSV_COLUMNS
        for entry in self.list_entries() if entries is None else entries:
            appearance = entry.appearance
            label = self.resolve_label(entry)
            yield (
                entry.probe,
                label.name,
                label.is_match,
                round(appearance.confidence, 4) if label.source is NameSource.PREDICTION else "",
                self._format_csv_time(appearance.start),
                self._format_csv_time(appearance.end),
                round(appearance.end - appearance.start, 3),
                label.source.value,
                appearance.person,
            )

    def _format_csv_time(self, seconds: float) -> float | str:
        return datetime.fromtimestamp(seconds).isoformat(" ", "seconds") if self.is_camera else round(seconds, 3)

    def _get_correction(self, entry: LogEntry) -> str | None:
        keys = map(CorrectionKey, (entry.entry_id, *entry.predecessor_ids))
        return next((self.corrections[key] for key in keys if key in self.corrections), None)

    def _is_corrected(self, entry: LogEntry) -> bool:
        return self._get_correction(entry) is not None

    def _is_predicted_match(self, entry: LogEntry) -> bool:
        """Return whether `entry` matches an enrolled person, and the user has neither rejected nor replaced that."""
        return entry.appearance.match and self._get_correction(entry) in (None, entry.appearance.person)
