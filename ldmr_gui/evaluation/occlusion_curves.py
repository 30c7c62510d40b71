"""Rank-1 accuracy as a function of the occlusion ratio."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ldmr_gui.evaluation.methods import MethodConfig, predict_people
from ldmr_gui.evaluation.runner import BatchPredictor, BatchRunner
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ResultSeries, ResultTable, Statistic
from ldmr_gui.evaluation.test_set import OccludedFaceCache, OccludedTestSet, summarize_test_sets
from ldmr_gui.utils.array_types import IndexArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

Z_95 = 1.96


@dataclass(frozen=True)
class ExperimentMessage:
    """A warning or non-fatal error about a part of an experiment that was skipped. The experiment continues."""

    text: str
    is_failure: bool = False

    @classmethod
    def from_failure(cls, method: MethodConfig, error: InputError) -> ExperimentMessage:
        return cls(f"{method.label} could not run. {error}", is_failure=True)


@dataclass(frozen=True, eq=False)
class AccuracyPoint:
    """The predictions of one method at one occlusion ratio.

    `true_labels` and `predicted_labels` have shape (test_face_count,) and belong to the first split. Their values are
    indices into `GallerySplit.people`.
    """

    method: MethodConfig
    occlusion_ratio: float
    true_labels: IndexArray
    predicted_labels: IndexArray
    repeat_accuracies: tuple[float, ...] = ()
    """The accuracy on each split after the first."""

    def merge_repeats(self, repeat_points: Iterable[AccuracyPoint]) -> AccuracyPoint:
        """Return a copy that also holds the accuracies of `repeat_points`, which come from the other splits."""
        return replace(self, repeat_accuracies=tuple(point.accuracy for point in repeat_points))

    def to_statistic(self, published: float | None = None) -> Statistic:
        """Return the mean and standard deviation of the accuracy over the splits, in percent."""
        return Statistic.from_samples(
            100 * np.array([np.mean(self.predicted_labels == self.true_labels), *self.repeat_accuracies]), published
        )

    @property
    def accuracy(self) -> float:
        """The mean rank-1 accuracy over the splits, in [0, 1]."""
        return float(np.mean([np.mean(self.predicted_labels == self.true_labels), *self.repeat_accuracies]))

    @property
    def interval(self) -> tuple[float, float]:
        """The mean ± one standard deviation for several splits, or Wilson's 95% interval for a single split."""
        deviation = self.to_statistic().standard_deviation
        if deviation is not None:
            return max(self.accuracy - deviation / 100, 0), min(self.accuracy + deviation / 100, 1)
        accuracy = self.accuracy
        correction = Z_95**2 / len(self.true_labels)
        half_width = (correction * accuracy * (1 - accuracy) + correction**2 / 4) ** 0.5
        center = accuracy + correction / 2
        return max((center - half_width) / (1 + correction), 0), min((center + half_width) / (1 + correction), 1)

    @property
    def summary_text(self) -> str:
        low, high = self.interval
        if self.repeat_accuracies:
            return f"{self.to_statistic()}% correct"
        return f"{self.accuracy:.1%} correct ({100 * low:.0f} to {high:.0%})"

    @property
    def error_indices(self) -> list[int]:
        """The indices of the first split's misidentified test faces."""
        return np.flatnonzero(self.predicted_labels != self.true_labels).tolist()

    def compute_confusion_matrix(self) -> tuple[IndexArray, IndexArray]:
        """Return the indices of the people who occur as a true or predicted label, and their confusion matrix.

        The matrix has shape (person_count, person_count), with true labels in rows and predictions in columns.
        """
        person_indices, (rows, columns) = np.unique([self.true_labels, self.predicted_labels], return_inverse=True)
        counts = np.zeros((len(person_indices), len(person_indices)), int)
        np.add.at(counts, (rows, columns), 1)
        return person_indices, counts


def create_accuracy_point(
    test_set: OccludedTestSet, method: MethodConfig, occlusion_ratio: float, predicted_people: Iterable[str]
) -> AccuracyPoint:
    """Return the point for `predicted_people`, which has one name for each of `test_set.test_faces`."""
    index_by_person = {person: index for index, person in enumerate(test_set.split.people)}
    true_labels = [index_by_person[face.person] for face in test_set.test_faces]
    return AccuracyPoint(
        method,
        occlusion_ratio,
        np.array(true_labels),
        np.array([index_by_person[person] for person in predicted_people]),
    )


