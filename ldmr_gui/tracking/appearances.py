"""Segmentation of a video's face observations into appearances: who is visible, and during which interval."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD, Prediction
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.tracking.frame_sampling import VideoScan
from ldmr_gui.tracking.observations import FaceObservation
from ldmr_gui.tracking.tracker import compute_crop_distance
from ldmr_gui.tracking.voting import (
    MIN_CANDIDATE_CONFIDENCE,
    MIN_VOTE_COUNT,
    aggregate_votes,
    compute_median_confidence,
    compute_vote_confidence,
)
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.validation import (
    PathLike,
    check_number,
    check_type,
    to_path,
)

MAX_GAP_SECONDS = 2.0  # the longest absence or occlusion within one appearance
MAX_CROP_DISTANCE = 1.0  # in face widths
VOTING_RADIUS = 200  # at least this many observations before and after an observation may vote on it
RECENT_OBSERVATION_COUNT = 12  # a new observation is compared with this many of a segment's latest


@dataclass(frozen=True)
class Appearance:
    """One interval during which a face is visible."""

    person: str
    """The best candidate, even when `match` is false."""
    match: bool
    confidence: float
    start: float
    end: float
    """`start` and `end` are the timestamps, in seconds, of the first and last observation."""
    crop: Crop
    """The face's crop at `start`."""


class Segment(NamedTuple):
    """An appearance, and its observations in chronological order."""

    appearance: Appearance
    observations: Sequence[FaceObservation]


def find_appearances(
    video: PathLike, recogniser: Recogniser, threshold: float = DEFAULT_THRESHOLD, progress: Progress = NULL_PROGRESS
) -> list[Appearance]:
    """Scan `video` and return its appearances, sorted by `start`. A match has a confidence of at least `threshold`.

    Raises `InputError` if the file cannot be decoded, and issues a `RuntimeWarning` if a part of it is damaged.
    """
    check_type("recogniser", recogniser, Recogniser, "a Recogniser")
    check_number("threshold", threshold, 0, 1)
    scan = VideoScan(to_path("video", video), recogniser).run_to_completion(progress)
    if scan.damage_warning:
        warnings.warn(f"{video}: {scan.damage_warning}", RuntimeWarning, stacklevel=2)
    return segment_appearances(scan, threshold)


def segment_appearances(scan: VideoScan, threshold: float = DEFAULT_THRESHOLD) -> list[Appearance]:
    """Return the appearances in `scan.observations`, sorted by `start`."""
    return [segment.appearance for segment in segment_observations(scan, threshold)]


def segment_observations(scan: VideoScan, threshold: float = DEFAULT_THRESHOLD) -> list[Segment]:
    """Partition `scan.observations` into appearances, sorted by `start`.

    Segments with fewer than `MIN_VOTE_COUNT` observations are omitted, unless there are no others.
    """
    observations = scan.observations
    if not observations:
        return []
    segmenter = _AppearanceSegmenter(observations, scan.similarity, threshold)
    has_network = scan.similarity.has_network
    segments = [
        _create_segment(segment, prediction, is_match=True)
        for segment, prediction in segmenter.find_identified_segments(strict=has_network)
    ]
    unknown_segments = segmenter.find_unknown_segments(use_similarity=has_network)
    long_segments = [
        (segment, prediction) for segment, prediction in unknown_segments if len(segment) >= MIN_VOTE_COUNT
    ]
    if segments or long_segments:
        unknown_segments = long_segments
    segments += [_create_segment(segment, prediction, is_match=False) for segment, prediction in unknown_segments]
    return sorted(segments, key=lambda segment: segment.appearance.start)


def _create_segment(observations: Sequence[FaceObservation], prediction: Prediction, is_match: bool) -> Segment:
    first = observations[0]
    appearance = Appearance(
        prediction.person, is_match, float(prediction.confidence), first.seconds, observations[-1].seconds, first.crop
    )
    return Segment(appearance, observations)


