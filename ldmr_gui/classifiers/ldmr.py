"""LDMR as published: Zhang et al., "Locality-Constrained Discriminative Matrix Regression"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ldmr_gui.classifiers.base import BaseClassifier, BatchClassifier
from ldmr_gui.classifiers.confidence import compute_margin_confidence
from ldmr_gui.classifiers.result import Result
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.numerics.ldmr_solver import LdmrSettings, LdmrSolution, LdmrSolver, SolverStep
from ldmr_gui.numerics.nuclear_regression import StoppingCriteria
from ldmr_gui.utils.array_types import FloatArray, GrayImage
from ldmr_gui.utils.concurrency import single_threaded_blas
from ldmr_gui.utils.parameters import copy_with_parameters, parameter

NEAR_TIE_MARGIN = 0.003  # a relative margin that further iterations could still reverse
NEAR_TIE_TOLERANCE_DIVISOR = 10


@dataclass(kw_only=True, eq=False)
class BaseLDMR(BaseClassifier):
    """The hyperparameters that `LDMR` and `RobustLDMR` share."""

    alpha: float = parameter(
        0.5,
        "Locality weight α",
        "α in the term α/2 Σ wᵢ‖Dᵢxᵢ‖² (eq. 14), which penalizes each class's component by its class weight wᵢ.",
        0,
        100,
    )
    beta: float = parameter(
        0.001,
        "Discrimination weight β",
        "β in the term β/2 Σ (wᵢDᵢxᵢ)ᵀ(wⱼDⱼxⱼ) over i ≠ j (eq. 14, 25), which penalizes correlation between classes.",
        0,
        10,
    )
    delta: float = parameter(
        2.0,
        "Bandwidth δ",
        "δ in the class weight wᵢ = exp(dist(y, Sᵢ) / δ) (eq. 12): a lower value penalizes distant classes more.",
        0.1,
        100,
    )


@dataclass(kw_only=True, eq=False)
class LDMR(BaseLDMR, BatchClassifier):
    """The paper's Algorithm 1 on raw pixels, with defaults that reproduce its results."""

    margin_threshold: ClassVar[float] = 0.05

    ridge: float = parameter(
        0.01,
        "Ridge penalty λ",
        "λ in x = (DᵀD + λI)⁻¹Dᵀy, the ridge regression that sets the class weights (Algorithm 1, step 1).",
        1e-6,
        100,
    )
    rho: float = parameter(
        1.0,
        "ADMM penalty ρ",
        "ρ in the augmented Lagrangian's term ρ/2 ‖y − Dx − e‖² (eq. 16), which changes the speed, not the optimum.",
        0.01,
        100,
    )
    weighting: str = parameter(
        "authors",
        "Class weights w",
        "dist(y, Sᵢ) is rᵢ / max r in the authors' code, which reproduces the paper, and (rᵢ − min r) / (max r − "
        "min r) in eq. 12.",
        choices=("authors", "eq12"),
    )
    start: str = parameter(
        "fitted",
        "Initialization x⁰",
        "The solver's initial x: least squares with the model's penalties (fitted), the paper's ridge regression "
        "(Algorithm 1, step 4), or zero.",
        choices=("fitted", "ridge", "zero"),
    )
    tolerance: float = parameter(
        0.03,
        "Step tolerance ε₁",
        "The solver stops only when ‖Δx‖ ≤ ε₁‖x‖, or a tenth of that if the two lowest residuals are close.",
        1e-7,
        1,
    )
    constraint_tolerance: float = parameter(
        0.08,
        "Constraint tolerance ε₂",
        "The solver stops only when ‖y − Dx − e‖ ≤ ε₂‖y‖ (the constraint of eq. 15).",
        1e-7,
        1,
    )
    max_iterations: int = parameter(
        100,
        "Maximum iterations",
        "The solver stops after this many iterations, even if it has not converged.",
        1,
        10_000,
    )
    height: int = parameter(48, "Image height", "The number of rows to which each face is resized.", 4, 192)
    width: int = parameter(42, "Image width", "The number of columns to which each face is resized.", 4, 192)
    every_residual: bool = True
    """If False, only the two lowest residuals are computed eagerly, and the rest on first access, in that thread."""

    def copy_with_models(self, models: Models) -> BaseClassifier:
        """Return an unfitted copy with `every_residual=False`, since a recognizer rarely reads all residuals."""
        return copy_with_parameters(super().copy_with_models(models), every_residual=False)

    def _create_settings(self) -> LdmrSettings:
        stopping_criteria = StoppingCriteria(self.tolerance, self.constraint_tolerance, self.max_iterations)
        uses_eq12 = self.weighting == "eq12"
        return LdmrSettings(
            self.alpha, self.beta, self.delta, self.ridge, self.rho, stopping_criteria, uses_eq12, self.start
        )

    def _fit(self, images: Sequence[GrayImage]) -> None:
        self._solver = LdmrSolver(
            stack_images(images, (self.height, self.width)), self.class_indices_, self._create_settings()
        )

    def steps(self, image: ArrayLike) -> list[SolverStep]:
        """Return the solver's state at the start and after each iteration. The last one is the result of `identify`."""
        solution = self.solve_with_iterates(image)
        with single_threaded_blas:
            return solution.compute_steps()

    def solve_with_iterates(self, image: ArrayLike) -> LdmrSolution:
        """Return the solution that `identify` decides by, with every iterate recorded."""
        gray_image = self._parse_image(image)
        with single_threaded_blas:
            (solution,) = self._solver.solve_probes(
                stack_images([gray_image], self._solver.image_shape), record_iterates=True, single_precision=True
            )
            return self._resolve_near_tie(solution)[0]

    def _identify(self, image: GrayImage) -> Result:
        (solution,) = self._solver.solve_probes(stack_images([image], self._solver.image_shape), single_precision=True)
        return self._create_result(*self._resolve_near_tie(solution, use_second_thread=True))

    def _identify_batch(self, images: Sequence[GrayImage]) -> list[Result]:
        solutions = self._solver.solve_probes(stack_images(images, self._solver.image_shape), single_precision=True)
        return [self._create_result(*self._resolve_near_tie(solution)) for solution in solutions]

    def _resolve_near_tie(
        self, solution: LdmrSolution, use_second_thread: bool = False
    ) -> tuple[LdmrSolution, FloatArray]:
        """Return `solution` and its residuals, solved to a tighter tolerance if the two lowest are nearly tied."""
        residuals = self._compute_residuals(solution, use_second_thread)
        if np.count_nonzero((1 - NEAR_TIE_MARGIN) * residuals < residuals.min()) < 2:
            return solution, residuals
        solution = self._solver.refine_solution(
            solution, self._solver.settings.stopping_criteria.tighten_tolerances(NEAR_TIE_TOLERANCE_DIVISOR)
        )
        return solution, self._compute_residuals(solution, use_second_thread)

    def _compute_residuals(self, solution: LdmrSolution, use_second_thread: bool) -> FloatArray:
        """Return the residuals, with shape (person_count,). Those that `every_residual=False` skips are infinite."""
        if self.every_residual:
            return solution.compute_residuals(use_second_thread)
        residuals = np.full(len(self.people_), np.inf)
        for residual, class_index in solution.two_lowest_residuals:
            residuals[class_index] = residual
        return residuals

    def _create_result(self, solution: LdmrSolution, residuals: FloatArray) -> Result:
        lowest_residuals = np.sort(residuals)[:2].tolist()
        deferred_solution = replace(solution, single_precision=False)  # the precision of `two_lowest_residuals`
        return Result(
            people=self.people_,
            best_index=int(residuals.argmin()),
            confidence=compute_margin_confidence(
                lowest_residuals, self.margin_threshold, solution.probe, solution.regression.reconstruction
            ),
            probe=solution.probe,
            reconstruction=solution.regression.reconstruction,
            coefficients=solution.coefficients,
            compute_residuals=(lambda: residuals) if self.every_residual else deferred_solution.compute_residuals,
            compute_component=solution.compute_component,
            compute_component_sizes=solution.compute_component_sizes,
            weights=solution.weights,
            history=solution.regression.history,
            converged=solution.regression.converged,
        )
