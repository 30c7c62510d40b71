"""The LDMR model (Zhang et al., eq. 14 with eq. 25), solved in an orthonormal basis of each class's images.

    min ‖mat(y − Dx)‖_* + α/2 Σ w_i ‖D_i x_i‖² + β/2 Σ_{i≠j} (w_i D_i x_i)'(w_j D_j x_j)

The model depends on x only through the components D_i x_i. In that basis the α term is diagonal, duplicate images
are eliminated, single precision is sufficient, and all probes share one inverse, where the paper needs one per probe.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from ldmr_gui.numerics.linalg import compute_group_layout
from ldmr_gui.numerics.nuclear_regression import (
    InitialState,
    RegressionResult,
    StoppingCriteria,
    find_two_lowest_residuals,
    solve_nuclear_regression,
)
from ldmr_gui.numerics.proximal import compute_nuclear_norm
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.concurrency import iter_batches, map_pair
from ldmr_gui.utils.errors import InputError

RANK_TOLERANCE = 1e-9  # relative to a class's largest squared singular value
PROXIMAL_WEIGHT = 1e-4  # makes a singular, semidefinite x update invertible without changing the optimum
IMAGE_BATCH_SIZE = 64
NORM_BATCH_SIZE = 24  # large enough for NumPy to release the GIL, and small enough to fit in the CPU cache


@dataclass(frozen=True)
class LdmrSettings:
    """The model's weights `alpha` and `beta`, the `ridge` penalty, and the ADMM penalty parameter `rho`."""

    alpha: float
    beta: float
    delta: float
    """The bandwidth of the class weights. Infinity makes them equal."""
    ridge: float
    rho: float
    stopping_criteria: StoppingCriteria
    subtract_min_distance: bool = False
    """True for eq. 12 as printed. False for the authors' code, which only divides by the largest distance."""
    start: str = "fitted"
    """The initial x: "fitted" (least squares with the model's penalties), "ridge" (Algorithm 1's) or "zero"."""


class _SolveOptions(NamedTuple):
    stopping_criteria: StoppingCriteria
    record_iterates: bool
    single_precision: bool


