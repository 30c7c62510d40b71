"""Structure preserving low-rank representation (SPLRR), solving the paper's eq. 8 without its relaxation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ldmr_gui.graphs.base import Graph, create_features_parameter
from ldmr_gui.graphs.convergence import ConvergenceMonitor
from ldmr_gui.graphs.features import normalize_columns
from ldmr_gui.graphs.label_propagation import LabelPropagation
from ldmr_gui.graphs.laplacians import compute_affinity_laplacian, compute_repulsion_laplacian
from ldmr_gui.graphs.low_rank_solver import solve_structured_lrr
from ldmr_gui.graphs.neighbors import compute_squared_distances, find_nearest_neighbors, scatter_to_columns
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.parameters import parameter


def create_lambda_parameter(default: float) -> Any:
    """Return the dataclass field of `lam`, the weight of the sparse error."""
    return parameter(
        default,
        "Error weight λ",
        "λ in ‖Z‖* + λ‖E‖₁ (eq. 3, 8): a lower value gives a larger error E and a lower rank of Z.",
        0.001,
        10,
    )


def create_kernel_width_parameter(default: float) -> Any:
    """Return the dataclass field of `kernel_width`, which scales the heat kernel."""
    return parameter(
        default,
        "Kernel width",
        "A factor on t in the heat kernel exp(−‖xᵢ − xⱼ‖² / 2t²) of both Laplacians (eq. 5, 7); the paper's is 0.1.",
        0.01,
        10,
    )


def create_tolerance_parameter(default: float) -> Any:
    """Return the dataclass field of `tolerance`, the bound on the solver's relative residuals."""
    return parameter(
        default,
        "Tolerance ε",
        "The solver stops when the relative residuals of X = XZ + E and Z = J (eq. 9) are below ε.",
        1e-5,
        0.5,
    )


@dataclass(kw_only=True, eq=False)
class LowRankGraph(Graph):
    """Base class of graphs that decompose the samples as X = XZ + E, with Z low-rank and E sparse."""

    is_low_rank: ClassVar[bool] = True

    lam: float = create_lambda_parameter(0.1)


@dataclass(kw_only=True, eq=False)
class StructuredGraph(LowRankGraph):
    """A low-rank graph with the paper's two Laplacians."""

    alpha: float = parameter(
        0.9,
        "Affinity weight α",
        "α in the local affinity term α tr(Z L₁ Zᵀ) (eq. 8), which gives neighbors similar coefficients.",
        0,
        100,
    )
    beta: float = parameter(0.1, "Repulsion weight β", "β in the distant repulsion term β tr(Z L₂ Zᵀ) (eq. 8).", 0, 100)
    affinity_neighbours: int = parameter(
        4,
        "Affinity neighbors k₁",
        "The number k₁ of each face's nearest neighbors in the Laplacian L₁ (eq. 5).",
        1,
        200,
    )
    repulsion_neighbours: int = parameter(
        20,
        "Repulsion neighbors k₂",
        "The number k₂ of each face's nearest neighbors in the Laplacian L₂ (eq. 7).",
        1,
        200,
    )
    kernel_width: float = create_kernel_width_parameter(1.0)

    def compute_laplacian(self, samples: FloatArray) -> FloatArray:
        """Return αL1 + βL2, with shape (node_count, node_count), for `samples` of shape (feature_count, node_count)."""
        distances = compute_squared_distances(samples)
        affinity = compute_affinity_laplacian(distances, self.affinity_neighbours, self.kernel_width)
        repulsion = compute_repulsion_laplacian(distances, self.repulsion_neighbours, self.kernel_width)
        return self.alpha * affinity + self.beta * repulsion


@dataclass(kw_only=True, eq=False)
class SPLRR(StructuredGraph):
    """The SPLRR graph (eq. 8): min ‖Z‖_* + λ‖E‖₁ + α tr(Z L1 Z') + β tr(Z L2 Z'), subject to X = XZ + E."""

    propagation: ClassVar[LabelPropagation] = LabelPropagation(fidelity=0.05, min_score_fraction=0.25)

    features: str = create_features_parameter("auto")
    edges: int = parameter(
        6, "Edges per face", "The number of largest coefficients that sparsification keeps in each column of Z.", 1, 100
    )
    tolerance: float = create_tolerance_parameter(0.02)
    max_iterations: int = parameter(
        100,
        "Maximum iterations",
        "The solver stops after this many iterations, even if it has not converged.",
        1,
        10_000,
    )

    def _compute_coefficients(self, samples: FloatArray, monitor: ConvergenceMonitor) -> FloatArray:
        laplacian = self.compute_laplacian(samples)
        return solve_structured_lrr(samples, self.lam, laplacian, self.tolerance, self.max_iterations, monitor)

    def _sparsify_coefficients(self, coefficients: FloatArray) -> FloatArray:
        neighbor_indices = find_nearest_neighbors(-coefficients.T, self.edges)
        edge_weights = np.maximum(np.take_along_axis(coefficients.T, neighbor_indices, axis=1), 0)
        # Squaring suppresses the weakest edges, which lead to other people if a person has few images.
        return normalize_columns(scatter_to_columns(edge_weights**2, neighbor_indices))
