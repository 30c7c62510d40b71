"""Capture of live frames as probes, with an optional countdown and burst. No widgets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
from PySide6.QtCore import QObject, QTimer, Signal

from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.identify.probe_list_model import ProbeListModel
from ldmr_gui.app.live.rendering import scale_to_fit
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.face_analysis.quality import measure_quality
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.occlusion import Occlusion
from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.io.video import Frame, format_timestamp
from ldmr_gui.tracking.live_recognizer import TrackedFace
from ldmr_gui.utils.atomic_files import escape_file_name

COUNTDOWN_STEP_COUNT = 3
COUNTDOWN_STEP_MS = 1000
BURST_SECONDS = 1.0
BURST_INTERVAL_SECONDS = 0.09  # limits a burst to 12 frames in memory
MAX_DETECTION_ATTEMPTS = 3  # the number of a burst's best frames that are searched for a face
OCCLUSION_PENALTY = 2.0  # log sharpness per unit of occlusion ratio
SHARPNESS_IMAGE_SIZE = (640, 640)


@dataclass(frozen=True, eq=False)
class CaptureCandidate:
    """A displayed frame, with the face that was selected in it and the occlusions drawn on that face."""

    frame: Frame
    shot_index: int
    selected_face: TrackedFace | None
    occlusions: tuple[Occlusion, ...]

    def measure_quality(self) -> tuple[bool, float]:
        """Return a sort key: whether there is a face, then its sharpness and visibility, or the frame's sharpness."""
        if self.selected_face:
            quality = measure_quality(crop_face(self.frame.image, self.selected_face.crop).tight)
            return True, quality.sharpness - OCCLUSION_PENALTY * quality.occlusion_ratio
        gray = to_gray(scale_to_fit(self.frame.image, SHARPNESS_IMAGE_SIZE))
        return False, float(cv2.Laplacian(gray, cv2.CV_32F).std())

    def create_probe(self, preparer: Preparer, name: str, is_camera_frame: bool) -> Probe:
        """Detect the frame's faces. The occlusions carry over only to a detection at the selected face's position."""
        probe = Probe(self.frame.image, name, is_camera_frame=is_camera_frame).extract_faces(preparer)
        scene = replace(probe.scene, image_shape=self.frame.image.shape)
        for index, crop in enumerate(scene.crops):
            if self.selected_face and self.selected_face.crop.contains_center(crop):
                return replace(probe, scene=replace(scene, selected_index=index, occlusions=self.occlusions))
        return replace(probe, scene=scene)