class LdmrSolver:
    """A solver for one gallery.

    `images` has shape (image_count, height, width), and is solved fastest if height ≥ width. `class_indices` has
    shape (image_count,) and holds each image's class, numbered from 0.
    """

    def __init__(self, images: FloatArray, class_indices: IndexArray, settings: LdmrSettings) -> None:
        self.settings = settings
        self.image_shape = images.shape[1:]
        self.class_count = int(class_indices.max()) + 1
        self._atoms, self._basis_to_images, squared_singular_values, self._class_indices = _orthonormalize_classes(
            images.reshape(len(images), -1), class_indices
        )
        self._class_offsets = np.searchsorted(self._class_indices, np.arange(self.class_count + 1))
        self._gram = self._atoms @ self._atoms.T
        self._ridge_inverse = np.linalg.inv(self._gram + np.diag(settings.ridge / squared_singular_values + 1e-7))

    def solve_probes(
        self, probes: FloatArray, record_iterates: bool = False, single_precision: bool = False
    ) -> list[LdmrSolution]:
        """Return a solution for each of `probes`, which has shape (probe_count, height, width).

        `record_iterates` enables `LdmrSolution.compute_steps`. For `single_precision`, see the `proximal` module.
        """
        options = _SolveOptions(self.settings.stopping_criteria, record_iterates, single_precision)
        probes = probes.astype(np.float32, copy=False)
        flat_probes = probes.reshape(len(probes), -1)
        projections = flat_probes @ self._atoms.T
        weights = self._compute_class_weights(flat_probes, projections)
        shared_inverse = self._shared_inverse
        if shared_inverse is not None:
            initial_state = self._create_initial_state(projections, shared_inverse)
            return self._run_admm(probes, initial_state, weights, shared_inverse, options)
        solutions = []
        for row, inverse in enumerate(map(self._compute_probe_inverse, weights)):
            initial_state = self._create_initial_state(projections[[row]], inverse)
            solutions += self._run_admm(probes[[row]], initial_state, weights[[row]], inverse, options)
        return solutions

    def refine_solution(self, solution: LdmrSolution, stopping_criteria: StoppingCriteria) -> LdmrSolution:
        """Resume the iteration of `solution` until `stopping_criteria`, whose limit includes earlier iterations."""
        weights = solution.weights
        regression = solution.regression
        inverse = self._compute_probe_inverse(weights) if self._shared_inverse is None else self._shared_inverse
        initial_state = InitialState(regression.coefficients[None], regression.multiplier[None])
        remaining_criteria = replace(
            stopping_criteria, max_iterations=stopping_criteria.max_iterations - len(regression.history)
        )
        if remaining_criteria.max_iterations < 1:
            return solution
        options = _SolveOptions(remaining_criteria, bool(regression.iterates), solution.single_precision)
        (resumed_solution,) = self._run_admm(solution.probe[None], initial_state, weights[None], inverse, options)
        continuation = resumed_solution.regression
        history = np.vstack([regression.history, continuation.history])
        iterates = regression.iterates + continuation.iterates[1:]
        return replace(solution, regression=replace(continuation, history=history, iterates=iterates))

    def _create_initial_state(self, projections: FloatArray, inverse: FloatArray) -> InitialState:
        coefficients = projections @ (self._ridge_inverse if self.settings.start == "ridge" else inverse)
        return InitialState(coefficients * 0 if self.settings.start == "zero" else coefficients)

    def _run_admm(
        self,
        probes: FloatArray,
        initial_state: InitialState,
        weights: FloatArray,
        inverse: FloatArray,
        options: _SolveOptions,
    ) -> list[LdmrSolution]:
        settings = self.settings
        w = weights[:, self._class_indices].astype(np.float32)
        diagonal = (settings.alpha * w - settings.beta * w * w) / settings.rho
        coupling = settings.beta / settings.rho * w

        def compute_penalty_gradient(x: FloatArray, rows: IndexArray) -> FloatArray:
            return diagonal[rows] * x + coupling[rows] * ((w[rows] * x) @ self._gram)

        try:
            with np.errstate(over="raise", invalid="raise"):
                regressions = solve_nuclear_regression(
                    probes, self._atoms, initial_state, inverse, compute_penalty_gradient, settings.rho, *options
                )
        except FloatingPointError:
            raise self._create_indefinite_error() from None
        return [
            LdmrSolution(self, probe, regression, probe_weights, options.single_precision)
            for probe, regression, probe_weights in zip(probes, regressions, weights, strict=True)
        ]

    def _compute_class_weights(self, flat_probes: FloatArray, projections: FloatArray) -> FloatArray:
        """Return the weights (probe_count, class_count) of eq. 10 to 12, from each class's ridge residual."""
        x = projections @ self._ridge_inverse
        squared_distances = np.vecdot(flat_probes, flat_probes)[:, None] + self._sum_by_class(x * (x - 2 * projections))
        distances = np.sqrt(np.maximum(squared_distances, 0))
        if self.settings.subtract_min_distance:
            distances -= distances.min(1, keepdims=True)
        return np.exp(distances / (distances.max(1, keepdims=True) + 1e-20) / self.settings.delta)

    @cached_property
    def _shared_inverse(self) -> FloatArray | None:
        """The inverse of an upper bound on every probe's x update matrix.

        It is None if the bound is loose or the model may be indefinite.
        """
        settings = self.settings
        max_weight = np.exp(1 / settings.delta)
        if settings.delta < 1 or settings.alpha < 2 * settings.beta * max_weight or not settings.alpha:
            return None
        diagonal = settings.alpha * max_weight + 2 * settings.beta * (max_weight - 1) ** 2 * self.class_count
        matrix = (settings.rho + 2 * settings.beta * max_weight**2) * self._gram.astype(np.float64)
        return self._invert_system(matrix, diagonal)

    def _compute_probe_inverse(self, weights: FloatArray) -> FloatArray:
        """Return the inverse of the x update matrix for one probe's class `weights`."""
        settings = self.settings
        w = weights[self._class_indices]
        matrix = (settings.rho + settings.beta * np.outer(w, w)) * self._gram
        return self._invert_system(matrix, settings.alpha * w - settings.beta * w * w)

    def _invert_system(self, matrix: FloatArray, diagonal: FloatArray | float) -> FloatArray:
        matrix = matrix / self.settings.rho
        matrix[np.diag_indices_from(matrix)] += diagonal / self.settings.rho + PROXIMAL_WEIGHT
        if np.min(diagonal) < 0:
            try:
                np.linalg.cholesky(matrix)
            except np.linalg.LinAlgError:
                raise self._create_indefinite_error() from None
        return np.linalg.inv(matrix).astype(np.float32)

    def _create_indefinite_error(self) -> InputError:
        settings = self.settings
        return InputError(
            f"With alpha {settings.alpha:g}, beta {settings.beta:g} and delta {settings.delta:g} the problem "
            "is indefinite and has no minimum. Raise alpha or delta, or lower beta."
        )

    def _compute_components(self, x: FloatArray, start_class: int, stop_class: int) -> FloatArray:
        """Return mat(D_i x_i) for a range of classes, with shape (stop_class − start_class, height, width).

        Consecutive classes with equal atom counts share one product, because each call may have to wait for the GIL.
        """
        offsets = self._class_offsets[start_class : stop_class + 1].tolist()
        components = []
        start = offsets[0]
        for atom_count, classes in groupby(end - begin for begin, end in pairwise(offsets)):
            stop = start + atom_count * len(list(classes))
            atoms = self._atoms[start:stop].reshape(-1, atom_count, self._atoms.shape[1])
            components.append(x[start:stop].reshape(-1, 1, atom_count) @ atoms)
            start = stop
        return np.concatenate(components).reshape(-1, *self.image_shape)

    def _sum_by_class(self, values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, self._class_offsets[:-1], axis=-1)