class _AppearanceSegmenter:
    """Groups chronologically ordered `observations` into segments, referring to each by its index.

    Call `find_identified_segments` before `find_unknown_segments`.
    """

    def __init__(
        self, observations: Sequence[FaceObservation], similarity: TrackingSimilarity, threshold: float
    ) -> None:
        self._observations = observations
        self._similarity_threshold = similarity.threshold
        self._confidence_threshold = threshold
        self._similarity = similarity
        self._signatures = np.array([observation.signature for observation in observations])
        self._voted_predictions = [*self._iter_voted_predictions()]
        self._assigned_indices: set[int] = set()

    def find_identified_segments(self, strict: bool) -> list[tuple[list[FaceObservation], Prediction]]:
        """Return the segments that match an enrolled person, and mark their observations as assigned.

        `strict` is passed to `compute_vote_confidence`.
        """
        confident_indices_by_person = defaultdict(list)
        segments = []
        for index, prediction in enumerate(self._voted_predictions):
            if prediction.confidence >= self._confidence_threshold:
                confident_indices_by_person[prediction.person].append(index)
        for person, confident_indices in confident_indices_by_person.items():
            for segment_indices, bridged_indices in self._split_segments(confident_indices):
                predictions = [self._observations[index].prediction for index in segment_indices + bridged_indices]
                confidence = (
                    compute_vote_confidence(person, predictions, strict)
                    if len(segment_indices) >= MIN_VOTE_COUNT
                    else 0.0
                )
                if confidence >= self._confidence_threshold:
                    self._assigned_indices.update(segment_indices + bridged_indices)
                    segments.append(
                        ([self._observations[index] for index in segment_indices], Prediction(person, confidence))
                    )
                else:
                    for index in segment_indices:
                        self._voted_predictions[index] = Prediction(person, confidence)
        return segments

    def find_unknown_segments(self, use_similarity: bool) -> list[tuple[list[FaceObservation], Prediction]]:
        """Return segments of the unassigned observations, linked by similarity if `use_similarity` is True.

        Observations that form no segment of `MIN_VOTE_COUNT` by similarity are linked by crop position.
        """
        unassigned_indices = [index for index in range(len(self._observations)) if index not in self._assigned_indices]
        segments: list[list[int]] = []
        if use_similarity:
            segments = [
                segment
                for segment in self._link_observations(unassigned_indices, use_similarity=True)
                if len(segment) >= MIN_VOTE_COUNT
            ]
        segments += self._link_observations(sorted(set(unassigned_indices).difference(*segments)), use_similarity=False)
        return [
            (
                [self._observations[index] for index in segment],
                aggregate_votes([self._voted_predictions[index] for index in segment]),
            )
            for segment in segments
        ]

    def _link_observations(self, indices: list[int], use_similarity: bool) -> list[list[int]]:
        """Greedily append each of `indices` to the best active segment, by similarity or by crop distance.

        An observation that is within the threshold of no active segment starts a new one.
        """
        segments: list[list[int]] = []
        active_segments: list[list[int]] = []
        max_gap_seconds = MAX_GAP_SECONDS if use_similarity else MAX_GAP_SECONDS / 2
        for index in indices:
            observation = self._observations[index]
            active_segments = [
                segment
                for segment in active_segments
                if observation.seconds - self._observations[segment[-1]].seconds <= max_gap_seconds
            ]
            candidate_segments = [
                segment for segment in active_segments if self._observations[segment[-1]].seconds < observation.seconds
            ]
            if use_similarity:
                margins = [
                    float(self._compute_similarities([index], segment[-RECENT_OBSERVATION_COUNT:]).max())
                    - self._similarity_threshold
                    for segment in candidate_segments
                ]
            else:
                margins = [
                    MAX_CROP_DISTANCE - compute_crop_distance(self._observations[segment[-1]].crop, observation.crop)
                    if self._is_continuation(segment, index)
                    else -1
                    for segment in candidate_segments
                ]
            if max(margins, default=-1) >= 0:
                candidate_segments[np.argmax(margins)].append(index)
            else:
                segments.append([index])
                active_segments.append(segments[-1])
        return segments

    def _is_continuation(self, segment: list[int], index: int) -> bool:
        """Return whether the observation at `index` has the track of `segment`, or else a similar face.

        After a cut, another person can be at the same position.
        """
        if self._observations[segment[-1]].track_id == self._observations[index].track_id:
            return True
        scores = self._compute_similarities([index], segment[-RECENT_OBSERVATION_COUNT:])
        return bool(scores.max() >= self._similarity_threshold)

    def _compute_similarities(self, row_indices: Sequence[int], column_indices: Sequence[int]) -> FloatArray:
        """Return the pairwise scores of observations, shape (len(row_indices), len(column_indices))."""
        return self._similarity.compute_scores(
            *(self._signatures[indices].astype(np.float32) for indices in (row_indices, column_indices))
        )

    def _iter_voted_predictions(self) -> Iterator[Prediction]:
        """Yield each observation's own candidate, with the median confidence of nearby, similar observations."""
        observation_count = len(self._observations)
        for block_start in range(0, observation_count, VOTING_RADIUS):
            block_indices = range(block_start, min(block_start + VOTING_RADIUS, observation_count))
            neighbor_indices = range(
                max(block_start - VOTING_RADIUS, 0), min(block_start + 2 * VOTING_RADIUS, observation_count)
            )
            similarity_mask = self._compute_similarities(block_indices, neighbor_indices) >= self._similarity_threshold
            for index, is_similar in zip(block_indices, similarity_mask, strict=True):
                prediction = self._observations[index].prediction
                if prediction.confidence >= min(MIN_CANDIDATE_CONFIDENCE, self._confidence_threshold):
                    voter_indices = {index, *(np.flatnonzero(is_similar) + neighbor_indices.start).tolist()}
                    votes = [self._observations[voter_index].prediction for voter_index in voter_indices]
                    prediction = Prediction(prediction.person, compute_median_confidence(prediction.person, votes))
                yield prediction

    def _split_segments(self, confident_indices: list[int]) -> Iterator[tuple[list[int], list[int]]]:
        """Split one person's `confident_indices` at long gaps, and where another face takes the same position.

        Yields the indices of each segment, and those of the other observations at its position during its gaps.
        """
        segment_indices = confident_indices[:1]
        bridged_indices: list[int] = []
        for previous_index, index in pairwise(confident_indices):
            gap_indices = self._find_gap_observations(previous_index, index)
            if gap_indices is None or self._contains_other_person(
                gap_indices, [*segment_indices[-RECENT_OBSERVATION_COUNT:], index]
            ):
                yield segment_indices, bridged_indices
                segment_indices = []
                bridged_indices = []
            else:
                bridged_indices += gap_indices
            segment_indices.append(index)
        yield segment_indices, bridged_indices

    def _find_gap_observations(self, previous_index: int, next_index: int) -> list[int] | None:
        """Return the indices of the observations between two others in time, and near either in position.

        Returns None if the two are more than `MAX_GAP_SECONDS` apart.
        """
        previous_observation = self._observations[previous_index]
        next_observation = self._observations[next_index]
        if next_observation.seconds - previous_observation.seconds > MAX_GAP_SECONDS:
            return None
        return [
            index
            for index, observation in enumerate(self._observations[previous_index + 1 : next_index], previous_index + 1)
            if previous_observation.seconds < observation.seconds < next_observation.seconds
            and min(
                compute_crop_distance(previous_observation.crop, observation.crop),
                compute_crop_distance(next_observation.crop, observation.crop),
            )
            < MAX_CROP_DISTANCE
        ]

    def _contains_other_person(self, gap_indices: list[int], segment_indices: list[int]) -> bool:
        """Return whether the observations at `gap_indices` show another face, and not an occlusion.

        A moving occluder differs from frame to frame. Another face is either identified confidently, or is similar
        across frames and dissimilar to the observations at `segment_indices`.
        """
        if len(gap_indices) < MIN_VOTE_COUNT:
            return False
        if (
            sum(self._voted_predictions[index].confidence >= self._confidence_threshold for index in gap_indices)
            >= MIN_VOTE_COUNT
        ):
            return True
        dissimilar_indices = [
            index
            for index, scores in zip(gap_indices, self._compute_similarities(gap_indices, segment_indices), strict=True)
            if scores.max() < self._similarity_threshold
        ]
        similar_counts = (
            self._compute_similarities(dissimilar_indices, dissimilar_indices) >= self._similarity_threshold
        ).sum(1)
        return bool((similar_counts >= MIN_VOTE_COUNT).any())
