"""Face tracking at two rates: template matching in every frame, and scheduled detection that may lag behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count, product
from operator import attrgetter
from threading import Lock

from ldmr_gui.detection.backends import Detection
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.face_analysis.tracking_similarity import compute_outline_descriptor
from ldmr_gui.imaging.crops import FACE_SHAPE, Crop, crop_image
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.detection_schedule import DetectionSchedule
from ldmr_gui.tracking.scene_changes import create_thumbnail, is_cut
from ldmr_gui.tracking.template_matching import (
    MIN_IDENTICAL_CORRELATION,
    MIN_WHOLE_CORRELATION,
    create_pyramid,
    extract_template,
    match_template,
    select_level,
)
from ldmr_gui.utils.array_types import FloatArray, GrayImage, ImageArray

MAX_COASTING_SECONDS = 4.0  # how long a track survives on template matching, without a detection
MAX_UNCONFIRMED_SECONDS = 0.5  # the same limit for a face that was detected only once
MAX_LOST_SECONDS = 0.6  # how long a track that matches nothing can be resumed
MIN_PARTIAL_CORRELATION = 0.6  # background clutter reaches 0.57
MIN_CONTINUOUS_COSINE = 0.75  # of the outlines in consecutive frames; two people reach 0.72
MIN_STEADY_CORRELATION = 0.93  # below this, the face's pose, size or roll has changed since its last detection
MIN_UNCHANGED_CORRELATION = 0.96  # in two consecutive frames, this makes a new outline unnecessary
STEADY_REDETECTION_SECONDS = 2.0
CHANGED_REDETECTION_SECONDS = 0.09
# A real-time search waits while this many tracks are new, so that they are identified first.
MAX_NEW_TRACK_COUNT = 4
NEW_TRACK_SECONDS = 0.35
ANGLE_DECAY = 0.6  # per detection
DISPLAY_SMOOTHING_WEIGHT = 0.4  # per frame
# In the units of `compute_crop_distance`.
MAX_SAME_FACE_DISTANCE = 0.7
MAX_RESUMPTION_DISTANCE = 1.5


@dataclass(frozen=True, eq=False)
class Track:
    """One tracked face in one frame."""

    track_id: int
    crop: Crop
    display_crop: Crop
    """`crop` without the jitter of its corrections."""
    template: FloatArray = field(repr=False)
    """The result of `extract_template` at the last detection."""
    outline: FloatArray = field(repr=False)
    """The outline descriptor in the last frame in which the face was visible."""
    start_seconds: float
    last_visible_seconds: float
    last_detection_seconds: float
    last_attempt_seconds: float
    """The timestamp of the last detection at `crop`, whether or not it found the face."""
    detection: Detection | None
    """None unless the face was detected in this very frame."""
    score: float
    """Of the last detection."""
    detection_count: int = 1
    correlation: float = 1.0
    """Between `template` and the pixels at `crop`."""
    partial_correlation: float = 1.0
    """The same for the template's best half."""
    is_visible: bool = True
    revision: int = 0
    """Increases whenever the face changes abruptly or is lost, because it may then be another person's."""

    @property
    def is_coasting(self) -> bool:
        """Whether the detector failed in its last attempt, so that only the template locates the face."""
        return self.last_attempt_seconds > self.last_detection_seconds


@dataclass(frozen=True, eq=False)
class TrackerState:
    """An immutable snapshot of the tracks in `frame`, oldest first. `shot_index` is the number of cuts before it."""

    frame: Frame
    pyramid: Sequence[GrayImage] = field(repr=False)
    thumbnail: GrayImage = field(repr=False)
    shot_index: int
    tracks: tuple[Track, ...]

    @property
    def visible_tracks(self) -> list[Track]:
        return [track for track in self.tracks if track.is_visible]


