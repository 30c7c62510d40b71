"""Sweeps: experiments that evaluate each method under each of several conditions."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.evaluation.methods import FaceIdentifier, MethodConfig
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint, ExperimentMessage, create_accuracy_point
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.runner import BatchRunner
from ldmr_gui.evaluation.tables import (
    ACCURACY_METRIC,
    ITERATIONS_METRIC,
    TIME_METRIC,
    ResultSeries,
    ResultTable,
    Statistic,
)
from ldmr_gui.evaluation.test_set import OccludedTestSet, summarize_test_sets
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import get_parameter_specs
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.text import format_count

SUGGESTED_VALUE_FACTORS = (0.1, 0.3, 1, 3, 10)


@dataclass(frozen=True, eq=False)
class SweepCondition:
    """The test sets, occlusion ratio and parameter overrides of one column of a sweep's table."""

    name: str
    test_sets: Sequence[OccludedTestSet]
    """One per split."""
    occlusion_ratio: float = 0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Overrides, each applied only to the methods that have that parameter."""
    x_position: float | None = None
    """The position on a numeric x axis. None for a categorical condition."""


class SweepMethod(NamedTuple):
    """The method of one row of a sweep's table."""

    name: str
    label: str
    method: MethodConfig


@dataclass(frozen=True, eq=False)
class Sweep:
    """The definition of a sweep. `run_sweep` evaluates it."""

    title: str
    x_label: str
    conditions: Sequence[SweepCondition]
    sweep_methods: Sequence[SweepMethod]
    metrics: Sequence[str] = (ACCURACY_METRIC,)
    published_accuracies: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Maps `SweepMethod.name` to the paper's accuracy in percent under each condition."""
    warnings: Sequence[str] = ()

    def create_tables(self, measurements: Sequence[SweepMeasurement]) -> list[ResultTable]:
        """Return one table per metric. Measurements that belong to another sweep are ignored."""
        statistics_by_cell = {
            (measurement.sweep_method.name, measurement.condition): measurement.statistics
            for measurement in measurements
            if measurement.sweep is self
        }
        x_positions = [condition.x_position for condition in self.conditions if condition.x_position is not None]

        def create_series(sweep_method: SweepMethod, metric: str) -> ResultSeries:
            values = [
                statistics_by_cell.get((sweep_method.name, condition), {}).get(metric) for condition in self.conditions
            ]
            return ResultSeries(sweep_method.name, sweep_method.label, values)

        subtitle = summarize_test_sets([test_set for condition in self.conditions for test_set in condition.test_sets])
        columns = [condition.name for condition in self.conditions]
        rows_by_metric = {
            metric: [create_series(sweep_method, metric) for sweep_method in self.sweep_methods]
            for metric in self.metrics
        }
        return [
            ResultTable(self.title, self.x_label, metric, columns, rows, subtitle, x_positions or None)
            for metric, rows in rows_by_metric.items()
        ]


@dataclass(frozen=True, eq=False)
class SweepMeasurement:
    """The result of one method under one condition."""

    sweep: Sweep
    sweep_method: SweepMethod
    condition: SweepCondition
    point: AccuracyPoint
    statistics: Mapping[str, Statistic]
    """Keyed by metric, such as `ACCURACY_METRIC`."""


def create_sweep_methods(methods: Sequence[MethodConfig]) -> list[SweepMethod]:
    """Return one table row per method, with the method's own name and label."""
    return [SweepMethod(method.name, method.label, method) for method in methods]


def create_gallery_size_sweep(
    protocol: EvaluationProtocol, methods: Sequence[MethodConfig], gallery_sizes: Sequence[int], occlusion_ratio: float
) -> Sweep:
    """Return a sweep of accuracy and time over `gallery_sizes`, the numbers of enrolled images per person.

    A size that the gallery cannot provide is omitted with a warning. Raises `InputError` if none remains.
    """
    conditions = []
    warnings = []
    for gallery_size in sorted(set(gallery_sizes)):
        try:
            conditions.append(
                SweepCondition(
                    str(gallery_size),
                    replace(protocol, images_per_person=gallery_size).create_test_sets(),
                    occlusion_ratio,
                    x_position=gallery_size,
                )
            )
        except InputError as error:
            warnings.append(f"The size of {format_count(gallery_size, 'image')} per person is skipped. {error}")
    if not conditions:
        raise InputError(warnings[0])
    title = f"Gallery size, {conditions[0].test_sets[0].format_occlusion(occlusion_ratio)}"
    return Sweep(
        title,
        "Images per person",
        conditions,
        create_sweep_methods(methods),
        (ACCURACY_METRIC, TIME_METRIC),
        warnings=warnings,
    )


def create_parameter_sweep(
    protocol: EvaluationProtocol,
    methods: Sequence[MethodConfig],
    parameter_name: str,
    values: Sequence[Any],
    occlusion_ratio: float,
) -> Sweep:
    """Return a sweep of accuracy and time over the `values` of `parameter_name`.

    Numeric values are evenly spaced on the x axis, because they may span orders of magnitude.
    """
    test_sets = protocol.create_test_sets()
    conditions = [
        SweepCondition(value, test_sets, occlusion_ratio, {parameter_name: value})
        if isinstance(value, str)
        else SweepCondition(f"{value:g}", test_sets, occlusion_ratio, {parameter_name: value}, index)
        for index, value in enumerate(dict.fromkeys(values))
    ]
    return Sweep(
        f"Varying {parameter_name}, {test_sets[0].format_occlusion(occlusion_ratio)}",
        parameter_name,
        conditions,
        create_sweep_methods(methods),
        (ACCURACY_METRIC, TIME_METRIC),
    )


