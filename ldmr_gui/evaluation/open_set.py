"""Open-set identification: the true and false positive identification rates (TPIR, FPIR) at each threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.evaluation.margins import compute_relative_margin
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occlusion_curves import ExperimentMessage
from ldmr_gui.evaluation.runner import BatchPredictor, BatchRunner
from ldmr_gui.evaluation.tables import ResultSeries, ResultTable, Statistic
from ldmr_gui.evaluation.test_set import OccludedFaceCache, OccludedTestSet, summarize_test_sets
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.lazy import Lazy
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

THRESHOLDS = np.r_[500:900:10, 900:990:2, 990:1000] / 1000
TABLE_THRESHOLDS = (0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)
TABLE_FPIRS = (0.01, 0.02, 0.05, 0.1, 0.2)
TPIR_METRIC = "TPIR (%)"
FPIR_METRIC = "FPIR (%)"


@dataclass(frozen=True, eq=False)
class OpenSetResult:
    """The scores of genuine and impostor probes. The confidences have shape (test_face_count,).

    A threshold applies to the confidences, as in the application. For a method without an open-set confidence they are
    the default method's, so its ROC ranks the probes by `margins` instead.
    """

    method: MethodConfig
    occlusion_ratio: float
    genuine_confidences: FloatArray
    """The confidence for each face while its person is enrolled, or -1 if the prediction is wrong."""
    impostor_confidences: FloatArray
    margins: FloatArray | None = None
    """Shape (2, test_face_count): the relative margin for each genuine probe, or -1 as above, and for each impostor."""

    @property
    def score_name(self) -> str:
        """The score by which the ROC ranks the probes."""
        return "confidence" if self.margins is None else "margin"

    @property
    def accuracy(self) -> float:
        """The rank-1 accuracy of the genuine probes, in [0, 1], with half of the people enrolled."""
        return float(np.mean(self.genuine_confidences >= 0))

    def compute_rates(self, threshold: float) -> tuple[float, float]:
        """Return the TPIR and the FPIR at `threshold`, each in [0, 1]."""
        tpir = float(np.mean(self.genuine_confidences >= threshold))
        fpir = float(np.mean(self.impostor_confidences >= threshold))
        return tpir, fpir

    def compute_roc_curve(self) -> FloatArray:
        """Return the FPIR and the TPIR at every distinct score, in ascending order, with shape (2, point_count)."""
        scores = (
            np.array([self.genuine_confidences, self.impostor_confidences]) if self.margins is None else self.margins
        )
        thresholds = np.unique(np.r_[scores[scores >= 0], np.inf])[::-1]
        return np.array([(len(row) - np.searchsorted(np.sort(row), thresholds)) / len(row) for row in scores[::-1]])

    def compute_tpir(self, max_fpir: float) -> float:
        """Return the highest TPIR on the ROC at an FPIR of at most `max_fpir`."""
        fpirs, tpirs = self.compute_roc_curve()
        return float(tpirs[fpirs <= max_fpir].max())


def evaluate_open_set_curves(
    test_set: OccludedTestSet,
    methods: Sequence[MethodConfig],
    occlusion_ratio: float,
    progress: Progress = NULL_PROGRESS,
) -> Iterator[OpenSetResult | ExperimentMessage]:
    """Yield the result of each of `methods`, which share their models, or a message if the method fails.

    Each random half of the people is enrolled in turn, so every probe is once genuine and once an impostor.
    """
    runner = BatchRunner(progress, {method.name: 2 * len(test_set.test_faces) for method in methods})
    face_cache = OccludedFaceCache()
    people = test_set.split.people
    shuffled_indices = np.random.default_rng([test_set.seed, 2]).permutation(len(people))
    halves = [
        _EnrolledHalf(test_set, {people[index] for index in indices}) for indices in np.array_split(shuffled_indices, 2)
    ]
    for method in methods:
        genuine_scores = []
        impostor_scores = []
        try:
            for half in halves:
                faces = face_cache.iter_faces(test_set, occlusion_ratio)
                predict_batch = half.fit_predictor(method)
                predictions = runner.run_batches(method.name, predict_batch, faces, f"Testing {method.label}")
                for (person, *scores), test_face in zip(predictions, test_set.test_faces, strict=True):
                    if test_face.person in half.people:
                        genuine_scores.append(scores if person == test_face.person else [-1, -1])
                    else:
                        impostor_scores.append(scores)
        except InputError as error:
            runner.mark_completed(method.name)
            yield ExperimentMessage.from_failure(method, error)
        else:
            confidences, margins = np.array([genuine_scores, impostor_scores], float).transpose(2, 0, 1)
            yield OpenSetResult(
                method, occlusion_ratio, confidences[0], confidences[1], None if np.isnan(margins).any() else margins
            )


class _ScoredPrediction(NamedTuple):
    person: str
    confidence: float
    margin: float = np.nan
    """NaN for a method that has its own confidence, or if there is no runner-up."""


class _EnrolledHalf:
    """The gallery faces of `people`. It computes the default method's predictions once, for all methods."""

    def __init__(self, test_set: OccludedTestSet, people: set[str]) -> None:
        self.people = people
        self._entries = [face for face in test_set.split.gallery_faces if face.person in people]
        self._default_predictions: list[Prediction] = []

    def fit_predictor(self, method: MethodConfig) -> BatchPredictor[_ScoredPrediction]:
        """Return `Recogniser.guess_many` with margins added, to be called once with each probe, in order."""
        recognizer = method.create_recognizer(self._entries)
        default_method = MethodConfig(CLASSIFIERS.default_name, models=method.models)
        is_default = (
            method.name == default_method.name
            and method.get_parameter_values() == default_method.get_parameter_values()
        )
        if recognizer.classifier.has_open_set_confidence and not is_default:
            return lambda faces: [_ScoredPrediction(*prediction) for prediction in recognizer.guess_many(faces)]
        default_recognizer = Lazy(lambda: recognizer if is_default else default_method.create_recognizer(self._entries))
        probe_count = 0

        def predict_batch(faces: Sequence[Face]) -> list[_ScoredPrediction]:
            nonlocal probe_count
            if new_faces := faces[len(self._default_predictions) - probe_count :]:
                self._default_predictions += default_recognizer.get_value().guess_many(new_faces)
            default_predictions = self._default_predictions[probe_count : probe_count + len(faces)]
            probe_count += len(faces)
            if is_default:
                return [_ScoredPrediction(*prediction) for prediction in default_predictions]
            return [
                _ScoredPrediction(
                    result.person,
                    prediction.get_confidence(result.person),
                    max(compute_relative_margin(result, result.person), 0) if len(self.people) > 1 else np.nan,
                )
                for result, prediction in zip(recognizer.identify_many(faces), default_predictions, strict=True)
            ]

        return predict_batch


