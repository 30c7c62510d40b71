"""Sparse representation and its variants: each is a lasso."""

from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.baselines.base import CodingClassifier, CodingResult
from ldmr_gui.numerics.lasso import Lasso
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter

SPARSITY_PENALTY_HELP = "λ in min ‖y − Ax‖² + λ‖x‖₁: a higher value selects fewer images."


@dataclass(kw_only=True, eq=False)
class SRC(CodingClassifier):
    """Sparse representation classifier: min ‖y − Ax‖² + λ‖x‖₁, scored by ‖y − A_c x_c‖."""

    penalty: float = parameter(0.001, "Sparsity penalty λ", SPARSITY_PENALTY_HELP, 1e-6, 1)
    tolerance: float = parameter(
        1e-3, "Tolerance ε", "The solver stops when the coefficients satisfy ‖Δx‖ ≤ ε‖x‖.", 1e-6, 1
    )
    margin_threshold = 0.44

    def _prepare_solver(self) -> None:
        self._lasso = Lasso(self._gram.astype(np.float32), self.penalty)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x, converged = self._solve_lasso(probes @ self._atoms.T)
        return CodingResult(x, self._compute_residuals(probes, x), converged)

    def _solve_lasso(self, correlations: FloatArray, weights: FloatArray | None = None) -> tuple[FloatArray, bool]:
        """Return the coefficients and whether they converged. All arrays have shape (probe_count, atom_count)."""
        solution = self._lasso.solve_targets(
            correlations.T, None if weights is None else weights.T, tolerance=self.tolerance
        )
        return solution.coefficients.T, solution.converged


@dataclass(kw_only=True, eq=False)
class WSRC(SRC):
    """Weighted SRC, scored by ‖y − A_c x_c‖² / ‖x_c‖.

    The penalty on image i is multiplied by exp(‖y − a_i‖ / σ).
    """

    sigma: float = parameter(
        1.5,
        "Kernel width σ",
        "σ in exp(‖y − aᵢ‖ / σ), the factor on image i's penalty: a lower value penalizes distant images more.",
        0.05,
        100,
    )
    margin_threshold = 0.83

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x, converged = self._solve_lasso(probes @ self._atoms.T, np.exp(self._compute_distances(probes) / self.sigma))
        return CodingResult(x, self._divide_by_coefficient_norms(self._compute_residuals(probes, x) ** 2, x), converged)


@dataclass(kw_only=True, eq=False)
class SLRC(SRC):
    """Superposed linear representation classifier, scored by ‖y − P_c a_c − Vb‖.

    It solves a lasso over the class means P and the deviations V from them.
    """

    penalty: float = parameter(0.005, "Sparsity penalty λ", SPARSITY_PENALTY_HELP, 1e-6, 1)
    margin_threshold = 0.47

    def _prepare_solver(self) -> None:
        membership = np.arange(len(self.people_))[:, None] == self.class_indices_
        mean_weights = membership / membership.sum(1, keepdims=True)
        mixing = np.vstack(
            [mean_weights, np.eye(len(self.class_indices_)) - mean_weights[self.class_indices_]]
        )  # [P V] = A mixing'
        self._lasso = Lasso((mixing @ self._gram @ mixing.T).astype(np.float32), self.penalty)
        self._mixing_matrix = mixing.astype(np.float32)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        coefficients, converged = self._solve_lasso(probes @ self._atoms.T @ self._mixing_matrix.T)
        person_count = len(self.people_)
        mean_coefficients = coefficients[:, :person_count] @ self._mixing_matrix[:person_count]
        deviation_coefficients = coefficients[:, person_count:] @ self._mixing_matrix[person_count:]
        scores = self._compute_residuals(probes - deviation_coefficients @ self._atoms, mean_coefficients)
        return CodingResult(mean_coefficients + deviation_coefficients, scores, converged)
