"""ADMM for  min ‖mat(y − Ax)‖_* + x'Px / 2,  the loop that LDMR and NMR share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ldmr_gui.numerics.proximal import compute_polar_factor, shrink_singular_values
from ldmr_gui.utils.array_types import FloatArray, IndexArray

RELAXATION = 1.8


@dataclass(frozen=True)
class StoppingCriteria:
    """The iteration stops when both tolerances are met, or after `max_iterations`."""

    step_tolerance: float
    """The change of x in one iteration, relative to x."""
    constraint_tolerance: float
    """‖y − Ax − e‖ relative to y."""
    max_iterations: int

    def tighten_tolerances(self, factor: float) -> StoppingCriteria:
        """Return a copy with both tolerances divided by `factor`."""
        return StoppingCriteria(self.step_tolerance / factor, self.constraint_tolerance / factor, self.max_iterations)


class InitialState(NamedTuple):
    """The initial `coefficients` (probe_count, atom_count) and scaled `multiplier` (probe_count, pixel_count)."""

    coefficients: FloatArray
    multiplier: FloatArray | float = 0.0


class AdmmIterate(NamedTuple):
    """One probe's `coefficients` (atom_count,), `reconstruction` and `error` (height, width) at one iteration."""

    coefficients: FloatArray
    reconstruction: FloatArray
    error: FloatArray
    """The low-rank variable e, which converges to y − Ax."""


@dataclass(frozen=True)
class RegressionResult:
    """One probe's final `coefficients` (atom_count,), `reconstruction` (height, width) and flat `multiplier`."""

    coefficients: FloatArray
    reconstruction: FloatArray
    multiplier: FloatArray
    history: FloatArray
    """Shape (iteration_count, 2): the relative constraint violation and step size of `StoppingCriteria`."""
    converged: bool
    iterates: tuple[AdmmIterate, ...] = ()
    """The initial state, then the state after each iteration. Empty without `record_iterates`."""


def solve_nuclear_regression(
    probes: FloatArray,
    atoms: FloatArray,
    initial_state: InitialState,
    inverse: FloatArray,
    penalty_gradient: Callable[[FloatArray, IndexArray], FloatArray],
    rho: float,
    stopping_criteria: StoppingCriteria,
    record_iterates: bool = False,
    single_precision: bool = False,
) -> list[RegressionResult]:
    """Return a result for each of `probes` (probe_count, height, width), over `atoms` (atom_count, height * width).

    `penalty_gradient(x, rows)` returns Px / rho for those rows of `probes`. `inverse` is the inverse of A'A + P / rho
    or of any upper bound on it. A bound gives the same optimum (proximal ADMM), so probes whose P differ can share it.
    """
    probe_count, *shape = probes.shape
    y = probes.reshape(probe_count, -1)
    active_rows = np.arange(probe_count)
    x = initial_state.coefficients.astype(atoms.dtype)
    residual = y - x @ atoms
    multiplier = np.zeros_like(residual) + initial_state.multiplier
    squared_probe_norms = np.vecdot(y, y) + 1e-20
    squared_history = np.zeros((stopping_criteria.max_iterations, 2, probe_count))
    results_by_row: dict[int, RegressionResult] = {}
    iterates: list[list[AdmmIterate]] = [[] for _ in range(probe_count)]

    def append_iterates(errors: FloatArray) -> None:
        for row, coefficients, probe_residual, error in zip(active_rows, x, residual, errors, strict=True):
            iterates[row].append(
                AdmmIterate(coefficients.copy(), (y[row] - probe_residual).reshape(shape), error.reshape(shape))
            )

    if record_iterates:
        append_iterates(residual.copy())
    for iteration in range(1, stopping_criteria.max_iterations + 1):
        error_matrices = shrink_singular_values((residual + multiplier).reshape(-1, *shape), 1 / rho, single_precision)
        error = error_matrices.reshape(residual.shape)
        violation = residual - error
        multiplier += RELAXATION * violation
        step = (multiplier @ atoms.T - penalty_gradient(x, active_rows)) @ inverse
        reconstruction_step = step @ atoms
        x += step
        residual -= reconstruction_step
        multiplier -= reconstruction_step
        if record_iterates:
            append_iterates(error)

        squared_violation = np.vecdot(violation, violation) / squared_probe_norms
        squared_step = np.vecdot(step, step) / (np.vecdot(x, x) + 1e-20)
        squared_history[iteration - 1][:, active_rows] = squared_violation, squared_step
        is_feasible = squared_violation <= stopping_criteria.constraint_tolerance**2
        has_converged = is_feasible & (squared_step <= stopping_criteria.step_tolerance**2)
        if has_converged.any() or iteration == stopping_criteria.max_iterations:
            is_finished = has_converged | (iteration == stopping_criteria.max_iterations)
            for active_index in np.flatnonzero(is_finished):
                row = int(active_rows[active_index])
                reconstruction = (y[row] - residual[active_index]).reshape(shape)
                history = np.sqrt(squared_history[:iteration, :, row])
                results_by_row[row] = RegressionResult(
                    coefficients=x[active_index].copy(),
                    reconstruction=reconstruction,
                    multiplier=multiplier[active_index].copy(),
                    history=history,
                    converged=bool(has_converged[active_index]),
                    iterates=tuple(iterates[row]),
                )
            if is_finished.all():
                break
            active_rows, x, residual, multiplier, squared_probe_norms = (
                array[~is_finished] for array in (active_rows, x, residual, multiplier, squared_probe_norms)
            )
    return [results_by_row[row] for row in range(probe_count)]


def find_two_lowest_residuals(
    regression: RegressionResult, atoms: FloatArray, class_indices: IndexArray, compute_residual: Callable[[int], float]
) -> list[tuple[float, int]]:
    """Return the two lowest (‖mat(Ax − A_c x_c)‖_*, class index c) pairs, in ascending order.

    The result is exact. Lower bounds from the reconstruction's polar factor avoid most calls of `compute_residual`.
    """
    class_projections = np.bincount(
        class_indices, (atoms @ compute_polar_factor(regression.reconstruction).ravel()) * regression.coefficients
    )
    lower_bounds = class_projections.sum() - class_projections
    lowest_pairs: list[tuple[float, int]] = []
    for class_index in np.argsort(lower_bounds).tolist():
        if len(lowest_pairs) == 2 and lower_bounds[class_index] > lowest_pairs[1][0]:
            break
        lowest_pairs = sorted([*lowest_pairs, (compute_residual(class_index), class_index)])[:2]
    return lowest_pairs