def describe_scores(results: Sequence[OpenSetResult]) -> str:
    """Return the clauses that say which score each curve uses, or "" if every method has its own confidence."""
    dependent_methods = [
        result.method for result in results if not result.method.create_classifier().has_open_set_confidence
    ]
    if not dependent_methods:
        return ""
    default_label = replace(dependent_methods[0], name=CLASSIFIERS.default_name).label
    margin_labels = dict.fromkeys(result.method.label for result in results if result.margins is not None)
    if not margin_labels:
        names = " and ".join(dict.fromkeys(method.label for method in dependent_methods))
        return f"predictions of {names} are scored by the confidence of {default_label}"
    other_text = ", and the confidence for the rest" if any(result.margins is None for result in results) else ""
    return (
        f"the ROC uses the relative margin over the runner-up for {' and '.join(margin_labels)}{other_text}; "
        f"a threshold applies to the confidence, which is that of {default_label} where the ROC uses the margin"
    )


def create_open_set_tables(test_set: OccludedTestSet, results: Sequence[OpenSetResult]) -> list[ResultTable]:
    """Return three tables with a row per method: the TPIR at each FPIR, and the TPIR and FPIR at each threshold.

    `results` share one occlusion ratio. The first table's figure is the ROC, and the others have none.
    """
    title = f"Open-set ROC, {test_set.format_occlusion(results[0].occlusion_ratio)}"
    subtitle = f"{summarize_test_sets([test_set])}, half of the people enrolled at a time"
    roc_rows = [
        ResultSeries(
            result.method.name,
            result.method.label,
            [Statistic(100 * result.compute_tpir(fpir)) for fpir in TABLE_FPIRS],
            100 * result.compute_roc_curve(),
        )
        for result in results
    ]
    fpir_columns = [f"{100 * fpir:g}" for fpir in TABLE_FPIRS]
    tables = [ResultTable(title, FPIR_METRIC, TPIR_METRIC, fpir_columns, roc_rows, subtitle)]
    threshold_columns = [f"{threshold:g}" for threshold in TABLE_THRESHOLDS]
    for rate_index, metric in enumerate([TPIR_METRIC, FPIR_METRIC]):
        rows = [
            ResultSeries(
                result.method.name,
                result.method.label,
                [Statistic(100 * result.compute_rates(threshold)[rate_index]) for threshold in TABLE_THRESHOLDS],
            )
            for result in results
        ]
        tables.append(ResultTable(title, "Threshold", metric, threshold_columns, rows, subtitle, has_figure=False))
    return tables
