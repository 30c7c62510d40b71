"""Selection of a few sharp, diverse frames of one person from a camera or video, for enrollment."""

from dataclasses import dataclass

import cv2
import numpy as np

from ldmr_gui.detection.backends import HaarBackend
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.face_analysis.gradient_descriptor import compute_gradient_descriptors
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.track_history import MIN_UNCHANGED_COSINE
from ldmr_gui.tracking.tracker import Track, Tracker

POSE_PROMPTS = (
    "Look at the camera",
    "Turn a little to your left",
    "Turn a little to your right",
    "Lift your chin a little",
    "Lower your chin a little",
    "Smile",
    "Lean a little closer",
    "Relax, and look at the camera",
)
VIDEO_PROMPT = "Choosing clear, varied frames"
DIFFERENT_PERSON_PROMPT = "That does not look like the same person"
POSE_DURATION_SECONDS = 1.0
MIN_HAAR_SCORE = 2 * HaarBackend.min_score  # lower scores include false positives, such as patterns on clothing
SIMILARITY_THRESHOLD_FACTOR = 0.85  # relaxes the tracking threshold, because the pose varies between frames
DUPLICATE_COSINE = 0.985
MIN_SHARPNESS_RATIO = 0.4  # relative to the sharpest selected frame


@dataclass(frozen=True, eq=False)
class SelectedFrame:
    """A frame and its face. `sharpness` is the standard deviation of the Laplacian, normalized by contrast."""

    frame: Frame
    crop: Crop
    face: Face
    sharpness: float


@dataclass(frozen=True)
class FrameSelectionState:
    """The frames selected so far, the main face's crop in the latest frame (if any), and the user prompt."""

    selected_frames: tuple[SelectedFrame, ...]
    crops: tuple[Crop, ...]
    prompt: str

    @property
    def is_complete(self) -> bool:
        return len(self.selected_frames) == len(POSE_PROMPTS)


class FrameSelector:
    """Selects, for each pose, the sharpest and least occluded frame that duplicates no selected frame. Not thread-safe.

    With a `network`, faces that do not match the first person are rejected.
    """

    def __init__(self, detector: FaceDetector, network: FaceNetwork | None = None) -> None:
        self._tracker = Tracker(detector)
        self._min_score = 0.0 if detector.model_path else MIN_HAAR_SCORE
        self._similarity = TrackingSimilarity(Models(detector, network))
        self._selected_frames: list[SelectedFrame] = []
        self._best_candidate: SelectedFrame | None = None
        self._pose_start_seconds: float | None = None
        self._verified_track: Track | None = None
        self._is_subject_in_view = True

    def process_frame(self, frame: Frame) -> FrameSelectionState:
        """Consider `frame` for the current pose, and return the updated state."""
        state = self._tracker.detect_faces(self._tracker.follow_faces(frame), is_real_time=not frame.video_duration)
        tracks = sorted(
            (track for track in state.visible_tracks if not track.is_coasting and track.score >= self._min_score),
            key=lambda track: -track.crop.width,
        )
        crops = tuple(track.display_crop for track in tracks)
        if not crops:
            prompt = "No face in view" if frame.video_duration else "No face in view. Face the camera, in good light"
        elif any(crop.width > 0.6 * crops[0].width for crop in crops[1:]):  # smaller faces count as background
            prompt = "One person at a time, please"
        else:
            prompt = (
                self._evaluate_candidate(frame, tracks[0]) if len(self._selected_frames) < len(POSE_PROMPTS) else ""
            )
        if len(self._selected_frames) == len(POSE_PROMPTS):
            prompt = "That is enough"
        prompt = prompt or (VIDEO_PROMPT if frame.video_duration else POSE_PROMPTS[len(self._selected_frames)])
        return FrameSelectionState(tuple(self._selected_frames), crops[:1], prompt)

    def _evaluate_candidate(self, frame: Frame, track: Track) -> str:
        """Update the current pose's best candidate, and select it once the pose's duration has elapsed.

        Returns `DIFFERENT_PERSON_PROMPT` if `track` shows another person, otherwise "".
        """
        if self._pose_start_seconds is None or frame.timestamp < self._pose_start_seconds:
            self._pose_start_seconds = frame.timestamp
        face = self._tracker.extract_face(frame.image, track)
        sharpness = float(cv2.Laplacian(face.tight, cv2.CV_32F).std() / (face.tight.std() + 1))
        candidate = SelectedFrame(frame, face.crop, face, sharpness)
        is_best = not self._best_candidate or _rank_candidate(candidate) > _rank_candidate(self._best_candidate)
        is_best = is_best and self._is_sharp_and_distinct(face, sharpness)
        if is_best or self._has_face_changed(track):
            self._is_subject_in_view = self._is_same_person(face)
            self._verified_track = track
        if is_best and self._is_subject_in_view:
            self._best_candidate = candidate
        # A recorded subject cannot follow the prompts, so a short video is divided evenly among the poses.
        pose_duration = min(POSE_DURATION_SECONDS, (frame.video_duration or np.inf) / (len(POSE_PROMPTS) + 2))
        if self._best_candidate and frame.timestamp - self._pose_start_seconds >= pose_duration:
            self._selected_frames.append(self._best_candidate)
            self._best_candidate = None
            self._pose_start_seconds = frame.timestamp
        return "" if self._is_subject_in_view else DIFFERENT_PERSON_PROMPT

    def _has_face_changed(self, track: Track) -> bool:
        """Return whether `track` may show another face than at the last call of `_is_same_person`."""
        verified_track = self._verified_track
        return (
            not verified_track
            or (verified_track.track_id, verified_track.revision) != (track.track_id, track.revision)
            or bool(verified_track.outline @ track.outline < MIN_UNCHANGED_COSINE)
        )

    def _is_same_person(self, face: Face) -> bool:
        """Return whether `face` matches the frames selected so far. Always True without a network."""
        reference_frames = self._selected_frames or ([self._best_candidate] if self._best_candidate else [])
        similarity = self._similarity
        if not reference_frames or not similarity.has_network:
            return True
        signatures = np.array([similarity.extract_signature(reference.face) for reference in reference_frames])
        scores = similarity.compute_scores(similarity.extract_signature(face), signatures)
        return bool(scores.mean() >= SIMILARITY_THRESHOLD_FACTOR * similarity.threshold)

    def _is_sharp_and_distinct(self, face: Face, sharpness: float) -> bool:
        """Return whether `face` is sharp enough relative to the selected frames, and duplicates none of them."""
        if not self._selected_frames:
            return True
        descriptors = compute_gradient_descriptors(
            [face, *(selected_frame.face for selected_frame in self._selected_frames)]
        )
        max_sharpness = max(selected_frame.sharpness for selected_frame in self._selected_frames)
        return sharpness > MIN_SHARPNESS_RATIO * max_sharpness and bool(
            (descriptors[1:] @ descriptors[0]).max() < DUPLICATE_COSINE
        )


def _rank_candidate(candidate: SelectedFrame) -> float:
    """Return a score that ignores the pose, because the selected frames must differ in it."""
    return candidate.sharpness * (1 - get_quality(candidate.face).occlusion_ratio) ** 2
