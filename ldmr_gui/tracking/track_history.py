"""The observations of one track: which of them vote, and when the face must be identified again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.tracking.observations import FaceObservation, compare_observations
from ldmr_gui.tracking.tracker import Track
from ldmr_gui.tracking.voting import (
    MAX_INDEPENDENT_TRIALS,
    MIN_CANDIDATE_CONFIDENCE,
    MIN_VOTE_COUNT,
    aggregate_votes,
    supports_person,
)
from ldmr_gui.utils.array_types import FloatArray

MAX_HISTORY_LENGTH = 45  # observations stored per track
MAX_CANDIDATE_COUNT = 15  # the voters are selected from this many of the latest similar observations
MAX_VOTER_COUNT = 7
HIGH_CONFIDENCE_THRESHOLD = 0.995
# Cosines between a face's outline and its outline at the last identification.
MIN_UNCHANGED_COSINE = 0.85  # below this, the face is identified again
MIN_LABEL_COSINE = 0.5  # below this, the label is hidden until then
CHANGED_INTERVAL_SECONDS = 0.09
UNCERTAIN_INTERVAL_SECONDS = 0.2


class _HistoryEntry(NamedTuple):
    observation: FaceObservation
    revision: int


@dataclass(frozen=True, eq=False)
class TrackHistory:
    """The recent observations of one track, at least one. It is immutable, so that another thread can read it.

    Only observations that are similar to the latest one vote, so a label never transfers to another face that takes
    over the track.
    """

    entries: tuple[_HistoryEntry, ...]
    voters: tuple[FaceObservation, ...]
    """The similar observations of the highest quality."""
    prediction: Prediction
    """The result of their vote."""
    outline: FloatArray = field(repr=False)
    """The track's outline at the latest observation."""
    required_count: int = 0
    """The number of observations that are due regardless of the vote."""

    @classmethod
    def from_observation(
        cls,
        observation: FaceObservation,
        track: Track,
        previous_history: Self | None,
        similarity: TrackingSimilarity,
        has_coarse_signatures: bool,
    ) -> Self:
        """Return `previous_history` extended by `observation` of `track`, with a new vote."""
        past_entries = previous_history.entries if previous_history else ()
        entry = _HistoryEntry(observation, track.revision)
        candidates = [*_find_same_face(entry, past_entries, similarity, has_coarse_signatures), observation]
        voters = sorted(candidates[-MAX_CANDIDATE_COUNT:], key=lambda voter: voter.quality)[-MAX_VOTER_COUNT:]
        return cls(
            (*past_entries, entry)[-MAX_HISTORY_LENGTH:],
            tuple(voters),
            aggregate_votes([voter.prediction for voter in voters], strict=similarity.has_network),
            track.outline,
            max(previous_history.required_count - 1, 0) if previous_history else 0,
        )

    @property
    def last_seconds(self) -> float:
        """The timestamp of the latest observation."""
        return self.entries[-1].observation.seconds

    @property
    def median_voter(self) -> FaceObservation:
        """The voter with the median confidence in the voted person."""
        ranked_voters = sorted(
            self.voters,
            key=lambda voter: (voter.prediction.person == self.prediction.person, voter.prediction.confidence),
        )
        return ranked_voters[(len(ranked_voters) - 1) // 2]

    def expire_votes(self) -> Self:
        """Return a copy in which the next observations outvote the current ones, without an interval of no label."""
        return replace(self, entries=self.entries[1 - MIN_VOTE_COUNT :], required_count=MIN_VOTE_COUNT)

    def get_label(self, track: Track) -> Prediction | None:
        """Return the voted prediction, or None if the face of `track` has yet to be identified as it is now."""
        is_collecting_votes = len(self.voters) < MIN_VOTE_COUNT and (
            sum(entry.revision == track.revision for entry in self.entries) < MIN_VOTE_COUNT
        )
        is_outdated = self.entries[-1].revision != track.revision or self.outline @ track.outline < MIN_LABEL_COSINE
        return None if is_collecting_votes or is_outdated else self.prediction

    def is_identification_due(self, track: Track, seconds: float) -> bool:
        """Return whether the face of `track` is new, changed or uncertain in the frame at timestamp `seconds`."""
        elapsed_seconds = seconds - self.last_seconds
        if self.get_label(track) is None or len(self.voters) < MIN_VOTE_COUNT or self.required_count:
            return elapsed_seconds > 0
        if self.outline @ track.outline < MIN_UNCHANGED_COSINE:
            return elapsed_seconds >= CHANGED_INTERVAL_SECONDS
        return self._is_uncertain() and elapsed_seconds >= UNCERTAIN_INTERVAL_SECONDS

    def _is_uncertain(self) -> bool:
        """Return whether more observations of an unchanged face are likely to change the vote."""
        confidence = self.prediction.confidence
        if MIN_CANDIDATE_CONFIDENCE <= confidence < HIGH_CONFIDENCE_THRESHOLD and (
            len(self.voters) < MAX_INDEPENDENT_TRIALS
        ):
            return True
        latest_prediction = self.entries[-1].observation.prediction
        if confidence >= MIN_CANDIDATE_CONFIDENCE:
            return not supports_person(latest_prediction, self.prediction.person)
        return latest_prediction.confidence >= HIGH_CONFIDENCE_THRESHOLD


def _find_same_face(
    entry: _HistoryEntry,
    past_entries: Sequence[_HistoryEntry],
    similarity: TrackingSimilarity,
    has_coarse_signatures: bool,
) -> list[FaceObservation]:
    """Return the observations in `past_entries` that show the same face as `entry`.

    Coarse signatures have many false negatives. With `has_coarse_signatures`, two observations therefore also match if
    both predict the same person with at least `HIGH_CONFIDENCE_THRESHOLD`.
    """
    prediction = entry.observation.prediction
    scores = compare_observations(
        entry.observation, [past_entry.observation for past_entry in past_entries], similarity
    )
    can_match_by_label = has_coarse_signatures and prediction.confidence >= HIGH_CONFIDENCE_THRESHOLD

    def is_same_face(past_entry: _HistoryEntry, score: float) -> bool:
        past_prediction = past_entry.observation.prediction
        if past_entry.revision != entry.revision and past_prediction.confidence >= MIN_CANDIDATE_CONFIDENCE:
            # Similarity alone must not carry a label over an abrupt change.
            score = score if supports_person(prediction, past_prediction.person) else -np.inf
        return score >= similarity.threshold or (
            can_match_by_label and supports_person(past_prediction, prediction.person, HIGH_CONFIDENCE_THRESHOLD)
        )

    return [
        past_entry.observation
        for past_entry, score in zip(past_entries, scores, strict=True)
        if is_same_face(past_entry, score)
    ]