class Tracker:
    """Tracks the faces in consecutive frames. One thread may call `follow_faces` while another calls `detect_faces`."""

    def __init__(self, detector: FaceDetector) -> None:
        self._detector = detector
        self._track_id_counter = count()
        self._state_lock = Lock()
        self._schedule: DetectionSchedule | None = None
        self._scheduled_shot_index = 0
        self.latest_state: TrackerState | None = None

    def update_tracks(self, frame: Frame) -> TrackerState:
        """Advance the tracks to `frame`, and run every detection that is due."""
        return self.detect_faces(self.follow_faces(frame))

    def follow_faces(self, frame: Frame) -> TrackerState:
        """Move the tracks to their positions in `frame`, without the detector. A cut ends all of them."""
        pyramid = create_pyramid(to_gray(frame.image))
        thumbnail = create_thumbnail(pyramid[0])
        with self._state_lock:
            previous_state = self.latest_state
            state = TrackerState(frame, pyramid, thumbnail, previous_state.shot_index if previous_state else 0, ())
            if previous_state and _starts_new_shot(previous_state, state):
                state = replace(state, shot_index=state.shot_index + 1)
            elif previous_state:
                tracks = (_follow_track(track, state) for track in previous_state.tracks)
                state = replace(state, tracks=tuple(track for track in tracks if not _has_expired(track, frame)))
            self.latest_state = state
        return state

    def detect_faces(self, state: TrackerState, is_real_time: bool = False) -> TrackerState:
        """Return `state` after the detections that are due in its frame, and apply them to `latest_state` too.

        With `is_real_time`, a large search is spread over several calls.
        """
        if not self._schedule or state.shot_index != self._scheduled_shot_index:
            self._schedule = DetectionSchedule(self._detector, state.frame.image.shape)
            self._scheduled_shot_index = state.shot_index
        tracks = [self._redetect_track(track, state) for track in state.tracks]
        detected_crops = [track.crop for track in tracks if track.is_visible and not track.is_coasting]
        new_track_count = sum(state.frame.timestamp - track.start_seconds < NEW_TRACK_SECONDS for track in tracks)
        is_search_deferred = is_real_time and new_track_count >= MAX_NEW_TRACK_COUNT
        search_results = (
            []
            if is_search_deferred
            else self._schedule.search_frame(state.frame, state.thumbnail, detected_crops, is_real_time)
        )
        candidates = [
            candidate
            for candidate in search_results
            if not any(_is_part_of_face(candidate.to_crop(state.frame.image.shape), crop) for crop in detected_crops)
        ]
        tracks = self._assign_detections(tracks, self._detector.verify_candidates(state.frame.image, candidates), state)
        updated_state = replace(state, tracks=_remove_duplicates(tracks))
        with self._state_lock:
            if self.latest_state is state:
                self.latest_state = updated_state
            elif self.latest_state and self.latest_state.shot_index == state.shot_index:
                self.latest_state = _merge_detections(state, updated_state, self.latest_state)
        return updated_state

    def restart_search(self) -> None:
        """Make the whole frame due for the next `detect_faces`."""
        self._schedule = None

    def extract_face(self, image: ImageArray, track: Track) -> Face:
        """Crop the face of `track` by its keypoints if it has any, else by the tracked crop. Thread-safe."""
        detection = track.detection
        if not detection and self._detector.model_path and not track.is_coasting:
            detection = self._detector.redetect_face(image, track.crop)
        if detection and detection.keypoints:
            return self._detector.extract_face(image, detection)
        return crop_face(image, track.crop)

    def _redetect_track(self, track: Track, state: TrackerState) -> Track:
        """Return `track` after a detection at its crop, if one is due."""
        is_steady = track.correlation >= MIN_STEADY_CORRELATION and track.detection_count > 1 and not track.is_coasting
        interval_seconds = STEADY_REDETECTION_SECONDS if is_steady else CHANGED_REDETECTION_SECONDS
        if state.frame.timestamp - track.last_attempt_seconds < interval_seconds:
            return track
        detection = self._detector.redetect_face(state.frame.image, track.crop)
        if detection:
            return _anchor_track(track, detection, state)
        return replace(track, last_attempt_seconds=state.frame.timestamp)

    def _assign_detections(self, tracks: list[Track], detections: list[Detection], state: TrackerState) -> list[Track]:
        """Give each of `detections` to the nearest track that lacks one, or start a new track with it."""
        crops = {detection: detection.to_crop(state.frame.image.shape) for detection in detections}
        tracks_by_id = {track.track_id: track for track in tracks}
        undetected_tracks = [track for track in tracks if track.is_coasting or not track.is_visible]
        pairs = [
            (compute_crop_distance(track.crop, crops[detection]), track, detection)
            for track, detection in product(undetected_tracks, detections)
        ]
        for distance, track, detection in sorted(pairs, key=lambda pair: pair[0]):
            max_distance = MAX_SAME_FACE_DISTANCE if track.is_visible else MAX_RESUMPTION_DISTANCE
            if distance < max_distance and detection in crops and tracks_by_id[track.track_id] is track:
                tracks_by_id[track.track_id] = _anchor_track(track, detection, state)
                del crops[detection]
        return [*tracks_by_id.values(), *(self._start_track(detection, state) for detection in crops)]

    def _start_track(self, detection: Detection, state: TrackerState) -> Track:
        crop = detection.to_crop(state.frame.image.shape)
        return Track(
            track_id=next(self._track_id_counter),
            crop=crop,
            display_crop=crop,
            template=extract_template(select_level(state.pyramid, crop), crop),
            outline=_extract_outline(state, crop),
            start_seconds=state.frame.timestamp,
            last_visible_seconds=state.frame.timestamp,
            last_detection_seconds=state.frame.timestamp,
            last_attempt_seconds=state.frame.timestamp,
            detection=detection,
            score=detection.score,
        )


