"""Real-time identification of every tracked face in a stream of frames."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.occlusion import Occlusion, occlude_face
from ldmr_gui.io.video import Frame
from ldmr_gui.recognition.explanation import Explanation, explain_face
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.tracking.observations import FaceSample
from ldmr_gui.tracking.track_identifier import TrackIdentifier
from ldmr_gui.tracking.tracker import Track, Tracker, TrackerState
from ldmr_gui.utils.concurrency import parallel_map

MAX_IDENTIFICATION_COUNT = 4  # per real-time analysis, so that detection continues while a crowd is identified
# The selected face is explained again after the first interval if it has changed, and else after the second.
CHANGED_EXPLANATION_SECONDS = 0.12
STEADY_EXPLANATION_SECONDS = 0.5
MIN_STEADY_COSINE = 0.96


@dataclass(frozen=True, eq=False)
class FrameObservation:
    """The faces in one frame. `track_ids`, `crops` and `predictions` have one item per face.

    `explanation` is for the face at `selected_index`.
    """

    track_ids: tuple[int, ...]
    crops: tuple[Crop, ...]
    predictions: tuple[FacePrediction | None, ...]
    selected_index: int = 0
    explanation: Explanation | None = None


@dataclass(frozen=True)
class TrackedFace:
    """A face's position in one frame, and its voted prediction, which is None until it has been identified."""

    track_id: int
    crop: Crop
    prediction: FacePrediction | None


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """A frame and the faces in it, oldest first. `shot_index` is the number of cuts before it."""

    frame: Frame
    shot_index: int
    faces: tuple[TrackedFace, ...]


@dataclass(frozen=True, eq=False)
class FrameAnalysis:
    """The identifications of one call of `analyze_latest_frame`. `explanation` is for `selected_track_id`."""

    shot_index: int
    samples: tuple[FaceSample, ...] = ()
    selected_track_id: int | None = None
    explanation: Explanation | None = None


@dataclass(frozen=True, eq=False)
class _Selection:
    """The selected track, in the frame at timestamp `seconds` in which it was last explained."""

    track: Track
    occlusions: tuple[Occlusion, ...]
    seconds: float

    def is_equivalent(self, track: Track, occlusions: Sequence[Occlusion]) -> bool:
        return (
            track.track_id == self.track.track_id
            and len(occlusions) == len(self.occlusions)
            and all(map(operator.is_, occlusions, self.occlusions, strict=True))
        )


