"""SPLRR by the paper's Algorithms 1 and 2 and eq. 15, and LRR, which is the same without the Laplacians."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ldmr_gui.graphs.convergence import ConvergenceMonitor
from ldmr_gui.graphs.features import normalize_columns
from ldmr_gui.graphs.label_propagation import LabelPropagation
from ldmr_gui.graphs.low_rank_solver import solve_bounded_lrr
from ldmr_gui.graphs.splrr import (
    LowRankGraph,
    StructuredGraph,
    create_kernel_width_parameter,
    create_lambda_parameter,
    create_tolerance_parameter,
)
from ldmr_gui.numerics.proximal import soft_threshold
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter

_MAX_ITERATIONS = 300  # mu has reached its maximum by then


@dataclass(kw_only=True, eq=False)
class LRR(LowRankGraph):
    """The low-rank representation graph (eq. 3): min ‖Z‖_* + λ‖E‖₁, subject to X = XZ + E."""

    theta: float = parameter(
        0.1,
        "Shrinkage θ",
        "θ in sign(z) max(|z| − θ, 0), which sparsifies each normalized column of Z (Algorithm 2).",
        0,
        0.9,
    )
    tolerance: float = create_tolerance_parameter(0.005)

    def _compute_structure_bound(self, samples: FloatArray) -> float:
        """Return the scalar a of eq. 11, which is 0 without Laplacians."""
        return 0

    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        return solve_bounded_lrr(
            samples, self.lam, self._compute_structure_bound(samples), self.tolerance, _MAX_ITERATIONS, monitor
        )

    def _sparsify_coefficients(self, coefficients: FloatArray) -> FloatArray:
        return soft_threshold(normalize_columns(coefficients), self.theta)


@dataclass(kw_only=True, eq=False)
class PaperSPLRR(LRR, StructuredGraph):
    """SPLRR by the paper's Algorithms 1 and 2.

    Eq. 11 reduces both Laplacians to one scalar, so unlike `SPLRR` this does not solve eq. 8.
    """

    propagation: ClassVar[LabelPropagation] = LabelPropagation(balance_exponent=0)

    lam: float = create_lambda_parameter(0.5)
    kernel_width: float = create_kernel_width_parameter(0.1)

    def _compute_structure_bound(self, samples: FloatArray) -> float:
        return float(np.linalg.norm(self.compute_laplacian(samples)))
