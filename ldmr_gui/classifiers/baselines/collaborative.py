"""Collaborative representation and its variants: ridge regressions, each with a closed form."""

from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.baselines.base import CodingClassifier, CodingResult
from ldmr_gui.numerics.linalg import solve_ridge
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter

RIDGE_PENALTY_HELP = "λ in ‖y − Ax‖² + λ‖x‖²: a higher value spreads the coefficients over more images."
SINGULAR_GRAM_PENALTY = 1e-6  # selects the minimum-norm solution if gallery images are linearly dependent


@dataclass(kw_only=True, eq=False)
class LeastSquares(CodingClassifier):
    """Ordinary least squares over the whole gallery: min ‖y − Ax‖², scored by ‖y − A_c x_c‖."""

    margin_threshold = 0.45

    def _prepare_solver(self) -> None:
        self._projection = solve_ridge(self._gram, SINGULAR_GRAM_PENALTY, self._atoms).astype(np.float32)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x = probes @ self._projection.T
        return CodingResult(x, self._compute_residuals(probes, x))


@dataclass(kw_only=True, eq=False)
class CRC(CodingClassifier):
    """Collaborative representation classifier: x = (A'A + λI)⁻¹A'y, scored by ‖y − A_c x_c‖ / ‖x_c‖."""

    penalty: float = parameter(0.01, "Ridge penalty λ", RIDGE_PENALTY_HELP, 1e-6, 100)
    margin_threshold = 0.65

    def _prepare_solver(self) -> None:
        self._projection = solve_ridge(self._gram, self.penalty, self._atoms).astype(np.float32)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x = probes @ self._projection.T
        return CodingResult(x, self._divide_by_coefficient_norms(self._compute_residuals(probes, x), x))


@dataclass(kw_only=True, eq=False)
class WCRC(CodingClassifier):
    """Weighted CRC: the penalty on image i is multiplied by exp(‖y − a_i‖ / σ)."""

    penalty: float = parameter(0.001, "Ridge penalty λ", RIDGE_PENALTY_HELP, 1e-6, 100)
    sigma: float = parameter(
        0.4,
        "Kernel width σ",
        "σ in exp(‖y − aᵢ‖ / σ), the factor on image i's penalty: a lower value penalizes distant images more.",
        0.05,
        100,
    )
    margin_threshold = 0.61
    max_image_count = 2000

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        penalties = self.penalty * np.exp(self._compute_distances(probes) / self.sigma)
        correlations = probes @ self._atoms.T
        x = np.array(
            [
                solve_ridge(self._gram, penalty, correlation)
                for penalty, correlation in zip(penalties, correlations, strict=True)
            ]
        )
        return CodingResult(x, self._divide_by_coefficient_norms(self._compute_residuals(probes, x), x))


@dataclass(kw_only=True, eq=False)
class ProCRC(CodingClassifier):
    """Probabilistic CRC: min ‖y − Ax‖² + λ‖x‖² + γ Σ‖Ax − A_c x_c‖², scored by ‖Ax − A_c x_c‖."""

    penalty: float = parameter(0.01, "Ridge penalty λ", RIDGE_PENALTY_HELP, 1e-6, 100)
    gamma: float = parameter(
        0.001,
        "Class penalty γ",
        "γ in the term γ Σ‖Ax − Aᵢxᵢ‖², which pulls each class's component toward the whole reconstruction.",
        0,
        10,
    )
    margin_threshold = 0.39

    def _prepare_solver(self) -> None:
        is_same_class = self.class_indices_[:, None] == self.class_indices_
        system_matrix = self._gram * (1 + self.gamma * (len(self.people_) - 2 + is_same_class))
        self._projection = solve_ridge(system_matrix, self.penalty, self._atoms).astype(np.float32)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x = probes @ self._projection.T
        return CodingResult(x, self._compute_residuals(x @ self._atoms, x))


@dataclass(kw_only=True, eq=False)
class TPTSR(CodingClassifier):
    """Two-phase test sample representation, scored by ‖y − A_c x_c‖.

    It solves a ridge regression, then a second one over the fraction `kept` of images with the least ‖y − x_i a_i‖.
    """

    penalty: float = parameter(0.01, "Ridge penalty λ", RIDGE_PENALTY_HELP, 1e-6, 100)
    kept: float = parameter(
        0.1,
        "Selected fraction",
        "The fraction of gallery images, those with the least ‖y − xᵢaᵢ‖, that enters the second regression.",
        0.001,
        1,
    )
    margin_threshold = 0.41

    def _prepare_solver(self) -> None:
        self._projection = solve_ridge(self._gram, self.penalty, self._atoms).astype(np.float32)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        initial_x = probes @ self._projection.T
        correlations = probes @ self._atoms.T
        # ‖y − x_i a_i‖² without the constant ‖y‖².
        squared_errors = initial_x * (initial_x * np.diag(self._gram) - 2 * correlations)
        selected_count = max(2, round(self.kept * len(self._atoms)))
        x = np.zeros_like(initial_x)
        for probe_index, selected_indices in enumerate(np.argsort(squared_errors, axis=1)[:, :selected_count]):
            x[probe_index, selected_indices] = solve_ridge(
                self._gram[np.ix_(selected_indices, selected_indices)],
                self.penalty,
                correlations[probe_index, selected_indices],
            )
        return CodingResult(x, self._compute_residuals(probes, x))
