import numpy as np
import pytest
from scipy.optimize import nnls

from ldmr_gui.numerics.lasso import Lasso

TIGHT_CONVERGENCE = {"tolerance": 1e-9, "max_iterations": 50_000}


def create_problem(seed, row_count=20, column_count=30):
    rng = np.random.default_rng(seed)
    dictionary = rng.normal(size=(row_count, column_count))
    targets = rng.normal(size=(row_count, 4))
    return dictionary / np.linalg.norm(dictionary, axis=0), targets / np.linalg.norm(targets, axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_lasso_with_weights_satisfies_optimality_conditions(seed):
    atoms, y = create_problem(seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, (30, 4))
    x, _, converged = Lasso(atoms.T @ atoms, 0.05).solve_targets(atoms.T @ y, weights, **TIGHT_CONVERGENCE)
    subgradient = 2 * atoms.T @ (y - atoms @ x) / (0.05 * weights)
    assert converged
    assert 0 < np.count_nonzero(x) < x.size
    np.testing.assert_allclose(subgradient[x != 0], np.sign(x[x != 0]), atol=1e-5)
    assert np.abs(subgradient).max() <= 1 + 1e-5


def test_non_negative_lasso_without_penalty_matches_nnls():
    atoms, y = create_problem(0, row_count=40)
    x = Lasso(atoms.T @ atoms, 0, non_negative=True).solve_targets(atoms.T @ y, **TIGHT_CONVERGENCE).coefficients
    np.testing.assert_allclose(x.T, [nnls(atoms, target)[0] for target in y.T], atol=1e-6)


def test_infinite_weight_fixes_coefficient_at_zero():
    atoms, _ = create_problem(0)
    x = Lasso(atoms.T @ atoms, 0.01).solve_targets(atoms.T @ atoms, np.where(np.eye(30), np.inf, 1)).coefficients
    assert not x.diagonal().any()
    assert np.linalg.norm(atoms - atoms @ x, axis=0).max() < 0.2


def test_problem_stack_matches_individual_solutions():
    atoms, y = map(np.array, zip(create_problem(0), create_problem(1), strict=True))
    stacked_coefficients = Lasso(atoms.mT @ atoms, 0.05).solve_targets(atoms.mT @ y, **TIGHT_CONVERGENCE).coefficients
    np.testing.assert_allclose(
        stacked_coefficients[1],
        Lasso(atoms[1].T @ atoms[1], 0.05).solve_targets(atoms[1].T @ y[1], **TIGHT_CONVERGENCE)[0],
        atol=1e-6,
    )


def test_lasso_reports_non_convergence_and_preserves_float32():
    atoms, y = (array.astype(np.float32) for array in create_problem(0))
    solution = Lasso(atoms.T @ atoms, 0.001).solve_targets(atoms.T @ y, max_iterations=3)
    assert not solution.converged
    assert solution.coefficients.dtype == np.float32