def evaluate_occlusion_curves(
    test_sets: Sequence[OccludedTestSet],
    methods: Sequence[MethodConfig],
    occlusion_ratios: Iterable[float],
    progress: Progress = NULL_PROGRESS,
) -> Iterator[AccuracyPoint | ExperimentMessage]:
    """Yield a point for each method and occlusion ratio, method by method, the fastest method first.

    `test_sets` has one test set per split. An accessory or a painted occlusion is also tested at its unscaled ratio. An
    unreachable ratio or a failing method yields an `ExperimentMessage` instead.
    """
    first_test_set = test_sets[0]
    requested_ratios = sorted({*occlusion_ratios, *filter(None, [first_test_set.unscaled_occlusion_ratio])})
    reachable_ratios = requested_ratios
    for test_set in test_sets:
        progress.report_step(0, 0, "Scaling the occluder")
        reachable_ratios = test_set.filter_reachable_ratios(reachable_ratios)
    unreachable_text = ", ".join(f"{ratio:.0%}" for ratio in requested_ratios if ratio not in reachable_ratios)
    if unreachable_text:
        yield ExperimentMessage(
            f"No size of {first_test_set.occluder_description} occludes {unreachable_text} of the face."
        )
    probe_count = len(reachable_ratios) * sum(len(test_set.test_faces) for test_set in test_sets)
    runner = BatchRunner(progress, {method.name: probe_count for method in methods})

    face_cache = OccludedFaceCache()

    def fit_predictor(method: MethodConfig, test_set: OccludedTestSet) -> BatchPredictor[str]:
        progress.report_step(0, 0, f"Preparing {method.label}")
        return partial(predict_people, method.fit_identifier(test_set.split.gallery_faces))

    def record_failure(method: MethodConfig, error: InputError) -> ExperimentMessage:
        runner.mark_completed(method.name)
        return ExperimentMessage.from_failure(method, error)

    predictors: dict[MethodConfig, BatchPredictor[str]] = {}
    for method in methods:
        try:
            predict_batch = fit_predictor(method, first_test_set)
            runner.measure_speed(method.name, predict_batch, first_test_set.iter_occluded_faces(0))
            predictors[method] = predict_batch
        except InputError as error:
            yield record_failure(method, error)

    for method in sorted(predictors, key=lambda method: runner.get_seconds_per_probe(method.name)):
        points_by_ratio: dict[float, list[AccuracyPoint]] = {ratio: [] for ratio in reachable_ratios}
        try:
            for test_set in test_sets:
                predict_batch = (
                    predictors.pop(method) if test_set is first_test_set else fit_predictor(method, test_set)
                )
                for ratio, split_points in points_by_ratio.items():
                    predicted_people = runner.run_batches(
                        method.name,
                        predict_batch,
                        face_cache.iter_faces(test_set, ratio),
                        f"{method.label} at {ratio:.0%}",
                    )
                    split_points.append(create_accuracy_point(test_set, method, ratio, predicted_people))
                    if test_set is test_sets[-1]:
                        yield split_points[0].merge_repeats(split_points[1:])
        except InputError as error:
            yield record_failure(method, error)


def create_curves_table(
    test_sets: Sequence[OccludedTestSet], methods: Sequence[MethodConfig], points: Sequence[AccuracyPoint]
) -> ResultTable:
    """Return the accuracies of `points`, with a row per method and a column per occlusion ratio."""
    ratios = sorted({point.occlusion_ratio for point in points})
    statistics = {(point.method, point.occlusion_ratio): point.to_statistic() for point in points}
    rows = [
        ResultSeries(method.name, method.label, [statistics.get((method, ratio)) for ratio in ratios])
        for method in methods
    ]
    columns = [f"{ratio:.0%}" for ratio in ratios]
    x_positions = [100 * ratio for ratio in ratios]
    return ResultTable(
        f"Occlusion by {test_sets[0].occluder_description}",
        "Occlusion ratio",
        ACCURACY_METRIC,
        columns,
        rows,
        summarize_test_sets(test_sets),
        x_positions,
    )
