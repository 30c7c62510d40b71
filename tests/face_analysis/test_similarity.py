"""The similarity score, against its formula, and its fit."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.linalg import fractional_matrix_power

from ldmr_gui.face_analysis.similarity import COHORT_NEIGHBOR_COUNT
from ldmr_gui.face_analysis.similarity_fit import WHITENING_STRENGTH, CalibrationSet, fit_similarity_model
from ldmr_gui.numerics.linalg import l2_normalize

EMBEDDING_SIZE = 64
PERSON_COUNT = 700


@pytest.fixture(scope="module")
def samples():
    """Every fifth person belongs to a group whose embeddings are alike. Each occluded sample has the same accessory."""
    rng = np.random.default_rng(0)
    group_direction, accessory_direction = rng.normal(size=(2, EMBEDDING_SIZE))
    clean = rng.normal(size=(PERSON_COUNT, EMBEDDING_SIZE))
    clean[::5] += 0.9 * group_direction
    occluded = clean + 0.5 * rng.normal(size=clean.shape) + 1.5 * accessory_direction
    embeddings = np.stack([clean, occluded], axis=1).reshape(-1, EMBEDDING_SIZE)
    condition_indices = np.arange(len(embeddings)) % 2
    templates = np.column_stack(
        [embeddings, rng.uniform(7, 9, len(embeddings)), np.outer(condition_indices, [1, 1, 0])]
    )
    person_indices = np.arange(len(embeddings)) // 2
    return CalibrationSet(
        templates.astype(np.float32), EMBEDDING_SIZE, person_indices, 2 * person_indices, condition_indices
    )


@pytest.fixture(scope="module")
def model(samples):
    return fit_similarity_model(samples, np.random.default_rng(0))


def score_impostor_pairs(model, templates):
    signatures = model.compute_signatures(templates)
    return model.compute_scores(signatures, signatures)[np.triu_indices(len(templates), 1)]


def test_score_follows_its_formula(model, samples):
    model = replace(model, cohort_weight=0.7, deficit_weight=0.5, occlusion_weight=0.03)
    embeddings = samples.templates[:, :EMBEDDING_SIZE].astype(float)
    differences = embeddings[1::2] - embeddings[::2]
    covariance = differences.T @ differences
    whitening = fractional_matrix_power(
        np.eye(EMBEDDING_SIZE) + WHITENING_STRENGTH * covariance / covariance.diagonal().mean(), -0.5
    )
    directions = l2_normalize((embeddings[:20] - embeddings.mean(0)) @ whitening)
    levels = np.sort(directions @ model.cohort.T)[:, -COHORT_NEIGHBOR_COUNT:].mean(1)
    deficits = np.maximum(1 - samples.templates[:20, EMBEDDING_SIZE] / model.reference_norm, 0)
    masks = samples.templates[:20, -3:]
    expected = (
        directions @ directions.T
        - 0.7 * np.add.outer(levels, levels)
        - 0.5 * np.outer(deficits, deficits)
        - 0.03 * masks @ masks.T
    )

    signatures = model.compute_signatures(samples.templates[:20])

    expected_z_scores = (expected - model.impostor_mean) / model.impostor_deviation
    np.testing.assert_allclose(model.compute_scores(signatures, signatures), expected_z_scores, atol=1e-3)


def test_impostor_scores_are_standardized(model, samples):
    scores = score_impostor_pairs(model, samples.templates[::2])
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.02)


def test_cohort_lowers_the_impostor_scores_of_a_similar_group(model, samples):
    def compute_gap(model):
        group_scores = score_impostor_pairs(model, samples.templates[::10])
        return np.quantile(group_scores, 0.99) - np.quantile(
            score_impostor_pairs(model, samples.templates[2::10]), 0.99
        )

    assert abs(compute_gap(model)) < compute_gap(replace(model, cohort_weight=0)) / 2


def test_cohort_contains_no_persons_embedding(model, samples):
    directions = model.get_directions(model.compute_signatures(samples.templates))
    assert (directions @ model.cohort.T).max() < 0.85
