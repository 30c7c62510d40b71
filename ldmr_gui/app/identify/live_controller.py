"""Live mode: identification of the faces in a camera or video stream. No widgets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.camera.appearance_log_model import AppearanceLogModel
from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.camera.timeline_model import TimelineModel
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.probe_list_model import ProbeListModel
from ldmr_gui.app.live.capture_controller import CaptureController
from ldmr_gui.app.live.paused_frame import UNASSIGNED_TRACK_ID, PausedFrameIdentifier
from ldmr_gui.app.live.rendering import FrameRenderer, LiveFrame, RenderOptions
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.io.video import Frame
from ldmr_gui.io.video_formats import is_video
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.tracking.live_recognizer import FrameAnalysis, LiveRecognizer, TrackedFace, TrackedFrame
from ldmr_gui.utils.atomic_files import escape_file_name

DEFAULT_VIEWPORT_SIZE = (960, 540)


class LiveController(QObject):
    """Passes each frame of `stream`, together with its own faces, to the `CurrentProbeModel`.

    One worker tracks and renders every displayed frame. Another detects and identifies faces at its own rate.
    """

    frame_tracked = Signal(object)
    """Carries the `TrackedFrame` of each displayed frame of a running stream."""
    frame_analyzed = Signal(object)
    """Carries a `FrameAnalysis`."""
    tracking_restarted = Signal()
    """Track ids start again, because of a new stream, a seek or a new recognizer."""

    def __init__(
        self, context: AppContext, current_probe: CurrentProbeModel, probe_list: ProbeListModel, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._recognition_model = context.recognition_model
        self._current_probe = current_probe
        self._probe_list = probe_list
        self._notifications = context.notifications
        self.stream = FrameStream(context.camera_context, self, pause_at_end=True)
        self.timeline_model = TimelineModel(context.jobs, context.recognition_model, self.stream, self)
        self.log_model = AppearanceLogModel(context, self.stream, self.timeline_model, self)
        self.capture_controller = CaptureController(context, self.stream, current_probe, probe_list, self)
        self._display_worker = context.jobs.create_worker()
        self._analysis_worker = context.jobs.create_worker()
        self._viewport_size = DEFAULT_VIEWPORT_SIZE
        self._shows_reconstruction = False
        self._return_probe_id: int | None = None
        """The probe to activate when the stream stops."""
        self._frame: Frame | None = None
        """The last frame from the stream, which may not be displayed yet."""
        self._tracked_frame: TrackedFrame | None = None
        self._has_seeked = False
        self._selected_face: TrackedFace | None = None
        self._track_explanation: tuple[int, Explanation] | None = None
        self._restart_tracking()
        self.stream.state_changed.connect(self._on_stream_state_changed)
        self.stream.frame_received.connect(self._on_frame_received)
        self.stream.paused_changed.connect(self._identify_paused_frame)
        self.stream.seeked.connect(self._on_seeked)
        self._recognition_model.recognizer_changed.connect(self._on_recognizer_changed)
        self._gallery_model.models_changed.connect(self._on_recognizer_changed)
        self.capture_controller.probe_added.connect(self._set_return_probe)
        self.frame_tracked.connect(self.log_model.record_frame)
        self.frame_analyzed.connect(self.log_model.record_analysis)
        self.tracking_restarted.connect(self.log_model.end_tracks)
        self.log_model.changed.connect(self._render_paused_frame)
        current_probe.live_label_provider = self.log_model.find_face_label
        current_probe.scene_changed.connect(self._identify_paused_frame)

    def select_face(self, face_index: int) -> None:
        """Select the track of `face_index` in the displayed frame."""
        live_frame = self._current_probe.live_frame
        if live_frame:
            self._selected_face = live_frame.tracked_frame.faces[face_index]
            self._identify_paused_frame()

    def set_viewport_size(self, width: int, height: int) -> None:
        """Render frames to fit `width` x `height` device pixels."""
        if self._viewport_size != (width, height):
            self._viewport_size = width, height
            self._render_paused_frame()

    def set_reconstruction_visible(self, is_visible: bool) -> None:
        """Show or hide the reconstruction in the occluded region of the selected face."""
        self._shows_reconstruction = is_visible
        self._render_paused_frame()

    def try_open_video(self, paths: Sequence[Path]) -> Sequence[Path]:
        """Play the first of `paths` if all are videos. Return the paths that remain to be opened as images."""
        if not paths or not all(is_video(path) and not path.is_dir() for path in paths):
            return paths
        self.stream.open_video(paths[0])
        if len(paths) > 1:
            self._notifications.post_info(
                f"Only {escape_file_name(paths[0].name)} was opened, since one video plays at a time."
            )
        return []

    def _set_return_probe(self, probe_id: int) -> None:
        self._return_probe_id = probe_id

    def _create_live_recognizer(self) -> LiveRecognizer:
        return LiveRecognizer(self._gallery_model.preparer.detector, self._recognition_model.recognizer)

    def _restart_tracking(self) -> None:
        """Discard all tracks. The selection moves to the face that is next detected at the same position."""
        self._display_worker.cancel_jobs()
        self._analysis_worker.cancel_jobs()
        self._live_recognizer = self._create_live_recognizer()
        self._paused_identifier: PausedFrameIdentifier | None = None
        self._renderer = FrameRenderer()
        self._tracked_frame = None
        self._selection_frame: TrackedFrame | None = None
        self._track_explanation = None
        if self._selected_face:
            self._selected_face = replace(self._selected_face, track_id=UNASSIGNED_TRACK_ID)
        self.tracking_restarted.emit()

    def _on_recognizer_changed(self) -> None:
        self._restart_tracking()
        self._identify_paused_frame()

    def _on_stream_state_changed(self) -> None:
        self._selected_face = None
        self._frame = None
        self._restart_tracking()
        if self.stream.is_active and self._current_probe.probe:
            self._return_probe_id = self._current_probe.probe.probe_id
        self._current_probe.activate_probe(
            None if self.stream.is_active else self._return_probe_id, is_live=self.stream.is_active
        )

    def _on_seeked(self) -> None:
        self._has_seeked = True

    def _on_frame_received(self, frame: Frame) -> None:
        has_seeked = self._has_seeked
        self._has_seeked = False
        if self.stream.is_paused and self._frame and frame.timestamp == self._frame.timestamp:
            return
        if has_seeked or self.stream.is_paused:  # tracks from another timestamp must not carry over
            self._restart_tracking()
        self._frame = frame
        if self.stream.is_paused:
            self._identify_paused_frame()
            return
        self._submit_rendering(partial(self._live_recognizer.track_frame, frame), self._on_frame_tracked)

    def _submit_rendering(
        self, get_tracked_frame: Callable[[], TrackedFrame], on_displayed: Callable[[LiveFrame], None] | None = None
    ) -> None:
        """Render the result of `get_tracked_frame` in the background, display it, and then call `on_displayed`."""
        source = self.stream.source
        renderer = self._renderer
        options = RenderOptions(
            self._viewport_size,
            bool(source and source.is_camera),
            self._current_probe.scene.occlusions,
            self._selected_face,
            None if self.stream.is_paused else self._selection_frame,
            self._track_explanation if self._shows_reconstruction else None,
        )

        def display_frame(live_frame: LiveFrame) -> None:
            # The user may have selected another face since `options` was created.
            is_selection_current = _get_track_id(self._selected_face) == _get_track_id(options.selected_face)
            if is_selection_current and live_frame.selected_face and not live_frame.is_selection_temporary:
                self._selected_face = live_frame.selected_face
                self._selection_frame = live_frame.tracked_frame
            self._display_frame(live_frame)
            if on_displayed:
                on_displayed(live_frame)

        self._display_worker.submit_job(
            lambda _: renderer.render_frame(get_tracked_frame(), options),
            display_frame,
            self._current_probe.set_error,
            queue_policy="collapse",
        )

    def _display_frame(self, live_frame: LiveFrame) -> None:
        """Publish `live_frame`, with the last explanation only while that face is selected and identified."""
        face = live_frame.selected_face
        previous_face = self._current_probe.live_frame.selected_face if self._current_probe.live_frame else None
        if face and not face.prediction and previous_face and previous_face.prediction:
            self._track_explanation = None  # another face may have replaced the explained one in its box
        track_id, explanation = self._track_explanation or (None, None)
        self._current_probe.set_live_frame(live_frame, explanation if track_id == _get_track_id(face) else None)

    def _on_frame_tracked(self, live_frame: LiveFrame) -> None:
        self._tracked_frame = live_frame.tracked_frame
        self.frame_tracked.emit(live_frame.tracked_frame)
        if self.stream.is_paused:
            self._render_paused_frame()
            return
        analyze_frame = partial(
            self._live_recognizer.analyze_latest_frame,
            _get_track_id(live_frame.selected_face),
            self._current_probe.get_live_occlusions(),
        )
        self._analysis_worker.submit_job(
            lambda _: analyze_frame(), self._on_frame_analyzed, self._current_probe.set_error, queue_policy="collapse"
        )

    def _on_frame_analyzed(self, analysis: FrameAnalysis) -> None:
        """Store the explanation, which is published with the next frame that shows its face."""
        if analysis.explanation and analysis.selected_track_id is not None:
            self._track_explanation = analysis.selected_track_id, analysis.explanation
        self.frame_analyzed.emit(analysis)

    def _render_paused_frame(self) -> None:
        """Render the frame again if the stream is paused, because no new frame will reflect a change."""
        if self.stream.is_paused and self._frame:
            tracked_frame = self._tracked_frame
            if not tracked_frame or tracked_frame.frame is not self._frame:
                tracked_frame = TrackedFrame(self._frame, 0, ())
            self._submit_rendering(lambda: tracked_frame)

    def _identify_paused_frame(self) -> None:
        """If the stream is paused, display its frame at once, and identify it as a still image in the background."""
        frame = self._frame
        if not self.stream.is_paused or not frame:
            return
        self._render_paused_frame()
        if not self._paused_identifier or self._paused_identifier.frame is not frame:
            self._paused_identifier = PausedFrameIdentifier(self._create_live_recognizer(), frame)
        identify_faces = partial(
            self._paused_identifier.identify_faces, self._selected_face, self._current_probe.scene.occlusions
        )
        self._analysis_worker.submit_job(
            lambda _: identify_faces(),
            self._on_paused_frame_identified,
            self._current_probe.set_error,
            queue_policy="collapse",
        )

    def _on_paused_frame_identified(self, result: tuple[TrackedFrame, tuple[int, Explanation] | None]) -> None:
        if result[0].frame is self._frame:
            self._tracked_frame, self._track_explanation = result
            self._render_paused_frame()


def _get_track_id(face: TrackedFace | None) -> int | None:
    return face.track_id if face else None
