"""Tracking and identification of the faces in frames sampled from a video file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ldmr_gui.io.video import open_video
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.tracking.observations import FaceObservation, FaceSample
from ldmr_gui.tracking.orientation import correct_orientation
from ldmr_gui.tracking.track_identifier import TrackIdentifier
from ldmr_gui.tracking.tracker import Tracker, TrackerState
from ldmr_gui.utils.concurrency import pipeline_map
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

SAMPLING_INTERVAL_SECONDS = 0.25
MIN_SAMPLED_FRAME_COUNT = 10  # the interval shrinks so that a short video gives this many frames


class VideoScan:
    """Accumulates the face observations of the video at `path`, without retaining any frames.

    A face that has not changed is not identified again, and repeats its track's median voter. `on_sample` receives
    each actual identification.
    """

    def __init__(
        self, path: Path, recognizer: Recogniser, on_sample: Callable[[FaceSample], None] | None = None
    ) -> None:
        self._on_sample = on_sample
        self._path = path
        self._detector = recognizer.models.detector
        self._tracker = Tracker(self._detector)
        self._identifier = TrackIdentifier(self._tracker, recognizer)
        self.similarity = self._identifier.similarity
        self.observations: list[FaceObservation] = []
        self.position_seconds = 0.0
        """The timestamp of the last processed frame."""
        self.damage_warning = ""
        """After the scan, a clause that lists the damaged or missing intervals. Empty if there is none."""

    def scan_frames(self, progress: Progress = NULL_PROGRESS) -> Iterator[float]:
        """Append the faces of each sampled frame to `observations`, and yield the frame's timestamp in seconds."""
        with open_video(self._path) as video:
            correct_orientation(video, self._detector, progress)
            interval_seconds = min(SAMPLING_INTERVAL_SECONDS, (video.duration or np.inf) / MIN_SAMPLED_FRAME_COUNT)
            frames = video.iter_frames(interval_seconds=interval_seconds, progress=progress)
            states = map(self._tracker.update_tracks, frames)
            for seconds, observations, samples in pipeline_map(self._observe_tracks, states):
                self.observations += observations
                if self._on_sample:
                    for sample in samples:
                        self._on_sample(sample)
                self.position_seconds = seconds
                yield seconds
        self.damage_warning = video.describe_damage()

    def run_to_completion(self, progress: Progress = NULL_PROGRESS) -> VideoScan:
        """Scan the whole video, and return `self`."""
        for _ in self.scan_frames(progress):
            pass
        return self

    def _observe_tracks(self, state: TrackerState) -> tuple[float, list[FaceObservation], list[FaceSample]]:
        """Return the timestamp of `state`, an observation for each detected face, and the identified faces."""
        frame = state.frame
        tracks = [track for track in state.visible_tracks if not track.is_coasting]
        samples = self._identifier.identify_tracks(frame, self._identifier.select_due_tracks(state, tracks))
        new_observations = {sample.observation.track_id: sample.observation for sample in samples}
        observations = [
            new_observations.get(track.track_id)
            or replace(
                self._identifier.histories[track.track_id].median_voter, seconds=frame.timestamp, crop=track.crop
            )
            for track in tracks
        ]
        return frame.timestamp, observations, samples
