"""The published LDMR's solution for one probe, broken down into the quantities of its objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ldmr_gui.classifiers.ldmr import LDMR
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.numerics.ldmr_solver import SolverStep
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import single_threaded_blas

MAX_SUMMAND_COUNT = 6
ENERGY_FRACTION = 0.9
MAX_LOW_RANK_FRACTION = 0.25  # of the full rank
# The nuclear norm relative to that of the shuffled pixels. It is about 0.4 for a solid block, and 1 for white noise.
MAX_LOW_RANK_RATIO = 0.6
MIN_UNSTRUCTURED_RATIO = 0.85
ZERO_ERROR_TOLERANCE = 0.5 / 255


class Spectrum:
    """The singular value decomposition of an `image` of shape (height, width)."""

    def __init__(self, image: FloatArray) -> None:
        self.image = image
        self._left_vectors, self.singular_values, self._right_vectors = np.linalg.svd(
            image.astype(float), full_matrices=False
        )

    @property
    def nuclear_norm(self) -> float:
        return float(self.singular_values.sum())

    @property
    def effective_rank(self) -> int:
        """The lowest rank whose approximation holds `ENERGY_FRACTION` of the energy."""
        energies = np.cumsum(self.singular_values**2)
        return int(np.searchsorted(energies, ENERGY_FRACTION * energies[-1])) + 1

    def compute_approximation(self, rank: int) -> FloatArray:
        """Return the truncated SVD of `image` with `rank` components, shape (height, width)."""
        return self._left_vectors[:, :rank] * self.singular_values[:rank] @ self._right_vectors[:rank]

    def compute_energy_fraction(self, rank: int) -> float:
        """Return the fraction of the squared Frobenius norm in the `rank` largest singular values."""
        squared_values = self.singular_values**2
        return float(squared_values[:rank].sum() / squared_values.sum()) if squared_values.any() else 1.0


class ErrorStructure(Enum):
    """How an error's spectrum compares with that of its own pixels in a random order."""

    ZERO = auto()
    OFFSET = auto()
    """Dominated by its mean, which has rank 1 in any order."""
    LOW_RANK = auto()
    PARTIAL = auto()
    UNSTRUCTURED = auto()


class ErrorSpectrum(Spectrum):
    """The spectrum of an error image. `shuffled` is that of the same pixels permuted, with equal l1 and l2 norms."""

    def __init__(self, error: FloatArray) -> None:
        super().__init__(error)
        self.shuffled = Spectrum(np.random.default_rng(0).permutation(error.ravel()).reshape(error.shape))

    @property
    def structure(self) -> ErrorStructure:
        if np.abs(self.image).max() < ZERO_ERROR_TOLERANCE:
            return ErrorStructure.ZERO
        ratio = self.nuclear_norm / self.shuffled.nuclear_norm
        if ratio >= MIN_UNSTRUCTURED_RATIO:
            return ErrorStructure.OFFSET if self.shuffled.effective_rank == 1 else ErrorStructure.UNSTRUCTURED
        has_low_rank = self.effective_rank <= MAX_LOW_RANK_FRACTION * len(self.singular_values)
        return ErrorStructure.LOW_RANK if has_low_rank and ratio <= MAX_LOW_RANK_RATIO else ErrorStructure.PARTIAL


class Summand(NamedTuple):
    """One gallery image of the weighted sum, as the solver received it, with shape (height, width)."""

    coefficient: float
    image: FloatArray
    person: str


@dataclass(frozen=True, eq=False)
class LdmrTrace:
    """One solution of ‖mat(y − Dx)‖_* + α/2 Σ w_i ‖D_i x_i‖² + β/2 Σ_{i≠j} (w_i D_i x_i)'(w_j D_j x_j).

    Images have shape (height, width). Per-person arrays have shape (person_count,), in the order of `people`.
    """

    people: Sequence[str]
    """In ascending order of residual."""
    probe: FloatArray
    reconstruction: FloatArray
    spectrum: ErrorSpectrum
    """Of the error y − Dx. The first term is its nuclear norm."""
    alpha_terms: FloatArray
    """Each person's part of the second term."""
    beta_terms: FloatArray
    """Each person's part of the third term. It is negative where their component cancels the others."""
    weights: FloatArray
    summands: Sequence[Summand]
    """The gallery images with the largest absolute coefficients, largest first."""
    image_count: int
    steps: Sequence[SolverStep]
    step_leaders: Sequence[str]
    """For each of `steps`, the person with the lowest residual."""
    history: FloatArray
    """As `Result.history`. Row i belongs to `steps[i + 1]`."""
    converged: bool

    @property
    def term_values(self) -> tuple[float, float, float]:
        """The three terms of the objective."""
        return self.spectrum.nuclear_norm, float(self.alpha_terms.sum()), float(self.beta_terms.sum())

    def compute_remainder(self, summand_count: int) -> FloatArray:
        """Return the reconstruction without its first `summand_count` summands."""
        return self.reconstruction - sum(
            summand.coefficient * summand.image for summand in self.summands[:summand_count]
        )


def trace_ldmr(ldmr: LDMR, entries: Sequence[Face], face: Face) -> LdmrTrace:
    """Solve for `face` with `ldmr`, which must have been fitted to `entries`."""
    solution = ldmr.solve_with_iterates(face.tight)
    with single_threaded_blas:
        order = np.argsort(solution.compute_residuals(), kind="stable").tolist()
        components = np.array([solution.compute_component(class_index).ravel() for class_index in order], float)
        weights = solution.weights[order].astype(float)
        weighted_components = weights[:, None] * components
        coefficients = solution.coefficients
        image_indices = np.argsort(-np.abs(coefficients), kind="stable")[:MAX_SUMMAND_COUNT].tolist()
        images = stack_images([entries[index].tight for index in image_indices], (ldmr.height, ldmr.width))
        reconstruction = solution.regression.reconstruction
        steps = solution.compute_steps()
        return LdmrTrace(
            people=[ldmr.people_[class_index] for class_index in order],
            probe=solution.probe,
            reconstruction=reconstruction,
            spectrum=ErrorSpectrum(solution.probe - reconstruction),
            alpha_terms=ldmr.alpha / 2 * np.vecdot(weighted_components, components),
            beta_terms=ldmr.beta / 2 * np.vecdot(weighted_components, weighted_components.sum(0) - weighted_components),
            weights=weights,
            summands=[
                Summand(float(coefficients[index]), image, entries[index].person)
                for index, image in zip(image_indices, images, strict=True)
            ],
            image_count=len(entries),
            steps=steps,
            step_leaders=[ldmr.people_[step.leader] for step in steps],
            history=solution.regression.history,
            converged=solution.regression.converged,
        )
