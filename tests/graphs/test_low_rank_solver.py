"""Tests of the low-rank solvers against a general optimizer and a literal implementation of the SPLRR paper."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

from ldmr_gui import SPLRR
from ldmr_gui.evaluation.label_propagation import sample_labels
from ldmr_gui.graphs.convergence import ConvergenceMonitor
from ldmr_gui.graphs.features import normalize_columns
from ldmr_gui.graphs.laplacians import compute_affinity_laplacian, compute_repulsion_laplacian
from ldmr_gui.graphs.low_rank_solver import solve_structured_lrr
from ldmr_gui.graphs.neighbors import compute_squared_distances
from ldmr_gui.graphs.splrr_paper import LRR, PaperSPLRR
from ldmr_gui.imaging.pixels import resize_image
from ldmr_gui.utils.progress import NULL_PROGRESS

PAPER_REFERENCE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "reference_splrr.py"))


def generate_samples(feature_count, sample_count):
    rng = np.random.default_rng(feature_count)
    return normalize_columns(
        rng.normal(size=(feature_count, 3)) @ rng.normal(size=(3, sample_count))
        + 0.2 * rng.normal(size=(feature_count, sample_count))
    )


def compute_objective(z, x, lam, laplacian, smoothing=0.0):
    """Return the objective of eq. 8 with E eliminated, and its gradient. `smoothing` smooths both norms."""
    z = z.reshape(laplacian.shape)
    left, singular_values, right = np.linalg.svd(z)
    error = x - x @ z
    smoothed_values = np.hypot(singular_values, smoothing)
    smoothed_error = np.hypot(error, smoothing)
    value = smoothed_values.sum() + lam * smoothed_error.sum() + np.trace(z @ laplacian @ z.T)
    gradient = left * (singular_values / (smoothed_values + 1e-30)) @ right - lam * x.T @ (
        error / (smoothed_error + 1e-30)
    )
    return value, (gradient + 2 * z @ laplacian).ravel()


@pytest.mark.parametrize(("feature_count", "sample_count"), [(12, 9), (6, 10)])
def test_solve_structured_lrr_reaches_optimum_of_equation_8(feature_count, sample_count):
    x = generate_samples(feature_count, sample_count)
    laplacian = SPLRR(affinity_neighbours=2, repulsion_neighbours=4, beta=0.5).compute_laplacian(x)
    reference_z = np.zeros(sample_count * sample_count)
    for smoothing in 1e-1, 1e-2, 1e-3, 1e-4, 1e-5:
        reference_z = minimize(compute_objective, reference_z, (x, 0.3, laplacian, smoothing), "BFGS", jac=True).x
    monitor = ConvergenceMonitor(NULL_PROGRESS)
    z = solve_structured_lrr(x, 0.3, laplacian, 1e-7, 20_000, monitor)
    objective = compute_objective(z, x, 0.3, laplacian)[0]
    reference_objective = compute_objective(reference_z, x, 0.3, laplacian)[0]
    assert monitor.convergence.converged
    assert reference_objective - 1e-3 < objective < reference_objective + 1e-5
    np.testing.assert_allclose(z.ravel(), reference_z, atol=5e-3)


def test_default_tolerance_reaches_optimum_within_one_percent(demo_faces):
    graph = SPLRR().fit(demo_faces[0][:70])
    x = graph._samples
    laplacian = graph.compute_laplacian(graph._samples)
    optimal_z = solve_structured_lrr(x, 0.1, laplacian, 1e-4, 1000, ConvergenceMonitor(NULL_PROGRESS))
    assert (
        compute_objective(graph._coefficients, x, 0.1, laplacian)[0]
        < 1.01 * compute_objective(optimal_z, x, 0.1, laplacian)[0]
    )


def test_laplacians_match_paper_reference():
    x = generate_samples(12, 30)
    for compute_laplacian, is_repulsion in (compute_affinity_laplacian, False), (compute_repulsion_laplacian, True):
        expected = PAPER_REFERENCE["compute_laplacian"](x, 4, is_repulsion)
        np.testing.assert_allclose(compute_laplacian(compute_squared_distances(x), 4, 0.1), expected, rtol=1e-6)


def compute_relative_difference(graph, other_graph):
    return np.linalg.norm(graph.weights_ - other_graph.weights_) / np.linalg.norm(graph.weights_)


@pytest.mark.parametrize(
    "parameters", [{"alpha": 0}, {"beta": 0}, {"affinity_neighbours": 12}, {"repulsion_neighbours": 2}], ids=str
)
def test_laplacian_parameters_change_weights(demo_faces, parameters):
    images = demo_faces[0][:56]
    assert compute_relative_difference(SPLRR(beta=1).fit(images), SPLRR(**{"beta": 1} | parameters).fit(images)) > 0.02


@pytest.mark.parametrize(("graph_class", "is_sensitive"), [(SPLRR, True), (PaperSPLRR, False)])
def test_laplacian_permutation_changes_splrr_but_not_paper_splrr(demo_faces, graph_class, is_sensitive):
    images = demo_faces[0][:56]
    order = np.random.default_rng(0).permutation(56)

    class PermutedLaplacianGraph(graph_class):
        def compute_laplacian(self, samples):
            return super().compute_laplacian(samples)[np.ix_(order, order)]

    difference = compute_relative_difference(
        graph_class(kernel_width=1).fit(images), PermutedLaplacianGraph(kernel_width=1).fit(images)
    )
    assert difference > 0.05 if is_sensitive else difference < 1e-3


def test_paper_splrr_matches_reference_weights_and_labels(demo_faces):
    images = np.array([resize_image(image, (32, 32)) for image in demo_faces[0][:49]])
    people = demo_faces[1][:49]
    graph = PaperSPLRR().fit(images)
    expected_weights = PAPER_REFERENCE["build_weight_matrix"](images)
    assert np.linalg.norm(graph.weights_ - expected_weights) < 0.1 * np.linalg.norm(expected_weights)
    names = [name if index % 7 < 1 + index // 14 else None for index, name in enumerate(people)]
    labeling = graph.spread(names)
    expected = PAPER_REFERENCE["propagate_labels"](graph.weights_, names)
    assert labeling.is_right(expected)[labeling.is_reachable & ~labeling.is_seed].all()
    assert list(labeling.is_reachable) == [name is not None for name in expected]


def test_lrr_equals_paper_splrr_without_laplacians(demo_faces):
    images = demo_faces[0][:28]
    names = sample_labels(demo_faces[1][:28], 0.3, 0)
    lrr_graph = LRR().fit(images)
    splrr_graph = PaperSPLRR(lam=0.1, alpha=0, beta=0, kernel_width=1).fit(images)
    np.testing.assert_allclose(lrr_graph.weights_, splrr_graph.weights_)
    assert lrr_graph.spread(names).names == splrr_graph.spread(names).names


def test_splrr_reports_nonconvergence_at_iteration_limit(demo_faces):
    convergence = SPLRR(max_iterations=2).fit(demo_faces[0][:14]).convergence_
    assert not convergence.converged
    assert len(convergence.history) == 2
