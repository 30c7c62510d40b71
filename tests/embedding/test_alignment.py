"""Alignments, their corrections, and the regression that predicts a correction."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from ldmr_gui.embedding.alignment import TEMPLATE, Alignment, mirror_correction
from ldmr_gui.embedding.alignment_regression import RIDGE_PENALTY, AlignmentRegressor
from ldmr_gui.imaging.eye_positions import EyePosition


def find_brightest_point(image):
    row, column = np.unravel_index(image.argmax(), image.shape)
    return complex(column, row)


def draw_point(point, shape=(96, 84), margin=0j):
    image = np.full(shape, 120, np.uint8)
    image[round((point + margin).imag), round((point + margin).real)] = 255
    return image


def test_alignment_maps_landmarks_onto_template():
    landmarks = 0.8 * np.exp(0.2j) * (TEMPLATE - TEMPLATE.mean()) + (40 + 55j)
    crop = Alignment.from_landmarks(tuple(landmarks)).extract_aligned_crop(draw_point(landmarks[2]), (112, 96))
    assert abs(find_brightest_point(crop[..., 0]) - (TEMPLATE[2] - 8)) < 1.5


def test_tight_face_has_the_eyes_where_an_ideal_crop_has_them():
    landmarks = 1.1 * np.exp(-0.2j) * (TEMPLATE - TEMPLATE.mean()) + (48 + 52j)
    pixels = draw_point(landmarks[:2].mean(), (144, 126), margin=21 + 24j)
    assert (
        abs(find_brightest_point(Alignment.from_landmarks(tuple(landmarks)).extract_tight_face(pixels)) - (42 + 41j))
        < 1.5
    )


@pytest.mark.parametrize("seed", range(5))
def test_compute_correction_inverts_apply_correction(seed):
    rng = np.random.default_rng(seed)
    alignment = Alignment(complex(*rng.normal((1, 0), 0.2)), complex(*rng.normal(0, 10, 2)))
    correction = rng.normal(0, (5, 5, 0.1, 0.1))
    np.testing.assert_allclose(alignment.compute_correction(alignment.apply_correction(correction)), correction)


def test_mirror_correction_matches_mirrored_landmarks():
    alignment = Alignment.from_eye_position(EyePosition())
    correction = np.array([4, -3, 0.1, 0.15])
    target = alignment.apply_correction(correction)
    landmarks = target.scaled_rotation * TEMPLATE + target.translation
    mirrored_target = Alignment.from_landmarks(tuple(84 - landmarks.conjugate()[[1, 0, 2, 4, 3]]))
    np.testing.assert_allclose(alignment.compute_correction(mirrored_target), mirror_correction(correction), atol=0.25)


def test_alignment_regressor_equals_ridge_regression_on_standardized_channels():
    rng = np.random.default_rng(0)
    activations = (rng.normal(2, 1, (200, 6, 3, 3)) * rng.uniform(1, 3, (6, 1, 1))).astype(np.float32)
    corrections = activations.reshape(200, -1) @ rng.normal(0, 0.002, (54, 4))
    centered = activations - activations.mean(0)
    features = (centered / centered.std((0, 2, 3))[:, None, None]).reshape(200, -1)
    expected = Ridge(RIDGE_PENALTY * 54).fit(features, corrections).predict(features)

    regressor = AlignmentRegressor.fit(activations.copy(), corrections)

    np.testing.assert_allclose([regressor.predict_correction(sample) for sample in activations], expected, atol=1e-4)