def compute_crop_distance(crop: Crop, other_crop: Crop) -> float:
    """Return the distance between the centers, in units of `crop`'s size, plus half the absolute log width ratio."""
    shift = math.hypot((crop.x - other_crop.x) / crop.width, (crop.y - other_crop.y) / crop.height)
    return shift + abs(math.log(crop.width / other_crop.width)) / 2


def _starts_new_shot(previous_state: TrackerState, state: TrackerState) -> bool:
    return (
        state.frame.image.shape != previous_state.frame.image.shape
        or state.frame.timestamp < previous_state.frame.timestamp
        or is_cut(previous_state.thumbnail, state.thumbnail)
    )


def _follow_track(track: Track, state: TrackerState) -> Track:
    """Return `track` at the best match of its template in the frame of `state`, or invisible if there is none."""
    match = match_template(select_level(state.pyramid, track.crop), track.template, track.crop)
    is_in_frame = 0 <= match.crop.x <= 1 and 0 <= match.crop.y <= 1
    if match.partial_correlation < MIN_PARTIAL_CORRELATION or not is_in_frame:
        return replace(
            track,
            detection=None,
            correlation=0.0,
            partial_correlation=0.0,
            is_visible=False,
            revision=track.revision + track.is_visible,
        )
    is_unchanged = min(track.correlation, match.correlation) >= MIN_UNCHANGED_CORRELATION
    outline = track.outline if is_unchanged else _extract_outline(state, match.crop)
    return replace(
        track,
        crop=match.crop,
        display_crop=_smooth_display_crop(track.display_crop, match.crop),
        outline=outline,
        last_visible_seconds=state.frame.timestamp,
        detection=None,
        correlation=match.correlation,
        partial_correlation=match.partial_correlation,
        is_visible=True,
        revision=track.revision + bool(outline @ track.outline < MIN_CONTINUOUS_COSINE),
    )


def _anchor_track(track: Track, detection: Detection, state: TrackerState) -> Track:
    """Return `track` at `detection`, with a new template from the frame of `state` if the face has changed."""
    # An occlusion displaces the detection, while the visible half of the template still locates the face.
    is_occluded = track.correlation < MIN_WHOLE_CORRELATION <= track.partial_correlation
    if track.correlation < MIN_IDENTICAL_CORRELATION and not is_occluded:
        detected_crop = detection.to_crop(state.frame.image.shape)
        if not detection.keypoints:  # the detector measures no angle, so the tracked one would drift
            detected_crop = replace(detected_crop, angle=ANGLE_DECAY * detected_crop.angle)
        crop = _smooth_crop(track.crop, detected_crop) if track.is_visible else detected_crop
        track = replace(
            track,
            crop=crop,
            display_crop=track.display_crop if track.is_visible else crop,
            template=extract_template(select_level(state.pyramid, crop), crop),
            outline=_extract_outline(state, crop),
            correlation=1.0,
            partial_correlation=1.0,
        )
    return replace(
        track,
        last_visible_seconds=state.frame.timestamp,
        last_detection_seconds=state.frame.timestamp,
        last_attempt_seconds=state.frame.timestamp,
        detection=detection,
        score=detection.score,
        detection_count=track.detection_count + 1,
        is_visible=True,
    )


