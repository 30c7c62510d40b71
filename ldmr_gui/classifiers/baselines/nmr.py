"""Nuclear-norm matrix regression, which LDMR builds on."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ldmr_gui.classifiers.baselines.base import CodingClassifier, CodingResult
from ldmr_gui.numerics.linalg import solve_ridge
from ldmr_gui.numerics.nuclear_regression import (
    InitialState,
    RegressionResult,
    StoppingCriteria,
    find_two_lowest_residuals,
    solve_nuclear_regression,
)
from ldmr_gui.numerics.proximal import compute_nuclear_norm
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter

ADMM_PENALTY = 1.0


@dataclass(kw_only=True, eq=False)
class NMR(CodingClassifier):
    """Nuclear-norm matrix regression on pixels in [0, 1].

    It minimizes ‖mat(y − Ax)‖_* + λ‖x‖² / 2, and scores by ‖mat(Ax − A_c x_c)‖_*.
    """

    penalty: float = parameter(
        1.0,
        "Ridge penalty λ",
        "λ in min ‖Mat(y − Ax)‖* + λ/2 ‖x‖²: a higher value spreads the coefficients over more images.",
        0.01,
        1000,
    )
    tolerance: float = parameter(
        0.007, "Tolerance ε", "The solver stops when ‖Δx‖ ≤ ε‖x‖ and ‖y − Ax − e‖ ≤ 3ε‖y‖.", 1e-6, 1
    )
    margin_threshold = 0.32
    normalizes_images = False

    def _prepare_solver(self) -> None:
        self._inverse = solve_ridge(self._gram, self.penalty / ADMM_PENALTY, np.eye(len(self._gram))).astype(np.float32)

    def _encode_probes(self, probes: FloatArray) -> CodingResult:
        batch_shape = (-1, self.height, self.width)
        regressions = solve_nuclear_regression(
            probes.reshape(batch_shape),
            self._atoms,
            InitialState(probes @ self._atoms.T @ self._inverse),
            self._inverse,
            lambda x, _: self.penalty / ADMM_PENALTY * x,
            ADMM_PENALTY,
            StoppingCriteria(self.tolerance, 3 * self.tolerance, 500),
            single_precision=True,
        )
        scores = np.full((len(regressions), len(self.people_)), np.inf)
        for probe_index, regression in enumerate(regressions):
            for residual, class_index in find_two_lowest_residuals(
                regression, self._atoms, self.class_indices_, partial(self._compute_class_residual, regression)
            ):
                scores[probe_index, class_index] = residual
        return CodingResult(
            np.array([regression.coefficients for regression in regressions]),
            scores,
            np.array([regression.converged for regression in regressions]),
            compute_all_scores=lambda probe_index: np.array(
                [
                    self._compute_class_residual(regressions[probe_index], class_index)
                    for class_index in range(len(scores[probe_index]))
                ]
            ),
        )

    def _compute_class_residual(self, regression: RegressionResult, class_index: int) -> float:
        members = self._class_members[class_index]
        component = (regression.coefficients[members] @ self._atoms[members]).reshape(regression.reconstruction.shape)
        return float(compute_nuclear_norm(regression.reconstruction - component))
