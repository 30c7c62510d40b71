import numpy as np
import pytest

from ldmr_gui.numerics.proximal import (
    compute_nuclear_norm,
    compute_polar_factor,
    shrink_singular_values,
    soft_threshold,
)


@pytest.mark.parametrize("shape", [(9, 6), (6, 9), (7, 7)])
@pytest.mark.parametrize("rank", [0, 2, 6])
def test_gram_based_operators_match_svd(shape, rank):
    rng = np.random.default_rng(rank)
    matrix = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    left_vectors, singular_values, right_vectors = np.linalg.svd(matrix, full_matrices=False)
    assert shrink_singular_values(matrix, 1.5) == pytest.approx(
        left_vectors * np.maximum(singular_values - 1.5, 0) @ right_vectors, abs=1e-9
    )
    assert compute_nuclear_norm(matrix) == pytest.approx(singular_values.sum(), abs=1e-5)
    assert np.sum(compute_polar_factor(matrix) * matrix) == pytest.approx(singular_values.sum(), abs=1e-5)
    assert np.linalg.norm(compute_polar_factor(matrix), 2) <= 1 + 1e-6


def test_single_precision_operators_match_svd_on_faces(demo_faces):
    faces = demo_faces[0][::30, ::2, ::2] / np.float32(255)
    left_vectors, singular_values, right_vectors = np.linalg.svd(faces.astype(float), full_matrices=False)
    expected = left_vectors * np.maximum(singular_values - 1, 0)[:, None] @ right_vectors
    assert shrink_singular_values(faces, 1, single_precision=True) == pytest.approx(expected, abs=1e-4)
    assert compute_nuclear_norm(faces, single_precision=True) == pytest.approx(singular_values.sum(1), rel=1e-4)


def test_soft_threshold_minimizes_proximal_objective():
    grid = np.linspace(-4, 4, 8001)
    for value in (-3, -0.4, 0, 0.9, 2.5):
        minimizer = grid[np.argmin(np.abs(grid) + (grid - value) ** 2 / 2)]
        assert soft_threshold(np.array(value), 1) == pytest.approx(minimizer, abs=1e-3)