def _merge_detections(state: TrackerState, updated_state: TrackerState, latest_state: TrackerState) -> TrackerState:
    """Return `latest_state` with the changes from `state` to `updated_state`, which are of an earlier frame."""
    original_tracks = {track.track_id: track for track in state.tracks}
    latest_tracks = {track.track_id: track for track in latest_state.tracks}
    merged_tracks = []
    for track in updated_state.tracks:
        original_track = original_tracks.get(track.track_id, track)
        latest_track = latest_tracks.get(track.track_id)
        if not latest_track:
            if track.detection:
                merged_tracks.append(_follow_track(track, latest_state))
        elif not track.detection or latest_track.revision != track.revision:
            merged_tracks.append(
                replace(
                    latest_track,
                    last_attempt_seconds=track.last_attempt_seconds,
                    last_detection_seconds=track.last_detection_seconds,
                )
            )
        elif original_track.is_visible:
            x = track.crop.x + latest_track.crop.x - original_track.crop.x
            y = track.crop.y + latest_track.crop.y - original_track.crop.y
            moved_track = _follow_track(replace(track, crop=replace(track.crop, x=x, y=y)), latest_state)
            # Each frame in between was continuous, however much the outline has changed in total.
            continued_track = replace(moved_track, display_crop=latest_track.display_crop, revision=track.revision)
            merged_tracks.append(continued_track if moved_track.is_visible else latest_track)
        else:
            merged_tracks.append(_follow_track(track, latest_state))
    return replace(latest_state, tracks=tuple(merged_tracks))


def _has_expired(track: Track, frame: Frame) -> bool:
    if not track.is_visible and frame.timestamp - track.last_visible_seconds > MAX_LOST_SECONDS:
        return True
    timeout_seconds = MAX_COASTING_SECONDS if track.detection_count > 1 else MAX_UNCONFIRMED_SECONDS
    return track.last_attempt_seconds - track.last_detection_seconds > timeout_seconds


def _remove_duplicates(tracks: Sequence[Track]) -> tuple[Track, ...]:
    """Retain one of the `tracks` on each face, preferring a detected one and then the oldest."""
    unique_tracks: list[Track] = []
    for track in sorted(tracks, key=lambda track: (not track.is_visible, track.is_coasting, track.track_id)):
        if not any(_is_part_of_face(track.crop, other_track.crop) for other_track in unique_tracks):
            unique_tracks.append(track)
    return tuple(sorted(unique_tracks, key=lambda track: track.track_id))


def _is_part_of_face(crop: Crop, face_crop: Crop) -> bool:
    """Return whether `crop` shows the face at `face_crop`, or a smaller region inside it."""
    enlarged_crop = crop if crop.width > face_crop.width else Crop(crop.x, crop.y, face_crop.width, face_crop.height)
    return compute_crop_distance(face_crop, enlarged_crop) < MAX_SAME_FACE_DISTANCE


def _smooth_crop(old_crop: Crop, new_crop: Crop) -> Crop:
    """Interpolate toward `new_crop`, with a weight that grows with distance, to damp jitter without lagging."""
    return _interpolate_crops(old_crop, new_crop, min(1.0, 0.4 + 5 * compute_crop_distance(old_crop, new_crop)))


def _smooth_display_crop(display_crop: Crop, crop: Crop) -> Crop:
    """Follow the position of `crop` without lag. Spread a correction of its size or angle over several frames."""
    position = _smooth_crop(Crop(display_crop.x, display_crop.y, crop.width, crop.height), crop)
    shape = _interpolate_crops(display_crop, crop, DISPLAY_SMOOTHING_WEIGHT)
    return Crop(position.x, position.y, shape.width, shape.height, shape.angle)


def _interpolate_crops(old_crop: Crop, new_crop: Crop, weight: float) -> Crop:
    get_values = attrgetter("x", "y", "width", "height", "angle")
    value_pairs = zip(get_values(old_crop), get_values(new_crop), strict=True)
    return Crop(*(old_value + weight * (new_value - old_value) for old_value, new_value in value_pairs))


def _extract_outline(state: TrackerState, crop: Crop) -> FloatArray:
    return compute_outline_descriptor(crop_image(select_level(state.pyramid, crop), crop, FACE_SHAPE))
