"""The appearances of each person in the open video, computed in the background. No widgets."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.state.recognition_model import RecognitionModel
from ldmr_gui.app.workers import JobManager
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.io.video import Frame, format_timestamp
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.tracking.appearance_log import AppearanceLog, LogEntry
from ldmr_gui.tracking.appearances import Appearance, segment_observations
from ldmr_gui.tracking.frame_sampling import VideoScan
from ldmr_gui.tracking.reidentification import AppearanceClusterer
from ldmr_gui.tracking.video_log import ScanSnapshots, VideoLogBuilder
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.progress import Progress

# Each partial result segments all observations so far, so the interval between them (in video time) grows.
MIN_REPORT_INTERVAL_SECONDS = 3.0
REPORT_GROWTH_FACTOR = 1.15


@dataclass(eq=False)
class _VideoState:
    """The log of one video, and what its scans share. Only the scanning thread uses the fields after `builder`."""

    log: AppearanceLog
    builder: VideoLogBuilder
    clusterer: AppearanceClusterer | None = None
    network: FaceNetwork | None = None
    """The network whose signatures `clusterer` holds."""
    snapshots: ScanSnapshots | None = None

    def create_scan(self, path: Path, recognizer: Recogniser) -> VideoScan:
        similarity = TrackingSimilarity(recognizer.models)
        if not self.clusterer or self.network is not recognizer.models.network:
            self.clusterer = AppearanceClusterer(similarity)
            self.network = recognizer.models.network
        self.snapshots = ScanSnapshots(similarity)
        return VideoScan(path, recognizer, self.snapshots.add_sample)

    def build_entries(self, video_scan: VideoScan, threshold: float) -> list[LogEntry]:
        assert self.clusterer
        return self.builder.build_entries(segment_observations(video_scan, threshold), self.clusterer, self.snapshots)


class TimelineModel(QObject):
    """Scans the video of `stream`, and keeps its `log` up to date with the recognizer and the threshold."""

    changed = Signal()

    def __init__(
        self, jobs: JobManager, recognition_model: RecognitionModel, stream: FrameStream, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._recognition_model = recognition_model
        self._stream = stream
        self._worker = jobs.create_worker()
        self._video_scan: VideoScan | None = None
        self._reported_duration = 0.0
        self._states: dict[tuple[Path, int], _VideoState] = {}
        """The state of the last opened video and of each with corrections, by path and modification time."""
        self._state: _VideoState | None = None
        self.scanned_seconds = 0.0
        """The position in the video that the scan has reached."""
        self.status_text = ""
        """A progress, warning or error message for the user."""
        stream.state_changed.connect(self._on_stream_state_changed)
        stream.frame_received.connect(self._update_duration)
        recognition_model.recognizer_changed.connect(self._start_scan)
        recognition_model.threshold_changed.connect(self._recompute_appearances)

    @property
    def log(self) -> AppearanceLog | None:
        """The log of the open video, or None if no video is open."""
        return self._state.log if self._state else None

    @property
    def video_logs(self) -> list[AppearanceLog]:
        """The logs of the last opened video, and of every earlier one that the user has corrected."""
        return [state.log for state in self._states.values()]

    @property
    def appearances(self) -> list[Appearance]:
        """The appearances in `log`, without the user's corrections."""
        return [entry.appearance for entry in self.log.list_entries()] if self.log else []

    @property
    def is_scanning(self) -> bool:
        """Whether `log` is about to change."""
        return bool(self._state) and (self._worker.is_busy or self._recognition_model.is_preparing)

    @property
    def is_complete(self) -> bool:
        """Whether the scan has finished."""
        return self._video_scan is not None

    @property
    def duration(self) -> float:
        """The video's duration in seconds. If the file reports none, this grows as frames are read."""
        return max(self._reported_duration, self.scanned_seconds, 1e-3)

    def discard_log(self, log: AppearanceLog) -> None:
        """Discard `log` with its corrections. If its video is open, scan it again."""
        self._states = {key: state for key, state in self._states.items() if state.log is not log}
        if log is self.log:
            self._select_state()
            self._start_scan()

    def _select_state(self) -> None:
        """Make the state of the stream's video current, and discard the other states that have no corrections."""
        path = self._stream.video_path
        self._state = None
        if not path:
            return
        key = path, 0
        with suppress(OSError):  # the scan reports an unreadable file
            key = path, path.stat().st_mtime_ns
        self._state = self._states.get(key) or _VideoState(
            AppearanceLog(escape_file_name(path.name)), VideoLogBuilder(str(path))
        )
        self._states = {old_key: state for old_key, state in self._states.items() if state.log.corrections}
        self._states[key] = self._state

    def _on_stream_state_changed(self) -> None:
        self._reported_duration = 0.0
        self._select_state()
        self._start_scan()

    def _update_duration(self, frame: Frame) -> None:
        self._reported_duration = max(self._reported_duration, frame.video_duration or frame.timestamp)

    def _start_scan(self) -> None:
        self._worker.cancel_jobs()
        self._video_scan = None
        path = self._stream.video_path
        recognizer = self._recognition_model.recognizer
        state = self._state
        if path and recognizer and state:
            self._worker.submit_job(
                lambda progress: self._scan_video(state, path, recognizer, progress),
                self._on_scan_finished,
                lambda reason: self._set_entries([], 0, reason),
                lambda partial_result: self._set_entries(partial_result[0], partial_result[1], self.status_text),
            )
        self._set_entries([], 0, "Scanning for faces…" if recognizer else self._recognition_model.not_ready_reason)

    def _scan_video(self, state: _VideoState, path: Path, recognizer: Recogniser, progress: Progress) -> VideoScan:
        video_scan = state.create_scan(path, recognizer)
        next_report_seconds = MIN_REPORT_INTERVAL_SECONDS
        for position_seconds in video_scan.scan_frames(progress):
            if position_seconds >= next_report_seconds:
                progress.report_partial_result(
                    (state.build_entries(video_scan, self._recognition_model.threshold), position_seconds)
                )
                next_report_seconds = max(
                    position_seconds + MIN_REPORT_INTERVAL_SECONDS, position_seconds * REPORT_GROWTH_FACTOR
                )
        return video_scan

    def _on_scan_finished(self, video_scan: VideoScan) -> None:
        self._video_scan = video_scan
        self._recompute_appearances()

    def _recompute_appearances(self) -> None:
        video_scan = self._video_scan
        state = self._state
        if not video_scan or not state:
            return
        threshold = self._recognition_model.threshold
        status_text = "" if video_scan.observations else "No face was found."
        if video_scan.damage_warning:
            status_text = f"{video_scan.damage_warning.capitalize()}."
        self._worker.submit_job(
            lambda _: state.build_entries(video_scan, threshold),
            lambda entries: self._set_entries(entries, video_scan.position_seconds, status_text),
        )

    def _set_entries(self, entries: list[LogEntry], scanned_seconds: float, status_text: str) -> None:
        if self.log:
            self.log.replace_entries(entries)
            self.log.warning = (
                status_text if self.is_complete else f"The scan has only reached {format_timestamp(scanned_seconds)}."
            )
        self.scanned_seconds = scanned_seconds
        self.status_text = status_text
        self.changed.emit()
