"""The appearance logs of the camera and of videos: recording, corrections, enrollment and export. No widgets."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.call_queue import CallQueue
from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.camera.timeline_model import TimelineModel
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.undo import UndoStep
from ldmr_gui.app.widgets.throttle import Throttle
from ldmr_gui.classifiers.result import Verdict
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.gallery.operations import EnrollmentImage, add_images
from ldmr_gui.gallery.transaction import GalleryTransaction
from ldmr_gui.tracking.appearance_log import AppearanceLog, Corrections, EntryLabel, LogEntry, NameSource
from ldmr_gui.tracking.camera_log import CameraLogRecorder
from ldmr_gui.tracking.live_recognizer import FrameAnalysis, TrackedFace, TrackedFrame
from ldmr_gui.tracking.snapshots import SNAPSHOT_CROP, FaceSnapshot
from ldmr_gui.tracking.video_log import EntryLocator
from ldmr_gui.utils.atomic_files import write_csv
from ldmr_gui.utils.text import format_count

CAMERA_LOG_TITLE = "Camera"
CAMERA_REFRESH_INTERVAL_MS = 250


class AppearanceLogModel(QObject):
    """Holds one log for the camera, and exposes those of `timeline_model`. A log outlives its stream."""

    changed = Signal()

    def __init__(
        self, context: AppContext, stream: FrameStream, timeline_model: TimelineModel, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._recognition_model = context.recognition_model
        self._editor = context.gallery_editor
        self._undo_history = context.undo_history
        self._notifications = context.notifications
        self._stream = stream
        self._timeline_model = timeline_model
        self._snapshot_worker = context.jobs.create_worker()
        self._write_worker = context.jobs.create_write_worker()
        self._export_queue = CallQueue(lambda: not timeline_model.is_scanning, self)
        self._refresh_throttle = Throttle(self, CAMERA_REFRESH_INTERVAL_MS, self.changed.emit)
        self._is_clock_synchronized = False
        self._entry_locator = EntryLocator(())
        self._create_camera_log()
        self.log = self._camera_log
        """The log of the active stream, or else the last selected one."""
        stream.state_changed.connect(self._on_stream_state_changed)
        timeline_model.changed.connect(self._on_timeline_changed)
        self._export_queue.recheck_on(timeline_model.changed)
        self._recognition_model.recognizer_changed.connect(self.changed)
        self._gallery_model.models_changed.connect(self._on_models_changed)

    @property
    def logs(self) -> list[AppearanceLog]:
        return [self._camera_log, *self._timeline_model.video_logs]

    @property
    def is_live(self) -> bool:
        """Whether `log` belongs to the active stream."""
        return self._stream.is_active

    @property
    def people(self) -> list[str]:
        """The enrolled people, and the other names that the user has given in `log`."""
        return list(dict.fromkeys([*self._gallery_model.people, *filter(None, self.log.corrections.values())]))

    @property
    def status_text(self) -> str:
        """A sentence on what `log` lacks, or on why it is empty. It is "" for a complete log with entries."""
        if self.is_live and not self._recognition_model.recognizer:
            return self._recognition_model.not_ready_reason
        if self.log is self._timeline_model.log:
            return self._timeline_model.status_text
        if self.log.evicted_count:
            return f"The oldest {format_count(self.log.evicted_count, 'appearance')} had to be dropped."
        if self.log.entries:
            return self.log.warning
        return "Nobody has appeared yet." if self.is_live else "Turn on the camera or open a video to start a log."

    def select_log(self, log: AppearanceLog) -> None:
        """Make `log` current. Call this only while no stream is active."""
        self.log = log
        self.changed.emit()

    def record_frame(self, tracked_frame: TrackedFrame) -> None:
        """Extend the camera's log with the faces in `tracked_frame`. A video's log comes from its scan instead."""
        source = self._stream.source
        if not (self._stream.is_active and source and source.is_camera):
            return
        seconds = tracked_frame.frame.timestamp
        if not self._is_clock_synchronized:
            self._is_clock_synchronized = True
            self._recorder.clock_offset = time.time() - seconds
            self._recorder.camera_name = source.name
        self._recorder.record_frame(seconds, tracked_frame.faces, self._recognition_model.threshold)
        self._refresh_throttle.schedule_call()

    def record_analysis(self, analysis: FrameAnalysis) -> None:
        """Compress the camera's samples in `analysis` in the background, and add them to their appearances."""
        samples = analysis.samples
        if samples and self._is_clock_synchronized:
            self._snapshot_worker.submit_job(
                lambda _: [FaceSnapshot.from_sample(sample) for sample in samples],
                self._record_snapshots,
                queue_policy="keep",
            )

    def end_tracks(self) -> None:
        """End the camera's current appearances, because its track ids restart."""
        self._snapshot_worker.cancel_jobs()
        self._recorder.end_tracks()
        self._is_clock_synchronized = False
        self._refresh_throttle.schedule_call()

    def find_face_label(self, tracked_frame: TrackedFrame, face: TrackedFace) -> EntryLabel | None:
        """Return the log's label for a displayed `face` if it is an unknown person or a correction, or else None."""
        if self.log.is_camera:
            entry = self._recorder.get_entry(face.track_id)
        else:
            entry = self._entry_locator.find_entry(tracked_frame.frame.timestamp, face.crop)
        if not entry or not face.prediction:
            return None
        label = self.log.resolve_label(entry)
        verdict = Verdict.from_confidence(face.prediction.confidence, self._recognition_model.threshold)
        if label.source is NameSource.USER:
            return None if verdict is Verdict.MATCH and face.prediction.person == label.name else label
        return label if verdict is Verdict.NO_MATCH and not entry.appearance.match else None

    def seek_to_entry(self, entry: LogEntry) -> None:
        """Seek to the start of `entry` if its video is open."""
        if self.log is self._timeline_model.log:
            self._stream.seek_to_time(entry.appearance.start)

    def correct_name(self, log: AppearanceLog, entry: LogEntry, name: str, include_linked: bool = True) -> None:
        """Apply `log.create_corrections` as an undo step. The gallery is not changed."""
        corrections = log.create_corrections(entry, name, include_linked)
        step = UndoStep(
            f"labeling {log.resolve_label(entry).name}",
            partial(self._apply_corrections, log),
            log.get_inverse_corrections(corrections),
            corrections,
            lambda: log in self.logs,
        )
        self._undo_history.push_step(step)

    def enroll_person(self, log: AppearanceLog, entry: LogEntry, snapshots: Sequence[FaceSnapshot], name: str) -> None:
        """Enroll `snapshots` as `name`, and give that name to `entry` and its linked entries, as one undo step."""
        corrections = log.create_corrections(entry, name)
        inverse_corrections = log.get_inverse_corrections(corrections)

        def build_transaction(transaction: GalleryTransaction) -> None:
            add_images(transaction, [EnrollmentImage(item.decode_image(), name, SNAPSHOT_CROP) for item in snapshots])

        edit = GalleryEdit(
            f"enrolling {name}",
            build_transaction,
            lambda _: f"Enrolled {name} from {format_count(len(snapshots), 'frame')}.",
            on_toggled=lambda is_applied: self._apply_corrections(
                log, corrections if is_applied else inverse_corrections
            ),
        )
        self._editor.apply_edit(self._editor.directory, edit)

    def export_csv(self, log: AppearanceLog, path: Path) -> None:
        """Write `log` to `path` in the background, after the scan of its video ends."""
        if log is self._timeline_model.log and self._timeline_model.is_scanning:
            self._notifications.post_info("The log will be saved when the whole video has been scanned.")
            self._export_queue.call_when_ready(partial(self._submit_export, log, path))
        else:
            self._submit_export(log, path)

    def clear_log(self, log: AppearanceLog) -> None:
        """Discard the entries, frames and corrections of `log`. This cannot be undone."""
        if log is self._camera_log:
            self.end_tracks()
            self._create_camera_log()
        else:
            self._timeline_model.discard_log(log)
        if self.log is log:
            self.log = self._timeline_model.log or self._camera_log
        self._undo_history.update_actions()
        self.changed.emit()

    def reset_logs(self) -> None:
        """Clear every log that has no unexported corrections."""
        for log in self.logs:
            if not log.has_unexported_corrections:
                self.clear_log(log)

    def get_close_warning(self) -> str:
        """Return a sentence about the corrections or the export that closing would lose, or ""."""
        titles = ", ".join(log.title for log in self.logs if log.has_unexported_corrections)
        if titles:
            return f"Your corrections in the appearance log ({titles}) have not been exported."
        return "The appearance log is still waiting to be saved." if self._export_queue.has_pending_calls else ""

    def _create_camera_log(self) -> None:
        self._camera_log = AppearanceLog(CAMERA_LOG_TITLE, is_camera=True)
        self._recorder = CameraLogRecorder(self._camera_log, TrackingSimilarity(self._gallery_model.preparer.models))

    def _on_models_changed(self) -> None:
        self.end_tracks()
        self._recorder.set_similarity(TrackingSimilarity(self._gallery_model.preparer.models))

    def _on_stream_state_changed(self) -> None:
        self.end_tracks()
        if self._stream.is_active:
            self.log = self._timeline_model.log or self._camera_log
        self.changed.emit()

    def _on_timeline_changed(self) -> None:
        video_log = self._timeline_model.log
        self._entry_locator = EntryLocator(video_log.entries.values() if video_log else ())
        self.changed.emit()

    def _record_snapshots(self, snapshots: list[FaceSnapshot]) -> None:
        for snapshot in snapshots:
            self._recorder.record_snapshot(snapshot)

    def _apply_corrections(self, log: AppearanceLog, corrections: Corrections) -> None:
        log.apply_corrections(corrections)
        self._timeline_model.changed.emit()  # redraws the timeline, and is relayed as `changed`

    def _submit_export(self, log: AppearanceLog, path: Path) -> None:
        exported_log = log.copy_log()
        message = f"Saved {format_count(len(log.entries), 'appearance')} to {path}. {log.warning}".strip()
        post_message = self._notifications.post_warning if log.warning else self._notifications.post_info

        def on_saved(_: None) -> None:
            log.exported_corrections = exported_log.corrections
            post_message(message)

        rows = self._recognition_model.create_provenance().append_csv_columns(exported_log.iter_csv_rows())
        self._write_worker.submit_job(lambda _: write_csv(path, rows), on_saved)
