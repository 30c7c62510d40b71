"""Estimation of a video's orientation from its faces, for files that have no orientation tag."""

from collections.abc import Iterator

import cv2
import numpy as np

from ldmr_gui.detection.backends import HaarBackend, YuNetBackend
from ldmr_gui.detection.face_detector import FAST_DETECTION_SIDE, MIN_ROTATED_FACE_SCORE, FaceDetector
from ldmr_gui.io.video import Frame, VideoReader
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

SAMPLE_COUNT = 10
DEFAULT_DURATION_SECONDS = 10.0  # the sampled duration of a file that declares none
MIN_VOTE_MARGIN = 2  # in frames, so that a single false detection cannot rotate a video
MIN_EVIDENCE_RATIO = 4  # of the best orientation to the next; an inverted masked face can outscore the upright one
MIN_YUNET_EVIDENCE = MIN_ROTATED_FACE_SCORE - YuNetBackend.confident_score
FINE_DETECTION_SIDE = 960  # pixels; finds the small faces in a view of a room
FINE_DETECTION_STRIDE = 3  # in sampled frames, because playback waits for the result


def correct_orientation(video: VideoReader, detector: FaceDetector, progress: Progress = NULL_PROGRESS) -> None:
    """Make `video` rotate its frames so that its faces are upright, unless the file has an orientation tag."""
    if not video.has_orientation_tag:
        video.rotate_clockwise(_estimate_rotation(video, detector, progress))


def _estimate_rotation(video: VideoReader, detector: FaceDetector, progress: Progress) -> int:
    """Return the number of clockwise quarter turns, from 0 to 3, that makes the faces in `video` upright.

    Each sampled frame with a face casts one vote. The result is 0 unless a rotation leads by `MIN_VOTE_MARGIN`.
    """
    vote_counts = np.zeros(4, int)
    for index, frame in enumerate(_iter_sample_frames(video, progress)):
        quarter_turn_count = _estimate_image_rotation(frame.image, detector, FAST_DETECTION_SIDE)
        if quarter_turn_count is None and detector.model_path and index % FINE_DETECTION_STRIDE == 0:
            quarter_turn_count = _estimate_image_rotation(frame.image, detector, FINE_DETECTION_SIDE)
        if quarter_turn_count is not None:
            vote_counts[quarter_turn_count] += 1
            runner_up_count, leader_count = np.sort(vote_counts)[-2:]
            if leader_count - runner_up_count >= MIN_VOTE_MARGIN:
                return int(vote_counts.argmax())
    return 0


def _iter_sample_frames(video: VideoReader, progress: Progress) -> Iterator[Frame]:
    """Yield up to `SAMPLE_COUNT` frames from all parts of `video`. Keyframes are preferred, because they are fast."""
    previous_timestamp = -np.inf
    for seconds in np.linspace(0, video.duration or DEFAULT_DURATION_SECONDS, SAMPLE_COUNT, endpoint=False).tolist():
        progress.report_step(0, 0)
        frame = video.read_keyframe(seconds)
        if not frame or frame.timestamp <= previous_timestamp:
            frame = next(video.iter_frames(seconds, progress=progress), None)
        if frame and frame.timestamp > previous_timestamp:
            previous_timestamp = frame.timestamp
            yield frame


def _estimate_image_rotation(image: ImageArray, detector: FaceDetector, side: int) -> int | None:
    """Return the clockwise quarter turns that make the faces in `image` upright, or None if that is ambiguous.

    The evidence for an orientation is the sum of its detections' scores above those that rotated faces reach.
    """
    base_score, min_evidence, upright_score = (
        (YuNetBackend.confident_score, MIN_YUNET_EVIDENCE, YuNetBackend.upright_score)
        if detector.model_path
        else (HaarBackend.min_score, HaarBackend.min_score, HaarBackend.upright_score)
    )
    scale = side / max(image.shape)
    if scale < 1:
        size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    evidence = []
    for quarter_turn_count in range(4):
        rotated_image = np.ascontiguousarray(np.rot90(image, -quarter_turn_count))
        scores = [detection.score for detection in detector.detect_single_scale(rotated_image, side)]
        if quarter_turn_count == 0 and scores and np.median(scores) >= upright_score:
            return 0
        evidence.append(sum(max(score - base_score, 0) for score in scores))
    is_decisive = max(evidence) >= max(min_evidence, MIN_EVIDENCE_RATIO * sorted(evidence)[-2])
    return int(np.argmax(evidence)) if is_decisive else None
