"""Identification of a paused frame as a still image."""

from collections.abc import Sequence

from ldmr_gui.app.live.rendering import find_selected_index
from ldmr_gui.imaging.occlusion import Occlusion
from ldmr_gui.io.video import Frame
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.tracking.live_recognizer import FrameObservation, LiveRecognizer, TrackedFace, TrackedFrame

UNASSIGNED_TRACK_ID = -1
"""No face has this id. The faces of a paused frame have lower ids, which no track has."""


class PausedFrameIdentifier:
    """Identifies the faces in `frame`. Not thread-safe.

    `live_recognizer` must be unused: a tracked crop drifts, and the predictions would depend on the preceding frames.
    """

    def __init__(self, live_recognizer: LiveRecognizer, frame: Frame) -> None:
        self.frame = frame
        self._live_recognizer = live_recognizer
        self._observation: FrameObservation | None = None

    def identify_faces(
        self, selected_face: TrackedFace | None, occlusions: Sequence[Occlusion]
    ) -> tuple[TrackedFrame, tuple[int, Explanation] | None]:
        """Return the frame with its faces, and the selected face's track id and explanation, if there is one."""
        is_first_call = self._observation is None
        observation = self._observation or self._live_recognizer.process_frame(self.frame, None, occlusions, True)
        faces = _create_faces(observation)
        selected_index = find_selected_index(faces, selected_face)
        if faces and (not is_first_call or selected_index != observation.selected_index):
            track_id = observation.track_ids[selected_index]
            observation = self._live_recognizer.process_frame(self.frame, track_id, occlusions, True)
            faces = _create_faces(observation)
        self._observation = observation
        explanation = observation.explanation
        tracked_frame = TrackedFrame(self.frame, 0, faces)
        return tracked_frame, (faces[selected_index].track_id, explanation) if explanation else None


def _create_faces(observation: FrameObservation) -> tuple[TrackedFace, ...]:
    pairs = enumerate(zip(observation.crops, observation.predictions, strict=True), 1)
    return tuple(TrackedFace(UNASSIGNED_TRACK_ID - position, *pair) for position, pair in pairs)
