"""Grid search for alpha, beta and delta, over the candidate values in section IV-G of the LDMR paper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ldmr_gui.evaluation.methods import MethodConfig, predict_people
from ldmr_gui.evaluation.occlusion_curves import create_accuracy_point
from ldmr_gui.evaluation.runner import BatchRunner
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ResultSeries, ResultTable, Statistic
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

ALPHAS = (1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0)
BETAS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01)
DELTAS = (0.3, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0)


class GridParameters(NamedTuple):
    """The LDMR parameters that the grid search varies."""

    alpha: float
    beta: float
    delta: float


@dataclass(frozen=True)
class GridSearchResult:
    """The rank-1 accuracy at one grid point."""

    stage: int
    """0 for the initial parameters, 1 for the beta-delta grid, 2 for the beta-alpha grid."""
    method: MethodConfig
    occlusion_ratio: float
    parameters: GridParameters
    accuracy: float | None
    """In [0, 1]. None if the objective has no minimum for these parameters."""


def find_best_result(results: Sequence[GridSearchResult]) -> GridSearchResult:
    """Return the most accurate result. Ties go to the one nearest to `results[0]` in log-parameter space."""
    initial_log_parameters = np.log(np.maximum(results[0].parameters, 1e-9))

    def compute_log_distance(result: GridSearchResult) -> float:
        return np.abs(np.log(np.maximum(result.parameters, 1e-9)) - initial_log_parameters).sum()

    return max(results, key=lambda result: (result.accuracy or 0, -compute_log_distance(result)))


def create_grid_table(results: Sequence[GridSearchResult], stage: int) -> ResultTable:
    """Return the accuracies of `stage`, with a row per beta and a column per delta (stage 1) or alpha (stage 2)."""
    column_parameter, fixed_parameter, candidates = (
        ("delta", "alpha", DELTAS) if stage == 1 else ("alpha", "delta", ALPHAS)
    )
    stage_results = [result for result in results if result.stage == stage]
    statistics = {
        (result.parameters.beta, getattr(result.parameters, column_parameter)): Statistic(100 * result.accuracy)
        for result in stage_results
        if result.accuracy is not None
    }
    rows = [
        ResultSeries(f"beta {beta:g}", f"beta {beta:g}", [statistics.get((beta, value)) for value in candidates])
        for beta in BETAS
    ]
    first_result = stage_results[0]
    fixed_value = getattr(first_result.parameters, fixed_parameter)
    method_label = first_result.method.label
    title = f"{method_label} at {fixed_parameter} {fixed_value:g}, {first_result.occlusion_ratio:.0%} occlusion"
    return ResultTable(
        title,
        column_parameter,
        ACCURACY_METRIC,
        [f"{value:g}" for value in candidates],
        rows,
        x_positions=range(len(candidates)),
    )


def run_grid_search(
    test_set: OccludedTestSet, method: MethodConfig, occlusion_ratio: float, progress: Progress = NULL_PROGRESS
) -> Iterator[GridSearchResult]:
    """Yield the result for the parameters of `method`, then the result for each grid point.

    As in the paper, stage 1 varies beta and delta with alpha fixed, and stage 2 varies alpha at the best delta. Stage 2
    also varies beta again.
    """
    parameter_values = get_parameter_values(method.create_classifier())
    if not parameter_values.keys() >= set(GridParameters._fields):
        raise InputError(f"{method.label} does not have the parameters alpha, beta and delta, which the search varies.")
    initial_parameters = GridParameters(*(parameter_values[name] for name in GridParameters._fields))
    faces = list(test_set.iter_occluded_faces(occlusion_ratio))
    # Raise here if the method rejects the gallery. Below, `InputError` only marks a grid point as invalid.
    method.fit_identifier(test_set.split.gallery_faces)
    runner = BatchRunner(progress, {method.name: (1 + len(BETAS) * (len(DELTAS) + len(ALPHAS))) * len(faces)})
    results: list[GridSearchResult] = []

    def evaluate_parameters(stage: int, parameters: GridParameters) -> GridSearchResult:
        candidate_method = method.replace_parameters(**parameters._asdict())
        accuracy: float | None
        try:
            predicted_people = runner.run_batches(
                method.name,
                partial(predict_people, candidate_method.fit_identifier(test_set.split.gallery_faces)),
                faces,
                "Searching",
            )
            accuracy = create_accuracy_point(test_set, candidate_method, occlusion_ratio, predicted_people).accuracy
        except InputError:
            accuracy = None
        results.append(GridSearchResult(stage, candidate_method, occlusion_ratio, parameters, accuracy))
        runner.mark_completed(method.name, len(results) * len(faces))
        return results[-1]

    yield evaluate_parameters(0, initial_parameters)
    for beta, delta in product(BETAS, DELTAS):
        yield evaluate_parameters(1, GridParameters(initial_parameters.alpha, beta, delta))
    best_delta = find_best_result(results).parameters.delta
    for beta, alpha in product(BETAS, ALPHAS):
        yield evaluate_parameters(2, GridParameters(alpha, beta, best_delta))
