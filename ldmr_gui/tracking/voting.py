"""Aggregation of the predictions for one face over many frames, so that a single frame cannot cause a match."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low

from ldmr_gui.classifiers.result import Prediction

MIN_VOTE_COUNT = 3
MIN_CANDIDATE_CONFIDENCE = 0.5  # below this, a prediction is no evidence for its person
MAX_INDEPENDENT_TRIALS = 5  # consecutive frames are correlated, so they count as at most this many trials


def compute_median_confidence(person: str, predictions: Sequence[Prediction]) -> float:
    """Return the low median of the confidences in `person`. A prediction of another person counts as 0."""
    return median_low(_get_person_confidence(person, prediction) for prediction in predictions)


def compute_vote_confidence(person: str, predictions: Sequence[Prediction], strict: bool) -> float:
    """Return the median confidence in `person`, or 0 with fewer than `MIN_VOTE_COUNT` predictions.

    With a face network, a similar impostor can score near the threshold in every frame. `strict` therefore caps the
    result at the maximum confidence raised to the number of independent trials, a multiple-comparison correction.
    """
    if len(predictions) < MIN_VOTE_COUNT:
        return 0.0
    max_confidence = max(_get_person_confidence(person, prediction) for prediction in predictions)
    upper_bound = max_confidence ** min(len(predictions), MAX_INDEPENDENT_TRIALS) if strict else 1
    return min(compute_median_confidence(person, predictions), upper_bound)


def aggregate_votes(predictions: Sequence[Prediction], strict: bool = False) -> Prediction:
    """Return the most frequent person in `predictions`, with the confidence from `compute_vote_confidence`."""
    person = Counter(prediction.person for prediction in predictions).most_common(1)[0][0]
    return Prediction(person, compute_vote_confidence(person, predictions, strict))


def supports_person(
    prediction: Prediction, person: str | None, min_confidence: float = MIN_CANDIDATE_CONFIDENCE
) -> bool:
    """Return whether `prediction` is `person`, with at least `min_confidence`."""
    return prediction.person == person and prediction.confidence >= min_confidence


def _get_person_confidence(person: str, prediction: Prediction) -> float:
    return prediction.confidence if prediction.person == person else 0.0