class CaptureController(QObject):
    """Adds displayed frames to the probe list while the stream continues. No file is written."""

    state_changed = Signal()
    """`remaining_steps` or `burst_progress` changed."""
    frame_captured = Signal()
    """The frame or the burst was taken. Its probe follows in `probe_added`."""
    probe_added = Signal(int)

    def __init__(
        self,
        context: AppContext,
        stream: FrameStream,
        current_probe: CurrentProbeModel,
        probe_list: ProbeListModel,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._stream = stream
        self._current_probe = current_probe
        self._probe_list = probe_list
        self.uses_countdown = False
        self.uses_burst = False
        self.remaining_steps = 0
        """The number that the countdown displays, or 0 if it is not running."""
        self.burst_progress: float | None = None
        """In [0, 1] during a burst."""
        self._captured_ids: list[int] = []
        self._capture_count = 0
        self._candidates: list[CaptureCandidate] = []
        self._video_name = ""
        self._countdown_timer = QTimer(self)
        self._countdown_timer.timeout.connect(self._advance_countdown)
        current_probe.frame_changed.connect(self._extend_burst)
        for signal in (stream.seeked, stream.paused_changed, stream.state_changed):
            signal.connect(self._finish_burst)
        stream.state_changed.connect(self.cancel_countdown)

    @property
    def probe_ids(self) -> list[int]:
        """The ids of the captures that are in the probe list, oldest first."""
        return [probe_id for probe_id in self._captured_ids if probe_id in self._probe_list.probes_by_id]

    @property
    def has_pending_capture(self) -> bool:
        """Whether a burst is running, or a capture has not reached the probe list yet."""
        is_detecting = self._probe_list.interactive_worker.is_busy and len(self._captured_ids) < self._capture_count
        return bool(self._candidates) or is_detecting

    def trigger_capture(self) -> None:
        """Capture now or after the countdown. During a countdown, cancel it instead."""
        if self.remaining_steps:
            self.cancel_countdown()
        elif self.uses_countdown and not self._candidates:
            self.remaining_steps = COUNTDOWN_STEP_COUNT
            self._countdown_timer.start(COUNTDOWN_STEP_MS)
            self.state_changed.emit()
        else:
            self._start_capture()

    def cancel_countdown(self) -> None:
        """Stop the countdown without capturing."""
        self._countdown_timer.stop()
        self.remaining_steps = 0
        self.state_changed.emit()

    def _advance_countdown(self) -> None:
        self.remaining_steps -= 1
        if self.remaining_steps:
            self.state_changed.emit()
        else:
            self.cancel_countdown()
            self._start_capture()

    def _get_displayed_candidate(self) -> CaptureCandidate | None:
        live_frame = self._current_probe.live_frame
        if not live_frame:
            return None
        tracked_frame = live_frame.tracked_frame
        occlusions = self._current_probe.get_live_occlusions()
        return CaptureCandidate(tracked_frame.frame, tracked_frame.shot_index, live_frame.selected_face, occlusions)

    def _start_capture(self) -> None:
        candidate = self._get_displayed_candidate()
        if not candidate or self._candidates:
            return
        video_path = self._stream.video_path
        self._video_name = escape_file_name(video_path.name) if video_path else ""
        self._candidates = [candidate]
        if self.uses_burst and not self._stream.is_paused:
            self.burst_progress = 0.0
            self.state_changed.emit()
        else:
            self._finish_burst()

    def _extend_burst(self) -> None:
        """Add the displayed frame to a running burst. A cut ends the burst, because its subject is gone."""
        candidate = self._get_displayed_candidate() if self._candidates else None
        if not candidate:
            return
        elapsed_seconds = candidate.frame.timestamp - self._candidates[0].frame.timestamp
        if candidate.shot_index != self._candidates[0].shot_index or not 0 <= elapsed_seconds <= BURST_SECONDS:
            self._finish_burst()
            return
        if candidate.frame.timestamp - self._candidates[-1].frame.timestamp >= BURST_INTERVAL_SECONDS:
            self._candidates.append(candidate)
        self.burst_progress = elapsed_seconds / BURST_SECONDS
        self.state_changed.emit()

    def _finish_burst(self) -> None:
        """Create a probe from the collected frames, if any, in the background. A plain capture has one frame."""
        candidates = self._candidates
        if not candidates:
            return
        self._candidates = []
        self.burst_progress = None
        self._capture_count += 1
        preparer = replace(self._gallery_model.preparer, framing=Framing.PHOTOS)
        video_name = self._video_name
        capture_number = self._capture_count
        self._probe_list.interactive_worker.submit_job(
            lambda _: create_best_probe(candidates, preparer, video_name, capture_number),
            self._append_probe,
            queue_policy="keep",
        )
        self.state_changed.emit()
        self.frame_captured.emit()

    def _append_probe(self, probe: Probe) -> None:
        self._captured_ids.append(probe.probe_id)
        self._probe_list.append_probes([probe], activate=not self._stream.is_active)
        self.probe_added.emit(probe.probe_id)


def create_best_probe(
    candidates: Sequence[CaptureCandidate], preparer: Preparer, video_name: str, capture_number: int
) -> Probe:
    """Return the probe of the best of `candidates` in which a face is detected. `video_name` is "" for a camera."""
    probes = []
    for candidate in sorted(candidates, key=CaptureCandidate.measure_quality, reverse=True)[:MAX_DETECTION_ATTEMPTS]:
        time_text = format_timestamp(candidate.frame.timestamp, 1)
        name = f"{video_name} at {time_text}" if video_name else f"Camera capture {capture_number}"
        probes.append(candidate.create_probe(preparer, name, is_camera_frame=not video_name))
        if probes[-1].faces:
            return probes[-1]
    return probes[0]
