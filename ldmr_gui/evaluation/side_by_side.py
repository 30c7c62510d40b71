"""Several methods' results for one probe, their margins along a degradation, and their accuracy on a preset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.presentation import ReconstructionKind, get_reconstruction_kind
from ldmr_gui.classifiers.result import Result
from ldmr_gui.evaluation.defaults import NETWORK_METHOD
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.probe_conditions import Degradation, Preset, mask_background
from ldmr_gui.imaging.eye_positions import estimate_eye_position
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.array_types import FloatArray, ImageArray
from ldmr_gui.utils.lazy import Lazy
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True, eq=False)
class MethodResult:
    """The displayed parts of one method's `Result`, evaluated eagerly so that the GUI thread can read them."""

    people: tuple[str, ...]
    best_index: int
    scores: FloatArray
    """Shape (person_count,). The highest wins, and people who are not on the method's shortlist have -inf."""
    reconstruction: FloatArray
    error: FloatArray
    image_kind: ReconstructionKind
    features: str
    """A short description of the method's input."""
    _margins: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_result(cls, method: str, result: Result) -> MethodResult:
        """Evaluate the lazy attributes of `result`, which `method` returned."""
        scores = np.where(np.isfinite(result.residuals), result.decision_scores, -np.inf)
        images = result.reconstruction, result.error
        return cls(
            result.people,
            result.best_index,
            scores,
            *images,
            get_reconstruction_kind(method),
            _describe_features(method, result),
        )

    @property
    def person(self) -> str:
        """The best candidate. No threshold applies."""
        return self.people[self.best_index]

    def get_margin(self, true_person: str) -> float:
        """Return the lead of `true_person` over the best other person, divided by the winner's lead over the median.

        The median is that of the finite scores other than the winner's. The margin is clipped to [-1, 1], is positive
        only if the prediction is correct, and is invariant to the scale and offset of the scores.
        """
        if true_person not in self._margins:
            self._margins[true_person] = self._compute_margin(true_person)
        return self._margins[true_person]

    def _compute_margin(self, true_person: str) -> float:
        true_index = self.people.index(true_person)
        is_correct = true_index == self.best_index
        other_scores = np.delete(self.scores, self.best_index)
        other_scores = other_scores[np.isfinite(other_scores)]
        if not len(other_scores):
            return 1.0 if is_correct else -1.0
        best_score = self.scores[self.best_index]
        median_score = np.median(other_scores)
        if not is_correct and self.scores[true_index] <= median_score:  # includes a tie between all people
            return -1.0
        lead = best_score - other_scores.max() if is_correct else self.scores[true_index] - best_score
        return float(np.clip(lead / max(best_score - median_score, 1e-20), -1, 1))


def _describe_features(method: str, result: Result) -> str:
    """Return a short description of the input of `method`, which returned `result`."""
    if method == NETWORK_METHOD:
        return "embeddings"
    match get_reconstruction_kind(method):
        case ReconstructionKind.FIT:
            return "pixels"
        case ReconstructionKind.BLEND:
            return "aligned features" if result.contributions is None else "features + embeddings"
    return "its own features"


class SweepPoint(NamedTuple):
    """The input image at one level of a degradation, and the result of each method by name."""

    level: float
    image: ImageArray
    results: Mapping[str, MethodResult]


def find_failure_level(points: Sequence[SweepPoint], method: str, true_person: str) -> float | None:
    """Return the lowest level in `points` at which `method` does not predict `true_person`, or None."""
    return min((point.level for point in points if point.results[method].person != true_person), default=None)


class MethodComparator:
    """Runs methods on one gallery, fitting each on first use. Thread-safe.

    Every method receives the same `Face`, so its features, such as the embedding, are computed once. With
    `is_background_masked`, the gallery and every probe lose their hair and background.
    """

    def __init__(self, entries: Sequence[Face], is_background_masked: bool = False) -> None:
        self.entries = entries
        self.is_background_masked = is_background_masked
        self._eye_position = Lazy(lambda: estimate_eye_position(entries))
        self._prepared_entries = Lazy(lambda: tuple(map(self.prepare_face, entries)))
        self._recognizers: dict[str, tuple[Mapping[str, object], Lazy[Recogniser]]] = {}

    def prepare_face(self, face: Face) -> Face:
        """Return `face` as the methods receive it, which is masked if `is_background_masked`."""
        return mask_background(face, self._eye_position.get_value()) if self.is_background_masked else face

    def add_recognizer(self, method: MethodConfig, recognizer: Recogniser) -> None:
        """Use `recognizer`, which is already fitted to the unmasked `entries`, for `method`."""
        self._recognizers[method.name] = method.parameters, Lazy(lambda: recognizer)

    def get_recognizer(self, method: MethodConfig) -> Recogniser:
        """Return the recognizer of `method`. It is refitted if the parameters have changed."""
        cached = self._recognizers.get(method.name)
        if not cached or cached[0] != method.parameters:
            cached = method.parameters, Lazy(lambda: method.create_recognizer(self._prepared_entries.get_value()))
            self._recognizers[method.name] = cached
        return cached[1].get_value()

    def compute_result(self, method: MethodConfig, prepared_face: Face) -> MethodResult:
        """Identify `prepared_face`, which `prepare_face` returned."""
        return MethodResult.from_result(method.name, self.get_recognizer(method).identify(prepared_face))

    def iter_sweep_points(
        self,
        methods: Sequence[MethodConfig],
        face: Face,
        degradation: Degradation,
        progress: Progress = NULL_PROGRESS,
        completed_points: Sequence[SweepPoint] = (),
    ) -> Iterator[SweepPoint]:
        """Yield a point for each reachable level of `degradation` on `face` that follows `completed_points`."""
        for level_index, level in enumerate(degradation.levels):
            if completed_points and level <= completed_points[-1].level:
                continue
            progress.report_step(level_index, len(degradation.levels), "Sweeping the occlusion")
            degraded_face = degradation.degrade_face(face, level)
            if degraded_face is None:
                continue
            prepared_face = self.prepare_face(degraded_face)
            results = {}
            for method in methods:
                progress.report_step(level_index, len(degradation.levels), "Sweeping the occlusion")
                results[method.name] = self.compute_result(method, prepared_face)
            yield SweepPoint(level, prepared_face.tight_color, results)

    def check_predictions(
        self, methods: Sequence[MethodConfig], test_face: Face, preset: Preset, progress: Progress = NULL_PROGRESS
    ) -> dict[str, bool]:
        """Return, by method name, whether the prediction for `test_face` under `preset` is its `person`."""
        degraded_face = preset.degradation.degrade_face(test_face, preset.level)
        assert degraded_face is not None
        prepared_face = self.prepare_face(degraded_face)
        is_correct = {}
        for method in methods:
            progress.report_step(0, 0)
            (person,) = self.get_recognizer(method).classifier.predict_people([prepared_face])
            is_correct[method.name] = person == test_face.person
        return is_correct
