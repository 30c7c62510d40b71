"""Scheduled identification of tracked faces, so that its cost follows what changes and not the number of faces."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.face import Face
from ldmr_gui.io.video import Frame
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.tracking.observations import FaceObservation, FaceSample, compute_face_quality
from ldmr_gui.tracking.track_history import TrackHistory
from ldmr_gui.tracking.tracker import Track, Tracker, TrackerState
from ldmr_gui.utils.concurrency import parallel_map

REFRESH_INTERVAL_SECONDS = 1.0  # the unchanged faces are identified again in turn, one per interval

type FaceIdentifier = Callable[[Face], Prediction]


class TrackIdentifier:
    """Identifies the tracks of `tracker`, and keeps their histories. Other threads may only read `histories`."""

    def __init__(self, tracker: Tracker, recognizer: Recogniser) -> None:
        self._tracker = tracker
        self._recognizer = recognizer
        self.similarity = TrackingSimilarity(recognizer.models)
        self._has_coarse_signatures = not (recognizer.models.detector.model_path and self.similarity.has_network)
        self._last_refresh_seconds = -math.inf
        self.histories: dict[int, TrackHistory] = {}
        """By track id."""

    def select_due_tracks(self, state: TrackerState, tracks: Sequence[Track]) -> list[Track]:
        """Return the `tracks` of `state` to identify, the longest waiting first. Discard ended tracks' histories."""
        seconds = state.frame.timestamp
        track_ids = {track.track_id for track in state.tracks}
        self.histories = {track_id: history for track_id, history in self.histories.items() if track_id in track_ids}

        def get_last_seconds(track: Track) -> float:
            history = self.histories.get(track.track_id)
            return history.last_seconds if history else -math.inf

        due_tracks = []
        for track in sorted(tracks, key=get_last_seconds):
            history = self.histories.get(track.track_id)
            if not history or history.is_identification_due(track, seconds):
                due_tracks.append(track)
            elif seconds - max(history.last_seconds, self._last_refresh_seconds) >= REFRESH_INTERVAL_SECONDS:
                self._last_refresh_seconds = seconds
                due_tracks.append(track)
        return due_tracks

    def identify_tracks(
        self, frame: Frame, tracks: Sequence[Track], custom_identifiers: Mapping[int, FaceIdentifier] = {}
    ) -> list[FaceSample]:
        """Identify each of `tracks` in `frame`, add the observation to its history, and return the samples.

        `custom_identifiers` replace `Recogniser.guess` for their track ids.
        """

        def identify_track(track: Track) -> FaceSample:
            face = self._tracker.extract_face(frame.image, track)
            prediction = custom_identifiers.get(track.track_id, self._recognizer.guess)(face)
            signature = self.similarity.extract_signature(face).astype(np.float16)  # a scan stores every one
            observation = FaceObservation(
                frame.timestamp, face.crop, prediction, signature, track.track_id, compute_face_quality(face)
            )
            history = self.histories.get(track.track_id)
            if not history or history.last_seconds != frame.timestamp:  # a frame has one vote
                self.histories[track.track_id] = TrackHistory.from_observation(
                    observation, track, history, self.similarity, self._has_coarse_signatures
                )
            return FaceSample(observation, face, frame)

        return list(parallel_map(identify_track, tracks) if len(tracks) > 1 else map(identify_track, tracks))
