"""Classifiers with an L1 loss on the error e = y − Ax, which is robust to sparse pixel corruption."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ldmr_gui.classifiers.baselines.base import EPSILON, CodingClassifier, CodingResult
from ldmr_gui.numerics.l1_regression import L1Regression
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter


@dataclass(kw_only=True, eq=False)
class L1LossClassifier(CodingClassifier):
    """Base class of classifiers that minimize ‖e‖₁ plus a penalty on x."""

    tolerance: float = parameter(
        1e-3, "Tolerance ε", "The solver stops when its constraints, such as y = Ax + e, hold to within ε.", 1e-6, 1
    )

    @abstractmethod
    def _apply_proximal_operator(self, x: FloatArray, step: float) -> FloatArray:
        """Return the proximal operator of `step` times the penalty, at `x` of shape (probe_count, image_count)."""

    def _prepare_solver(self) -> None:
        self._regression = L1Regression(self._atoms, self._gram, self._apply_proximal_operator)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        x, converged = self._regression.solve_probes(probes, self.tolerance)
        return CodingResult(x, self._compute_residuals(x @ self._atoms, x), converged)


@dataclass(kw_only=True, eq=False)
class CSC(L1LossClassifier):
    """Class-wise sparse classifier: min ‖e‖₁ + λ Σ‖x_c‖, scored by ‖y − e − A_c x_c‖."""

    penalty: float = parameter(
        0.3,
        "Group penalty λ",
        "λ in min ‖e‖₁ + λ Σ‖xᵢ‖, summed over classes: a higher value selects fewer classes.",
        1e-4,
        20,
    )
    margin_threshold = 0.55

    def _apply_proximal_operator(self, x: FloatArray, step: float) -> FloatArray:
        class_norms = np.sqrt(self._sum_by_class(x * x)).astype(x.dtype)
        return x * np.maximum(1 - self.penalty * step / np.maximum(class_norms, EPSILON), 0)[:, self.class_indices_]


@dataclass(kw_only=True, eq=False)
class RCRC(L1LossClassifier):
    """Robust CRC: min ‖e‖₁ + λ‖x‖², scored by ‖y − e − A_c x_c‖ / ‖x_c‖."""

    penalty: float = parameter(
        0.3,
        "Ridge penalty λ",
        "λ in min ‖e‖₁ + λ‖x‖²: a higher value spreads the coefficients over more images.",
        1e-4,
        100,
    )
    margin_threshold = 0.68

    def _apply_proximal_operator(self, x: FloatArray, step: float) -> FloatArray:
        return x / (1 + 2 * self.penalty * step)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        coding = super()._encode_probes(probes)
        return coding._replace(scores=self._divide_by_coefficient_norms(coding.scores, coding.coefficients))