def suggest_parameter_values(classifier: BaseClassifier, name: str) -> Sequence[str]:
    """Return the choices of the parameter `name`, or multiples of its value in `classifier`, clipped to its range."""
    spec = get_parameter_specs(classifier)[name]
    if spec.choices:
        return spec.choices
    current_value = getattr(classifier, name)
    values = np.clip(np.multiply(SUGGESTED_VALUE_FACTORS, current_value or 1), spec.low, spec.high)
    return [f"{value:g}" for value in np.unique(values.round() if isinstance(current_value, int) else values)]


def run_sweep(sweep: Sweep, progress: Progress = NULL_PROGRESS) -> Iterator[SweepMeasurement | ExperimentMessage]:
    """Yield the sweep's warnings, then a measurement for each method and condition, method by method.

    A condition under which a method fails has no measurement. Each distinct error of a method yields one message.
    """
    split_warnings = (warning for condition in sweep.conditions for warning in condition.test_sets[0].split.warnings)
    yield from map(ExperimentMessage, dict.fromkeys([*sweep.warnings, *split_warnings]))
    probe_count = sum(len(test_set.test_faces) for condition in sweep.conditions for test_set in condition.test_sets)
    runner = BatchRunner(progress, {sweep_method.name: probe_count for sweep_method in sweep.sweep_methods})
    for sweep_method in sweep.sweep_methods:
        evaluator = _MethodEvaluator(sweep, sweep_method, runner, progress)
        reported_errors = set()
        for condition in sweep.conditions:
            try:
                yield evaluator.evaluate_condition(condition)
            except InputError as error:
                if str(error) not in reported_errors:
                    reported_errors.add(str(error))
                    yield ExperimentMessage(
                        f"{sweep_method.label} could not run at {condition.name}. {error}", is_failure=True
                    )
        runner.mark_completed(sweep_method.name)


class _MethodEvaluator:
    """Evaluates one method of a sweep, and refits it only when its gallery or its parameters change."""

    def __init__(self, sweep: Sweep, sweep_method: SweepMethod, runner: BatchRunner, progress: Progress) -> None:
        self._sweep = sweep
        self._sweep_method = sweep_method
        self._runner = runner
        self._progress = progress
        self._cached_fit: tuple[object, FaceIdentifier] | None = None

    def evaluate_condition(self, condition: SweepCondition) -> SweepMeasurement:
        """Measure the accuracy, the time per probe and the iteration count over the splits of `condition`."""
        name, label, method = self._sweep_method
        method = method.replace_parameters(
            **{
                parameter_name: value
                for parameter_name, value in condition.parameters.items()
                if method.has_parameter(parameter_name)
            }
        )
        points = []
        milliseconds = []
        mean_iteration_counts = []
        message = f"{label} ({self._sweep.x_label.lower()}: {condition.name})"
        for test_set in condition.test_sets:
            identifier = self._get_identifier(method, test_set)
            faces = list(test_set.iter_occluded_faces(condition.occlusion_ratio))
            predicted_people = []
            iteration_counts = []
            start_time = time.perf_counter()
            for result in self._runner.run_batches(name, identifier.identify_many, faces, message):
                predicted_people.append(result.person)
                if result.history is not None:
                    iteration_counts.append(len(result.history))
            milliseconds.append(1000 * (time.perf_counter() - start_time) / len(faces))
            points.append(create_accuracy_point(test_set, method, condition.occlusion_ratio, predicted_people))
            if iteration_counts:
                mean_iteration_counts.append(float(np.mean(iteration_counts)))
        point = points[0].merge_repeats(points[1:])
        published = self._sweep.published_accuracies.get(name)
        statistics = {
            ACCURACY_METRIC: point.to_statistic(
                published[self._sweep.conditions.index(condition)] if published else None
            ),
            TIME_METRIC: Statistic.from_samples(milliseconds),
        }
        if mean_iteration_counts:
            statistics[ITERATIONS_METRIC] = Statistic.from_samples(mean_iteration_counts)
        return SweepMeasurement(self._sweep, self._sweep_method, condition, point, statistics)

    def _get_identifier(self, method: MethodConfig, test_set: OccludedTestSet) -> FaceIdentifier:
        """Return `method` fitted to the gallery of `test_set`, reusing the previous fit if it is the same."""
        cache_key = method.parameters, test_set.split.gallery_faces
        if not self._cached_fit or self._cached_fit[0] != cache_key:
            self._cached_fit = None  # release the previous fit first, to limit peak memory
            self._progress.report_step(0, 0, f"Preparing {self._sweep_method.label}")
            self._cached_fit = cache_key, method.fit_identifier(test_set.split.gallery_faces)
            # Warm up, so that lazy initialization is excluded from the timing.
            self._cached_fit[1].identify_many(test_set.test_faces[:1])
        return self._cached_fit[1]