class LiveRecognizer:
    """Tracks and identifies the faces in consecutive frames.

    One thread may call `track_frame` while another calls `analyze_latest_frame`. Tracks are never identified if
    `recognizer` is None.
    """

    def __init__(self, detector: FaceDetector, recognizer: Recogniser | None) -> None:
        self._tracker = Tracker(detector)
        self._recognizer = recognizer
        self._identifier = TrackIdentifier(self._tracker, recognizer) if recognizer else None
        self._selection: _Selection | None = None
        self._still_state: TrackerState | None = None
        self._still_predictions: dict[Track, Prediction] = {}

    def track_frame(self, frame: Frame) -> TrackedFrame:
        """Return `frame` with the faces at their positions in it. This runs neither the detector nor the recognizer."""
        state = self._tracker.follow_faces(frame)
        faces = (
            TrackedFace(track.track_id, track.display_crop, self._get_label(track)) for track in state.visible_tracks
        )
        return TrackedFrame(frame, state.shot_index, tuple(faces))

    def analyze_latest_frame(
        self, selected_track_id: int | None = None, occlusions: Sequence[Occlusion] = ()
    ) -> FrameAnalysis:
        """Run the detections and identifications that are due in the last frame that was passed to `track_frame`.

        Their results appear in the following tracked frames. `occlusions` are applied to the face of
        `selected_track_id`, or to the oldest track if that one has ended.
        """
        state = self._tracker.latest_state
        if not state:
            return FrameAnalysis(0)
        state = self._tracker.detect_faces(state, is_real_time=True)
        return self._identify_tracks(state, selected_track_id, occlusions, is_real_time=True)

    def process_frame(
        self,
        frame: Frame,
        selected_track_id: int | None = None,
        occlusions: Sequence[Occlusion] = (),
        is_still: bool = False,
    ) -> FrameObservation:
        """Track and analyze `frame` without a time budget, and explain its selected face.

        With `is_still`, the whole frame is searched, and each face is identified like a photo, without voting.
        """
        state = self._get_still_state(frame) if is_still else self._tracker.update_tracks(frame)
        tracks = state.visible_tracks
        track_ids = tuple(track.track_id for track in tracks)
        crops = tuple(track.crop for track in tracks)
        selected_index = _find_selected_index(tracks, selected_track_id)
        if not tracks or not self._recognizer or not self._identifier:
            return FrameObservation(track_ids, crops, (None,) * len(tracks), selected_index)
        explanation: Explanation | None
        if is_still:
            selected_face = self._tracker.extract_face(frame.image, tracks[selected_index])
            explanation = explain_face(self._recognizer, occlude_face(selected_face, occlusions))
            predictions = self._predict_still_tracks(self._recognizer, state, tracks[selected_index], explanation)
        else:
            explanation = self._identify_tracks(state, selected_track_id, occlusions, is_real_time=False).explanation
            predictions = [self._identifier.histories[track_id].prediction for track_id in track_ids]
        face_predictions = tuple(map(FacePrediction.from_result, predictions, crops, strict=True))
        return FrameObservation(track_ids, crops, face_predictions, selected_index, explanation)

    def _get_label(self, track: Track) -> FacePrediction | None:
        history = self._identifier.histories.get(track.track_id) if self._identifier else None
        prediction = history.get_label(track) if history else None
        return FacePrediction.from_result(prediction, track.display_crop) if prediction else None

    def _identify_tracks(
        self, state: TrackerState, selected_track_id: int | None, occlusions: Sequence[Occlusion], is_real_time: bool
    ) -> FrameAnalysis:
        """Identify the tracks of `state` that are due, and explain the selected one if that is due."""
        recognizer = self._recognizer
        tracks = state.visible_tracks
        due_tracks = self._identifier.select_due_tracks(state, tracks) if self._identifier else []
        if not tracks:
            return FrameAnalysis(state.shot_index)
        selected_track = tracks[_find_selected_index(tracks, selected_track_id)]
        if not recognizer or not self._identifier:
            return FrameAnalysis(state.shot_index, (), selected_track.track_id)
        if is_real_time:
            due_tracks = due_tracks[:MAX_IDENTIFICATION_COUNT]
        explanation = None

        def explain_selected_face(face: Face) -> Prediction:
            nonlocal explanation
            explanation = explain_face(recognizer, occlude_face(face, occlusions))
            return explanation.prediction.prediction

        custom_identifiers = {}
        is_occluded_face_due = bool(occlusions) and selected_track in due_tracks
        if not is_real_time or is_occluded_face_due or self._is_explanation_due(state, selected_track, occlusions):
            self._update_selection(self._identifier, _Selection(selected_track, (*occlusions,), state.frame.timestamp))
            custom_identifiers[selected_track.track_id] = explain_selected_face
            due_tracks = [selected_track, *(track for track in due_tracks if track is not selected_track)]
        samples = self._identifier.identify_tracks(state.frame, due_tracks, custom_identifiers)
        if occlusions and custom_identifiers:
            del samples[0]
        if not self._is_current(selected_track):
            explanation = None
        return FrameAnalysis(state.shot_index, tuple(samples), selected_track.track_id, explanation)

    def _is_current(self, track: Track) -> bool:
        """Return whether the face of `track` has continued into the latest frame, without an abrupt change."""
        latest_tracks = self._tracker.latest_state.tracks if self._tracker.latest_state else ()
        return any((latest.track_id, latest.revision) == (track.track_id, track.revision) for latest in latest_tracks)

    def _is_explanation_due(self, state: TrackerState, track: Track, occlusions: Sequence[Occlusion]) -> bool:
        if not occlusions and not self._get_label(track):  # it would not be displayed, and would delay the label
            return False
        selection = self._selection
        if (
            not selection
            or not selection.is_equivalent(track, occlusions)
            or selection.track.revision != track.revision
        ):
            return True
        is_steady = selection.track.outline @ track.outline >= MIN_STEADY_COSINE
        interval_seconds = STEADY_EXPLANATION_SECONDS if is_steady else CHANGED_EXPLANATION_SECONDS
        return state.frame.timestamp - selection.seconds >= interval_seconds

    def _update_selection(self, identifier: TrackIdentifier, selection: _Selection) -> None:
        """Store `selection`, and expire the votes of each face that gains or loses an occlusion."""
        previous_selection = self._selection
        self._selection = selection
        if previous_selection and previous_selection.is_equivalent(selection.track, selection.occlusions):
            return
        track_ids = {selection.track.track_id} if selection.occlusions else set()
        if previous_selection and previous_selection.occlusions:
            track_ids.add(previous_selection.track.track_id)
        for track_id in track_ids & identifier.histories.keys():
            identifier.histories[track_id] = identifier.histories[track_id].expire_votes()

    def _get_still_state(self, frame: Frame) -> TrackerState:
        """Return the tracks in `frame` after a search of all of it, which is repeated only for another frame."""
        state = self._still_state
        if not state or state.frame is not frame:
            self._tracker.restart_search()
            state = self._tracker.update_tracks(frame)
            self._still_state = state
            self._still_predictions = {}
        return state

    def _predict_still_tracks(
        self, recognizer: Recogniser, state: TrackerState, selected_track: Track, explanation: Explanation
    ) -> list[Prediction]:
        """Return a prediction for each visible track. Those of the unselected tracks are cached for the frame."""

        def predict_track(track: Track) -> Prediction:
            if track is selected_track:
                return explanation.prediction.prediction
            if track not in self._still_predictions:
                self._still_predictions[track] = recognizer.guess(self._tracker.extract_face(state.frame.image, track))
            return self._still_predictions[track]

        return list(parallel_map(predict_track, state.visible_tracks))


def _find_selected_index(tracks: Sequence[Track], selected_track_id: int | None) -> int:
    return next((index for index, track in enumerate(tracks) if track.track_id == selected_track_id), 0)