def _orthonormalize_classes(
    images: FloatArray, class_indices: IndexArray
) -> tuple[FloatArray, FloatArray, FloatArray, IndexArray]:
    """Return an orthonormal basis of each class's `images` (image_count, pixel_count), with at least one atom each.

    The results are the atoms (atom_count, pixel_count), their coefficients over `images` (atom_count, image_count),
    their squared singular values, and their class indices. Classes of equal size are batched, because each NumPy call
    may have to wait for the GIL.
    """
    order, starts, class_sizes = compute_group_layout(class_indices)
    atoms = np.empty(images.shape, np.float32)
    basis_to_images = np.zeros((len(images), len(images)), np.float32)
    squared_singular_values = np.empty(len(images))
    is_retained = np.empty(len(images), bool)
    for class_size in set(class_sizes.tolist()):
        for batch_starts in iter_batches(starts[class_sizes == class_size], max(IMAGE_BATCH_SIZE // class_size, 1)):
            rows = np.add.outer(batch_starts, np.arange(class_size))
            image_indices = order[rows]
            class_images = images[image_indices].astype(np.float64)
            eigenvalues, eigenvectors = np.linalg.eigh(class_images @ class_images.mT)
            eigenvalues = np.maximum(eigenvalues, 1e-12)
            squared_singular_values[rows] = eigenvalues
            is_retained[rows] = eigenvalues >= RANK_TOLERANCE * eigenvalues[:, -1:]
            batch_basis = eigenvectors.mT / np.sqrt(eigenvalues)[..., None]
            basis_to_images[rows[..., None], image_indices[:, None]] = batch_basis
            atoms[rows] = batch_basis @ class_images
    return (
        atoms if is_retained.all() else atoms[is_retained],
        basis_to_images[is_retained],
        squared_singular_values[is_retained],
        class_indices[order][is_retained],
    )


class SolverStep(NamedTuple):
    """The solver's state at the start, or after one iteration."""

    reconstruction: FloatArray
    error: FloatArray
    """The low-rank variable, which converges to probe − reconstruction."""
    objective: float
    leader: int
    """The index of the class with the lowest residual at this step."""


@dataclass(frozen=True)
class LdmrSolution:
    """The solution for one `probe` (height, width), with its class `weights` (class_count,)."""

    solver: LdmrSolver
    probe: FloatArray
    regression: RegressionResult
    weights: FloatArray
    single_precision: bool

    @property
    def coefficients(self) -> FloatArray:
        """One coefficient per gallery image; the minimum-norm vector if a class's images are linearly dependent."""
        return self.regression.coefficients @ self.solver._basis_to_images

    def compute_component(self, class_index: int) -> FloatArray:
        """Return the class's part of the reconstruction, mat(D_i x_i), with shape (height, width)."""
        return self.solver._compute_components(self.regression.coefficients, class_index, class_index + 1)[0]

    def compute_component_sizes(self) -> FloatArray:
        """Return ‖D_i x_i‖ for every class, with shape (class_count,)."""
        return np.sqrt(self.solver._sum_by_class(self.regression.coefficients**2))

    def compute_residual(self, class_index: int) -> float:
        """Return the class's residual, ‖mat(Dx − D_i x_i)‖_*."""
        return float(compute_nuclear_norm(self.regression.reconstruction - self.compute_component(class_index)))

    def compute_residuals(self, use_second_thread: bool = False) -> FloatArray:
        """Return the residual of every class, with shape (class_count,)."""
        class_indices = range(self.solver.class_count)
        if use_second_thread:
            halves = class_indices[: len(class_indices) // 2], class_indices[len(class_indices) // 2 :]
            return np.concatenate(map_pair(self._compute_class_residuals, *halves))
        return self._compute_class_residuals(class_indices)

    def _compute_class_residuals(self, class_indices: range) -> FloatArray:
        residuals: list[float] = []
        for class_batch in iter_batches(class_indices, NORM_BATCH_SIZE):
            components = self.solver._compute_components(
                self.regression.coefficients, class_batch[0], class_batch[-1] + 1
            )
            residuals.extend(compute_nuclear_norm(self.regression.reconstruction - components, self.single_precision))
        return np.array(residuals)

    def compute_objective(self) -> float:
        """Return the value of the model's objective function at this solution."""
        settings = self.solver.settings
        x = self.regression.coefficients
        w = self.weights[self.solver._class_indices]
        overlap = (w * x) @ self.solver._gram @ (w * x) - (w * x) @ (w * x)
        return float(
            compute_nuclear_norm(self.probe - self.regression.reconstruction)
            + (settings.alpha * w @ x**2 + settings.beta * overlap) / 2
        )

    def compute_steps(self) -> list[SolverStep]:
        """Return the initial state and the state after each iteration, or nothing without `record_iterates`."""
        steps = []
        for x, reconstruction, error in self.regression.iterates:
            step_solution = replace(
                self, regression=replace(self.regression, coefficients=x, reconstruction=reconstruction)
            )
            _, best_class_index = step_solution.two_lowest_residuals[0]
            steps.append(SolverStep(reconstruction, error, step_solution.compute_objective(), best_class_index))
        return steps

    @cached_property
    def two_lowest_residuals(self) -> list[tuple[float, int]]:
        """The (residual, class index) pairs of the two best classes, in ascending order."""
        return find_two_lowest_residuals(
            self.regression, self.solver._atoms, self.solver._class_indices, self.compute_residual
        )
